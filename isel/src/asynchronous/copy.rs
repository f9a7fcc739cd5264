//! `cp.async`, and the groups in which it and the bulk copies complete.

use ir::intrinsic::{AsyncCopy, CopyGroup};
use ir::{Cond, IntrinsicOp, Space, Type, Value};
use sass::{Inst, Mod, Mods, Op, Operand};

use crate::memory::{prefetch_mod, size_mod};
use crate::operands::{build, srcs};
use crate::selector::Selector;
use crate::word::Word;

/// Groups are counted by scoreboard 0, which the scheduler keeps for them.
const GROUP_SCOREBOARD: u32 = 0;
const SOURCE_OFFSET_BITS: u32 = 12;
const TARGET_OFFSET_BITS: u32 = 20;
/// How deeply the selections that give a copy its size may nest.
const MAX_SELECTIONS: u32 = 3;
const MAX_PENDING_GROUPS: u32 = 63;

impl Selector<'_> {
    pub(crate) fn copy(&mut self, inst: &ir::Inst, copy: AsyncCopy) {
        let (args, policy) = inst.args().split_at(inst.args().len() - usize::from(copy.has_policy));
        let [to, from, size, ref source_size @ ..] = *args else {
            unreachable!("a copy has two addresses and a size")
        };
        let size = self.immediate(size);
        let mut mods: Mods = ([Mod::E].into_iter())
            .chain(copy.bypasses_l1.then_some(Mod::BYPASS))
            .chain(prefetch_mod(copy.prefetch))
            .chain(size_mod(size as u8, false))
            .collect();
        let (reads, missing) = source_size
            .first()
            .map_or((Word::TRUE, Word::ZERO), |&source_size| self.bytes_to_read(source_size, size));
        let to = self.address_within(TARGET_OFFSET_BITS, to, 0, Space::Shared);
        let from = if missing == Word::ZERO {
            self.address_within(SOURCE_OFFSET_BITS, from, 0, Space::Global)
        } else {
            // The address is aligned to the size, so its low bits are free to count the bytes to clear.
            mods.push(Mod::ZFILL);
            let [low, high] = self.words(from);
            let low = self.logic(crate::lut::A | crate::lut::B, [low, missing, Word::ZERO]);
            srcs![self.tuple(&[low, high]), Operand::ABSENT, 0]
        };
        let rest = [
            self.descriptor(policy.first().copied()),
            if reads == Word::TRUE { Operand::ABSENT } else { reads.into() },
        ];
        self.policy_mod(&rest[0]).into_iter().for_each(|modifier| mods.push(modifier));
        let sources: Vec<Operand> = to.into_iter().chain(from).chain(rest).collect();
        self.emit_under_guard(build(Op::LDGSTS, &mods, &[], &sources), inst);
    }

    /// Whether the source is read at all, and if so how many bytes at its end are not.
    fn bytes_to_read(&mut self, source_size: Value, size: u32) -> (Word, Word) {
        let word = self.word(source_size);
        if self.ty(source_size) == Type::Pred {
            return (word.inverted(), Word::ZERO);
        }
        if self.is_all_or_nothing(source_size, size, MAX_SELECTIONS) {
            return (self.is_nonzero(source_size), Word::ZERO);
        }
        match word {
            Word::Imm(bytes) => {
                (if bytes == 0 { Word::FALSE } else { Word::TRUE }, Word::Imm(bytes.wrapping_neg() % size))
            }
            _ => {
                let negated = self.subtract_words(Word::ZERO, word);
                (self.compare_words(word, Word::ZERO, Cond::Ne), self.mask(negated, size - 1))
            }
        }
    }

    /// Whether the value is `size`, zero, or a choice among those.
    fn is_all_or_nothing(&self, value: Value, size: u32, depth: u32) -> bool {
        match self.def(value).filter(|def| def.op == ir::Op::Select && depth > 0) {
            Some(def) => def.args()[1..].iter().all(|&arm| self.is_all_or_nothing(arm, size, depth - 1)),
            None => self.bits(value).is_some_and(|bytes| bytes == 0 || bytes == size.into()),
        }
    }

    /// For a value that [`is_all_or_nothing`](Self::is_all_or_nothing).
    fn is_nonzero(&mut self, value: Value) -> Word {
        let Some(&[tested, if_true, if_false]) = self.def(value).map(ir::Inst::args) else {
            return if self.bits(value) == Some(0) { Word::FALSE } else { Word::TRUE };
        };
        let inputs = [self.word(tested), self.is_nonzero(if_true), self.is_nonzero(if_false)];
        self.combine_predicates(crate::lut::CHOOSE, inputs)
    }

    pub(crate) fn copy_group(&mut self, inst: &ir::Inst, op: CopyGroup) {
        match op {
            CopyGroup::Commit => self.emit_under_guard(Inst::new(Op::LDGDEPBAR), inst),
            CopyGroup::CommitBulk => {
                let flush = |_| vec![Inst::new(Op::UTMACMDFLUSH)];
                self.for_each_lane(inst, super::each_lane::Effect::Idempotent, &[], flush);
            }
            CopyGroup::WaitAll => {
                self.emit_under_guard(Inst::new(Op::LDGDEPBAR), inst);
                self.await_groups(inst, 0);
            }
            CopyGroup::Wait | CopyGroup::WaitBulk { .. } => {
                let pending = self.immediate(inst.args()[0]).min(MAX_PENDING_GROUPS);
                // One counter cannot tell the two kinds of group apart.
                let pending = if self.commits_both_kinds() { 0 } else { pending };
                self.await_groups(inst, pending);
                if op == (CopyGroup::WaitBulk { reads_only: false }) {
                    self.acquire(inst, ir::Order::Acquire, ir::Scope::Gpu);
                }
            }
        }
    }

    pub(super) fn await_groups(&mut self, inst: &ir::Inst, pending: u32) {
        self.emit_under_guard(build(Op::DEPBAR, &[Mod::LE], &[], &srcs![GROUP_SCOREBOARD, pending]), inst);
    }

    fn commits_both_kinds(&mut self) -> bool {
        let intrinsics = &self.source.intrinsics;
        let commits = |op| intrinsics.values().any(|intrinsic| intrinsic.op == IntrinsicOp::CopyGroup(op));
        *self
            .commits_both_kinds
            .get_or_insert_with(|| commits(CopyGroup::Commit) && commits(CopyGroup::CommitBulk))
    }
}
