//! Clusters: their barrier, addresses in other blocks, and stores to them. Also `elect`.

use ir::ssa::{Edge, Terminator};
use ir::{Cond, Intrinsic, Sign};
use sass::{File, Inst, Mod, Mods, Op, Operand, Reg, SpecialReg};

use super::bulk::reduction_mod;
use crate::convergence::Lanes;
use crate::lut::{A, B, C};
use crate::memory::size_mod;
use crate::selector::{Selector, build, srcs};
use crate::special::IS_CLUSTER;
use crate::word::Word;

/// The top byte of a shared address is the rank of its block.
const RANK_SHIFT: u32 = 24;
const REPLACE_TOP_BYTE: u32 = 0x0654;

impl Selector<'_> {
    /// Outside a cluster launch the hardware's barrier is not set up, and the block's own one stands in.
    pub(super) fn cluster_barrier(&mut self, intrinsic: &Intrinsic) {
        let plain = |op, mods: &[Mod]| build(op, mods, &[], &[]);
        let (in_cluster, alone) = if intrinsic.has("wait") {
            let block_barrier = build(Op::BAR, &[Mod::SYNC, Mod::DEFER_BLOCKING], &[], &srcs![0]);
            (vec![plain(Op::UCGABAR_WAIT, &[]), plain(Op::CCTL, &[Mod::IVALL])], vec![block_barrier])
        } else {
            let release =
                [plain(Op::MEMBAR, &[Mod::ALL, Mod::GPU]), plain(Op::ERRBAR, &[]), plain(Op::CGAERRBAR, &[])];
            let release = release.into_iter().filter(|_| !intrinsic.has("relaxed"));
            (release.chain([plain(Op::UCGABAR_ARV, &[])]).collect(), Vec::new())
        };
        if self.source.bounds.cluster_size.is_some() || self.source.bounds.explicit_cluster {
            return in_cluster.into_iter().for_each(|inst| self.emit(inst));
        }
        let is_cluster = self.compare_words(Word::driver(IS_CLUSTER), Word::Imm(1), Cond::Eq);
        let (arms, after, is_cluster) =
            ([self.new_piece(), self.new_piece()], self.new_piece(), self.reg(is_cluster));
        self.end_piece(Terminator::Branch(is_cluster, arms.map(Edge::to)));
        for (arm, insts) in arms.into_iter().zip([in_cluster, alone]) {
            self.piece = arm;
            insts.into_iter().for_each(|inst| self.emit(inst));
            self.continue_in(after, self.lanes);
        }
    }

    /// `mapa`, or with one argument `getctarank`.
    pub(super) fn cluster_address(&mut self, inst: &ir::Inst) {
        let [low, high] = self.words(inst.args()[0]);
        let low = match inst.args().get(1) {
            Some(&rank) => self.permute(self.word(rank), Word::Imm(REPLACE_TOP_BYTE), low),
            None => self.shift_right(low, Word::Imm(RANK_SHIFT), Sign::Unsigned),
        };
        self.define_pair(inst.results()[0], [low, high]);
    }

    /// `st.async` and `red.async`.
    pub(super) fn remote_store(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        let [to, data @ .., barrier] = inst.args() else { return };
        let words = self.all_words(data);
        let reduction = reduction_mod(intrinsic);
        let is_signed = matches!(reduction, Some(Mod::MIN | Mod::MAX)) && intrinsic.has("s32");
        let mods: Mods = reduction
            .into_iter()
            .chain(is_signed.then_some(Mod::S32))
            .chain(size_mod(4 * words.len() as u8, false))
            .collect();
        let sources =
            srcs![self.tuple(&[self.word(*to), self.word(*barrier)]), Operand::ABSENT, 0, self.tuple(&words)];
        self.emit_under_guard(
            build(if reduction.is_some() { Op::REDAS } else { Op::STAS }, &mods, &[], &sources),
            inst,
        );
    }

    /// The same lanes elect the same one, so a run of `mbarrier.init` needs one election.
    fn election(&mut self) -> Reg {
        let is_repeated = self.lanes == Lanes::Converged && self.fenced_piece == Some(self.piece);
        if let Some((_, elected)) = self.elected.filter(|&(piece, _)| is_repeated && piece == self.piece) {
            return elected;
        }
        let elected = self.fresh(File::Predicate);
        self.emit(Inst::new(Op::ELECT).with_dst(Reg::URZ).with_dst(elected).with_src(Reg::PT));
        self.elected = Some((self.piece, elected));
        elected
    }

    pub(super) fn elect(&mut self, inst: &ir::Inst) {
        if !inst.results().iter().any(|&result| self.is_used(result)) {
            return;
        }
        let mask = self.word(inst.args()[0]);
        let (leader, elected) = if mask == Word::Imm(u32::MAX) {
            let elected = self.election();
            (self.ballot(elected.into()), elected.into())
        } else {
            let active = self.ballot(Word::TRUE);
            let present = self.logic(A & B, [active, mask, Word::ZERO]);
            let below = self.add_words(present, Word::Imm(u32::MAX));
            let me = self.read_special(SpecialReg::EQ_MASK);
            (self.logic(A & !B, [present, below, Word::ZERO]), self.any_bit(A & !B & C, [present, below, me]))
        };
        for &result in inst.results() {
            let is_predicate = self.ty(result) == ir::Type::Pred;
            let word =
                if is_predicate { elected } else { self.compute(Op::FLO, &[Mod::U32], srcs![leader]).into() };
            self.define(result, word);
        }
    }
}
