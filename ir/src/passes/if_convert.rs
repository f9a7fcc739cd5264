//! If-conversion: short arms of a branch are moved above it, inner branches first.
//!
//! Pure instructions run unconditionally, the others get a guard, and selects replace the arguments where
//! the arms meet. Three shapes are handled: triangles, diamonds, and a second branch that shares an edge
//! with the first, as `a && b` does. Convergent instructions, fences and cold blocks never move.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::cost::{cost, registers};
use super::divergence::{Divergence, Spread};
use crate::settings::Optimizer;
use crate::ssa::{BlockData, Cfg, Dominators, Edge, Instruction, Loops, Terminator};
use crate::{Block, Effects, Function, Inst, Op, Pos, Settings, Space, Type, Value, Values};

/// Some instructions cost nothing, but a block with this many for each that it may cost is not even weighed.
const MAX_INSTS_PER_COST: usize = 6;
/// How many instructions around a branch are searched for other loads.
const MAX_LOAD_DISTANCE: usize = 64;

struct Converter<'a> {
    function: &'a mut Function,
    /// For the branch at hand.
    settings: Optimizer,
    divergence: Divergence,
    edge_counts: Vec<u32>,
    is_cycle_entry: Vec<bool>,
    /// `None` if there are no cycles.
    loops: Option<Loops>,
}

/// Returns whether anything changed.
pub(super) fn run(function: &mut Function, settings: &Settings) -> bool {
    if function.body.blocks.len() < 2 {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let edge_counts = function.body.blocks.keys().map(|block| cfg.predecessors(block).len() as u32).collect();
    let is_cycle_entry = function.body.blocks.keys().map(|block| cfg.is_cycle_entry(block)).collect();
    let divergence = Divergence::guess(function, &cfg);
    let loops = cfg.has_cycle().then(|| Loops::new(&cfg, &Dominators::new(&cfg)));
    let mut converter =
        Converter { function, settings: settings.optimizer, divergence, edge_counts, is_cycle_entry, loops };
    let mut changed = false;
    for &block in cfg.order().iter().rev() {
        converter.settings = settings.at(converter.function.body[block].end_pos).optimizer;
        while converter.convert_arms(block).or_else(|| converter.combine_branches(block)).is_some() {
            changed = true;
        }
    }
    changed
}

/// What it costs to run a block whether it is needed or not.
#[derive(Clone, Copy, Default)]
struct Weight {
    cost: u32,
    /// Whether it has a load with a long latency.
    loads: bool,
    /// Whether it has a store that such a load could not pass.
    stores: bool,
    /// Its accesses to shared and global memory.
    accesses: u32,
}

/// What stands near a branch that has a load in an arm. Nothing beyond a fence counts.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    load_precedes: bool,
    /// The condition waits for such a load.
    tests_load: bool,
    load_follows: bool,
    fence_follows: bool,
}

impl Surroundings {
    /// Whether the arm's load could be in flight beside another.
    fn overlap(self) -> bool {
        self.load_follows || (!self.tests_load && (self.load_precedes || !self.fence_follows))
    }
}

impl Converter<'_> {
    /// `None` if the block cannot move into its predecessor.
    fn weigh(&self, block: Block) -> Option<Weight> {
        let data = &self.function.body[block];
        if self.edge_counts[block.index()] != 1 || data.cold || !data.params.is_empty() || self.is_long(block)
        {
            return None;
        }
        data.insts.iter().try_fold(Weight::default(), |weight, inst| {
            let effects = inst.effects();
            let is_guardable = match inst.op {
                Op::Load(_) | Op::Store(_) | Op::Atomic(..) => !effects.contains(Effects::FENCE),
                _ => effects.is_empty() || (effects.contains(Effects::ASYNC) && inst.results().is_empty()),
            };
            (is_guardable && !effects.contains(Effects::CONVERGENT)).then(|| Weight {
                cost: weight.cost + cost(inst, &self.function.values),
                accesses: weight.accesses
                    + u32::from(
                        inst.op.access().is_some_and(|it| matches!(it.space, Space::Shared | Space::Global)),
                    ),
                loads: weight.loads || is_distant_load(inst),
                stores: weight.stores || effects.clobbered_reads().contains(Effects::READS_GLOBAL),
            })
        })
    }

    fn is_exit(&self, block: Block) -> bool {
        let data = &self.function.body[block];
        data.insts.is_empty() && data.terminator == Terminator::Exit
    }

    fn is_long(&self, block: Block) -> bool {
        self.function.body[block].insts.len()
            > MAX_INSTS_PER_COST * self.settings.if_conversion_limit as usize
    }

    fn surroundings(&self, head: Block, join: Block, tested: Value) -> Surroundings {
        let body = &self.function.body;
        let is_fence = |inst: &&Inst| inst.effects().contains(Effects::FENCE);
        let before = body[head].insts.iter().rev().take(MAX_LOAD_DISTANCE).take_while(|inst| !is_fence(inst));
        let mut after = body[join].insts.iter().take(MAX_LOAD_DISTANCE);
        let next = after.find(|inst| is_fence(inst) || is_distant_load(inst));
        let mut found = Surroundings {
            load_follows: next.is_some_and(is_distant_load),
            fence_follows: next.as_ref().is_some_and(is_fence),
            ..Surroundings::default()
        };
        let mut needed = FxHashSet::from_iter([tested]);
        for inst in before {
            found.load_precedes |= is_distant_load(inst);
            if inst.results().iter().any(|result| needed.contains(result)) {
                found.tests_load |= is_distant_load(inst);
                needed.extend(inst.uses());
            }
        }
        // The next iteration begins with that load.
        let repeats = self.loops.as_ref().is_some_and(|loops| loops.depth(head) > 0);
        found.load_follows |= found.tests_load && repeats && !found.fence_follows;
        found
    }

    /// Whether a load in the block has to wait for the branch before it, since that chooses its address.
    fn chooses_address(&self, join: Block) -> bool {
        let data = &self.function.body[join];
        let first = data.insts.iter().take(MAX_LOAD_DISTANCE).find(|inst| is_distant_load(inst));
        !self.is_cycle_entry[join.index()] && first.is_some_and(|load| data.params.contains(&load.args()[0]))
    }

    /// Whether most warps would skip the arm to reach a barrier, as in a tree of sums in place. Under a guard they
    /// would still queue for each access, and wait for it.
    fn is_step_of_few_warps(&self, tested: Value, arm: Weight, join: Block) -> bool {
        let mut after = self.function.body[join].insts.iter().take(MAX_LOAD_DISTANCE);
        arm.accesses >= self.settings.if_conversion_step_accesses
            && arm.loads == arm.stores
            && matches!(self.divergence.of(tested), Spread::Selects | Spread::MaySelect)
            && after.find(|inst| !inst.effects().is_empty()).is_some_and(Inst::is_barrier)
    }

    fn select_cost(&self, edges: [&Edge<Value>; 2]) -> u32 {
        let differing = edges[0].args.iter().zip(&edges[1].args).filter(|(first, second)| first != second);
        differing.map(|(&arg, _)| registers(&self.function.values, arg).max(1)).sum()
    }

    fn convert_arms(&mut self, head: Block) -> Option<()> {
        let body = &self.function.body;
        let Terminator::Branch(tested, edges) = &body[head].terminator else { return None };
        let arm = |side: usize| match &body[edges[side].target].terminator {
            Terminator::Jump(onward) => {
                Some((Some(edges[side].target), self.weigh(edges[side].target)?, onward))
            }
            _ => None,
        };
        let direct = |side: usize| Some((None, Weight::default(), &edges[side]));
        let (first, second) = (arm(0), arm(1));
        let shapes = [(direct(0), direct(1)), (first, direct(1)), (direct(0), second), (first, second)];
        let (first, second) = shapes
            .into_iter()
            .filter_map(|(first, second)| first.zip(second))
            .find(|(first, second)| first.2.target == second.2.target)?;
        let join = first.2.target;
        // The second arm's loads would wait behind the first one's, whichever runs.
        if first.1.loads && first.1.stores && second.1.loads {
            return None;
        }
        if (first.0.is_none() || second.0.is_none())
            && self.is_step_of_few_warps(*tested, if first.0.is_some() { first.1 } else { second.1 }, join)
        {
            return None;
        }
        // Loads that leave their branches can overlap, which is worth some wasted instructions.
        let (settings, chooses_address) = (&self.settings, self.chooses_address(join));
        let around = (first.1.loads || second.1.loads).then(|| self.surroundings(head, join, *tested));
        let overlaps =
            (first.1.loads && second.1.loads) || around.is_some_and(Surroundings::overlap) || chooses_address;
        let is_chain = around.is_some_and(|around| around.tests_load && around.load_follows);
        let percent = match () {
            _ if is_chain => settings.if_conversion_chain_percent,
            _ if overlaps => settings.if_conversion_load_percent,
            _ => 100,
        };
        let limit = settings.if_conversion_limit * percent / 100;
        // A branch that diverges runs both arms anyway, and has to reconverge.
        let (longer, both) = (first.1.cost.max(second.1.cost), first.1.cost + second.1.cost);
        let waste = match self.divergence.of(*tested) {
            _ if chooses_address || is_chain => longer,
            // The other warps would only wait for those that take the branch.
            _ if around.is_some_and(|around| around.fence_follows && around.overlap()) => longer,
            Spread::Uniform => both * settings.if_conversion_uniform_percent / 100,
            // If both arms load, a warp that does diverge would wait for memory twice.
            Spread::Selects if !(first.1.loads && second.1.loads) => {
                both * settings.if_conversion_coherent_percent / 100
            }
            _ => longer,
        };
        if waste + self.select_cost([first.2, second.2]) / 2 > limit
            || (self.is_exit(join) && both > settings.if_conversion_exit_limit)
        {
            return None;
        }
        let (tested, arms) = (*tested, [first.0, second.0]);
        let mut args = [first.2.args.clone(), second.2.args.clone()];
        for (side, arm) in arms.into_iter().enumerate() {
            if let Some(arm) = arm {
                // What the second arm computes is not there yet when the first one runs.
                let has_other_args = side == 1 || arms[1].is_none();
                self.absorb(head, arm, tested, side, has_other_args.then_some(&mut args));
            }
        }
        let args = self.select(head, tested, &args);
        self.function.body[head].terminator = Terminator::Jump(Edge { target: join, args });
        self.edge_counts[join.index()] -= 1;
        if self.edge_counts[join.index()] == 1 && join != head && !self.is_long(join) {
            self.merge(head, join);
        }
        Some(())
    }

    fn combine_branches(&mut self, head: Block) -> Option<()> {
        let body = &self.function.body;
        let Terminator::Branch(outer_test, outer) = &body[head].terminator else { return None };
        let limit = self.settings.if_conversion_limit * self.settings.if_conversion_join_percent / 100;
        let (side, inner_side, inner_test, inner) = (0..2).find_map(|side| {
            let (middle, shared) = (outer[side].target, &outer[1 - side]);
            let Terminator::Branch(inner_test, inner) = &body[middle].terminator else { return None };
            // Selects for differing arguments would cost more than the branch, also where the first test decides.
            let shared_side = inner.iter().position(|edge| edge == shared)?;
            // Whole blocks may leave at the first test, and special registers are slow to read for so many warps.
            let is_special = |inst: &Inst| matches!(inst.op, Op::Special(_));
            let delays_exit = self.is_exit(shared.target) && body[middle].insts.iter().any(is_special);
            (self.weigh(middle)?.cost <= limit && middle != head && !delays_exit)
                .then(|| (side, 1 - shared_side, *inner_test, inner.clone()))
        })?;
        let (outer_test, middle) = (*outer_test, outer[side].target);
        self.absorb(head, middle, outer_test, side, None);
        self.edge_counts[inner[1 - inner_side].target.index()] -= 1;

        let Function { body, values, .. } = &mut *self.function;
        let BlockData { insts, end_pos, terminator, .. } = &mut body[head];
        // The inner branch keeps its edges; where the outer one went to the shared target, so must it.
        let outer_test = side_predicate(outer_test, usize::from(side != inner_side), values, insts, *end_pos);
        let op = if inner_side == 0 { Op::And } else { Op::Or };
        *terminator = Terminator::Branch(
            values.emit(insts, op, Type::Pred, &[outer_test, inner_test], *end_pos),
            inner,
        );
        Some(())
    }

    /// Moves an arm to the end of `head`. Given the arguments of both arms, a load that is one of them
    /// keeps the other where it does not run, which saves the select.
    fn absorb(
        &mut self,
        head: Block,
        arm: Block,
        tested: Value,
        side: usize,
        mut args: Option<&mut [Vec<Value>; 2]>,
    ) {
        let Function { body, values, .. } = &mut *self.function;
        let pos = body[head].end_pos;
        let moved = std::mem::replace(&mut body[arm], BlockData::new(Terminator::Unreachable, pos));
        body[head].no_unroll |= moved.no_unroll;
        let out = &mut body[head].insts;
        let predicate = side_predicate(tested, side, values, out, pos);
        for mut inst in moved.insts {
            if !inst.effects().is_empty() {
                let mut fallbacks = inst.fallbacks().to_vec();
                let guard = match inst.guard() {
                    Some(inner) => values.emit(out, Op::And, Type::Pred, &[predicate, inner], inst.pos),
                    None => predicate,
                };
                for &result in &inst.results()[fallbacks.len()..] {
                    let other = args.as_mut().and_then(|args| {
                        let position = args[side].iter().position(|&arg| arg == result)?;
                        Some(std::mem::replace(&mut args[1 - side][position], result))
                    });
                    fallbacks.push(
                        other.unwrap_or_else(|| values.emit(out, Op::Undefined, values.ty(result), &[], pos)),
                    );
                }
                inst.set_guard(guard, &fallbacks);
            }
            out.push(inst);
        }
    }

    fn select(&mut self, head: Block, tested: Value, [if_true, if_false]: &[Vec<Value>; 2]) -> Vec<Value> {
        let Function { body, values, .. } = &mut *self.function;
        let BlockData { insts, end_pos, .. } = &mut body[head];
        let choose = |(&first, &second): (&Value, &Value)| match first == second {
            true => first,
            false => values.emit(insts, Op::Select, values.ty(first), &[tested, first, second], *end_pos),
        };
        if_true.iter().zip(if_false).map(choose).collect()
    }

    /// Appends the block that `head` jumps to, so that an enclosing branch sees one arm.
    fn merge(&mut self, head: Block, join: Block) {
        let body = &mut self.function.body;
        let pos = body[head].end_pos;
        let merged = std::mem::replace(&mut body[join], BlockData::new(Terminator::Unreachable, pos));
        let data = &mut body[head];
        let jump = std::mem::replace(&mut data.terminator, merged.terminator);
        let copies = merged
            .params
            .iter()
            .zip(jump.uses())
            .map(|(&param, &arg)| Inst::new(Op::Copy, &[param], &[arg], pos));
        data.insts.extend(copies.chain(merged.insts));
        data.end_pos = merged.end_pos;
        data.no_unroll |= merged.no_unroll;
    }
}

fn is_distant_load(inst: &Inst) -> bool {
    matches!(inst.op, Op::Load(access) if matches!(access.space, Space::Global | Space::Generic | Space::Local))
}

/// The predicate that holds where a branch takes this edge.
fn side_predicate(tested: Value, side: usize, values: &mut Values, out: &mut Vec<Inst>, pos: Pos) -> Value {
    let flip = values.constant(Type::Pred, 1);
    if side == 0 { tested } else { values.emit(out, Op::Xor, Type::Pred, &[tested, flip], pos) }
}
