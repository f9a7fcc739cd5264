//! Sends each IR instruction to the rules of its family.

use ir::{Intrinsic, Op};
use sass::{Inst, Mod, Reg};

use crate::selector::{Selected, Selector, build, srcs};
use crate::word::Word;

impl Selector<'_> {
    pub(crate) fn select_inst(&mut self, inst: &ir::Inst) -> Selected {
        let words = match inst.op {
            Op::Special(special) => self.special(special),
            Op::Address(symbol) => self.symbol_address(symbol),
            Op::SlotAddress(slot) => [
                self.compute(sass::Op::IADD3, &[], srcs![Reg::SP, self.slot_offset(slot), Reg::RZ]).into(),
                Word::ZERO,
            ],
            Op::ToGeneric(space) => self.generic_address(inst.args()[0], space),
            Op::FromGeneric(space) => self.address_in_space(inst.args()[0], space),
            Op::IsSpace(space) => [self.is_in_space(inst.args()[0], space), Word::ZERO],
            Op::Peers => [self.peers(inst.args()[0]), Word::ZERO],
            Op::ActiveMask => [self.ballot(Word::TRUE), Word::ZERO],
            _ => return self.select_statement(inst),
        };
        self.define_pair(inst.results()[0], words);
        Ok(())
    }

    /// The rules that define their results themselves.
    fn select_statement(&mut self, inst: &ir::Inst) -> Selected {
        match &inst.op {
            Op::Undefined => {
                for reg in self.define_fresh(inst.results()) {
                    self.op(sass::Op::UNDEF, &[], &srcs![reg], []);
                }
            }
            Op::Float(..) | Op::FloatCompare(..) | Op::Convert(_) => self.float(inst)?,
            Op::Select | Op::Permute if self.fuse_into_float(inst) => {}
            Op::Load(access) => self.load(inst, access)?,
            Op::Store(access) => self.store(inst, access)?,
            Op::Atomic(op, access) => self.atomic(inst, *op, access)?,
            Op::Fence(order, scope) => self.fence(inst, *order, *scope),
            Op::Barrier { op, counted, aligned } => self.barrier(inst, *op, *counted, *aligned),
            Op::WarpSync => self.warp_sync(self.word(inst.args()[0])),
            Op::Shuffle(mode) => self.shuffle(inst, *mode),
            Op::Vote(mode) => self.vote(inst, *mode),
            Op::Match { all } => self.match_lanes(inst, *all),
            Op::Reduce(op) => self.reduce(inst, *op),
            Op::Call(site) => self.call(inst, *site),
            Op::Intrinsic(id, _) => self.intrinsic(inst, &self.source.intrinsics[*id])?,
            _ => self.integer(inst)?,
        }
        Ok(())
    }

    fn intrinsic(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) -> Selected {
        match intrinsic.parts().next().unwrap_or_default() {
            crate::expand::TRY_SWAP_SHARED => self.try_swap_shared(inst),
            "cvt" => self.saturate_and_pack(inst, intrinsic),
            "fma" => self.out_of_bounds_fma(inst, intrinsic),
            "clmad" => self.carryless_multiply_add(inst, intrinsic),
            "private" => self.private_intrinsic(inst, intrinsic)?,
            _ if crate::texture::is_texture(intrinsic) => self.texture(inst, intrinsic)?,
            "mma" => self.matrix_product(inst, intrinsic)?,
            "ldmatrix" | "stmatrix" => self.matrix_transfer(inst, intrinsic),
            "movmatrix" => self.matrix_transpose(inst),
            "wgmma" => self.warpgroup(inst, intrinsic)?,
            "setmaxnreg" => self.set_register_budget(inst, intrinsic)?,
            _ if crate::memory::stack::changes_stack(intrinsic) => self.dynamic_stack(inst, intrinsic)?,
            _ if crate::asynchronous::is_asynchronous(intrinsic) => self.asynchronous(inst, intrinsic)?,
            "multimem" => self.reducing_load(inst, intrinsic),
            "createpolicy" => self.create_policy(inst, intrinsic),
            "prefetch" | "prefetchu" | "applypriority" | "discard" => self.control_cache(inst, intrinsic),
            "pmevent" => {
                let written = self.bits(inst.args()[0]).unwrap_or(0) as u32;
                let events = if intrinsic.has("mask") { written } else { 1 << written };
                self.emit_under_guard(build(sass::Op::PMTRIG, &[], &[], &srcs![events]), inst);
            }
            "griddepcontrol" => {
                let op = if intrinsic.has("wait") { sass::Op::ACQBULK } else { sass::Op::PREEXIT };
                self.emit_under_guard(Inst::new(op), inst);
            }
            "nanosleep" => {
                let mods = (self.target.sm() == 75).then_some(Mod::WARP);
                let time = self.word(inst.args()[0]);
                let time = srcs![if time.imm().is_some() { time } else { self.reg(time).into() }];
                self.emit_under_guard(build(sass::Op::NANOSLEEP, mods.as_slice(), &[], &time), inst);
            }
            "brkpt" => self.emit_under_guard(build(sass::Op::BPT, &[Mod::TRAP], &[], &srcs![1]), inst),
            _ => return Err(self.unsupported(format_args!("Instruction '{}'", intrinsic.name))),
        }
        Ok(())
    }
}
