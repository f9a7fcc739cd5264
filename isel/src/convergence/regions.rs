//! Chooses where `BSSY`, `BREAK` and `BSYNC` go.
//!
//! A lane leaves a region through its join, by exiting, or over an edge with a `BREAK` as soon as it can
//! no longer reach the join. Lanes therefore only wait for lanes that are behind them.

use cranelift_entity::EntityRef;
use ir::intrinsic::Mbarrier;
use ir::ssa::{Instruction, LoopId, SsaValue};
use ir::{Block, Function, FunctionKind, IntrinsicOp, Op, Value};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::escapes::{Escapes, Verdict};
use super::joins::{Joins, latch, loops_left};
use super::values::{mark, results_vary};
use super::{Graph, is_general_call, warp_op};

/// Of the 16 barrier registers, some are left for calls.
const MAX_NESTING: usize = 10;
/// A function that calls nothing keeps to those that it need not restore for its caller.
const MAX_LEAF_NESTING: usize = 6;
/// Each sweep follows divergence over one more back edge.
const MAX_SWEEPS: usize = 8;

pub(crate) struct Region {
    /// `BSSY` ends this block.
    pub head: Block,
    /// `BSYNC` starts this one.
    pub join: Block,
    /// The edges that need a `BREAK`.
    pub breaks: Vec<(Block, Block)>,
    /// The register, if the allocator may not choose it.
    pub barrier: Option<sass::Reg>,
    /// No lane breaks out, and nothing blocks but perhaps `waiting_blocks`.
    pub(super) may_gather_all: bool,
    /// The blocks with an operation that waits for other lanes, unless the warp is converged there.
    pub(super) waiting_blocks: Vec<Block>,
}

pub(super) fn place(function: &Function, graph: &Graph, joins: &Joins, yields: &[bool]) -> Vec<Region> {
    let mut wanted: Vec<(Block, Block)> = (divergent_joins(function, graph, joins).into_iter())
        .filter_map(|join| Some((head_of(graph, join)?, join)))
        .collect();
    // Whatever happens in between, the lanes of a caller's path meet again before they restore its barriers.
    let mut order = graph.loops.order().iter().copied();
    let last =
        order.rfind(|&block| matches!(function.body[block].terminator, ir::ssa::Terminator::Return(_)));
    let scratch = function.signature.preserve.control.map_or(MAX_LEAF_NESTING, usize::from);
    let saves_barriers = !function.calls.is_empty() || (scratch < MAX_LEAF_NESTING && !wanted.is_empty());
    let last = last.filter(|&last| last != Block::ENTRY && saves_barriers);
    if let Some(last) = last {
        wanted.retain(|&(_, join)| join != last);
        wanted.push((Block::ENTRY, last));
    }
    if wanted.is_empty() {
        return Vec::new();
    }
    wanted.sort_by_key(|&(head, join)| (graph.loops.place(head), std::cmp::Reverse(graph.loops.place(join))));
    let blocking: Vec<bool> = (function.body.blocks.iter())
        .map(|(block, data)| yields[block.index()] || data.insts.iter().any(|inst| may_block(function, inst)))
        .collect();
    let waits = |inst: &ir::Inst| warp_op(function, inst).is_some_and(|op| !op.aligned);
    let waits: Vec<bool> = function.body.blocks.values().map(|data| data.insts.iter().any(waits)).collect();
    // By block, the joins of the regions that it is in.
    let mut around = vec![SmallVec::<[Block; 4]>::new(); blocking.len()];
    let mut escapes = Escapes::new(function, graph, joins, wanted.iter().map(|&(head, _)| head));
    let mut member_of = vec![None; blocking.len()];
    let is_leaf = function.kind == FunctionKind::Device && function.calls.is_empty();
    let max_nesting = if is_leaf { MAX_LEAF_NESTING } else { MAX_NESTING };
    let (mut regions, mut broken) = (Vec::new(), FxHashSet::default());
    for (head, join) in wanted {
        if around[head.index()].len() >= max_nesting {
            continue;
        }
        let Some(mut members) = members(graph, head, join, &mut member_of) else { continue };
        // Lanes that never return use barrier registers too, so they stay in that region until they exit.
        let never_returns =
            |block: Block| Some(join) == last && block != join && member_of[block.index()] != Some(join);
        if Some(join) == last {
            members.extend(
                graph.loops.order().iter().filter(|&&block| never_returns(block) && !joins.is_gone(block)),
            );
        }
        if members.iter().any(|block| around[block.index()].len() >= max_nesting) {
            continue;
        }
        let waiting_blocks: Vec<_> =
            members[1..].iter().copied().filter(|block| waits[block.index()]).collect();
        let stays = |from: Block, next: Block| match joins.is_gone(next) {
            true => !never_returns(from),
            false => {
                next == join || never_returns(next) || (next != head && member_of[next.index()] == Some(join))
            }
        };
        let edges =
            members.iter().flat_map(|&from| graph.cfg.successors(from).iter().map(move |&next| (from, next)));
        // Lanes leave their regions from the inside out, so an edge that leaves an earlier one must leave this too.
        if edges.clone().any(|(from, next)| stays(from, next) && broken.contains(&(from, next))) {
            continue;
        }
        let mut breaks: Vec<_> = edges.filter(|&(from, next)| !stays(from, next)).collect();
        breaks.sort_unstable();
        breaks.dedup();
        let may_gather_all = breaks.is_empty() && !members[1..].iter().any(|block| blocking[block.index()]);
        let encloses = |other: Block| [head, join].iter().all(|block| around[block.index()].contains(&other));
        let barrier = match escapes.judge(&members, &breaks, encloses) {
            Verdict::AnyRegister => None,
            Verdict::Private(reg) => Some(reg),
            Verdict::LeaveOut => continue,
        };
        members.iter().for_each(|block| around[block.index()].push(join));
        broken.extend(breaks.iter().copied());
        regions.push(Region { head, join, breaks, barrier, may_gather_all, waiting_blocks });
    }
    regions
}

/// While a path is blocked, the hardware may let go of the lanes that wait for it at a `BSYNC`.
fn may_block(function: &Function, inst: &ir::Inst) -> bool {
    match inst.op {
        Op::Call(_) => is_general_call(function, inst),
        Op::Intrinsic(id, _) => match function.intrinsics[id].op {
            IntrinsicOp::Mbarrier(Mbarrier::TestPhase(test)) => test.may_suspend,
            op => op == IntrinsicOp::Nanosleep,
        },
        _ => false,
    }
}

/// The nearest dominator that runs once for each time that the join does.
fn head_of(graph: &Graph, join: Block) -> Option<Block> {
    let dominator = graph.dominators.parent(join)?;
    match loops_left(graph, dominator, join).last() {
        Some(id) => graph.dominators.parent(graph.loops.loops[id].header),
        None => Some(dominator),
    }
}

/// The head, then the blocks on paths from it to the join. `None` if a cycle through the join misses the head.
fn members(graph: &Graph, head: Block, join: Block, member_of: &mut [Option<Block>]) -> Option<Vec<Block>> {
    let mut members = vec![head];
    member_of[head.index()] = Some(join);
    let mut pending = graph.cfg.predecessors(join).to_vec();
    while let Some(block) = pending.pop() {
        if block == join {
            return None;
        }
        if member_of[block.index()].replace(join) != Some(join) {
            members.push(block);
            pending.extend_from_slice(graph.cfg.predecessors(block));
        }
    }
    Some(members)
}

/// A guess at what diverges, on the assumption that every join gathers its lanes.
struct Guess<'a> {
    function: &'a Function,
    graph: &'a Graph,
    joins: &'a Joins,
    varies: Vec<bool>,
    /// The innermost loop around each value's definition.
    homes: Vec<Option<LoopId>>,
    divergent_branches: Vec<bool>,
    divergent_joins: Vec<bool>,
    divergent_loops: Vec<bool>,
}

fn divergent_joins(function: &Function, graph: &Graph, joins: &Joins) -> Vec<Block> {
    let block_count = graph.cfg.block_count();
    if graph.cfg.order().iter().all(|&block| graph.cfg.successors(block).len() < 2) {
        return Vec::new();
    }
    let mut guess = Guess {
        function,
        graph,
        joins,
        varies: vec![false; function.values.count()],
        homes: vec![None; function.values.count()],
        divergent_branches: vec![false; block_count],
        divergent_joins: vec![false; block_count],
        divergent_loops: vec![false; graph.loops.loops.len()],
    };
    if function.kind == FunctionKind::Device {
        mark(&mut guess.varies, &function.body[Block::ENTRY].params);
    }
    for _ in 0..MAX_SWEEPS {
        if !graph.loops.order().iter().fold(false, |again, &block| again | guess.visit(block)) {
            break;
        }
    }
    graph.loops.order().iter().copied().filter(|block| guess.divergent_joins[block.index()]).collect()
}

impl Guess<'_> {
    /// Lanes leave a divergent loop in different iterations, and so with different values.
    fn varies_in(&self, value: Value, block: Block) -> bool {
        let Some(index) = value.index() else { return false };
        let enclosing = std::iter::successors(self.homes[index], |&id| self.graph.loops.loops[id].parent);
        let mut left = enclosing.take_while(|&id| !self.graph.loops.contains(id, block));
        self.varies[index] || left.any(|id| self.divergent_loops[id.index()])
    }

    /// Returns whether something changed that a block before this one depends on.
    fn visit(&mut self, block: Block) -> bool {
        let (data, graph) = (&self.function.body[block], self.graph);
        let home = graph.loops.innermost(block);
        if home.is_some() {
            let defs = data.params.iter().chain(data.insts.iter().flat_map(Instruction::defs));
            defs.filter_map(|value| value.index()).for_each(|index| self.homes[index] = home);
        }
        let after_divergence =
            graph.dominators.parent(block).is_some_and(|above| self.divergent_branches[above.index()]);
        if self.divergent_joins[block.index()] || after_divergence {
            mark(&mut self.varies, &data.params);
        }
        for inst in &data.insts {
            if !inst.results().is_empty()
                && results_vary(self.function, self.graph, inst, true, |value| self.varies_in(value, block))
            {
                mark(&mut self.varies, inst.results());
            }
        }
        let mut again = false;
        for edge in data.terminator.edges() {
            for (&arg, param) in edge.args.iter().zip(&self.function.body[edge.target].params) {
                if self.varies_in(arg, edge.target) && mark(&mut self.varies, &[*param]) {
                    again |= graph.loops.place(edge.target) <= graph.loops.place(block);
                }
            }
        }
        if data.terminator.edges().len() > 1 {
            self.visit_branch(block, self.varies_in(data.terminator.operands()[0], block));
        }
        again
    }

    fn visit_branch(&mut self, block: Block, diverges: bool) {
        let graph = self.graph;
        self.divergent_branches[block.index()] |= diverges;
        let is_latch = graph.loops.innermost(block).is_some_and(|id| latch(graph, id) == block);
        if let Some(join) = self.joins.of_branch(block).filter(|_| diverges && !is_latch) {
            self.divergent_joins[join.index()] = true;
        }
        for &next in graph.cfg.successors(block).iter().filter(|&&next| !self.joins.is_gone(next)) {
            for id in loops_left(graph, block, next) {
                if self.divergent_loops[id.index()] || diverges || self.is_under_divergence(block, id) {
                    self.divergent_loops[id.index()] = true;
                    if let Some(join) = self.joins.of_loop(graph, id) {
                        self.divergent_joins[join.index()] = true;
                    }
                }
            }
        }
    }

    /// Whether only some of the loop's lanes may reach `block` in an iteration.
    fn is_under_divergence(&self, mut block: Block, id: LoopId) -> bool {
        let latch = latch(self.graph, id);
        while !self.graph.dominators.dominates(block, latch)
            && let Some(above) = self.graph.dominators.parent(block)
        {
            if self.divergent_branches[above.index()] {
                return true;
            }
            block = above;
        }
        false
    }
}
