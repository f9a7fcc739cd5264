//! `wgmma` and `setmaxnreg`.
//!
//! An MMA's result is tied to its addend, so that a chain of them stays in one tuple. The allocator
//! keeps that tuple in place until the wait, and serialises the MMAs where it cannot.

use ir::intrinsic::{Element, Mma, Wgmma};
use ir::ssa::{Edge, Terminator};
use ir::{Intrinsic, Value};
use sass::{Family, File, Flags, Inst, Mod, Mods, Op, Operand, Reg, Regs};

use super::mma::shared_modifiers;
use crate::lut;
use crate::operands::{build, srcs};
use crate::selector::{Selected, Selector};
use crate::word::Word;

/// The most groups that a wait can leave in flight.
const MAX_PENDING_GROUPS: u32 = 7;
/// Registers are handed out in multiples of this.
const REGISTER_GRANULE: u32 = 8;

impl Selector<'_> {
    pub(crate) fn warpgroup(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic, op: Wgmma) -> Selected {
        match op {
            Wgmma::Mma(mma) => self.wgmma(inst, intrinsic, &mma)?,
            Wgmma::Fence => self.op(Op::WARPGROUP_ARRIVE, &[], &[], []),
            Wgmma::Commit => self.commit_mmas(),
            Wgmma::Wait => {
                let pending = self.immediate(inst.args()[0]).min(MAX_PENDING_GROUPS);
                self.op(Op::WARPGROUP_DEPBAR, &[Mod::LE, Mod::GSB0], &[], srcs![pending]);
            }
        }
        Ok(())
    }

    /// A group ends with a marked MMA. If its last one is out of reach, an empty one carries the mark.
    fn commit_mmas(&mut self) {
        let is_mma = |inst: &Inst| inst.op.is(Family::WARPGROUP_MMA);
        let last = self.insts.iter_mut().rfind(|inst| is_mma(inst) || inst.op == Op::WARPGROUP_DEPBAR);
        if let Some(mma) = last.filter(|inst| is_mma(inst) && !inst.has(Mod::GSB0)) {
            return mma.mods.push(Mod::GSB0);
        }
        self.op(Op::WARPGROUP_ARRIVE, &[], &[], []);
        let sources = srcs![Operand::ABSENT, Reg::URZ, Reg::RZ, Word::Not(Reg::UPT)];
        self.op(Op::HGMMA, &[Mod::N8, Mod::K16, Mod::F16, Mod::GSB0], &srcs![Reg::RZ], sources);
    }

    fn wgmma(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic, mma: &Mma) -> Selected {
        let Some((op, mut mods)) = machine_mma(mma) else {
            return Err(self.unsupported(format_args!("Instruction '{}'", intrinsic.name)));
        };
        let groups = intrinsic.group(inst.args());
        let [sums, a, b, rest @ ..] = &groups[..] else { unreachable!("an MMA has three matrices") };
        let (sparse, rest) = rest.split_at(if mma.is_sparse { 2 } else { 0 });
        let (accumulates, options) = (self.word(rest[0][0]), &rest[1..]);

        let is_a_shared = a.len() == 1;
        let mut fragment = if is_a_shared { Operand::ABSENT } else { self.fragment(a) };
        let choices: &[(Mod, i32)] = match is_a_shared {
            true => &[(Mod::NegA, -1), (Mod::NegB, -1), (Mod::TransposeA, 1), (Mod::TransposeB, 1)],
            false => &[(Mod::NegA, -1), (Mod::NegB, -1), (Mod::TransposeB, 1)],
        };
        for (option, &(modifier, chosen_by)) in options.iter().zip(choices) {
            match modifier {
                _ if self.word(option[0]) != Word::Imm(chosen_by as u32) => {}
                Mod::NegA if !is_a_shared => fragment.flags |= Flags::NEG,
                _ => mods.push(modifier),
            }
        }

        let descriptors = self.matrix_descriptors(is_a_shared.then_some(a[0]), b[0]);
        let (addend, condition) = match accumulates {
            Word::TRUE => (self.fragment(sums), Operand::ABSENT),
            Word::FALSE => (Reg::RZ.into(), Word::Not(Reg::UPT).into()),
            _ => (self.fragment(sums), self.uniform_condition(accumulates).into()),
        };
        let kept = addend.regs.clone();
        let mut sources = vec![fragment, descriptors, addend, condition];
        if let [metadata, selector] = sparse {
            sources.extend([self.fragment(metadata), self.sparsity_selector(selector[0])?]);
        }
        let results = self.define_fresh(inst.results());
        let mut machine = build(op, &mods, &srcs![results.as_slice()], &sources);
        if accumulates != Word::FALSE {
            machine.set_kept(&kept);
        }
        self.emit(machine);
        Ok(())
    }

    /// Four uniform registers, of which the first two are not read when A is in general ones.
    fn matrix_descriptors(&mut self, a: Option<Value>, b: Value) -> Operand {
        let words = [a, Some(b)].map(|value| value.map_or([None; 2], |value| self.words(value).map(Some)));
        let to_uniform = |word: &Option<Word>| {
            let uniform = self.fresh(File::Uniform);
            match *word {
                None => self.op(Op::UNDEF, &[], &srcs![uniform], []),
                Some(word @ Word::Imm(_)) => self.op(Op::UMOV, &[], &srcs![uniform], srcs![word]),
                Some(word @ Word::Const { .. }) => self.op(Op::ULDC, &[], &srcs![uniform], srcs![word]),
                Some(word) => self.op(Op::R2UR, &[], &srcs![uniform], srcs![word]),
            }
            uniform
        };
        words.as_flattened().iter().map(to_uniform).collect::<Regs>().as_slice().into()
    }

    /// PTX demands that all threads of the warpgroup agree on it.
    fn uniform_condition(&mut self, condition: Word) -> Reg {
        let uniform = self.fresh(File::UniformPredicate);
        self.op(Op::VOTEU, &[Mod::ANY], &srcs![Reg::URZ, uniform], srcs![condition]);
        uniform
    }

    /// Growing waits until other warps have given up enough registers.
    pub(crate) fn set_register_budget(&mut self, inst: &ir::Inst, grows: bool) -> Selected {
        let is_valid = |count: &u32| (24..=256).contains(count) && count.is_multiple_of(REGISTER_GRANULE);
        let count = self.word(inst.args()[0]).imm().filter(is_valid);
        let count = count
            .ok_or_else(|| self.unsupported("A register count that is not a multiple of 8 from 24 to 256"))?;
        if !grows {
            self.op(Op::USETMAXREG, &[Mod::DEALLOC, Mod::CTAPOOL], &[], srcs![count]);
            return Ok(());
        }
        let (attempt, granted) = (self.new_piece(), self.new_piece());
        self.continue_in(attempt, self.lanes);
        let outcome = self.fresh(File::UniformPredicate);
        self.op(Op::USETMAXREG, &[Mod::TRY_ALLOC, Mod::CTAPOOL], &srcs![outcome], srcs![count]);
        let is_granted =
            self.test(Op::PLOP3, &[Mod::LUT], srcs![Word::TRUE, Word::TRUE, outcome, u32::from(lut::C), 0]);
        self.end_piece(Terminator::Branch(is_granted, [granted, attempt].map(Edge::to)));
        self.piece = granted;
        Ok(())
    }
}

fn machine_mma(mma: &Mma) -> Option<(Op, Mods)> {
    let op = match mma.a {
        Element::B1 => Op::BGMMA,
        Element::S8 | Element::U8 => Op::IGMMA,
        Element::E4m3 | Element::E5m2 => Op::QGMMA,
        _ => Op::HGMMA,
    };
    let depth = match mma.depth {
        8 => Mod::K8,
        16 => Mod::K16,
        32 => Mod::K32,
        64 => Mod::K64,
        _ => Mod::K256,
    };
    let shape = [Mod::warpgroup_columns(mma.columns)?, depth];
    Some((op, shape.into_iter().chain(shared_modifiers(mma)).collect()))
}
