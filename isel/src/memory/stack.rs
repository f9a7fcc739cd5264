//! `alloca`, `stacksave` and `stackrestore`.
//!
//! The stack pointer stays at the frame, so slots and spills keep their fixed offsets. The end of the
//! allocated blocks is kept in a slot instead: see [`sass::Function::stack_end_slot`].

use ir::intrinsic::StackOp;
use sass::{Op, Operand, Reg, abi};

use crate::operands::srcs;
use crate::selector::{Selected, Selector};
use crate::word::Word;

const DEFAULT_ALIGN: u32 = 8;

impl Selector<'_> {
    pub(crate) fn dynamic_stack(&mut self, inst: &ir::Inst, op: StackOp) -> Selected {
        let slot = self.stack_end_slot();
        if op == StackOp::Restore {
            let end = self.reg(self.word(inst.args()[0]));
            self.op(Op::STL, &[], &[], srcs![Reg::SP, Operand::ABSENT, slot, end]);
            return Ok(());
        }
        let mut address = Word::from(self.compute(Op::LDL, &[], srcs![Reg::SP, Operand::ABSENT, slot]));
        if op == StackOp::Alloca {
            let align =
                inst.args().get(1).and_then(|&align| self.bits(align)).unwrap_or(DEFAULT_ALIGN.into());
            if !align.is_power_of_two() || align > 1 << 23 {
                return Err(self.unsupported(format_args!("An 'alloca' with the alignment {align}")));
            }
            address = self.subtract_words(address, self.word(inst.args()[0]));
            address = self.mask(address, (align as u32).wrapping_neg());
            self.end_stack_below(address, slot);
        }
        self.define_pair(inst.results()[0], [address, Word::ZERO]);
        Ok(())
    }

    fn stack_end_slot(&mut self) -> u32 {
        if let Some(slot) = self.out.stack_end_slot {
            return slot;
        }
        let slot = self.out.frame_bytes.next_multiple_of(4);
        (self.out.stack_end_slot, self.out.frame_bytes) = (Some(slot), slot + 4);
        self.out.frame_align = self.out.frame_align.max(4);
        self.in_prologue(|this| {
            let frame = this.compute(Op::IADD3, &[], srcs![Reg::SP, 0, Reg::RZ]);
            this.end_stack_below(frame.into(), slot);
        });
        slot
    }

    /// Moves the end to a cell below `address` that holds the frame's address, aligned for any call.
    fn end_stack_below(&mut self, address: Word, slot: u32) {
        let aligns = self.source.calls.values().map(|site| abi::Layout::of(&site.signature).align);
        let align = aligns.fold(abi::KERNEL_STACK_ALIGN, u32::max);
        let below = self.subtract_words(address, Word::Imm(4));
        let end = self.mask(below, align.wrapping_neg());
        let (end, frame) = (self.reg(end), self.compute(Op::IADD3, &[], srcs![Reg::SP, 0, Reg::RZ]));
        self.op(Op::STL, &[], &[], srcs![end, Operand::ABSENT, 0, frame]);
        self.op(Op::STL, &[], &[], srcs![Reg::SP, Operand::ABSENT, slot, end]);
    }
}
