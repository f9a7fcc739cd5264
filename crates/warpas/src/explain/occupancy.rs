//! How many warps of a kernel one multiprocessor holds, and what stops it holding more.

use std::fmt;

use sass::Target;
use sass::occupancy::{Demand, Limiter, steps};

use crate::Resources;
use crate::debugging::LaunchShape;
use crate::report::Details;

/// What is assumed of a kernel whose block size is not known.
const USUAL_THREADS: u32 = 256;

pub(super) struct Occupancy {
    target: Target,
    pub demand: Demand,
    dynamic_shared_bytes: u32,
    is_known: bool,
}

impl Occupancy {
    pub fn of(resources: &Resources, details: &Details, launch: &LaunchShape) -> Self {
        let launch = Some(launch).filter(|it| it.kernel.as_ref().is_none_or(|name| *name == resources.name));
        let threads = launch.and_then(|launch| launch.threads).or(details.block_threads);
        let dynamic_shared_bytes = launch.map_or(0, |launch| launch.dynamic_shared_bytes);
        let demand = Demand {
            threads: threads.unwrap_or(USUAL_THREADS),
            registers: resources.registers,
            shared_bytes: resources.shared_bytes.saturating_add(dynamic_shared_bytes),
            barriers: resources.barriers,
        };
        Self { target: details.target, demand, dynamic_shared_bytes, is_known: threads.is_some() }
    }

    pub fn warps_with(&self, registers: u32) -> u32 {
        Demand { registers, ..self.demand }.warps(self.target)
    }
}

impl fmt::Display for Occupancy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Demand { threads, shared_bytes, barriers, .. } = self.demand;
        let (warps, most_warps) = (self.demand.warps(self.target), self.target.max_warps_per_sm());
        let condition = if self.is_known { "in blocks of" } else { "if blocks have" };
        write!(out, "{warps} of {most_warps} warps {condition} {threads} threads")?;
        match self.demand.blocks(self.target).1 {
            _ if warps == most_warps => Ok(()),
            Limiter::Registers => {
                write!(out, ", limited by registers")?;
                let better = steps(self.target).filter(|&count| self.warps_with(count) > warps).last();
                better.iter().try_for_each(|&count| {
                    write!(out, ": {count} would give {} warps", self.warps_with(count))
                })
            }
            Limiter::SharedMemory => match self.dynamic_shared_bytes {
                0 => write!(out, ", limited by {shared_bytes} bytes of static shared memory"),
                dynamic => write!(
                    out,
                    ", limited by {shared_bytes} bytes of shared memory, {dynamic} of them dynamic"
                ),
            },
            Limiter::Barriers => write!(out, ", limited by {barriers} barriers"),
            Limiter::BlockSize => write!(out, ", limited by the block size"),
        }
    }
}
