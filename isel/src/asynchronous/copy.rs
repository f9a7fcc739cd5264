//! `cp.async`, and the groups in which it and the bulk copies complete.

use ir::{Cond, Intrinsic, Space, Type, Value};
use sass::{Inst, Mod, Mods, Op, Operand};

use crate::memory::size_mod;
use crate::selector::{Selector, build, srcs};
use crate::word::Word;

/// Groups are counted by scoreboard 0, which the scheduler keeps for them.
const GROUP_SCOREBOARD: u32 = 0;
const SOURCE_OFFSET_BITS: u32 = 12;
const TARGET_OFFSET_BITS: u32 = 20;
/// How deeply the selections that give a copy its size may nest.
const MAX_SELECTIONS: u32 = 3;
const MAX_PENDING_GROUPS: u64 = 63;

impl Selector<'_> {
    pub(super) fn copy(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        let has_policy = intrinsic.has("L2::cache_hint");
        let (args, policy) = inst.args().split_at(inst.args().len() - usize::from(has_policy));
        let size = self.bits(args[2]).unwrap_or(16) as u32;
        let prefetch = [("L2::64B", Mod::LTC64B), ("L2::128B", Mod::LTC128B), ("L2::256B", Mod::LTC256B)];
        let mut mods: Mods = ([Mod::E].into_iter())
            .chain(intrinsic.has("cg").then_some(Mod::BYPASS))
            .chain(prefetch.into_iter().filter(|(name, _)| intrinsic.has(name)).map(|(_, modifier)| modifier))
            .chain(size_mod(size as u8, false))
            .collect();
        let (reads, missing) = args
            .get(3)
            .map_or((Word::TRUE, Word::ZERO), |&source_size| self.bytes_to_read(source_size, size));
        let to = self.address_within(TARGET_OFFSET_BITS, args[0], 0, Space::Shared);
        let from = if missing == Word::ZERO {
            self.address_within(SOURCE_OFFSET_BITS, args[1], 0, Space::Global)
        } else {
            // The address is aligned to the size, so its low bits are free to count the bytes to clear.
            mods.push(Mod::ZFILL);
            let [low, high] = self.words(args[1]);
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

    pub(super) fn copy_group(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        let is_bulk = intrinsic.has("bulk");
        if intrinsic.has("commit_group") && is_bulk {
            let flush = |_| vec![Inst::new(Op::UTMACMDFLUSH)];
            return self.for_each_lane(inst, super::each_lane::Effect::Idempotent, &[], flush);
        }
        if !intrinsic.has("wait_group") {
            self.emit_under_guard(Inst::new(Op::LDGDEPBAR), inst);
        }
        if !intrinsic.has("commit_group") {
            let pending = inst.args().first().and_then(|&count| self.bits(count)).unwrap_or(0);
            // One counter cannot tell the two kinds of group apart.
            let pending = if self.commits_both_kinds() { 0 } else { pending.min(MAX_PENDING_GROUPS) as u32 };
            self.await_groups(inst, pending);
            if is_bulk && !intrinsic.has("read") && !intrinsic.has("sync_restrict::proxy::async") {
                self.acquire(inst, ir::Order::Acquire, ir::Scope::Gpu);
            }
        }
    }

    pub(super) fn await_groups(&mut self, inst: &ir::Inst, pending: u32) {
        self.emit_under_guard(build(Op::DEPBAR, &[Mod::LE], &[], &srcs![GROUP_SCOREBOARD, pending]), inst);
    }

    fn commits_both_kinds(&mut self) -> bool {
        let intrinsics = &self.source.intrinsics;
        let commits = |name: &str| intrinsics.values().any(|intrinsic| intrinsic.name == name);
        *self
            .commits_both_kinds
            .get_or_insert_with(|| commits("cp.async.commit_group") && commits("cp.async.bulk.commit_group"))
    }
}
