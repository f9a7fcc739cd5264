//! Clusters: their barrier, addresses in other blocks, and stores to them. Also `elect`.

use ir::Sign;
use ir::intrinsic::{DataType, Reduction};
use ir::ssa::{Edge, Terminator};
use sass::{File, Inst, Mod, Mods, Op, Operand, Reg, SpecialReg};

use crate::convergence::Lanes;
use crate::lut::{A, B, C};
use crate::memory::{reduction_mod, size_mod};
use crate::operands::{build, srcs};
use crate::selector::Selector;
use crate::word::Word;

/// The top byte of a shared address is the rank of its block.
const RANK_SHIFT: u32 = 24;
const REPLACE_TOP_BYTE: u32 = 0x0654;

impl Selector<'_> {
    pub(crate) fn cluster_arrive(&mut self, relaxed: bool) {
        let release = [
            Inst::new(Op::MEMBAR).with_mods([Mod::ALL, Mod::GPU]),
            Inst::new(Op::ERRBAR),
            Inst::new(Op::CGAERRBAR),
        ];
        let release = release.into_iter().filter(|_| !relaxed);
        self.cluster_barrier(release.chain([Inst::new(Op::UCGABAR_ARV)]).collect(), Vec::new());
    }

    pub(crate) fn cluster_wait(&mut self) {
        let in_cluster = vec![Inst::new(Op::UCGABAR_WAIT), Inst::new(Op::CCTL).with_mods([Mod::IVALL])];
        self.cluster_barrier(
            in_cluster,
            vec![build(Op::BAR, &[Mod::SYNC, Mod::DEFER_BLOCKING], &[], &srcs![0])],
        );
    }

    /// Outside a cluster launch the hardware's barrier is not set up, and the block's own one stands in.
    fn cluster_barrier(&mut self, in_cluster: Vec<Inst>, alone: Vec<Inst>) {
        if self.source.bounds.cluster_size.is_some() || self.source.bounds.explicit_cluster {
            return in_cluster.into_iter().for_each(|inst| self.emit(inst));
        }
        let is_cluster = self.is_explicit_cluster();
        let (arms, after, is_cluster) =
            ([self.new_piece(), self.new_piece()], self.new_piece(), self.reg(is_cluster));
        self.end_piece(Terminator::Branch(is_cluster, arms.map(Edge::to)));
        for (arm, insts) in arms.into_iter().zip([in_cluster, alone]) {
            self.piece = arm;
            insts.into_iter().for_each(|inst| self.emit(inst));
            self.continue_in(after, self.lanes);
        }
    }

    pub(crate) fn map_to_rank(&mut self, inst: &ir::Inst) {
        let [address, rank] = inst.operands();
        let [low, high] = self.words(address);
        let low = self.permute(self.word(rank), Word::Imm(REPLACE_TOP_BYTE), low);
        self.define_pair(inst.results()[0], [low, high]);
    }

    pub(crate) fn rank_of_address(&mut self, inst: &ir::Inst) {
        let [low, high] = self.words(inst.args()[0]);
        let rank = self.shift_right(low, Word::Imm(RANK_SHIFT), Sign::Unsigned);
        self.define_pair(inst.results()[0], [rank, high]);
    }

    /// `st.async` and `red.async`.
    pub(crate) fn remote_store(&mut self, inst: &ir::Inst, reduction: Option<(Reduction, DataType)>) {
        let [to, data @ .., barrier] = inst.args() else { unreachable!("a remote store has two addresses") };
        let words = self.all_words(data);
        let is_signed = matches!(reduction, Some((Reduction::Min | Reduction::Max, DataType::S32)));
        let mods: Mods = reduction
            .map(|(op, _)| reduction_mod(op))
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

    pub(crate) fn elect(&mut self, inst: &ir::Inst) {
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
