//! What the warps of a block share: memory and barriers.

use crate::fault::{Exec, stop};

pub struct Block {
    pub id: [u32; 3],
    pub shared: Vec<u8>,
    pub live_warps: u32,
    pub barriers: [Barrier; 16],
    /// By warp, how many groups of `wgmma` it has committed.
    pub committed_groups: [u64; 32],
    /// By warp, how many `wgmma` it has issued.
    pub issued_mmas: [u64; 32],
    /// By warpgroup and number, the descriptor of B for each that some of its warps have yet to issue.
    pub mma_descriptors: std::collections::BTreeMap<(usize, u64), u64>,
    /// What `setmaxnreg` has freed, in registers of one thread of a warp.
    pub spare_registers: u32,
}

impl Block {
    /// A barrier without a thread count does not wait for warps that have exited.
    pub fn warp_exited(&mut self) {
        self.live_warps -= 1;
        self.barriers.iter_mut().for_each(|barrier| barrier.open_if_complete(self.live_warps));
    }
}

/// The votes of the threads that came to a barrier.
#[derive(Clone, Copy, Default)]
pub struct Votes {
    pub yes: u32,
    pub no: u32,
}

/// Counts whole warps, as the hardware does.
#[derive(Clone, Copy, Default)]
pub struct Barrier {
    arrived: u32,
    expected: Option<u32>,
    votes: Votes,
    /// How often it has opened, and the votes of the last time.
    pub generation: u64,
    pub result: Votes,
}

impl Barrier {
    /// One warp arrives. `expected` is a number of warps; without it, all that live.
    pub fn arrive(&mut self, expected: Option<u32>, votes: Votes, live_warps: u32) -> Exec {
        if self.arrived > 0 && self.expected.unwrap_or(live_warps) != expected.unwrap_or(live_warps) {
            return stop("warps disagree on the thread count of a barrier");
        }
        self.arrived += 1;
        self.expected = expected;
        self.votes = Votes { yes: self.votes.yes + votes.yes, no: self.votes.no + votes.no };
        self.open_if_complete(live_warps);
        Ok(())
    }

    pub fn open_if_complete(&mut self, live_warps: u32) {
        if self.arrived > 0 && self.arrived >= self.expected.unwrap_or(live_warps) {
            *self = Self { generation: self.generation + 1, result: self.votes, ..Self::default() };
        }
    }
}

/// The blocks that can reach each other's shared memory, by rank. Without clusters, one block.
pub struct Cluster {
    pub blocks: Vec<Block>,
    pub barrier: Barrier,
}

impl Cluster {
    pub fn live_warps(&self) -> u32 {
        self.blocks.iter().map(|block| block.live_warps).sum()
    }
}

/// The position of a linear index in a grid, cluster or block, with x varying fastest.
pub fn coordinates(index: u64, shape: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = shape.map(u64::from);
    [index % width, index / width % height, index / width / height].map(|position| position as u32)
}
