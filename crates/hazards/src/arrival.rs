//! A warpgroup MMA takes its registers at the `WARPGROUP.ARRIVE` before it.
//!
//! Once all four warps have arrived, the first to reach the MMA starts it for all of them. So from there on a
//! warp may write none of its registers, nor read its accumulator, and no earlier access may still be in flight.

use sass::{Inst, Op, RegMask};

use crate::access::{Access, Step, register_at};
use crate::class::Queue;
use crate::in_flight::InFlight;
use crate::{Fault, Hazard};

/// The general registers that may have been accessed since the last `WARPGROUP.ARRIVE`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Unannounced {
    written: RegMask,
    read: RegMask,
}

fn general(access: &Access) -> RegMask {
    if access.first < 256 { RegMask::run(access.first.into(), access.count.into()) } else { RegMask::EMPTY }
}

impl Unannounced {
    /// Says whether that changed anything.
    pub fn add(&mut self, other: Unannounced) -> bool {
        let both = Unannounced { written: self.written | other.written, read: self.read | other.read };
        std::mem::replace(self, both) != both
    }

    fn note(&mut self, access: &Access) {
        *if access.writes { &mut self.written } else { &mut self.read } |= general(access);
    }

    /// `in_flight` has taken the same step.
    pub fn step(&mut self, inst: &Inst, step: &Step, in_flight: &InFlight, hazards: &mut Vec<Hazard>) {
        let is_mma = |queue| queue == Some(Queue::Warpgroup);
        if inst.op == Op::WARPGROUP_ARRIVE {
            *self = Self::default();
            in_flight.pending().filter(|access| !is_mma(access.queue)).for_each(|access| self.note(access));
        }
        for access in in_flight.accesses_of(step) {
            if !is_mma(step.queue) {
                self.note(access);
                continue;
            }
            let mut report = |registers: RegMask, was_written| {
                if let Some(number) = (registers & general(access)).first() {
                    let fault = Fault::NotArrived { register: register_at(number as u16), was_written };
                    hazards.push(Hazard { at: access.inst as usize, earlier: None, fault });
                }
            };
            report(self.written, true);
            if access.writes {
                report(self.read, false);
                // One alarm is enough for a chain of MMAs.
                (self.written, self.read) = (self.written - general(access), self.read - general(access));
            }
        }
    }
}
