//! `xtask mutate-code`: shows on the GPU that the hazard checker misses nothing that changes a result.
//!
//! Each kernel is one straight line of random arithmetic and memory accesses, run by a single warp so that no other
//! warp fills its gaps. Its addresses are made first and never change, and only later instructions are mutated:
//! a stale value can change a result, but cannot reach an address or a branch.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, anyhow, ensure};
use cubin::Cubin;
use emulator::launch::{Buffer, Launch, Parameter};
use fastrand::Rng;
use sass::{Control, Inst, Op, Reg};
use sass_encoders::{INSTRUCTION_BYTES, decode, encode, print_with_control};

use crate::assembler::Assemblers;
use crate::gpu::Gpu;

const VALUES: usize = 6;
const STATEMENTS: usize = 40;
const BYTES_PER_THREAD: usize = 256;

/// `D`, `E` are results and `A`, `B`, `C` sources. Every statement leaves the result in an integer register.
const STATEMENT_KINDS: &[&str] = &[
    "add.u32 D, A, B;",
    "xor.b32 D, A, B;",
    "mad.lo.u32 D, A, B, C;",
    "mad.hi.u32 D, A, B, C;",
    "shf.l.wrap.b32 D, A, B, C;",
    "mov.b64 x, {B, C}; mad.wide.u32 x, A, B, x; mov.b64 {D, E}, x;",
    "add.cc.u32 D, A, B; addc.u32 E, B, C;",
    "setp.lt.u32 p, A, B; selp.b32 D, C, A, p;",
    "setp.lt.u32 p, A, B; @p ld.volatile.global.u32 D, [own+32];",
    "popc.b32 t, A; add.u32 D, t, B;",
    "and.b32 t, A, 0x3fffffff; fma.rn.f32 t, t, 0f3fc00000, t; xor.b32 D, t, B;",
    "cvt.rn.f32.u32 t, A; rsqrt.approx.ftz.f32 t, t; xor.b32 D, t, B;",
    "and.b32 t, A, 0x3bff3bff; fma.rn.f16x2 t, t, t, t; add.u32 D, t, B;",
    "and.b32 t, A, 0x3bff3bff; mul.rn.f16x2 t, t, t; mov.b32 {_, h}, t; cvt.f32.f16 t, h; add.u32 D, t, B;",
    "and.b32 t, A, 0x3bff3bff; set.lt.f16x2.f16x2 t, t, C; add.u32 D, t, B;",
    "dp4a.u32.u32 D, A, B, C;",
    "and.b32 t, B, 0x3fffffff; mov.b64 x, {A, t}; fma.rn.f64 x, x, 1.5, x; add.rn.f64 x, x, x; mov.b64 {D, t}, x;",
    "shfl.sync.bfly.b32 D, A, 5, 31, -1;",
    "setp.lt.u32 p, A, B; vote.sync.ballot.b32 t, p, -1; add.u32 D, t, C;",
    "st.volatile.shared.u32 [tile], A; ld.volatile.shared.u32 t, [tile]; add.u32 D, t, B;",
    "st.volatile.global.u32 [own+36], A; ld.volatile.global.u32 t, [own+36]; add.u32 D, t, B;",
    "and.b32 t, A, 0x3bff3bff; and.b32 u, B, 0x3bff3bff;
     mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {t, u}, {t, u}, {u}, {u, t}; xor.b32 D, t, C; add.u32 E, u, A;",
];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assemblers: Assemblers,
    /// Mutate ptxas's code rather than ours
    #[arg(long)]
    reference: bool,
    /// Go on until this many mutations have changed a result
    #[arg(long, default_value_t = 1000)]
    changes: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn kernel(random: &mut Rng) -> String {
    let mut text = format!(
        ".version 7.8\n.target sm_75\n.address_size 64\n.entry mutant(.param .u64 data) {{
         .reg .b32 r<{VALUES}>, t, u, tile; .reg .b16 h; .reg .b64 x, own; .reg .pred p; .shared .b32 words[32];
         ld.param.u64 own, [data]; cvta.to.global.u64 own, own; mov.u32 t, %tid.x;
         mad.wide.u32 own, t, {BYTES_PER_THREAD}, own; mov.u32 tile, words; mad.lo.u32 tile, t, 4, tile;
         st.volatile.shared.u32 [tile], t;\n"
    );
    for value in 0..VALUES {
        let _ = writeln!(text, "ld.volatile.global.u32 r{value}, [own+{}];", 4 * value);
    }
    for statement in 0..STATEMENTS {
        let mut names: Vec<_> = (0..VALUES).map(|value| format!("r{value}")).collect();
        random.shuffle(&mut names);
        let kind = STATEMENT_KINDS[random.usize(..STATEMENT_KINDS.len())];
        text += &["A", "B", "C", "D", "E"]
            .iter()
            .zip(&names)
            .fold(kind.to_string(), |line, (placeholder, name)| line.replace(placeholder, name));
        if random.bool() {
            let _ = write!(text, " st.volatile.global.u32 [own+{}], {};", 64 + 4 * statement, names[3]);
        }
        text.push('\n');
    }
    for value in 0..VALUES {
        let _ = writeln!(text, "st.volatile.global.u32 [own+{}], r{value};", 4 * value);
    }
    text + "ld.volatile.shared.u32 t, [tile]; st.volatile.global.u32 [own+40], t;\n}\n"
}

/// The sources of an instruction that say where it reads or writes.
fn address_registers(inst: &Inst) -> Vec<Reg> {
    let positions = match inst.op {
        Op::LDG | Op::STG | Op::LD | Op::ST => 4,
        Op::LDS | Op::STS | Op::LDL | Op::STL => 3,
        Op::LDC | Op::ULDC => 1,
        _ => 0,
    };
    inst.srcs()
        .take(positions)
        .flat_map(|source| source.regs.to_vec())
        .filter(|register| !register.is_constant())
        .collect()
}

/// From where the addresses have been made and used once, to where a register of one is first written again.
fn harmless_range(insts: &[Inst]) -> std::ops::Range<usize> {
    let end = insts.iter().position(|inst| inst.op == Op::EXIT).unwrap_or(0);
    if insts[..end].iter().any(|inst| matches!(inst.op, Op::BRA | Op::CALL | Op::BRX)) {
        return 0..0;
    }
    // The instructions that write an address, and those that first use what they wrote.
    let (mut start, mut first_use) = (0, std::collections::BTreeMap::new());
    for (index, inst) in insts[..end].iter().enumerate().rev() {
        start = inst.defs().iter().filter_map(|register| first_use.remove(register)).fold(start, usize::max);
        first_use.extend(address_registers(inst).into_iter().map(|register| (register, index + 1)));
    }
    let addresses: BTreeSet<Reg> = insts[..end].iter().flat_map(address_registers).collect();
    let overwritten =
        (start..end).find(|&index| insts[index].defs().iter().any(|register| addresses.contains(register)));
    // A wait before that place may be what protects the last use of the address.
    let protected_from = |index: usize| {
        insts[..index].iter().rposition(|inst| {
            address_registers(inst).iter().any(|register| insts[index].defs().contains(register))
        })
    };
    start..overwritten.map_or(end, |index| protected_from(index).unwrap_or(index))
}

fn mutations(control: Control) -> impl Iterator<Item = Control> {
    let stalls = BTreeSet::from([control.stall.saturating_sub(1), 1])
        .into_iter()
        .filter(move |&stall| (1..control.stall).contains(&stall));
    let waits = (0..sass::SCOREBOARDS).filter(move |scoreboard| control.wait >> scoreboard & 1 == 1);
    let shortened = stalls.map(move |stall| Control { stall, ..control });
    shortened
        .chain(waits.map(move |scoreboard| Control { wait: control.wait & !(1 << scoreboard), ..control }))
}

/// Mutations by whether they changed the result, and whether they were reported.
type Tally = [[usize; 2]; 2];

pub fn run(arguments: &Arguments) -> Result<()> {
    let gpu = Gpu::open()?;
    let (target, mut random) = (gpu.target()?, Rng::with_seed(arguments.seed));
    let assembler =
        if arguments.reference { arguments.assemblers.theirs() } else { arguments.assemblers.ours() };
    let (mut stalls, mut waits) = (Tally::default(), Tally::default());
    let changed = |tally: &Tally| tally[1][0] + tally[1][1];
    for _ in 0..arguments.changes {
        if changed(&stalls) + changed(&waits) >= arguments.changes {
            break;
        }
        let original = assembler
            .assemble(&kernel(&mut random), target, &[])?
            .map_err(|refusal| anyhow!(refusal.summary()))?;
        let initial = (0..32 * BYTES_PER_THREAD).map(|_| random.u8(..)).collect();
        let launch = Launch {
            entry: "mutant".into(),
            grid: [1; 3],
            block: [32, 1, 1],
            parameters: vec![Parameter::pointer_to(0)],
            buffers: vec![Buffer { initial, ..Buffer::default() }],
            ..Launch::default()
        };
        let (expected, cubin) = (gpu.load(&original)?.run(&launch)?, Cubin::read(&original)?);
        let function = &cubin.functions[0];
        let code_start =
            original.windows(function.code.bytes.len()).position(|bytes| bytes == function.code.bytes);
        let code_start = code_start.ok_or_else(|| anyhow!("the code is not in the file"))?;
        let address = |index: usize| index as u32 * INSTRUCTION_BYTES;
        let decoded = function.words().enumerate().map(|(index, word)| decode(target, word, address(index)));
        let mut insts = decoded.collect::<Result<Vec<_>, _>>()?;
        for index in harmless_range(&insts) {
            let before = insts[index].control;
            for control in mutations(before) {
                insts[index].control = control;
                let (mut mutant, word) =
                    (original.clone(), encode(target, &insts[index], address(index))?.to_le_bytes());
                mutant[code_start + address(index) as usize..][..word.len()].copy_from_slice(&word);
                // The first run waits for its instructions to arrive, which can hide a short stall.
                let module = gpu.load(&mutant)?;
                let differs = module.run(&launch)? != expected || module.run(&launch)? != expected;
                let is_reported =
                    !hazards::check(&hazards::Section::new(target, &insts, function)).is_empty();
                let tally = if control.wait == before.wait { &mut stalls } else { &mut waits };
                tally[usize::from(differs)][usize::from(is_reported)] += 1;
                if differs && !is_reported {
                    println!("MISSED, was {before:?}:");
                    for (near, inst) in insts.iter().enumerate().take(index + 5).skip(index.saturating_sub(4))
                    {
                        println!(
                            "  {} {}",
                            if near == index { '>' } else { ' ' },
                            print_with_control(target, inst, address(near))
                        );
                    }
                }
            }
            insts[index].control = before;
        }
    }
    println!("{} ({target})", gpu.name()?);
    for (name, tally) in [("shortened stalls", stalls), ("removed waits", waits)] {
        println!(
            "{name}: {} changed a result, {} of them reported; {} did not, {} of them reported",
            changed(&tally),
            tally[1][1],
            tally[0][0] + tally[0][1],
            tally[0][1]
        );
    }
    ensure!(stalls[1][0] + waits[1][0] == 0, "a changed result went unreported");
    ensure!(changed(&stalls) > 0 && changed(&waits) > 0, "too few mutations changed a result");
    Ok(())
}
