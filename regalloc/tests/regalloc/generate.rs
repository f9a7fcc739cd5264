//! Random functions in SSA form: any control flow, all register files, tuples, ties and calls.

use fastrand::Rng;
use ir::ssa::{BlockData, Cfg, Dominators, Edge, Terminator};
use ir::{Block, CallSite, FunctionId, FunctionKind, Param, Pos, Signature};
use sass::{File, Function, Guard, Inst, Mod, Op, Operand, Reg, Target};

pub fn function(seed: u64) -> Function {
    let mut rng = Rng::with_seed(seed);
    let kind = if rng.u8(..3) == 0 { FunctionKind::Device } else { FunctionKind::Kernel };
    let target = if rng.bool() { Target::Sm90 } else { Target::Sm89 };
    let mut generator = Generator {
        function: Function::new(format!("seed {seed}"), target, kind),
        has_calls: rng.u8(..3) == 0,
        reach: [4, 12, 40, 400][rng.usize(..4)],
        available: Default::default(),
        tuples: Vec::new(),
        descriptor: [Reg::URZ; 2],
        next_pos: 0,
        rng,
    };
    generator.shape();
    generator.fill();
    generator.function
}

struct Generator {
    rng: Rng,
    function: Function,
    has_calls: bool,
    /// How far back operands are picked, which sets the pressure.
    reach: usize,
    available: [Vec<Reg>; 5],
    /// Those of the present block, to be used again.
    tuples: Vec<Vec<Reg>>,
    descriptor: [Reg; 2],
    next_pos: u32,
}

impl Generator {
    fn shape(&mut self) {
        let count = self.rng.u32(1..12);
        if self.function.kind == FunctionKind::Device {
            self.function.signature = self.signature();
        }
        self.function.frame_bytes = 16;
        self.function.frame_align = [4, 8, 16, 64][self.rng.usize(..4)];
        for number in 0..count {
            let next = Edge::to(Block::from_u32(number + 1));
            let anywhere = |rng: &mut Rng| Edge::to(Block::from_u32(rng.u32(1..count)));
            let terminator = match self.rng.u8(..8) {
                _ if number + 1 == count && self.function.kind == FunctionKind::Device => {
                    Terminator::Return(Vec::new())
                }
                _ if number + 1 == count => Terminator::Exit,
                0 => {
                    Terminator::Switch(Reg::RZ, vec![anywhere(&mut self.rng), next, anywhere(&mut self.rng)])
                }
                1 | 2 => Terminator::Jump(next),
                _ => Terminator::Branch(Reg::PT, [anywhere(&mut self.rng), next]),
            };
            let mut data = BlockData::new(terminator, Pos(number));
            data.cold = number > 0 && self.rng.u8(..8) == 0;
            let param_count = if number == 0 {
                words(&self.function.signature.params)
            } else {
                self.rng.usize(..self.reach.min(40))
            };
            for _ in 0..param_count {
                let file =
                    if number == 0 || self.rng.u8(..5) > 0 { File::General } else { self.small_file() };
                data.params.push(self.function.virtuals.fresh(file));
            }
            self.function.body.blocks.push(data);
        }
    }

    fn small_file(&mut self) -> File {
        [File::Predicate, File::Uniform, File::UniformPredicate]
            [self.rng.usize(..if self.has_calls { 2 } else { 3 })]
    }

    fn signature(&mut self) -> Signature {
        let mut params = |most: usize| {
            let param = |_| {
                let (size, align, aggregate) = [
                    (4, 4, false),
                    (4, 4, false),
                    (8, 8, false),
                    (12, 4, true),
                    (16, 16, true),
                    (56, 8, true),
                ][self.rng.usize(..6)];
                if aggregate { Param::bytes(size, align) } else { Param::scalar(size) }
            };
            (0..most).map(param).collect()
        };
        let mut signature = Signature::new(params(6), params(1));
        signature.params.truncate(self.rng.usize(..7));
        signature
    }

    fn fill(&mut self) {
        let dominators = Dominators::new(&Cfg::new(&self.function.body));
        self.descriptor = [(); 2].map(|()| self.function.virtuals.fresh(File::Uniform));
        let place = Operand::constant(0, self.function.target.descriptor_offset().unwrap() as i32);
        let load = Inst::new(Op::ULDC).with_mods([Mod::B64]).with_dst(self.descriptor).with_src(place);
        self.function.body[Block::ENTRY].insts.push(load);
        let mut available_after = vec![Default::default(); self.function.body.blocks.len()];
        for &block in dominators.preorder() {
            if let Some(parent) = dominators.parent(block) {
                self.available.clone_from(&available_after[parent.as_u32() as usize]);
            }
            self.tuples.clear();
            self.function.body[block]
                .params
                .iter()
                .for_each(|&param| self.available[param.file() as usize].push(param));
            for _ in 0..self.rng.usize(..40) {
                self.next_pos += 1;
                let inst = self.instruction().at(Pos(self.next_pos));
                inst.defs()
                    .iter()
                    .filter(|def| def.is_virtual())
                    .for_each(|&def| self.available[def.file() as usize].push(def));
                self.function.body[block].insts.push(inst);
            }
            let mut terminator = self.function.body[block].terminator.clone();
            if let Terminator::Return(results) = &mut terminator {
                *results = vec![Reg::RZ; words(&self.function.signature.results)];
            }
            for edge in terminator.edges_mut() {
                edge.args = self.function.body[edge.target].params.clone();
            }
            terminator.uses_mut().for_each(|reg| *reg = self.pick(reg.file()));
            self.function.body[block].terminator = terminator;
            available_after[block.as_u32() as usize] = self.available.clone();
        }
    }

    fn pick(&mut self, file: File) -> Reg {
        let values = &self.available[file as usize];
        if values.is_empty() || self.rng.u8(..30) == 0 {
            return Reg::constant(file);
        }
        values[self.rng.usize(values.len().saturating_sub(self.reach)..values.len())]
    }

    fn tuple(&mut self, file: File, width: usize) -> Vec<Reg> {
        let fitting: Vec<_> =
            self.tuples.iter().filter(|tuple| tuple.len() == width && tuple[0].file() == file).collect();
        if !fitting.is_empty() && self.rng.bool() {
            return fitting[self.rng.usize(..fitting.len())].clone();
        }
        let members: Vec<Reg> = (0..width).map(|_| self.pick(file)).collect();
        if members.iter().all(|member| member.is_virtual()) { members } else { vec![Reg::constant(file)] }
    }

    fn fresh(&mut self, file: File, width: usize) -> Operand {
        let regs: Vec<Reg> = (0..width).map(|_| self.function.virtuals.fresh(file)).collect();
        self.tuples.push(regs.clone());
        regs.as_slice().into()
    }

    fn build(&mut self, op: Op, dsts: &[(File, usize)], srcs: &[(File, usize)]) -> Inst {
        let sources: Vec<_> = srcs.iter().map(|&(file, width)| self.tuple(file, width)).collect();
        let kept: Vec<Reg> = match sources.last() {
            Some(last) if dsts == [(last[0].file(), last.len())] && self.rng.bool() => last.clone(),
            _ => {
                dsts.iter().flat_map(|&(file, width)| vec![file; width]).map(|file| self.pick(file)).collect()
            }
        };
        let inst =
            dsts.iter().fold(Inst::new(op), |inst, &(file, width)| inst.with_dst(self.fresh(file, width)));
        let mut inst = sources.iter().fold(inst, |inst, source| inst.with_src(source.as_slice()));
        if self.rng.u8(..5) == 0 {
            inst.set_guard(Some(Guard { predicate: self.pick(File::Predicate), negated: self.rng.bool() }));
            inst.set_kept(&kept);
        }
        inst
    }

    fn instruction(&mut self) -> Inst {
        use File::{General, Predicate, Uniform};
        let (word, flag) = ((General, 1), (Predicate, 1));
        let width = [1, 2, 2, 3, 4, 4][self.rng.usize(..6)];
        let immediate = self.rng.u32(..);
        match self.rng.u8(..24) {
            0..=3 => self.build(Op::FFMA, &[word], &[word, word, word]),
            4..=6 => self.build(Op::LDG, &[(General, width)], &[(General, 2)]),
            7 => Inst::new(Op::STG).with_src(&self.tuple(General, 2)[..]).with_src(self.descriptor),
            8..=10 => self.build(Op::STG, &[], &[(General, 2), (Uniform, 2), (General, width)]),
            11 => self.build(Op::HMMA, &[(General, 4)], &[(General, 4), (General, 2), (General, 4)]),
            12 => self.build(Op::IMAD_WIDE, &[(General, 2), flag], &[word, word, (General, 2)]),
            13 | 14 => self.build(Op::FSETP, &[flag, flag], &[word, word, flag]),
            15 => self.build(Op::VOTE, &[word, flag], &[flag]),
            16 if self.has_calls => self.build(Op::REDUX, &[(Uniform, 1)], &[word]),
            16 => {
                let uniform_flag = (File::UniformPredicate, 1);
                self.build(
                    Op::UIMAD_WIDE,
                    &[(Uniform, 2), uniform_flag],
                    &[(Uniform, 1), (Uniform, 2), uniform_flag],
                )
            }
            17 => Inst::new(Op::MOV).with_dst(self.fresh(General, 1)).with_src(immediate),
            18 => {
                let (op, file) = if self.rng.bool() { (Op::LDC, General) } else { (Op::ULDC, Uniform) };
                let offset = 0x300 + 8 * self.rng.i32(0..3);
                Inst::new(op)
                    .with_mods([Mod::B64])
                    .with_dst(self.fresh(file, 2))
                    .with_src(Operand::constant(0, offset))
            }
            19 => {
                let file = if self.rng.bool() { General } else { self.small_file() };
                let source = self.pick(file);
                Inst::new(Op::COPY).with_dst(self.fresh(file, 1)).with_src(source)
            }
            20 if self.rng.u8(..4) == 0 => Inst::new(Op::UNDEF).with_dst(self.fresh(General, 1)),
            21 if self.has_calls => self.call(),
            22 => {
                let address =
                    |inst: Inst| inst.with_src(Reg::SP).with_src(Operand::ABSENT).with_src(immediate % 4 * 4);
                match self.rng.bool() {
                    true => address(Inst::new(Op::STL)).with_src(self.pick(General)),
                    false => address(Inst::new(Op::LDL).with_dst(self.fresh(General, 1))),
                }
            }
            _ => self.build(Op::LDS, &[word], &[word]),
        }
    }

    fn call(&mut self) -> Inst {
        let (signature, pointer) = (self.signature(), self.tuple(File::General, 2));
        let is_indirect = pointer.len() == 2 && self.rng.u8(..4) == 0;
        let callee = if is_indirect {
            ir::Callee::Indirect
        } else {
            ir::Callee::Direct(FunctionId::from_u32(self.rng.u32(..3)))
        };
        let arguments: Vec<Reg> = (0..words(&signature.params)).map(|_| self.pick(File::General)).collect();
        let inst = (0..words(&signature.results))
            .fold(Inst::new(Op::INVOKE), |inst, _| inst.with_dst(self.fresh(File::General, 1)));
        let site = self.function.calls.push(CallSite::new(callee, signature));
        let inst = inst.with_src(site.as_u32()).with_src(if is_indirect {
            pointer.as_slice().into()
        } else {
            Operand::ABSENT
        });
        arguments.into_iter().fold(inst, Inst::with_src)
    }
}

fn words(params: &[Param]) -> usize {
    params.iter().map(|param| param.size.div_ceil(4) as usize).sum()
}
