//! `xtask scaling`: what ten times the input costs, along each dimension in which real input grows.

use std::path::PathBuf;

use anyhow::Result;

use super::usage_of;
use crate::assembler::Assemblers;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assemblers: Assemblers,
    /// Write the generated PTX here
    #[arg(long)]
    keep: Option<PathBuf>,
}

const RUNS: u32 = 3;

/// A name, the smaller size, and the module of a size.
type Dimension = (&'static str, usize, fn(usize) -> String);

const DIMENSIONS: [Dimension; 10] = [
    ("kernels", 100, |count| (0..count).map(|index| kernel(index, 0, &repeat(10, step))).collect()),
    ("block length", 1000, |count| kernel(0, 0, &repeat(count, step))),
    ("blocks", 300, |count| kernel(0, 0, &repeat(count, branch))),
    ("live values", 400, |count| kernel(0, count, &live_across_a_loop(count))),
    ("live doubles", 1000, |count| kernel(0, 0, &rolling_doubles(count))),
    ("blocks by live values", 500, |count| kernel(0, count / 4, &live_across_branches(count))),
    ("else-ifs", 1000, |count| kernel(0, 0, &else_ifs(count))),
    ("cases", 1000, |count| kernel(0, 0, &interpreter(count))),
    ("loop depth", 50, |count| kernel(0, count, &nest(count))),
    ("call depth", 200, call_chain),
];

pub fn run(arguments: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = arguments.keep.as_deref().unwrap_or(scratch.path());
    std::fs::create_dir_all(folder)?;
    for (name, size, generate) in DIMENSIONS {
        let measure = |size: usize| {
            let path = folder.join(format!("{}_{size}.ptx", name.replace(' ', "_")));
            std::fs::write(
                &path,
                format!(".version 8.0\n.target sm_90\n.address_size 64\n{}", generate(size)),
            )?;
            usage_of(&arguments.assemblers.ours(), &["-arch=sm_90".into()], &path, RUNS)
        };
        let (small, large) = (measure(size)?, measure(size * 10)?);
        let (time, memory) = (large.seconds / small.seconds, large.megabytes / small.megabytes);
        println!(
            "{name:21} {size:5} -> {:5}: time x{time:4.1} ({:.0} ms), memory x{memory:4.1}",
            size * 10,
            large.seconds * 1e3
        );
    }
    Ok(())
}

fn repeat(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

fn kernel(index: usize, values: usize, body: &str) -> String {
    format!(
        ".visible .entry k{index}(.param .u64 data) {{\n.reg .b32 %sum, %x, %v<{}>;\n.reg .b64 %base, %offset;\n.reg .pred %p;\n\
         ld.param.u64 %base, [data];\nmov.u32 %sum, %tid.x;\nmul.wide.u32 %offset, %sum, 4;\nadd.u64 %base, %base, %offset;\n\
         {body}st.global.u32 [%base], %sum;\nret;\n}}\n",
        values + 1
    )
}

fn step(index: usize) -> String {
    let offset = index * 128;
    format!(
        "ld.global.u32 %x, [%base+{offset}];\nmad.lo.u32 %sum, %sum, %x, {index};\nxor.b32 %x, %x, %sum;\nst.global.u32 [%base+{offset}], %x;\n"
    )
}

/// A loop under a branch, which no optimisation turns into straight code.
fn branch(index: usize) -> String {
    format!(
        "setp.lt.u32 %p, %sum, {index};\n@%p bra SKIP{index};\nLOOP{index}:\n{}setp.gt.u32 %p, %x, 9;\n@%p bra LOOP{index};\nSKIP{index}:\n",
        step(index)
    )
}

fn live_across_a_loop(count: usize) -> String {
    let loads = repeat(count, |index| format!("ld.global.u32 %v{index}, [%base+{}];\n", index * 128));
    let updates =
        repeat(count, |index| format!("mad.lo.u32 %v{index}, %v{index}, %sum, %v{};\n", (index + 1) % count));
    let stores = repeat(count, |index| format!("st.global.u32 [%base+{}], %v{index};\n", index * 128));
    format!("{loads}LOOP:\n{updates}setp.ne.u32 %p, %v0, 0;\n@%p bra LOOP;\n{stores}")
}

/// Straight-line code in which each of 150 doubles in turn is replaced: more than the registers hold.
fn rolling_doubles(count: usize) -> String {
    const LIVE: usize = 150;
    let loads = repeat(LIVE, |index| format!("ld.global.f64 %d{index}, [%base+{}];\n", index * 256));
    let updates = repeat(count, |index| {
        let [own, near, far] = [index, index + LIVE - 1, index * 37 + 11].map(|index| index % LIVE);
        format!("fma.rn.f64 %d{own}, %d{near}, %d{far}, %d{own};\n")
    });
    let stores = repeat(LIVE, |index| format!("st.global.f64 [%base+{}], %d{index};\n", index * 256));
    format!(".reg .f64 %d<{LIVE}>;\n{loads}{updates}{stores}")
}

/// Both the blocks and the values that live across all of them grow.
fn live_across_branches(count: usize) -> String {
    let live = count / 4;
    let loads = repeat(live, |index| format!("ld.global.u32 %v{index}, [%base+{}];\n", index * 128));
    let branches =
        repeat(count, |index| format!("{}add.u32 %sum, %sum, %v{};\n", branch(index), index * 37 % live));
    let stores = repeat(live, |index| format!("st.global.u32 [%base+{}], %v{index};\n", index * 128));
    loads + &branches + &stores
}

/// The key is loaded, since the range of a thread's index would rule out most arms.
fn else_ifs(count: usize) -> String {
    let arms = repeat(count, |index| {
        format!(
            "setp.ne.u32 %p, %sum, {index};\n@%p bra ELSE{index};\n{}bra JOIN;\nELSE{index}:\n",
            step(index)
        )
    });
    format!("ld.global.u32 %sum, [%base];\n{arms}JOIN:\n")
}

/// A loop around an indexed branch.
fn interpreter(count: usize) -> String {
    let labels: Vec<_> = (0..count).map(|index| format!("CASE{index}")).collect();
    let cases =
        repeat(count, |index| format!("CASE{index}:\nmad.lo.u32 %sum, %sum, %sum, {index};\nbra NEXT;\n"));
    format!(
        "TABLE: .branchtargets {};\nNEXT:\nld.global.u32 %x, [%base];\nadd.u64 %base, %base, 128;\n\
         setp.ge.u32 %p, %x, {count};\n@%p bra DONE;\nbrx.idx %x, TABLE;\n{cases}DONE:\n",
        labels.join(", ")
    )
}

fn nest(depth: usize) -> String {
    let heads = repeat(depth, |level| format!("ld.global.u32 %v{level}, [%base];\nLEVEL{level}:\n"));
    let tails = repeat(depth, |inner| {
        let level = depth - 1 - inner;
        format!(
            "{}sub.u32 %v{level}, %v{level}, 1;\nsetp.ne.u32 %p, %v{level}, 0;\n@%p bra LEVEL{level};\n",
            step(level)
        )
    });
    heads + &tails
}

fn call_chain(depth: usize) -> String {
    let functions = repeat(depth, |level| {
        let call =
            level.checked_sub(1).map_or(String::new(), |callee| format!("call (y), f{callee}, (y);\n"));
        format!(
            ".func (.reg .b32 y) f{level}(.reg .b32 x) {{\nmad.lo.u32 y, x, x, {level};\n{call}xor.b32 y, y, x;\nret;\n}}\n"
        )
    });
    functions + &kernel(0, 0, &format!("call (%sum), f{}, (%sum);\n", depth - 1))
}
