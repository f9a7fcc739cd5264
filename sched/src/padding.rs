//! Instructions that compute nothing, but that ptxas is always seen to add. Their reasons are not known.

use cranelift_entity::EntityRef;
use ir::{Block, FunctionKind};
use sass::{Function, Guard, Inst, Mod, Op, Reg, Target};

/// ptxas puts this many loads that do nothing between an access to shared memory and an `LDGSTS` or a `MEMBAR`.
const LOADS_BEFORE_COPY: usize = 3;
const LOADS_BEFORE_FENCE: usize = 4;

pub fn insert(function: &mut Function, order: &[Block]) {
    if function.target == Target::Sm75 {
        order.iter().for_each(|&block| clear_barriers(&mut function.body[block].insts));
    } else {
        pad_async_copies(function, order);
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

/// Puts dummy loads before each `LDGSTS` and `MEMBAR` that can follow the start or an access to shared memory.
fn pad_async_copies(function: &mut Function, order: &[Block]) {
    let (is_hopper, body) = (function.target.sm() >= 90, &mut function.body);
    let holds =
        |ops: &[Op]| order.iter().any(|&block| body[block].insts.iter().any(|inst| ops.contains(&inst.op)));
    // A caller or a callee may be the one that copies.
    let may_copy = function.kind == FunctionKind::Device || holds(&[Op::LDGSTS, Op::CALL]);
    if !may_copy || !holds(&[Op::LDGSTS, Op::MEMBAR]) {
        return;
    }
    let is_padded = |inst: &Inst| matches!(inst.op, Op::LDGSTS | Op::MEMBAR);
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
                Op::MEMBAR if has_accessed => LOADS_BEFORE_FENCE,
                Op::MEMBAR if is_hopper => LOADS_BEFORE_FENCE - LOADS_BEFORE_COPY,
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
    matches!(inst.op, LDS | LDSM | STS | STSM | ATOMS | LD | ST | ATOM | BAR | CALL)
        || matches!(inst.op, HGMMA | IGMMA | QGMMA | BGMMA)
}
