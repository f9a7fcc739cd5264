//! A warpgroup product sees a register's value only if a `WARPGROUP.ARRIVE` lies between the write and it.

use sass::Op;

use crate::class::Queue;
use crate::program::{Block, Program, register_at};
use crate::{Fault, Hazard, Section};

/// The general registers that were written since the last `WARPGROUP.ARRIVE`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Unannounced([u64; 4]);

impl Unannounced {
    /// Says whether that changed anything.
    pub fn add(&mut self, other: Unannounced) -> bool {
        let both = Unannounced(std::array::from_fn(|word| self.0[word] | other.0[word]));
        std::mem::replace(self, both) != both
    }

    pub fn through(
        mut self,
        section: &Section,
        program: &Program,
        block: &Block,
        hazards: &mut Vec<Hazard>,
    ) -> Self {
        for at in block.insts.clone() {
            let step = &program.steps[at];
            if section.insts[at].op == Op::WARPGROUP_ARRIVE {
                self = Self::default();
            }
            for access in &program.accesses[step.accesses.start as usize..step.accesses.end as usize] {
                for slot in access.slots() {
                    let (Some(word), bit) = (self.0.get_mut(usize::from(slot / 64)), 1 << (slot % 64)) else {
                        break;
                    };
                    match (step.queue == Some(Queue::Warpgroup), access.writes) {
                        (false, true) => *word |= bit,
                        (true, true) => *word &= !bit,
                        (true, false) if *word & bit != 0 => {
                            hazards.push(Hazard {
                                at,
                                earlier: None,
                                fault: Fault::NotArrived { register: register_at(slot) },
                            });
                        }
                        _ => {}
                    }
                }
            }
        }
        self
    }
}
