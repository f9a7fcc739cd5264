//! Picks the paths of a check, preferring the edges that were taken least.

use ir::Block;
use ir::ssa::{Body, Cfg, Dominators, LoopId, Loops, Terminator};
use rustc_hash::{FxHashMap, FxHashSet};
use sass::Inst;

use super::Effort;
use super::semantics::mix;

/// How often a routine path takes one edge, if it has a choice.
const ROUTINE_ROUNDS: u8 = 2;
/// A routine path does not choose to repeat a loop if a round cannot avoid more inner levels than this. Each would run
/// again, so a nest would cost the square of its depth.
const REPEATED_LEVELS: u32 = 12;

pub struct Chooser<'a> {
    body: &'a Body<Inst>,
    effort: Effort,
    loops: Loops,
    /// The edges that would repeat such a loop.
    avoided: FxHashSet<(Block, usize)>,
    counts: Vec<Vec<u32>>,
    untaken: usize,
    seed: u64,
}

impl<'a> Chooser<'a> {
    pub fn new(body: &'a Body<Inst>, effort: Effort) -> Self {
        let cfg = Cfg::new(body);
        let dominators = Dominators::new(&cfg);
        let mut chooser = Self {
            body,
            effort,
            loops: Loops::new(&cfg, &dominators),
            avoided: FxHashSet::default(),
            counts: body.blocks.values().map(|data| vec![0; data.terminator.edges().len()]).collect(),
            untaken: cfg.order().iter().map(|&block| cfg.successors(block).len()).sum(),
            seed: 0,
        };
        if effort == Effort::Routine {
            chooser.avoid_deep_rounds(&cfg, &dominators);
        }
        chooser
    }

    fn avoid_deep_rounds(&mut self, cfg: &Cfg, dominators: &Dominators) {
        let loops = &self.loops;
        let latches = |id: LoopId| {
            cfg.predecessors(loops.loops[id].header).iter().filter(move |&&from| loops.contains(id, from))
        };
        let mut levels_inside = vec![0; loops.loops.len()];
        for (id, data) in loops.loops.iter() {
            let levels = levels_inside[id.as_u32() as usize];
            let always_enters =
                |&parent: &LoopId| latches(parent).all(|&latch| dominators.dominates(data.header, latch));
            if let Some(parent) = data.parent.filter(always_enters) {
                let known = &mut levels_inside[parent.as_u32() as usize];
                *known = (levels + 1).max(*known);
            }
            for &latch in latches(id).filter(|_| levels > REPEATED_LEVELS) {
                // The edge that closes a loop may have been split.
                let edges = match (cfg.predecessors(latch), cfg.successors(latch)) {
                    (&[from], [_]) => vec![(from, latch), (latch, data.header)],
                    _ => vec![(latch, data.header)],
                };
                if cfg.successors(edges[0].0).iter().all(|&next| self.loops.contains(id, next)) {
                    continue;
                }
                for (from, to) in edges {
                    let places = cfg.successors(from).iter().enumerate().filter(|&(_, &next)| next == to);
                    self.avoided.extend(places.map(|(at, _)| (from, at)));
                }
            }
        }
        self.untaken -= self.avoided.len();
    }

    pub fn is_done(&self) -> bool {
        self.untaken == 0
    }

    /// The index of the edge by which each block on the path is left.
    pub fn path(&mut self) -> Vec<usize> {
        let mut rounds = FxHashMap::<(Block, usize), u8>::default();
        let (mut path, mut block) = (Vec::new(), Block::ENTRY);
        while path.len() < 4 * self.body.blocks.len() + 16 {
            let (edges, counts) =
                (self.body[block].terminator.edges(), &mut self.counts[block.as_u32() as usize]);
            let reluctance = |at: usize| {
                self.seed += 1;
                let target = edges[at].target;
                let ends = !matches!(
                    self.body[target].terminator,
                    Terminator::Jump(_) | Terminator::Branch(..) | Terminator::Switch(..)
                );
                let is_worn = rounds.get(&(block, at)).is_some_and(|&rounds| rounds == ROUTINE_ROUNDS);
                // Left to chance, a path would never find its way out of a deep nest.
                let lingers = is_worn && self.loops.depth(target) >= self.loops.depth(block);
                let is_avoided = self.avoided.contains(&(block, at));
                (is_avoided, is_worn, lingers, ends && counts[at] > 0, counts[at].min(2), mix(self.seed, 0))
            };
            let Some(((is_avoided, ..), at)) = (0..edges.len()).map(reluctance).zip(0..).min() else { break };
            self.untaken -= usize::from(counts[at] == 0 && !is_avoided);
            counts[at] += 1;
            if self.effort == Effort::Routine {
                let rounds = rounds.entry((block, at)).or_default();
                *rounds = ROUTINE_ROUNDS.min(*rounds + 1);
            }
            path.push(at);
            block = edges[at].target;
        }
        path
    }
}
