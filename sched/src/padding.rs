//! Instructions that compute nothing, but that ptxas is always seen to add. Their reasons are not known.

use cranelift_entity::EntityRef;
use ir::{Block, FunctionKind};
use sass::{Family, Function, Guard, Inst, Mod, Op, Reg};

/// ptxas puts this many loads that do nothing between an access to shared memory and an `LDGSTS` or a `MEMBAR`.
const LOADS_BEFORE_COPY: usize = 3;
const LOADS_BEFORE_FENCE: usize = 4;
const PADDED: [Op; 3] = [Op::LDGSTS, Op::MEMBAR, Op::ARRIVES];

pub fn insert(function: &mut Function, order: &[Block]) {
    let target = function.target;
    if target.clears_convergence_barriers() {
        order.iter().for_each(|&block| clear_barriers(&mut function.body[block].insts));
    }
    let holds = |is_kind: &dyn Fn(Op) -> bool| {
        order.iter().any(|&block| function.body[block].insts.iter().any(|inst| is_kind(inst.op)))
    };
    if !target.pads_async_copies() || !holds(&|op| PADDED.contains(&op)) {
        return;
    }
    // A caller or a callee may hold what this function does not.
    let is_open = function.kind == FunctionKind::Device || holds(&|op| op == Op::CALL);
    let may_copy = is_open || holds(&|op| op == Op::LDGSTS);

    if target.fences_block_before_wider_scope() && (is_open || holds(&|op| op.is(Family::MBARRIER))) {
        order.iter().for_each(|&block| fence_the_block_first(&mut function.body[block].insts));
    }
    if may_copy {
        pad_async_copies(function, order);
    }
}

/// A fence of the block goes before each wider one.
fn fence_the_block_first(insts: &mut Vec<Inst>) {
    let is_wide = |inst: &Inst| inst.op == Op::MEMBAR && !inst.has(Mod::CTA);
    if !insts.iter().any(is_wide) {
        return;
    }
    for inst in std::mem::take(insts) {
        if is_wide(&inst) {
            let mut narrow = Inst::new(Op::MEMBAR).with_mods([Mod::ALL, Mod::CTA]).at(inst.pos);
            narrow.set_guard(inst.guard());
            insts.push(narrow);
        }
        insts.push(inst);
    }
}

/// Clears each convergence barrier before its `BSSY`.
fn clear_barriers(insts: &mut Vec<Inst>) {
    if insts.iter().all(|inst| inst.op != Op::BSSY) {
        return;
    }
    for inst in std::mem::take(insts) {
        if inst.op == Op::BSSY {
            let clear = Inst::new(Op::BMOV).with_mods([Mod::B32, Mod::CLEAR]).with_dst(Reg::RZ);
            insts.push(clear.with_src(inst.dst(0)).at(inst.pos));
        }
        insts.push(inst);
    }
}

/// Puts dummy loads before what is [`PADDED`]: more if it can follow the start or an access to shared memory.
fn pad_async_copies(function: &mut Function, order: &[Block]) {
    let (pads_arrivals, body) = (function.target.pads_async_arrivals(), &mut function.body);
    let is_padded = |inst: &Inst| PADDED.contains(&inst.op);
    let last_event = |block: Block| {
        body[block]
            .insts
            .iter()
            .rfind(|inst| is_padded(inst) || may_access_shared(inst))
            .map(may_access_shared)
    };
    let mut after_access = vec![false; body.blocks.len()];
    after_access[Block::ENTRY.index()] = true;
    let mut pending: Vec<Block> = order.to_vec();
    while let Some(block) = pending.pop() {
        if last_event(block).unwrap_or(after_access[block.index()]) {
            for edge in body[block].terminator.edges() {
                if !std::mem::replace(&mut after_access[edge.target.index()], true) {
                    pending.push(edge.target);
                }
            }
        }
    }
    let mut dummy = Inst::new(Op::LDS).with_dst(Reg::RZ).with_src(Reg::RZ);
    dummy.set_guard(Some(Guard { predicate: Reg::PT, negated: true }));
    for &block in order {
        if !body[block].insts.iter().any(is_padded) {
            continue;
        }
        let mut has_accessed = after_access[block.index()];
        for inst in std::mem::take(&mut body[block].insts) {
            let count = match inst.op {
                Op::LDGSTS if has_accessed => LOADS_BEFORE_COPY,
                Op::ARRIVES if pads_arrivals => LOADS_BEFORE_FENCE,
                Op::MEMBAR if has_accessed => LOADS_BEFORE_FENCE,
                Op::MEMBAR => LOADS_BEFORE_FENCE - LOADS_BEFORE_COPY,
                _ => 0,
            };
            body[block].insts.extend((0..count).map(|_| dummy.clone().at(inst.pos)));
            has_accessed = may_access_shared(&inst) || has_accessed && !is_padded(&inst);
            body[block].insts.push(inst);
        }
    }
}

/// Through a barrier, another warp's accesses count too.
fn may_access_shared(inst: &Inst) -> bool {
    use Op::*;
    inst.op.is(Family::SHARED_ACCESS | Family::WARPGROUP_MMA)
        || matches!(inst.op, LD | ST | ATOM | STAS | REDAS | ARRIVES | CALL)
        || matches!(inst.op, BAR | WARPSYNC | UCGABAR_ARV | UCGABAR_WAIT)
}
