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

const DIMENSIONS: [Dimension; 4] = [
    ("kernels", 100, |count| (0..count).map(|index| kernel(index, 0, &repeat(10, step))).collect()),
    ("block length", 1000, |count| kernel(0, 0, &repeat(count, step))),
    ("blocks", 300, |count| kernel(0, 0, &repeat(count, branch))),
    ("live values", 400, |count| kernel(0, count, &live_across_a_loop(count))),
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
            "{name:12} {size:5} -> {:5}: time x{time:4.1} ({:.0} ms), memory x{memory:4.1}",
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
