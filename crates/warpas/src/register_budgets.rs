//! `setmaxnreg`, by which the warps of a warp-specialised kernel trade registers.
//!
//! A request that does not suit the count at launch faults or waits for ever. Without any request the code
//! keeps to its limit throughout, which is always right, so a function keeps all of them or none.

use cranelift_entity::SecondaryMap;
use ir::ssa::Cfg;
use ir::{Block, Callee, Function, FunctionId, Inst, IntrinsicOp, Module, Op};

use crate::bounds::Limits;
use crate::diagnostic::{Log, Problem};

#[derive(Clone, Copy)]
struct Request {
    grows: bool,
    count: u32,
}

fn request(function: &Function, inst: &Inst) -> Option<Request> {
    let IntrinsicOp::Setmaxnreg { grows } = function.intrinsic_op(inst)? else { return None };
    let [count] = inst.operands();
    Some(Request { grows, count: function.values.bits(count).expect("the count is a constant") as u32 })
}

fn requests(function: &Function) -> impl Iterator<Item = (&Inst, Request)> {
    let is_named =
        function.intrinsics.values().any(|intrinsic| matches!(intrinsic.op, IntrinsicOp::Setmaxnreg { .. }));
    function.insts().take_while(move |_| is_named).filter_map(|inst| Some((inst, request(function, inst)?)))
}

/// Runs after inlining. The functions from `first_routine` on are our own, and fit the lowest budget.
pub(crate) fn drop_unusable(module: &mut Module, limits: &Limits, first_routine: usize, log: &mut Log) {
    for (id, function) in module.functions.iter_mut() {
        let Some(pos) = requests(function).next().map(|(inst, _)| inst.pos) else { continue };
        let Some(reason) = obstacle(id, function, limits, first_routine) else { continue };
        let name = &function.name;
        let message = format!("Potential Performance Loss: 'setmaxnreg' ignored in '{name}'; {reason}");
        log.add(Problem::info(message).at(pos));
        let mut body = std::mem::take(&mut function.body);
        for data in body.blocks.values_mut() {
            data.insts.retain(|inst| request(function, inst).is_none());
        }
        function.body = body;
    }
}

fn obstacle(id: FunctionId, function: &Function, limits: &Limits, first_routine: usize) -> Option<String> {
    let Some(&(_, limit)) = limits.kernels.iter().find(|kernel| kernel.0 == id) else {
        return Some("the function was not inlined into a kernel".into());
    };
    let is_routine = |callee| matches!(callee, Callee::Direct(id) if id.as_u32() as usize >= first_routine);
    let calls = |inst: &Inst| matches!(inst.op, Op::Call(site) if !is_routine(function.calls[site].callee));
    let start = limit.next_multiple_of(limits.target.register_granule());
    let most = requests(function).filter(|(_, it)| it.grows).map(|(_, it)| it.count).max();
    if function.insts().any(calls) {
        Some("it calls a function, which cannot know its caller's register count".into())
    } else if sass::occupancy::block_threads(&function.bounds).or(function.bounds.max_registers).is_none() {
        Some("unable to determine register count at entry".into())
    } else if limits.lowered.contains(&id) {
        Some(format!("the options leave {limit} registers at entry, fewer than its directives count on"))
    } else if most.is_some_and(|most| most < start) || !can_all_succeed(function, start) {
        Some(format!("its counts do not suit the {start} registers at entry"))
    } else {
        None
    }
}

/// Whether each request is reached by a count that it can start from. A warp's index is often tested twice, so a
/// path that brings the wrong count need not be one that runs.
fn can_all_succeed(function: &Function, start: u32) -> bool {
    let cfg = Cfg::new(&function.body);
    let requests_in = |block: Block| function.body[block].insts.iter().filter_map(|it| request(function, it));
    // The least and the most on entry.
    let mut counts = SecondaryMap::with_default((u32::MAX, 0));
    counts[Block::ENTRY] = (start, start);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in cfg.order() {
            let (least, most) =
                requests_in(block).next_back().map_or(counts[block], |it| (it.count, it.count));
            for &next in cfg.successors(block) {
                let joined = (counts[next].0.min(least), counts[next].1.max(most));
                has_changed |= std::mem::replace(&mut counts[next], joined) != joined;
            }
        }
    }
    cfg.order().iter().all(|&block| {
        let step = |(least, most), Request { grows, count }| {
            if grows { least <= count } else { count <= most }.then_some((count, count))
        };
        requests_in(block).try_fold(counts[block], step).is_some()
    })
}

/// The lowest budget of any warp, which a routine that the kernel calls must fit.
pub(crate) fn lowest_budget(kernel: &Function) -> Option<u32> {
    requests(kernel).map(|(_, request)| request.count).min()
}
