//! How many warps of a kernel one multiprocessor holds, and what stops it holding more.

use std::fmt;

use sass::occupancy::{blocks_by_shared_memory, resident_warps, steps};

use super::Details;
use crate::Resources;

/// What is assumed of a kernel that does not state its block size.
const USUAL_THREADS: u32 = 256;

pub(super) struct Occupancy {
    warps: u32,
    most_warps: u32,
    threads: u32,
    is_stated: bool,
    limiter: Limiter,
}

enum Limiter {
    Nothing,
    /// With the largest count that would hold more warps, and those warps.
    Registers(u32, u32),
    SharedMemory(u32),
    BlockSize,
}

impl Occupancy {
    pub fn of(resources: &Resources, details: &Details) -> Self {
        let (target, threads) = (details.target, details.block_threads.unwrap_or(USUAL_THREADS));
        let (block_warps, most_warps) = (threads.div_ceil(32).max(1), target.max_warps_per_sm());
        let by_shape = target.max_blocks_per_sm().min(most_warps / block_warps);
        let by_shared = blocks_by_shared_memory(target, resources.shared_bytes);
        let blocks_with =
            |count: u32| (resident_warps(target, count) / block_warps).min(by_shape).min(by_shared);
        let blocks = blocks_with(resources.registers);
        let limiter = match steps(target).filter(|&count| blocks_with(count) > blocks).last() {
            Some(count) => Limiter::Registers(count, blocks_with(count) * block_warps),
            None if by_shared < by_shape => Limiter::SharedMemory(resources.shared_bytes),
            None if blocks * block_warps < most_warps => Limiter::BlockSize,
            None => Limiter::Nothing,
        };
        Self {
            warps: blocks * block_warps,
            most_warps,
            threads,
            is_stated: details.block_threads.is_some(),
            limiter,
        }
    }
}

impl fmt::Display for Occupancy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { warps, most_warps, threads, .. } = self;
        let condition = if self.is_stated { "in blocks of" } else { "if blocks have" };
        write!(out, "{warps} of {most_warps} warps {condition} {threads} threads")?;
        match self.limiter {
            Limiter::Nothing => Ok(()),
            Limiter::Registers(count, warps) => {
                write!(out, ", limited by registers: {count} would give {warps} warps")
            }
            Limiter::SharedMemory(bytes) => write!(out, ", limited by {bytes} bytes of static shared memory"),
            Limiter::BlockSize => write!(out, ", limited by the block size"),
        }
    }
}
