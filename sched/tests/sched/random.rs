//! Seeded random programs keep their meaning, and every distance, through both schedulers.

use std::collections::BTreeMap;

use fastrand::Rng;
use ir::ssa::{Block, BlockData, Edge, Terminator};
use ir::{FunctionKind, Pos, Settings};
use sass::occupancy::Steps;
use sass::{File, Function, Guard, Inst, Op, Operand, Reg, Target};
use warpas_sched::{finish, order};

use crate::machine::{run_blocks, run_code};

const REGISTERS: u32 = 16;

fn general(number: u32) -> Reg {
    Reg::physical(File::General, number)
}

fn predicate(number: u32) -> Reg {
    Reg::physical(File::Predicate, number)
}

fn store(base: Reg, offset: u32, data: Reg) -> Inst {
    Inst::new(Op::STS).with_src(base).with_src(Operand::ABSENT).with_src(offset).with_src(data)
}

/// `tuple` gives registers to read or, if told so, to write.
fn random_inst(rng: &mut Rng, mut tuple: impl FnMut(&mut Rng, usize, bool) -> Vec<Reg>) -> Inst {
    let shapes: [(Op, usize, &[usize]); 11] = [
        (Op::LOP3, 1, &[1, 1, 1]),
        (Op::FFMA, 1, &[1, 1, 1]),
        (Op::MOV, 1, &[1]),
        (Op::IMAD_WIDE, 2, &[1, 1, 2]),
        (Op::HADD2, 1, &[1, 1]),
        (Op::DADD, 2, &[2, 2]),
        (Op::HMMA, 4, &[4, 2, 4]),
        (Op::MUFU, 1, &[1]),
        (Op::LDG, 1, &[2]),
        (Op::LDS, 1, &[1]),
        (Op::STS, 0, &[1, 1]),
    ];
    let (op, result, sources) = shapes[rng.usize(..shapes.len())];
    let sources: Vec<_> = sources.iter().map(|&size| tuple(rng, size, false)).collect();
    let offset = rng.u32(..4) * 4;
    if op == Op::STS {
        return store(sources[0][0], offset, sources[1][0]);
    }
    let inst = Inst::new(op).with_dst(tuple(rng, result, true).as_slice());
    let inst = sources.iter().fold(inst, |inst, regs| inst.with_src(regs.as_slice()));
    if op == Op::LDS { inst.with_src(Operand::ABSENT).with_src(offset) } else { inst }
}

struct Generator {
    rng: Rng,
    function: Function,
    current: Block,
}

impl Generator {
    fn new(seed: u64, target: Target) -> Self {
        let function = Function::new("random".into(), target, FunctionKind::Kernel);
        let mut generator = Self { rng: Rng::with_seed(seed), function, current: Block::ENTRY };
        generator.block();
        generator
    }

    fn block(&mut self) -> Block {
        self.function.body.blocks.push(BlockData::new(Terminator::Exit, Pos::default()))
    }

    fn push(&mut self, inst: Inst) {
        self.function.body[self.current].insts.push(inst);
    }

    fn end(&mut self, terminator: Terminator<Reg>, next: Block) {
        self.function.body[self.current].terminator = terminator;
        self.current = next;
    }

    fn straight(&mut self) {
        for _ in 0..self.rng.usize(..8) {
            let mut inst = random_inst(&mut self.rng, |rng, size, _| {
                let first = 4 + rng.u32(..REGISTERS / size as u32) * size as u32;
                (first..).take(size).map(general).collect()
            });
            if self.rng.u8(..6) == 0 {
                let source = general(4 + self.rng.u32(..REGISTERS));
                inst = Inst::new(Op::FSETP).with_dst(predicate(self.rng.u32(..3))).with_src(source);
            }
            if self.rng.u8(..5) == 0 {
                inst.set_guard(Some(Guard {
                    predicate: predicate(self.rng.u32(..3)),
                    negated: self.rng.bool(),
                }));
            }
            self.push(inst);
        }
    }

    fn nest(&mut self, depth: u32) {
        self.straight();
        for _ in 0..self.rng.u32(..=depth) {
            let (first, after) = (self.block(), self.block());
            if self.rng.bool() {
                let (second, condition) = (self.block(), predicate(self.rng.u32(..3)));
                self.function.body[second].cold = self.rng.u8(..4) == 0;
                self.end(Terminator::Branch(condition, [Edge::to(first), Edge::to(second)]), first);
                self.nest(depth - 1);
                self.end(Terminator::Jump(Edge::to(after)), second);
                self.nest(depth - 1);
                self.end(Terminator::Jump(Edge::to(after)), after);
            } else {
                let counter = general(40 + depth);
                self.push(Inst::new(Op::MOV).with_dst(counter).with_src(3u32.wrapping_neg()));
                self.end(Terminator::Jump(Edge::to(first)), first);
                self.nest(depth - 1);
                self.push(Inst::new(Op::MOV).with_dst(general(50)).with_src(1));
                self.push(
                    Inst::new(Op::IMAD).with_dst(counter).with_src(counter).with_src(1).with_src(general(50)),
                );
                self.push(Inst::new(Op::ISETP).with_dst(predicate(6)).with_src(counter).with_src(Reg::RZ));
                self.end(Terminator::Branch(predicate(6), [Edge::to(first), Edge::to(after)]), after);
            }
            self.straight();
        }
    }
}

#[test]
fn finished_code_keeps_its_meaning_and_its_distances() {
    for seed in 0..600 {
        let target = Target::ALL[seed as usize % Target::ALL.len()];
        let mut generator = Generator::new(seed, target);
        generator.nest(3);
        (4..4 + REGISTERS)
            .for_each(|number| generator.push(store(Reg::RZ, 64 + number * 4, general(number))));
        let settings = Settings { serialize: seed % 7 == 0, ..Settings::default() };
        let expected = run_blocks(&generator.function);
        assert_eq!(run_code(&finish(generator.function, &settings), target), expected, "seed {seed}");
    }
}

fn peak_pressure(insts: &[Inst]) -> usize {
    let last_reads: BTreeMap<Reg, usize> = insts
        .iter()
        .enumerate()
        .flat_map(|(place, inst)| inst.uses().iter().map(move |&reg| (reg, place)))
        .collect();
    let mut live = Vec::new();
    let after_each = insts.iter().enumerate().map(|(place, inst)| {
        live.extend_from_slice(inst.defs());
        live.retain(|reg| last_reads.get(reg).is_some_and(|&last| last > place));
        live.len()
    });
    after_each.max().unwrap_or(0)
}

#[test]
fn ordering_keeps_the_meaning_and_the_register_limit() {
    for seed in 0..300 {
        let mut generator = Generator::new(seed, Target::Sm90);
        let mut values = vec![generator.function.virtuals.fresh(File::General)];
        generator.push(Inst::new(Op::MOV).with_dst(values[0]).with_src(7));
        let reach = generator.rng.usize(2..60);
        for _ in 0..generator.rng.usize(..300) {
            let virtuals = &mut generator.function.virtuals;
            let inst = random_inst(&mut generator.rng, |rng, size, is_written| {
                let recent = values.len().saturating_sub(reach)..values.len();
                let mut pick = || {
                    if is_written { virtuals.fresh(File::General) } else { values[rng.usize(recent.clone())] }
                };
                (0..size).map(|_| pick()).collect()
            });
            values.extend_from_slice(inst.defs());
            generator.push(inst);
        }
        let mut function = generator.function;
        let (expected, before) = (run_blocks(&function), peak_pressure(&function.body[Block::ENTRY].insts));
        let target = function.target;
        let count = order(&mut function, Steps::new(target, 32), &Settings::default()).count;
        assert_eq!((run_blocks(&function), count), (expected, 32), "seed {seed}");
        assert!(peak_pressure(&function.body[Block::ENTRY].insts) <= before.max(29), "seed {seed}");
    }
}

#[test]
fn loads_of_a_long_sum_fill_the_registers_and_no_more() {
    let mut generator = Generator::new(0, Target::Sm90);
    let mut fresh = || generator.function.virtuals.fresh(File::General);
    let (address, mut sum) = ([fresh(), fresh()], fresh());
    let mut insts: Vec<_> =
        address.iter().chain([&sum]).map(|&reg| Inst::new(Op::MOV).with_dst(reg).with_src(0)).collect();
    for offset in (0..).step_by(4).take(25_000) {
        let (loaded, next) = (fresh(), fresh());
        insts.push(
            Inst::new(Op::LDG).with_dst(loaded).with_src(address).with_src(Operand::ABSENT).with_src(offset),
        );
        insts.push(
            Inst::new(Op::FADD).with_dst(next).with_src(std::mem::replace(&mut sum, next)).with_src(loaded),
        );
    }
    insts.push(store(Reg::RZ, 0, sum));
    let mut function = generator.function;
    function.body[Block::ENTRY].insts = insts;
    let target = function.target;
    let count = order(&mut function, Steps::new(target, 32), &Settings::default()).count;
    let insts = &function.body[Block::ENTRY].insts;
    let loads_ahead =
        insts.iter().take_while(|inst| inst.op != Op::FADD).filter(|inst| inst.op == Op::LDG).count();
    assert!(loads_ahead >= 20, "{loads_ahead}");
    assert!(peak_pressure(insts) + 3 <= count as usize);
}
