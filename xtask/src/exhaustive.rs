//! Checks the PTX routines on the GPU beside ptxas: on every input where there are 2^32, else on a large
//! sample that includes the inputs whose results lie closest to a rounding boundary.
//!
//! Each thread folds the results for a run of counter values into a checksum. A thread whose checksums
//! differ is run again, one counter value to a thread, to name the input.

use anyhow::{Result, anyhow, ensure};
use emulator::launch::{Buffer, Launch, Parameter};
use rayon::prelude::*;

use crate::assembler::Assemblers;
use crate::gpu::{Gpu, Module};

const THREADS: u32 = 1 << 18;
const BLOCK: u32 = 256;
/// A thread's checksum, then its last operands and result.
const RECORD_WORDS: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assemblers: Assemblers,
    /// Only the checks whose name contains this
    #[arg(long, default_value = "")]
    only: String,
}

/// PTX that sets `%a` and `%b` from the counter `%n` and its two hashes `%x` and `%y`.
struct Inputs {
    name: &'static str,
    ptx: &'static str,
}

const fn inputs(name: &'static str, ptx: &'static str) -> Inputs {
    Inputs { name, ptx }
}

const ALL: Inputs = inputs("all inputs", "cvt.u32.u64 %a, %n; mov.b32 %b, 0;");

const SINGLE_PAIRS: &[Inputs] = &[
    inputs("random", "mov.b64 {%a, %b}, %x;"),
    inputs("all divisors", "cvt.u32.u64 %a, %x; cvt.u32.u64 %b, %n;"),
    inputs(
        "short significands",
        "mov.b64 {%a, %b}, %x; and.b32 %a, %a, 0xfffc0003; and.b32 %b, %b, 0xfff00000;",
    ),
    inputs(
        "long significands",
        "mov.b64 {%a, %b}, %x; or.b32 %a, %a, 0x007fffe0; or.b32 %b, %b, 0x007fffe0;",
    ),
    // m = k / b modulo 2^25 is a midpoint whose product with b is within k of a dividend.
    inputs(
        "near ties",
        "and.b64 %u, %x, 0x7fffff; or.b64 %u, %u, 0x800001; call (%v), inverse, (%u); bfe.s64 %w, %y, 0, 5;
         or.b64 %w, %w, 1; mul.lo.u64 %v, %v, %w; and.b64 %v, %v, 0x1ffffff; mul.lo.u64 %v, %v, %u;
         cvt.rn.f32.u64 %a, %v; cvt.rn.f32.u64 %b, %u;",
    ),
];

const DOUBLE_PAIRS: &[Inputs] = &[
    inputs("random", "mov.b64 %a, %x; mov.b64 %b, %y;"),
    inputs("short significands", "and.b64 %a, %x, 0xfffe000000000007; and.b64 %b, %y, 0xfffe000000000000;"),
    inputs("long significands", "or.b64 %a, %x, 0x000fffffffffffe0; or.b64 %b, %y, 0x000fffffffffffe0;"),
    inputs(
        "subnormal results",
        "and.b64 %a, %x, 0x81ffffffffffffff; and.b64 %b, %y, 0x83ffffffffffffff; or.b64 %b, %b, 0x4000000000000000;",
    ),
    inputs(
        "near ties",
        "shr.u64 %u, %x, 11; or.b64 %u, %u, 0x10000000000001; call (%v), inverse, (%u); bfe.s64 %w, %y, 0, 5;
         or.b64 %w, %w, 1; mul.lo.u64 %v, %v, %w; bfe.u64 %v, %v, 1, 53; cvt.rn.f64.u64 %b, %u;
         cvt.rn.f64.u64 %v, %v; mul.rn.f64 %w, %b, 0.5; fma.rn.f64 %a, %b, %v, %w;",
    ),
];

const DOUBLES: &[Inputs] = &[
    inputs("random", "mov.b64 %a, %x;"),
    inputs(
        "near powers of two",
        "bfe.s64 %u, %y, 0, 12; and.b64 %a, %x, 0xfff0000000000000; add.s64 %a, %a, %u;",
    ),
    inputs("short significands", "and.b64 %a, %x, 0xffffffff00000000;"),
    // Every m with m^2 = k modulo 2^54 for small k, by Newton's method in the 2-adic integers. The
    // roots of the doubles nearest to these squares are the hardest to round.
    inputs(
        "near ties",
        "bfe.s64 %u, %n, 1, 24; mad.lo.s64 %u, %u, 8, 1; call (%v), odd_root, (%u); and.b64 %w, %n, 1;
         setp.ne.u64 %p, %w, 0; @%p neg.s64 %v, %v; bfe.u64 %v, %v, 1, 52; or.b64 %v, %v, 0x10000000000000;
         cvt.rn.f64.u64 %v, %v; fma.rn.f64 %a, %v, %v, %v;",
    ),
];

const WORD_PAIRS: &[Inputs] = &[
    inputs("all divisors", "cvt.u32.u64 %a, %x; cvt.u32.u64 %b, %n;"),
    inputs("all divisors of the largest", "mov.b32 %a, -1; cvt.u32.u64 %b, %n;"),
    inputs("all divisors of 2^31", "mov.b32 %a, 0x80000000; cvt.u32.u64 %b, %n;"),
    inputs("any length", "mov.b64 {%a, %b}, %x; cvt.u32.u64 %r, %n; and.b32 %r, %r, 31; shr.s32 %b, %b, %r;"),
];

const WIDE_PAIRS: &[Inputs] = &[
    inputs("any length", "mov.b64 %a, %x; cvt.u32.u64 %r, %n; and.b32 %r, %r, 63; shr.s64 %b, %y, %r;"),
    inputs(
        "near multiples",
        "cvt.u32.u64 %r, %n; and.b32 %r, %r, 63; shr.u64 %b, %y, %r; sub.u32 %r, 64, %r; shr.u64 %u, %x, %r;
         bfe.s64 %v, %n, 6, 2; mad.lo.u64 %a, %u, %b, %v;",
    ),
    inputs("the largest", "mov.b64 %a, -1; cvt.u32.u64 %r, %n; and.b32 %r, %r, 63; shr.u64 %b, %y, %r;"),
];

struct Check {
    instruction: String,
    inputs: &'static Inputs,
    log2_count: u32,
}

fn checks() -> Vec<Check> {
    let mut checks = Vec::new();
    let mut add = |instruction: String, all_inputs: &'static [Inputs], log2_count| {
        checks.extend(all_inputs.iter().map(|inputs| Check {
            instruction: instruction.clone(),
            inputs,
            log2_count,
        }));
    };
    for rounding in ["rn", "rz", "rm", "rp"] {
        for ftz in ["", ".ftz"] {
            add(format!("rcp.{rounding}{ftz}.f32"), &[ALL], 32);
            add(format!("sqrt.{rounding}{ftz}.f32"), &[ALL], 32);
            add(format!("div.{rounding}{ftz}.f32"), SINGLE_PAIRS, 32);
        }
        add(format!("rcp.{rounding}.f64"), DOUBLES, 30);
        add(format!("sqrt.{rounding}.f64"), DOUBLES, 30);
        add(format!("div.{rounding}.f64"), DOUBLE_PAIRS, 30);
    }
    for operation in ["div", "rem"] {
        for sign in ['u', 's'] {
            add(format!("{operation}.{sign}32"), WORD_PAIRS, 32);
            add(format!("{operation}.{sign}64"), WIDE_PAIRS, 30);
        }
    }
    checks
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let gpu = Gpu::open()?;
    let target = gpu.target()?;
    let mut checks = checks();
    checks.retain(|check| check.name().contains(&arguments.only));
    let assemblers = [arguments.assemblers.ours(), arguments.assemblers.theirs()];
    let assemble = |check: &Check| -> Result<Vec<Vec<u8>>> {
        let cubins = assemblers.iter().map(|assembler| {
            let cubin = assembler.assemble(&check.ptx(), target, &[])?;
            cubin.map_err(|refusal| anyhow!("{}: {}", check.name(), refusal.0))
        });
        cubins.collect()
    };
    let cubins = checks.par_iter().map(assemble).collect::<Result<Vec<_>>>()?;
    let mut failures = 0;
    for (check, cubins) in checks.iter().zip(&cubins) {
        if let Some(difference) = check.difference(&gpu.load(&cubins[0])?, &gpu.load(&cubins[1])?)? {
            println!("{}: {difference}", check.name());
            failures += 1;
        }
    }
    let inputs: u64 = checks.iter().map(|check| 1 << check.log2_count).sum();
    println!("{} checks, {inputs} inputs, {failures} checks differ, on {}", checks.len(), gpu.name()?);
    ensure!(failures == 0, "results differ from ptxas's");
    Ok(())
}

impl Check {
    fn name(&self) -> String {
        format!("{} ({})", self.instruction, self.inputs.name)
    }

    fn difference(&self, ours: &Module, theirs: &Module) -> Result<Option<String>> {
        let differing = |first: u64, threads: u32, run_length: u32| -> Result<Vec<(usize, [Vec<u64>; 2])>> {
            let [ours, theirs] = [ours, theirs].map(|module| records(module, first, threads, run_length));
            let (ours, theirs) = (ours?, theirs?);
            let pairs = ours.chunks(RECORD_WORDS).zip(theirs.chunks(RECORD_WORDS)).enumerate();
            let pairs = pairs.filter(|(_, (ours, theirs))| ours[0] != theirs[0]);
            Ok(pairs.map(|(thread, (ours, theirs))| (thread, [ours.to_vec(), theirs.to_vec()])).collect())
        };
        let run_length = ((1u64 << self.log2_count) / u64::from(THREADS)) as u32;
        let runs = differing(0, THREADS, run_length)?;
        let Some(&(thread, _)) = runs.first() else { return Ok(None) };
        let singles = differing(thread as u64 * u64::from(run_length), run_length, 1)?;
        let example = singles.first().map_or_else(String::new, |(_, [ours, theirs])| {
            format!("; {:#x}, {:#x} gives {:#x}, not {:#x}", ours[1], ours[2], ours[3], theirs[3])
        });
        Ok(Some(format!("{} of {THREADS} runs differ{example}", runs.len())))
    }

    fn ptx(&self) -> String {
        let (instruction, inputs) = (&self.instruction, self.inputs.ptx);
        let bits = &instruction[instruction.len() - 2..];
        let second =
            if instruction.starts_with("div") || instruction.starts_with("rem") { ", %b" } else { "" };
        // PTX does not say which NaN an f32 operation gives.
        let any_nan =
            if instruction.ends_with("f32") { "setp.nan.f32 %p, %d, %d; @%p mov.b32 %d, -1;" } else { "" };
        let inverse_steps = "mul.lo.u64 t, x, y; sub.u64 t, 2, t; mul.lo.u64 y, y, t;".repeat(5);
        let root_steps =
            "mul.lo.u64 t, y, y; mul.lo.u64 t, t, x; sub.u64 t, 3, t; shr.u64 t, t, 1; mul.lo.u64 y, y, t;"
                .repeat(6);
        let mixing = "shr.u64 t, y, 31; xor.b64 y, y, t; mul.lo.u64 y, y, 0x9e3779b97f4a7c15;".repeat(3);
        format!(
            ".version 8.0\n.target sm_75\n.address_size 64
            .func (.reg .b64 y) inverse(.reg .b64 x) {{ .reg .b64 t; mov.b64 y, x; {inverse_steps} ret; }}
            .func (.reg .b64 y) odd_root(.reg .b64 x) {{
                .reg .b64 t; mov.b64 y, 1; {root_steps} mul.lo.u64 y, y, x; ret;
            }}
            .func (.reg .b64 y) hash(.reg .b64 x) {{
                .reg .b64 t; add.u64 y, x, 1; {mixing} shr.u64 t, y, 32; xor.b64 y, y, t; ret;
            }}
            .entry check(.param .u64 records, .param .u64 first, .param .u32 length) {{
                .reg .b{bits} %a, %b, %d; .reg .b64 %n, %x, %y, %u, %v, %w, %sum, %record;
                .reg .b32 %r, %thread, %left; .reg .pred %p;
                mov.u32 %r, %ctaid.x; mov.u32 %thread, %tid.x; mad.lo.u32 %thread, %r, {BLOCK}, %thread;
                ld.param.u32 %left, [length]; ld.param.u64 %n, [first]; mad.wide.u32 %n, %thread, %left, %n;
                mov.b64 %sum, 0; mov.b{bits} %b, 0;
            next:
                call (%x), hash, (%n); call (%y), hash, (%x);
                {inputs}
                {instruction} %d, %a{second};
                {any_nan}
                cvt.u64.u{bits} %u, %d; mad.lo.u64 %sum, %sum, 0x2545f4914f6cdd1d, %u;
                shr.u64 %u, %sum, 29; xor.b64 %sum, %sum, %u;
                add.u64 %n, %n, 1; sub.u32 %left, %left, 1; setp.ne.u32 %p, %left, 0; @%p bra next;
                ld.param.u64 %record, [records]; mad.wide.u32 %record, %thread, {record_bytes}, %record;
                st.global.b64 [%record], %sum; st.global.b{bits} [%record+8], %a;
                st.global.b{bits} [%record+16], %b; st.global.b{bits} [%record+24], %d;
                ret;
            }}\n",
            record_bytes = 8 * RECORD_WORDS,
        )
    }
}

fn records(module: &Module, first: u64, threads: u32, run_length: u32) -> Result<Vec<u64>> {
    let value = |bytes: &[u8]| Parameter { bytes: bytes.to_vec(), pointers: Vec::new() };
    let launch = Launch {
        entry: "check".into(),
        grid: [threads / BLOCK, 1, 1],
        block: [BLOCK, 1, 1],
        parameters: vec![
            Parameter::pointer_to(0),
            value(&first.to_le_bytes()),
            value(&run_length.to_le_bytes()),
        ],
        buffers: vec![Buffer { initial: vec![0; threads as usize * RECORD_WORDS * 8], ..Buffer::default() }],
        ..Launch::default()
    };
    Ok(module.run(&launch)?[0].as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}
