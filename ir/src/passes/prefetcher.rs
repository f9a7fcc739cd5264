//! Writes prefetches, for the passes that decide on them.

use crate::{Effects, Function, Inst, Intrinsic, Op, Pos, Type, Value, Values};

pub(super) const LINE_BYTES: i32 = 128;

#[derive(Clone, Copy)]
pub(super) struct Prefetcher(Op);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    /// This is a load with no result: it can fault, and what it fetches can go stale.
    L1,
    L2,
}

impl Prefetcher {
    pub fn new(function: &mut Function, level: Level) -> Self {
        let name =
            if level == Level::L1 { "prefetch.global.L1::32B.valid_addr" } else { "prefetch.global.L2" };
        let prefetch =
            Intrinsic::decode(name.into(), Vec::new(), vec![1]).expect("both are instructions of PTX");
        Self(Op::Intrinsic(function.intrinsics.push(prefetch), Effects::ORDERED))
    }

    pub fn emit(
        self,
        base: Value,
        offset: i32,
        guard: Value,
        pos: Pos,
        values: &mut Values,
        out: &mut Vec<Inst>,
    ) {
        let offset = values.constant(Type::B64, offset as u64);
        let address = values.emit(out, Op::Add, Type::B64, &[base, offset], pos);
        let mut prefetch = Inst::new(self.0, &[], &[address], pos);
        prefetch.set_guard(guard, &[]);
        out.push(prefetch);
    }
}
