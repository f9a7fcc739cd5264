//! Turns copies that happen at once into a sequence.

use rustc_hash::FxHashMap;
use sass::{File, Inst, Reg, RegSet};
use smallvec::SmallVec;

use crate::emit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move<T> {
    pub to: T,
    pub from: T,
}

/// Calls `step` for each copy in turn, and with `true` for an exchange, which it uses only where a
/// cycle has no scratch place. No two moves have one destination, and none copies a place to itself.
pub fn sequence<T: Copy + Eq + std::hash::Hash>(
    moves: &[Move<T>],
    mut scratch_for: impl FnMut(T) -> Option<T>,
    mut step: impl FnMut(Move<T>, bool),
) {
    if moves.len() <= 4 && moves.iter().all(|first| moves.iter().all(|second| first.to != second.from)) {
        return moves.iter().for_each(|&copy| step(copy, false));
    }
    // For each destination that is not yet written: its source, and how many moves still read it.
    let mut pending: FxHashMap<T, (T, u32)> = moves.iter().map(|copy| (copy.to, (copy.from, 0))).collect();
    for copy in moves {
        pending.entry(copy.from).and_modify(|(_, readers)| *readers += 1);
    }
    for &Move { mut to, .. } in moves {
        while let Some(&(from, 0)) = pending.get(&to) {
            step(Move { to, from }, false);
            pending.remove(&to);
            pending.entry(from).and_modify(|(_, readers)| *readers -= 1);
            to = from;
        }
    }
    for &Move { to: start, .. } in moves {
        if !pending.contains_key(&start) {
            continue;
        }
        let scratch = scratch_for(start);
        if let Some(scratch) = scratch {
            step(Move { to: scratch, from: start }, false);
        }
        let mut to = start;
        while let Some((from, _)) = pending.remove(&to) {
            match scratch {
                _ if from != start => step(Move { to, from }, scratch.is_none()),
                Some(scratch) => step(Move { to, from: scratch }, false),
                None => {}
            }
            to = from;
        }
    }
}

/// Copies among physical registers, each within its file.
#[derive(Default)]
pub struct ParallelCopy {
    pub moves: SmallVec<[Move<Reg>; 8]>,
}

impl ParallelCopy {
    pub fn add(&mut self, to: Reg, from: Reg) {
        if to != from {
            self.moves.push(Move { to, from });
        }
    }

    pub fn sources(&self) -> RegSet {
        self.moves.iter().map(|copy| copy.from).collect()
    }

    pub fn destinations(&self) -> RegSet {
        self.moves.iter().map(|copy| copy.to).collect()
    }

    pub fn writes(&self, test: impl Fn(File) -> bool) -> bool {
        self.moves.iter().any(|copy| test(copy.to.file()))
    }

    /// `spare` may be overwritten, apart from the registers that the moves themselves name.
    pub fn instructions(&self, spare: &RegSet) -> Vec<Inst> {
        let scratch_for = |reg: Reg| {
            let number = (*spare - self.sources() - self.destinations())[reg.file()].first()?;
            Some(Reg::physical(reg.file(), number))
        };
        let mut insts = Vec::with_capacity(self.moves.len());
        sequence(&self.moves, scratch_for, |Move { to, from }, exchanges| {
            if exchanges {
                insts.extend([emit::xor_into(to, from), emit::xor_into(from, to), emit::xor_into(to, from)]);
            } else {
                insts.push(emit::copy(to, from));
            }
        });
        insts
    }
}
