//! What a warp keeps of its `wgmma` instructions while they are in flight.

use sass::{File, Reg, RegMask};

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

fn general(regs: &[Reg]) -> RegMask {
    let mut mask = RegMask::EMPTY;
    let general = regs.iter().filter(|reg| reg.file() == File::General && !reg.is_constant());
    general.for_each(|reg| mask.insert(reg.number()));
    mask
}

impl SinceArrival {
    pub fn note(&mut self, inst: &sass::Inst) -> Exec {
        let (read, written) = (general(inst.uses()), general(inst.defs()));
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
