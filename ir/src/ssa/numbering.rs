//! Value numbering: an instruction is replaced by a twin that dominates it.
//!
//! Twins are pure instructions, or loads with no write to their spaces on any path between them.

use std::hash::Hasher;

use cranelift_entity::EntityRef;
use rustc_hash::FxHasher;

use super::{Block, Body, Cfg, Dominators, Instruction, Loops, SsaValue, Substitution, loop_effects};
use crate::Effects;

/// When each of the three spaces was last written on any path, as a count of instructions visited.
#[derive(Clone, Copy, Default)]
struct Clobbers([u32; 3]);

impl Clobbers {
    #[inline]
    fn record(&mut self, effects: Effects, time: u32) {
        for (space, last) in self.0.iter_mut().enumerate() {
            if effects.clobbered_reads().bits() >> space & 1 != 0 {
                *last = time;
            }
        }
    }

    fn spares(self, effects: Effects, since: u32) -> bool {
        self.0.iter().enumerate().all(|(space, &last)| effects.bits() >> space & 1 == 0 || last < since)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    hash: u32,
    /// 0 in a free place of the table.
    time: u32,
    block: Block,
    position: u32,
}

/// `allow(earlier, its block, later, its block)` can veto each replacement. Returns whether any was made.
pub fn number_values<I: Instruction>(
    body: &mut Body<I>,
    value_count: usize,
    mut allow: impl FnMut(&I, Block, &I, Block) -> bool,
) -> bool {
    let cfg = Cfg::new(body);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    let effects_of_loops = loop_effects(body, &loops);
    let inst_count: usize = cfg.order().iter().map(|&block| body[block].insts.len()).sum();
    let mask = (inst_count * 3 / 2 + 1).next_power_of_two() - 1;
    let mut table = vec![Entry { hash: 0, time: 0, block: Block::ENTRY, position: 0 }; mask + 1];
    let mut substitution = Substitution::new(value_count);
    let mut clobbers_at_end = vec![Clobbers::default(); cfg.block_count()];
    let mut time = 0;

    for &block in dominators.preorder() {
        time += 1;
        let mut clobbers = Clobbers::default();
        for &from in cfg.predecessors(block) {
            if cfg.rank(from) < cfg.rank(block) {
                let earlier = clobbers_at_end[from.index()];
                clobbers.0 = std::array::from_fn(|space| clobbers.0[space].max(earlier.0[space]));
            } else {
                let natural = loops.innermost(block).filter(|_| loops.is_reducible());
                clobbers.record(natural.map_or(Effects::WRITES, |id| effects_of_loops[id.index()]), time);
            }
        }
        let mut kept = 0;
        for position in 0..body[block].insts.len() {
            time += 1;
            if !substitution.is_empty() {
                substitution.rewrite(body[block].insts[position].uses_mut());
            }
            let inst = &body[block].insts[position];
            let effects = inst.effects();
            if effects.must_run() || effects.contains(Effects::CONVERGENT) {
                clobbers.record(effects, time);
            } else {
                let mut hasher = FxHasher::default();
                inst.hash_computation(&mut hasher);
                let hash = hasher.finish() as u32;
                let inst_of = |entry: Entry| &body[entry.block].insts[entry.position as usize];
                let mut place = hash as usize & mask;
                while table[place].time != 0
                    && !(table[place].hash == hash && inst_of(table[place]).same_computation(inst))
                {
                    place = (place + 1) & mask;
                }
                let entry = table[place];
                if entry.time != 0
                    && dominators.dominates(entry.block, block)
                    && clobbers.spares(effects, entry.time)
                    && defines_all(inst_of(entry), inst)
                    && allow(inst_of(entry), entry.block, inst, block)
                {
                    for (&def, &twin) in inst.defs().iter().zip(inst_of(entry).defs()) {
                        substitution.replace(def, twin);
                    }
                    continue;
                }
                // In preorder, an entry that does not dominate this block dominates no later one.
                table[place] = Entry { hash, time, block, position: kept as u32 };
            }
            if kept != position {
                body[block].insts.swap(kept, position);
            }
            kept += 1;
        }
        body[block].insts.truncate(kept);
        substitution.rewrite(body[block].terminator.uses_mut());
        clobbers_at_end[block.index()] = clobbers;
    }
    !substitution.is_empty()
}

/// Whether `earlier` keeps every result that `later` keeps.
fn defines_all<I: Instruction>(earlier: &I, later: &I) -> bool {
    earlier.defs().len() == later.defs().len()
        && earlier.defs().iter().zip(later.defs()).all(|(a, b)| a.index().is_some() || b.index().is_none())
}
