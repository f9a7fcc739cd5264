//! Sends each IR instruction to the rules of its family.

use ir::{Intrinsic, IntrinsicOp, Op};
use sass::{Inst, Mod, Reg};

use crate::operands::{build, srcs};
use crate::selector::{Selected, Selector};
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
            Op::Select | Op::Permute | Op::Or if self.fuse_into_float(inst) => {}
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

    #[deny(clippy::wildcard_enum_match_arm)]
    fn intrinsic(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) -> Selected {
        use IntrinsicOp::*;
        match intrinsic.op {
            Mma(mma) => self.mma(inst, intrinsic, &mma)?,
            WmmaMma(_) | WmmaTransfer(_) => unreachable!("'{}' was not expanded", intrinsic.name),
            MatrixTransfer { transposes, widens_nibbles, .. } => {
                self.matrix_transfer(inst, transposes, widens_nibbles)
            }
            Movmatrix => self.matrix_transpose(inst),
            Wgmma(op) => self.warpgroup(inst, intrinsic, op)?,
            Setmaxnreg { grows } => self.set_register_budget(inst, grows)?,

            AsyncCopy(copy) => self.copy(inst, copy),
            BulkCopy(copy) => self.bulk_copy(inst, &intrinsic.group(inst.args()), copy),
            CopyGroup(op) => self.copy_group(inst, op),
            ArriveAfterCopies { increments } => self.arrive_after_copies(inst, increments),
            RemoteStore(reduction) => self.remote_store(inst, reduction),
            Mbarrier(op) => self.mbarrier(inst, op),
            ClusterArrive { relaxed } => self.cluster_arrive(relaxed),
            ClusterWait => self.cluster_wait(),
            Fence(fence) => self.proxy_fence(inst, fence),
            LaunchDependents => self.emit_under_guard(Inst::new(sass::Op::PREEXIT), inst),
            AwaitPrerequisites => self.emit_under_guard(Inst::new(sass::Op::ACQBULK), inst),
            Elect => self.elect(inst),
            Mapa => self.map_to_rank(inst),
            Getctarank => self.rank_of_address(inst),

            CacheControl(action) => self.control_cache(inst, action),
            PrefetchValid => self.prefetch_valid(inst),
            PrefetchTensorMap(space) => self.tensor_map_cache(inst, space, Mod::PF),
            CreatePolicy { fractional, primary, secondary } => {
                self.create_policy(inst, fractional, primary, secondary)
            }
            ConvertPolicy => self.define_pair(inst.results()[0], self.words(inst.args()[0])),
            ReducingLoad { reduction, ty, sums_in_f32, acquires } => {
                self.reducing_load(inst, reduction, ty, sums_in_f32, acquires)
            }
            Stack(_) if inst.guard().is_some() => {
                return Err(self.unsupported(format_args!("A guarded '{}'", intrinsic.name)));
            }
            Stack(op) => self.dynamic_stack(inst, op)?,
            Texture(op) => self.texture(inst, intrinsic, op)?,

            SaturateAndPack(ty) => self.saturate_and_pack(inst, ty),
            Clmad { high } => self.carryless_multiply_add(inst, high),
            OutOfBoundsFma { format, relu } => self.out_of_bounds_fma(inst, format, relu),
            Nanosleep => self.sleep(inst),
            Pmevent { is_mask } => {
                let written = self.immediate(inst.args()[0]);
                let events = if is_mask { written } else { 1 << written };
                self.emit_under_guard(build(sass::Op::PMTRIG, &[], &[], &srcs![events]), inst);
            }
            Brkpt => self.emit_under_guard(build(sass::Op::BPT, &[Mod::TRAP], &[], &srcs![1]), inst),

            CheckDivision => self.check_division(inst),
            TrySwapShared => self.try_swap_shared(inst),
        }
        Ok(())
    }

    fn sleep(&mut self, inst: &ir::Inst) {
        let mods = self.target.nanosleep_names_warp().then_some(Mod::WARP);
        let time = self.word(inst.args()[0]);
        let time = srcs![if time.imm().is_some() { time } else { self.reg(time).into() }];
        self.emit_under_guard(build(sass::Op::NANOSLEEP, mods.as_slice(), &[], &time), inst);
    }
}
