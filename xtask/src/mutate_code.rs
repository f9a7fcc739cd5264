//! `xtask mutate-code`: shows on the GPU that the hazard checker misses nothing that changes a result, and
//! the emulator's strict mode little.
//!
//! Each kernel is one straight line of random arithmetic and memory accesses, run by a single warp so that no other
//! warp fills its gaps. Its addresses are made first and never change, and only later instructions are mutated:
//! a stale value can change a result, but cannot reach an address or a branch.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, anyhow, ensure};
use cubin::Cubin;
use emulator::Settings;
use emulator::launch::{Buffer, Launch, Parameter};
use fastrand::Rng;
use sass::{Flags, Inst, Target};
use sass_encoders::{INSTRUCTION_BYTES, encode, print_with_control, reuse_ports};
use suites::mutation::Subject;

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

#[derive(Clone, Copy, Debug)]
enum Kind {
    Stall,
    Wait,
    Reuse,
}

const KINDS: [&str; 3] = ["shortened stalls", "removed waits", "added reuse flags"];
/// A longer stall needs the yield flag, and ptxas never has that beside a reuse flag.
const LONGEST_STALL_WITH_REUSE: u8 = 11;

fn mutations(target: Target, inst: &Inst) -> Vec<(Kind, Inst)> {
    let (control, mut mutants) = (inst.control, Vec::new());
    let mut add = |kind, change: &dyn Fn(&mut Inst)| {
        let mut mutant = inst.clone();
        change(&mut mutant);
        mutants.extend(encode(target, &mutant, 0).is_ok().then_some((kind, mutant)));
    };
    for stall in BTreeSet::from([control.stall.saturating_sub(1), 1]) {
        if (1..control.stall).contains(&stall) {
            add(Kind::Stall, &|mutant| mutant.control.stall = stall);
        }
    }
    for scoreboard in (0..sass::SCOREBOARDS).filter(|scoreboard| control.wait >> scoreboard & 1 == 1) {
        add(Kind::Wait, &|mutant| mutant.control.wait &= !(1 << scoreboard));
    }
    for &(position, _) in
        reuse_ports(target, inst.op).iter().filter(|_| control.stall <= LONGEST_STALL_WITH_REUSE)
    {
        let source = inst.src(position);
        if source.reg().is_some_and(|reg| !reg.is_constant()) && !source.flags.contains(Flags::REUSE) {
            add(Kind::Reuse, &|mutant| {
                mutant.src_flags_mut(position).insert(Flags::REUSE);
                mutant.control.yields = false;
            });
        }
    }
    mutants
}

/// Mutations that did, or did not, change a result on the GPU.
#[derive(Clone, Copy, Default)]
struct Tally {
    all: usize,
    reported: usize,
    /// Those that change a result in the emulator's strict mode too, or stop it.
    shown: usize,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let gpu = Gpu::open()?;
    let (target, mut random) = (gpu.target()?, Rng::with_seed(arguments.seed));
    let assembler =
        if arguments.reference { arguments.assemblers.theirs() } else { arguments.assemblers.ours() };
    let (mut changed, mut unchanged) = ([Tally::default(); KINDS.len()], [Tally::default(); KINDS.len()]);
    let total = |tallies: &[Tally], count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    for _ in 0..arguments.changes {
        if total(&changed, |tally| tally.all) >= arguments.changes {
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
        let emulate = |cubin: &[u8]| -> Result<_> {
            Ok(emulator::run(&Cubin::read(cubin)?, &launch, &Settings::strict())?.buffers)
        };
        let (expected, emulated) = (gpu.load(&original)?.run(&launch)?, emulate(&original)?);
        let mut subject = Subject::new(original)?;
        for index in subject.harmless.clone() {
            let before = subject.insts[index].clone();
            for (kind, inst) in mutations(target, &before) {
                subject.insts[index] = inst;
                let (mutant, is_reported) = (subject.bytes()?, subject.is_reported());
                // The first run waits for its instructions to arrive, which can hide a short stall.
                let module = gpu.load(&mutant)?;
                let differs = module.run(&launch)? != expected || module.run(&launch)? != expected;
                let is_shown = !emulate(&mutant).is_ok_and(|buffers| buffers == emulated);
                let tally = &mut if differs { &mut changed } else { &mut unchanged }[kind as usize];
                tally.all += 1;
                tally.reported += usize::from(is_reported);
                tally.shown += usize::from(is_shown);
                if differs && !(is_reported && is_shown) {
                    let whose = if is_reported { "strict mode" } else { "the checker" };
                    println!("MISSED by {whose}, was {}:", print_with_control(target, &before, 0));
                    print_around(target, &subject.insts, index);
                }
            }
            subject.insts[index] = before;
        }
    }
    println!("{} ({target})", gpu.name()?);
    for (name, tallies) in KINDS.iter().zip(changed.into_iter().zip(unchanged)) {
        let describe = |Tally { all, reported, shown }| format!("{all} ({reported} reported, {shown} shown)");
        println!("{name}: {} changed a result, {} did not", describe(tallies.0), describe(tallies.1));
    }
    let all = total(&changed, |tally| tally.all);
    ensure!(total(&changed, |tally| tally.reported) == all, "a changed result went unreported");
    ensure!(total(&changed, |tally| tally.shown) * 10 >= all * 9, "strict mode shows fewer than nine in ten");
    let has_changed = |kind: Kind| changed[kind as usize].all > 0;
    ensure!(has_changed(Kind::Stall) && has_changed(Kind::Wait), "too few mutations changed a result");
    Ok(())
}

fn print_around(target: Target, insts: &[Inst], index: usize) {
    for (near, inst) in insts.iter().enumerate().take(index + 5).skip(index.saturating_sub(4)) {
        let text = print_with_control(target, inst, near as u32 * INSTRUCTION_BYTES);
        println!("  {} {text}", if near == index { '>' } else { ' ' });
    }
}
