//! Lowers register pressure by computing cheap values again where they are used, instead of keeping them.
//!
//! Sharing and hoisting leave such values live for long: `x + 1` to `x + 15`, or the constants of a loop. A
//! value qualifies if its operands are live anyway, or are shared with enough others of its kind. Only as
//! many are chosen as bring the crowded blocks down to the goal, those that cost least first.

use cranelift_entity::EntityRef;

use super::{Block, Body, Cfg, Dominators, Instruction, Liveness, Loops, SsaValue};

/// Keeping one operand alive pays if this many values are computed from it.
const FAMILY: u32 = 3;
/// Within a block, a value is computed again after this many instructions without a use.
const MAX_IDLE: u32 = 48;
/// How many recomputed values may feed one another.
const MAX_CHAIN: u8 = 3;

/// The pressures to aim for.
#[derive(Clone, Copy)]
pub struct Goals {
    pub outside_loops: u32,
    /// Only above this is a computation moved into a loop.
    pub inside_loops: u32,
}

struct Candidate<I> {
    inst: I,
    block: Block,
    /// The greatest loop depth of a use.
    use_depth: u32,
    /// The crowded blocks into which it is live.
    burdened: Vec<Block>,
    is_anchored: bool,
    /// 0 unless chosen; then 1 more than that of any operand.
    chain: u8,
}

/// A choice of values, to be applied to the body that it was made for.
pub struct Recomputation<I> {
    /// By value: the place in `candidates`.
    places: Vec<Option<u32>>,
    candidates: Vec<Candidate<I>>,
}

impl<I: Instruction> Recomputation<I> {
    /// `weight` gives the registers that a value takes, and `is_cheap` picks among the pure instructions
    /// with one result. `goals` gets the least pressure that can be reached; it is never asked below `idle`.
    pub fn plan(
        body: &Body<I>,
        value_count: usize,
        idle: u32,
        weight: impl Fn(I::Value) -> u32,
        is_cheap: impl Fn(&I) -> bool,
        goals: impl FnOnce(u32) -> Goals,
    ) -> Option<Self> {
        let cfg = Cfg::new(body);
        let liveness = Liveness::new(body, &cfg, value_count);
        let mut peaks = peaks(body, &cfg, &liveness, value_count, &weight);
        let crowded: Vec<Block> =
            cfg.order().iter().copied().filter(|block| peaks[block.index()] > idle).collect();
        if crowded.is_empty() {
            return None;
        }
        let loops = Loops::new(&cfg, &Dominators::new(&cfg));
        let mut plan = Self::with_candidates(body, &loops, value_count, |inst| {
            matches!(*inst.defs(), [def] if weight(def) > 0) && inst.effects().is_empty() && is_cheap(inst)
        });
        for &block in &crowded {
            for value in liveness.live_in(block) {
                plan.candidate(value).into_iter().for_each(|candidate| candidate.burdened.push(block));
            }
        }
        plan.find_anchors(&liveness, value_count);

        let mut floors = peaks.clone();
        for candidate in plan.candidates.iter().filter(|candidate| candidate.is_anchored) {
            candidate.burdened.iter().for_each(|block| floors[block.index()] -= 1);
        }
        let goals = goals(floors.iter().copied().max()?.max(idle));
        for enters_loop in [false, true] {
            let goal = if enters_loop { goals.inside_loops } else { goals.outside_loops };
            for place in 0..plan.candidates.len() {
                let Candidate { inst, block, use_depth, burdened, is_anchored, .. } = &plan.candidates[place];
                let is_crowded = |block: &Block| peaks[block.index()] > goal;
                let below = plan.chain_below(inst);
                let is_chosen = *is_anchored
                    && (*use_depth > loops.depth(*block)) == enters_loop
                    && (burdened.iter().any(is_crowded) || is_crowded(block))
                    && below < MAX_CHAIN;
                if is_chosen {
                    burdened.iter().for_each(|block| peaks[block.index()] -= 1);
                }
                // An earlier choice is undone if this round has made its chain too long.
                let stays = is_chosen || (plan.candidates[place].chain > 0 && below < MAX_CHAIN);
                plan.candidates[place].chain = if stays { below + 1 } else { 0 };
            }
        }
        plan.candidates.iter().any(|candidate| candidate.chain > 0).then_some(plan)
    }

    fn with_candidates(
        body: &Body<I>,
        loops: &Loops,
        value_count: usize,
        qualifies: impl Fn(&I) -> bool,
    ) -> Self {
        let mut plan = Self { places: vec![None; value_count], candidates: Vec::new() };
        for &block in loops.order() {
            let note_use = |plan: &mut Self, value| {
                if let Some(candidate) = plan.candidate(value) {
                    candidate.use_depth = candidate.use_depth.max(loops.depth(block));
                }
            };
            for inst in &body[block].insts {
                inst.uses().iter().for_each(|&value| note_use(&mut plan, value));
                if let Some(index) =
                    inst.defs().first().and_then(|def| def.index()).filter(|_| qualifies(inst))
                {
                    plan.places[index] = Some(plan.candidates.len() as u32);
                    let (inst, burdened) = (inst.clone(), Vec::new());
                    plan.candidates.push(Candidate {
                        inst,
                        block,
                        use_depth: 0,
                        burdened,
                        is_anchored: false,
                        chain: 0,
                    });
                }
            }
            body[block].terminator.uses().for_each(|&value| note_use(&mut plan, value));
        }
        plan
    }

    fn place(&self, value: I::Value) -> Option<usize> {
        Some((*self.places.get(value.index()?)?)? as usize)
    }

    fn candidate(&mut self, value: I::Value) -> Option<&mut Candidate<I>> {
        self.place(value).map(|place| &mut self.candidates[place])
    }

    fn chain_below(&self, inst: &I) -> u8 {
        let operands = inst.uses().iter().filter_map(|&value| self.place(value));
        operands.map(|place| self.candidates[place].chain).max().unwrap_or(0)
    }

    fn find_anchors(&mut self, liveness: &Liveness<I::Value>, value_count: usize) {
        // Values that stay in their block count apart: they do not pay for an operand that must leave it.
        let mut families = vec![[0u32; 2]; value_count];
        for candidate in &self.candidates {
            for index in candidate.inst.uses().iter().filter_map(|value| value.index()) {
                families[index][usize::from(candidate.burdened.is_empty())] += 1;
            }
        }
        for Candidate { inst, block, burdened, is_anchored, .. } in &mut self.candidates {
            *is_anchored = inst.uses().iter().all(|&value| {
                let is_live_anyway = match burdened[..] {
                    [] => liveness.is_live_out(*block, value),
                    _ => burdened.iter().all(|&block| liveness.is_live_in(block, value)),
                };
                value.index().is_none_or(|index| {
                    is_live_anyway || families[index][usize::from(burdened.is_empty())] >= FAMILY
                })
            });
        }
    }

    /// `fresh` makes a value like the given one. The first computations are left for dead-code removal.
    pub fn apply(&self, body: &mut Body<I>, fresh: impl FnMut(I::Value) -> I::Value) {
        let mut rewriter = Rewriter {
            plan: self,
            fresh,
            latest: vec![None; self.candidates.len()],
            time: 0,
            out: Vec::new(),
        };
        for data in body.blocks.values_mut() {
            rewriter.time += MAX_IDLE + 1;
            rewriter.out.reserve(data.insts.len());
            for mut inst in std::mem::take(&mut data.insts) {
                rewriter.time += 1;
                inst.uses_mut().iter_mut().for_each(|value| rewriter.supply(value));
                if let Some((place, &def)) =
                    inst.defs().first().and_then(|def| Some((self.place(*def)?, def)))
                {
                    rewriter.latest[place] = Some((def, rewriter.time));
                }
                rewriter.out.push(inst);
            }
            data.terminator.uses_mut().for_each(|value| rewriter.supply(value));
            data.insts = std::mem::take(&mut rewriter.out);
        }
    }
}

struct Rewriter<'a, I: Instruction, F> {
    plan: &'a Recomputation<I>,
    fresh: F,
    /// For each candidate, its latest copy and when that was last used.
    latest: Vec<Option<(I::Value, u32)>>,
    time: u32,
    out: Vec<I>,
}

impl<I: Instruction, F: FnMut(I::Value) -> I::Value> Rewriter<'_, I, F> {
    /// Recurses along a chain of chosen values, which is at most [`MAX_CHAIN`] long.
    fn supply(&mut self, value: &mut I::Value) {
        let Some(place) = self.plan.place(*value).filter(|&place| self.plan.candidates[place].chain > 0)
        else {
            return;
        };
        *value = match self.latest[place] {
            Some((copy, used)) if self.time - used <= MAX_IDLE => copy,
            _ => {
                let mut inst = self.plan.candidates[place].inst.clone();
                inst.uses_mut().iter_mut().for_each(|operand| self.supply(operand));
                let copy = (self.fresh)(*value);
                inst.defs_mut()[0] = copy;
                self.out.push(inst);
                copy
            }
        };
        self.latest[place] = Some((*value, self.time));
    }
}

/// The greatest pressure in each block.
fn peaks<I: Instruction>(
    body: &Body<I>,
    cfg: &Cfg,
    liveness: &Liveness<I::Value>,
    value_count: usize,
    weight: impl Fn(I::Value) -> u32,
) -> Vec<u32> {
    let mut peaks = vec![0; cfg.block_count()];
    let mut live_in_block = vec![None; value_count];
    for &block in cfg.order() {
        // Returns the change in pressure.
        let mut set_live = |value: I::Value, is_live: bool| {
            let Some(index) = value.index() else { return 0 };
            let was_live =
                std::mem::replace(&mut live_in_block[index], is_live.then_some(block)) == Some(block);
            (i32::from(is_live) - i32::from(was_live)) * weight(value) as i32
        };
        let mut pressure: i32 = liveness.live_out(block).map(|value| set_live(value, true)).sum();
        let mut peak = pressure;
        for inst in body[block].insts.iter().rev() {
            pressure += inst.defs().iter().map(|&def| set_live(def, false)).sum::<i32>();
            pressure += inst.uses().iter().map(|&value| set_live(value, true)).sum::<i32>();
            peak = peak.max(pressure);
        }
        peaks[block.index()] = peak as u32;
    }
    peaks
}
