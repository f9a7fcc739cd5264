//! The few facts of the target that this crate needs. The target's description fills them in.

use crate::Signature;

#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    pub max_block_threads: u32,
    pub max_block_size: [u32; 3],
    pub max_grid_size: [u32; 3],
    /// Each has a register file of its own, and a warp lives in one.
    pub partitions_per_sm: u32,
    /// What the warps of one partition share.
    pub registers_per_lane: u32,
    /// The range of a function's register limit.
    pub min_registers: u32,
    pub max_registers: u32,
    pub gains_by_prefetch: bool,
}

/// Where in constant bank 0 a kernel's parameters lie.
#[derive(Clone, Copy, Debug)]
pub struct ParamBank {
    pub usual_base: u32,
    pub large: Option<LargeParams>,
}

/// Parameters of more than `above` bytes start at `base` instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LargeParams {
    pub above: u32,
    pub base: u32,
}

impl ParamBank {
    /// For PTX that is only read, and not compiled for any target.
    pub const UNPLACED: Self = Self { usual_base: 0, large: None };

    pub fn base(self, signature: &Signature) -> u32 {
        let large = self.large.filter(|large| ends_from(0, signature).last() > Some(large.above));
        large.map_or(self.usual_base, |large| large.base)
    }

    /// The offset of each parameter in the parameter space. Alignment is that in the bank.
    pub fn offsets(self, signature: &Signature) -> impl Iterator<Item = u32> {
        let base = self.base(signature);
        ends_from(base, signature).zip(&signature.params).map(move |(end, param)| end - param.size - base)
    }

    /// The size of the parameter space.
    pub fn bytes(self, signature: &Signature) -> u32 {
        let base = self.base(signature);
        ends_from(base, signature).last().map_or(0, |end| end - base)
    }
}

fn ends_from(base: u32, signature: &Signature) -> impl Iterator<Item = u32> {
    signature.params.iter().scan(base, |end, param| {
        *end =
            end.checked_next_multiple_of(param.align.max(1)).unwrap_or(u32::MAX).saturating_add(param.size);
        Some(*end)
    })
}
