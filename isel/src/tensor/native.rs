//! The warp-wide matrix instructions that the machine has.

use ir::intrinsic::{Element, Mma};
use ir::{Intrinsic, Space, Value};
use sass::{File, Mod, Mods, Op, Operand, Reg, Regs};

use super::mma::{Operands, Sparsity, is_native, shared_modifiers};
use crate::operands::{build, srcs};
use crate::selector::{Selected, Selector};
use crate::word::Word;

impl Selector<'_> {
    pub(crate) fn mma(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic, mma: &Mma) -> Selected {
        let Some((op, mods)) = self.mma_modifiers(mma).filter(|_| is_native(mma, self.target)) else {
            return Err(self.unsupported(format_args!("Instruction '{}'", intrinsic.name)));
        };
        let Operands { mut a, mut b, c, sparsity } = Operands::written(&intrinsic.group(inst.args()));
        let mut addend = self.addend(c);
        // The deepest MMA of doubles needs A at a multiple of 16 registers. Its two halves do not.
        if op == Op::DMMA && a.len() == 8 {
            let half: Regs = (0..2 * c.len()).map(|_| self.fresh(File::General)).collect();
            let sources = [self.fragment(&a[..4]), self.fragment(&b[..2]), addend];
            self.op(op, &mods, &srcs![half.as_slice()], sources);
            (a, b, addend) = (&a[4..], &b[2..], half.as_slice().into());
        }
        let mut sources = vec![self.fragment(a), self.fragment(b), addend];
        if let Some(Sparsity { metadata, selector }) = sparsity {
            sources.extend([Operand::ABSENT, self.fragment(&[metadata]), self.sparsity_selector(selector)?]);
        }
        let sum = self.define_fresh(inst.results());
        self.emit_guarded(build(op, &mods, &srcs![sum.as_slice()], &sources), inst);
        Ok(())
    }

    fn mma_modifiers(&self, mma: &Mma) -> Option<(Op, Mods)> {
        let is_large_double = mma.a == Element::F64 && self.target.has_large_double_mma();
        let shape = match (mma.rows, mma.depth, is_large_double) {
            (8, 4, true) => Mod::D8x8x4,
            (16, 4, true) => Mod::D16x8x4,
            (16, 8 | 16, true) => Mod::D16x8x8,
            (8, 4, _) => Mod::M8N8K4,
            (8, 16, _) => Mod::M8N8K16,
            (8, 32, _) => Mod::M8N8K32,
            (8, 128, _) => Mod::M8N8K128,
            (16, 4, _) => Mod::M16N8K4,
            (16, 8, _) => Mod::M16N8K8,
            (16, 16, _) => Mod::M16N8K16,
            (16, 32, _) => Mod::M16N8K32,
            (16, 64, _) => Mod::M16N8K64,
            (16, 128, _) => Mod::M16N8K128,
            (16, 256, _) => Mod::M16N8K256,
            _ => return None,
        };
        let op = match mma.a {
            Element::B1 => Op::BMMA,
            Element::F64 => Op::DMMA,
            Element::E4m3 | Element::E5m2 => Op::QMMA,
            _ if mma.d == Element::S32 => Op::IMMA,
            _ => Op::HMMA,
        };
        Some((op, [shape].into_iter().chain(shared_modifiers(mma)).collect()))
    }

    pub(super) fn fragment(&mut self, values: &[Value]) -> Operand {
        self.tuple(&self.all_words(values))
    }

    fn addend(&mut self, values: &[Value]) -> Operand {
        let words = self.all_words(values);
        if words.iter().all(|&word| word == Word::ZERO) { Reg::RZ.into() } else { self.tuple(&words) }
    }

    pub(super) fn sparsity_selector(&self, selector: Value) -> Result<Operand, ir::Unsupported> {
        let selector = self.word(selector).imm().filter(|&selector| selector < 4);
        selector.map(Operand::from).ok_or_else(|| self.unsupported("A sparsity selector above 3"))
    }

    /// `ldmatrix` and `stmatrix`.
    pub(crate) fn matrix_transfer(&mut self, inst: &ir::Inst, transposes: bool, widens_nibbles: bool) {
        let (address, stored) = (self.address(inst.args()[0], 0, Space::Shared), &inst.args()[1..]);
        let layout = match transposes {
            _ if widens_nibbles => [Mod::S4TO8, Mod::M816],
            true => [Mod::B16, Mod::MT88],
            false => [Mod::B16, Mod::M88],
        };
        let count = match stored.len() + inst.results().len() {
            4 => Some(Mod::Four),
            2 => Some(Mod::Two),
            _ => None,
        };
        let mods: Mods = layout.into_iter().chain(count).collect();
        let transfer = if stored.is_empty() {
            build(Op::LDSM, &mods, &srcs![self.define_fresh(inst.results()).as_slice()], &address)
        } else {
            build(Op::STSM, &mods, &[], &address).with_src(self.fragment(stored))
        };
        self.emit_guarded(transfer, inst);
    }

    pub(crate) fn matrix_transpose(&mut self, inst: &ir::Inst) {
        let tile = self.fragment(inst.args());
        let result = self.define_fresh(inst.results());
        self.emit_guarded(build(Op::MOVM, &[Mod::B16, Mod::MT88], &srcs![result.as_slice()], &[tile]), inst);
    }
}
