//! Instructions that compute nothing, but that ptxas is always seen to add. Their reasons are not known.

use cranelift_entity::EntityRef;
use ir::ssa::{Block, Body};
use sass::{Guard, Inst, Mod, Op, Reg, Target};

/// ptxas puts this many loads that do nothing between a read of shared memory and an `LDGSTS`.
const DUMMY_LOADS: usize = 3;

pub fn insert(body: &mut Body<Inst>, order: &[Block], target: Target) {
    if target == Target::Sm75 {
        order.iter().for_each(|&block| clear_barriers(&mut body[block].insts));
    } else {
        pad_async_copies(body, order);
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

/// Puts the dummy loads before each `LDGSTS` that can follow the start or a read of shared memory.
fn pad_async_copies(body: &mut Body<Inst>, order: &[Block]) {
    let copies = |inst: &Inst| inst.op == Op::LDGSTS;
    if !order.iter().any(|&block| body[block].insts.iter().any(copies)) {
        return;
    }
    let reads = |inst: &Inst| is_shared_read(inst.op);
    let last_event =
        |block: Block| body[block].insts.iter().rfind(|inst| copies(inst) || reads(inst)).map(reads);
    let mut after_read = vec![false; body.blocks.len()];
    after_read[Block::ENTRY.index()] = true;
    let mut pending: Vec<Block> = order.to_vec();
    while let Some(block) = pending.pop() {
        if last_event(block).unwrap_or(after_read[block.index()]) {
            for edge in body[block].terminator.edges() {
                if !std::mem::replace(&mut after_read[edge.target.index()], true) {
                    pending.push(edge.target);
                }
            }
        }
    }
    let mut dummy = Inst::new(Op::LDS).with_dst(Reg::RZ).with_src(Reg::RZ);
    dummy.set_guard(Some(Guard { predicate: Reg::PT, negated: true }));
    for &block in order {
        if !body[block].insts.iter().any(copies) {
            continue;
        }
        let mut has_read = after_read[block.index()];
        for inst in std::mem::take(&mut body[block].insts) {
            if copies(&inst) && std::mem::take(&mut has_read) {
                body[block].insts.extend(std::iter::repeat_n(dummy.clone().at(inst.pos), DUMMY_LOADS));
            }
            has_read |= reads(&inst);
            body[block].insts.push(inst);
        }
    }
}

fn is_shared_read(op: Op) -> bool {
    matches!(op, Op::LDS | Op::LDSM | Op::ATOMS | Op::LD | Op::ATOM | Op::CALL)
        || matches!(op, Op::HGMMA | Op::IGMMA | Op::QGMMA | Op::BGMMA)
}
