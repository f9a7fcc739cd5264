//! What a warp keeps of its `wgmma` instructions while they are in flight.

use sass::RegMask;

use crate::fault::{Exec, stop};
use crate::float::Term;

pub struct PendingMma {
    pub at: u32,
    /// How many groups had been committed before it.
    pub group: u64,
    pub adds: bool,
    pub left: Option<Vec<Term>>,
    pub right: Vec<Term>,
}

/// The general registers that a warp has used since its last `WARPGROUP.ARRIVE`.
#[derive(Default)]
pub struct SinceArrival {
    read: RegMask,
    written: RegMask,
}

impl SinceArrival {
    pub fn note(&mut self, inst: &sass::Inst) -> Exec {
        let [read, written] = [inst.uses(), inst.defs()].map(|regs| RegMask::general(regs.iter().copied()));
        if inst.op == sass::Op::WARPGROUP_ARRIVE {
            *self = Self::default();
        } else if sass::latency::Class::of(inst, sass::Target::Sm90a) != sass::latency::Class::GroupMma {
            (self.read, self.written) = (self.read | read, self.written | written);
        } else if let Some(number) = ((read | written) & self.written | written & self.read).first() {
            return stop(format!(
                "R{number} was used after the last WARPGROUP.ARRIVE, when another warp could already start this MMA"
            ));
        }
        Ok(())
    }
}
