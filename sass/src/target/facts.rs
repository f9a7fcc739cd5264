//! The facts of a target that are more than a number or a flag.

/// Where in bank 0 the generic address of a kernel's parameters comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamWindow {
    /// The address of the bank itself is at this offset.
    OfBank(u32),
    /// The address of the first parameter is at this offset.
    OfParams(u32),
}

/// The byte offsets in bank 0 of what the driver says about clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterOffsets {
    pub aggregate_shared_limit: u32,
    pub is_explicit: u32,
    /// Three words each, one for each axis.
    pub size: u32,
    pub size_reciprocal: u32,
    pub count: u32,
    pub blocks: u32,
}

/// Which tables in [`latency`](crate::latency) hold the distances of general registers and predicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DistanceTables {
    Turing,
    Ampere,
    Hopper,
}
