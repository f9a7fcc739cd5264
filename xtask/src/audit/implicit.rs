//! Finds operands that an instruction has without naming them, such as the predicates that `R2P` writes back.
//!
//! They show as a distance that ptxas keeps after every write to a register file, whichever register is written.

use std::collections::BTreeMap;

use sass::latency::Class;
use sass::{File, Inst, Op, Target};

/// With less, the rate of a unit may be the reason.
const SHORTEST_LATENCY: u8 = 4;
/// A write that is further back says nothing.
const HORIZON: u8 = 16;
/// So many writes do not pile up at the smallest distance by chance.
const ENOUGH_WRITES: usize = 50;
/// In less code, one idiom that the probes repeat can pass for a floor.
const ENOUGH_INSTRUCTIONS: usize = 500_000;

#[derive(Clone)]
pub struct Floor {
    pub distance: u8,
    /// How many were that close.
    writes: usize,
    pub example: String,
}

/// By operation, the closest that it comes to a write of a register that it does not name.
#[derive(Default)]
pub struct Bystanders(BTreeMap<(Op, File), Floor>);

impl Floor {
    pub fn is_telling(&self, instructions: usize) -> bool {
        self.distance >= SHORTEST_LATENCY
            && self.writes >= ENOUGH_WRITES
            && instructions >= ENOUGH_INSTRUCTIONS
    }
}

impl Bystanders {
    pub fn add(&mut self, target: Target, insts: &[Inst], example: impl Fn(usize, usize) -> String) {
        // ptxas lets results settle before the end of a block and before a call, whoever reads them.
        let is_within_block =
            |(_, inst): &(usize, &Inst)| Class::of(inst, target) != Class::Control && inst.op != Op::LEPC;
        for (later, inst) in insts.iter().enumerate().filter(is_within_block) {
            let mut distance = 0;
            for (earlier, writer) in insts[..later].iter().enumerate().rev() {
                let class = Class::of(writer, target);
                distance += writer.control.stall.max(1);
                if distance >= HORIZON || class == Class::Control || writer.control.stall == 0 {
                    break;
                }
                let is_named = |reg| inst.uses().contains(reg) || inst.defs().contains(reg);
                let written = writer.defs().iter().filter(|reg| !reg.is_constant() && !is_named(reg));
                for file in written.filter(|_| !class.is_decoupled(target)).map(|reg| reg.file()) {
                    self.note((inst.op, file), distance, 1, || example(earlier, later));
                }
            }
        }
    }

    fn note(&mut self, key: (Op, File), distance: u8, writes: usize, example: impl FnOnce() -> String) {
        let known =
            self.0.entry(key).or_insert(Floor { distance: u8::MAX, writes: 0, example: String::new() });
        if distance < known.distance {
            *known = Floor { distance, writes, example: example() };
        } else if distance == known.distance {
            known.writes += writes;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, Floor { distance, writes, example }) in other.0 {
            self.note(key, distance, writes, || example);
        }
    }

    /// Each with its name in the record.
    pub fn floors(&self) -> impl Iterator<Item = (String, &Floor)> {
        self.0.iter().map(|((op, file), floor)| (format!("Any {file:?} to {op:?}"), floor))
    }
}

/// Whether a recorded floor still points to an operand.
pub fn binds(distance: u8) -> bool {
    distance >= SHORTEST_LATENCY
}
