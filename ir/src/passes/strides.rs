//! A guess at how a kernel's addresses change from lane to lane, and at which of its indices they follow.
//! It may steer hints, but proves nothing.

use crate::ssa::SsaValue;
use crate::{Block, Function, Inst, Op, Space, Special, Value, Values};

const WARP_SIZE: u64 = 32;
/// Lanes that lie no farther apart leave no sector between them unread.
const SECTOR_BYTES: i32 = 32;

/// A bit for each of the three indices of a thread and of a block, and then one for each depth of loop.
type Indices = u16;
const FIRST_BLOCK_INDEX: u8 = 3;
const FIRST_LOOP: u32 = 6;
const ROWS: Indices = 0b110;
const BLOCKS: Indices = 0b111 << FIRST_BLOCK_INDEX;

#[derive(Clone, Copy)]
struct Pattern {
    /// What it grows by from one lane to the next, for most lanes.
    stride: Option<i32>,
    indices: Indices,
    /// The load of the pointer that it adds to.
    base: Option<Value>,
}

const SHARED: Pattern = Pattern { stride: Some(0), indices: 0, base: None };

pub(super) struct Strides {
    patterns: Vec<Pattern>,
    /// The indices of threads and blocks that the kernel reads.
    read: Indices,
}

fn loops_up_to(depth: u32) -> Indices {
    (((1u32 << depth.min(Indices::BITS - FIRST_LOOP)) - 1) << FIRST_LOOP) as Indices
}

impl Strides {
    /// `order` has each block after those that lead to it, but for back edges. `heads` gives the depth of a header's loop.
    pub fn guess(function: &Function, order: &[Block], heads: impl Fn(Block) -> Option<u32>) -> Self {
        let mut found = Self { patterns: vec![SHARED; function.values.count()], read: 0 };
        let mut is_done = vec![false; function.body.blocks.len()];
        for &block in order {
            let data = &function.body[block];
            is_done[block.as_u32() as usize] = true;
            for inst in &data.insts {
                let pattern = found.of_results(inst, &function.values);
                found.read |= pattern.indices & !loops_up_to(u32::MAX);
                inst.results().iter().for_each(|&result| found.set(result, pattern));
            }
            for edge in data.terminator.edges().iter().filter(|edge| !is_done[edge.target.as_u32() as usize])
            {
                let own = heads(edge.target).map_or(0, |depth| loops_up_to(depth) & !loops_up_to(depth - 1));
                for (&arg, &param) in edge.args.iter().zip(&function.body[edge.target].params) {
                    let (known, new) = (found.of(param), found.of(arg));
                    let (stride, indices) =
                        (either(known.stride, new.stride), known.indices | new.indices | own);
                    found.set(param, Pattern { stride, indices, base: new.base });
                }
            }
        }
        found
    }

    fn of_results(&self, inst: &Inst, values: &Values) -> Pattern {
        let args = || inst.args().iter().map(|&arg| self.of(arg));
        let stride = |position: usize| self.of(inst.args()[position]).stride;
        let constant = || values.bits(*inst.args().get(1)?);
        let factor = || i32::try_from(values.ty(inst.args()[1]).signed(constant()?)).ok();
        let own = match inst.op {
            Op::Special(Special::Tid(axis)) => 1 << axis,
            Op::Special(Special::LaneId) => 1,
            Op::Special(Special::Ctaid(axis)) => 1 << (FIRST_BLOCK_INDEX + axis),
            _ => 0,
        };
        let stride = || match inst.op {
            Op::Special(Special::Tid(0) | Special::LaneId) => Some(1),
            Op::Atomic(..) | Op::Call(_) | Op::Intrinsic(..) => None,
            Op::Load(access) if matches!(access.space, Space::Local | Space::Generic) => None,
            _ if args().all(|arg| arg.stride == Some(0)) => Some(0),
            Op::Copy | Op::Low | Op::Widen(_) | Op::Pack | Op::FromGeneric(_) => stride(0),
            Op::Add | Op::Or => stride(0)?.checked_add(stride(1)?),
            Op::Sub => stride(0)?.checked_sub(stride(1)?),
            Op::Mul | Op::MulWide(_) => stride(0)?.checked_mul(factor()?),
            Op::Shl => stride(0)?.checked_mul(2i32.checked_pow(factor()?.try_into().ok()?)?),
            Op::Shr(_) | Op::And if stride(0)?.unsigned_abs() > 1 << 16 => None,
            // The lane's number within its warp, and the warp's within its block.
            Op::And
                if constant()? / u64::from(stride(0)?.unsigned_abs().max(1)) % WARP_SIZE == WARP_SIZE - 1 =>
            {
                stride(0)
            }
            Op::And if constant()?.is_multiple_of(WARP_SIZE) && stride(0)? == 1 => Some(0),
            Op::Shr(_) if constant()? >= u64::from((stride(0)?.unsigned_abs().max(1) * 32).ilog2()) => {
                Some(0)
            }
            Op::Min(_) | Op::Max(_) => either(stride(0), stride(1)),
            Op::Select => either(stride(1), stride(2)),
            _ => None,
        };
        let base = match inst.op {
            Op::Load(access) if access.size == 8 => inst.results().first().copied(),
            Op::Add | Op::Copy | Op::FromGeneric(_) => args().find_map(|arg| arg.base),
            _ => None,
        };
        Pattern { stride: stride(), indices: args().fold(own, |all, arg| all | arg.indices), base }
    }

    fn set(&mut self, value: Value, pattern: Pattern) {
        value.index().into_iter().for_each(|index| self.patterns[index] = pattern);
    }

    fn of(&self, value: Value) -> Pattern {
        value.index().map_or(SHARED, |index| self.patterns[index])
    }

    /// The bytes from one lane's address to the next, if they are neighbours.
    pub fn coalesced(&self, address: Value) -> Option<i32> {
        self.of(address).stride.filter(|stride| (1..=SECTOR_BYTES).contains(stride))
    }

    /// Whether it follows the thread's `y` or `z`, so that a warp may read several short rows.
    pub fn has_rows(&self, address: Value) -> bool {
        self.of(address).indices & ROWS != 0
    }

    /// Whether each thread, and each iteration of the loops up to this depth, seems to have an address of its own.
    /// Data that they share is in a cache.
    pub fn is_read_once(&self, address: Value, depth: u32) -> bool {
        let all = self.read | loops_up_to(depth);
        self.read & BLOCKS != 0 && self.of(address).indices & all == all
    }

    /// Whether a warp shares it, but each block and each iteration seems to have its own.
    pub fn is_scalar_of_block(&self, address: Value, depth: u32) -> bool {
        let (Pattern { stride, indices, .. }, all) =
            (self.of(address), self.read & BLOCKS | loops_up_to(depth));
        stride == Some(0) && indices & all == all
    }

    pub fn base(&self, address: Value) -> Option<Value> {
        self.of(address).base
    }
}

/// A value that all lanes share is taken for the exception, as a bound or a default is.
fn either(first: Option<i32>, second: Option<i32>) -> Option<i32> {
    match (first?, second?) {
        (0, stride) | (stride, 0) => Some(stride),
        (first, second) => (first == second).then_some(first),
    }
}
