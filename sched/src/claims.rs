//! The general registers that each `WARPGROUP.ARRIVE` hands to the warpgroup MMAs after it.
//!
//! Another warp may start those MMAs as soon as this one has arrived, so nothing else may still be using them.

use sass::latency::Class;
use sass::{File, RegMask};

use crate::access::Cell;
use crate::program::Program;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Claim {
    pub read: RegMask,
    pub written: RegMask,
}

/// By the place of each arrival.
pub struct Claims(std::collections::BTreeMap<usize, Claim>);

impl Claim {
    fn with(self, other: Self) -> Self {
        Self { read: self.read | other.read, written: self.written | other.written }
    }
}

fn general(cells: &[Cell]) -> RegMask {
    let mut mask = RegMask::EMPTY;
    cells
        .iter()
        .filter(|cell| cell.file() == File::General)
        .for_each(|cell| mask.insert(cell.index() as u32));
    mask
}

impl Claims {
    /// Follows every path from an arrival to the next, backwards.
    pub fn new(program: &Program) -> Self {
        let mut claims = std::collections::BTreeMap::new();
        let mut has_grown = program.classes.contains(&Class::GroupArrive);
        let mut on_entry = vec![Claim::default(); if has_grown { program.spans.len() } else { 0 }];
        while std::mem::take(&mut has_grown) {
            for (index, span) in program.spans.iter().enumerate().rev() {
                let mut claim =
                    span.successors.iter().fold(Claim::default(), |all, &it| all.with(on_entry[it]));
                for place in span.insts.clone().rev() {
                    if program.classes[place] == Class::GroupArrive {
                        claims.insert(place, std::mem::take(&mut claim));
                    } else if program.classes[place] == Class::GroupMma {
                        let (reads, writes) = (program.accesses.reads(place), program.accesses.writes(place));
                        claim = claim.with(Claim { read: general(reads), written: general(writes) });
                    }
                }
                has_grown |= std::mem::replace(&mut on_entry[index], claim) != claim;
            }
        }
        Self(claims)
    }

    pub fn of(&self, arrival: usize) -> Claim {
        self.0[&arrival]
    }
}
