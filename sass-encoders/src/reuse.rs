//! Which reuse bit belongs to which source. It is not always the source's position: `FADD` has no second port.

use std::sync::OnceLock;

use sass::{Op, Target};

use crate::field::REUSE;
use crate::slot::Position;
use crate::table;

/// Each source that the operation can read through an operand cache: its position, and the number of its bit.
pub fn reuse_ports(target: Target, op: Op) -> &'static [(usize, usize)] {
    type Ports = Vec<(usize, usize)>;
    static PORTS: [OnceLock<Vec<Ports>>; Target::ALL.len()] = [const { OnceLock::new() }; Target::ALL.len()];
    let ports_of = |&op: &Op| {
        let slots = table::of_op(op).filter(|form| form.targets.has(target)).flat_map(|form| form.slots);
        let mut ports: Ports = slots
            .filter_map(|slot| match (slot.position, REUSE.get(slot.reuse.mask())) {
                (Position::Src(position), bit @ 1..) => Some((position.into(), bit.ilog2() as usize)),
                _ => None,
            })
            .collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    };
    &PORTS[target as usize].get_or_init(|| Op::ALL.iter().map(ports_of).collect())[op as usize]
}
