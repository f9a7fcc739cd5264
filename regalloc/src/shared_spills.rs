//! Moves a kernel's hottest spills from the stack to shared memory, as `.pragma "enable_smem_spilling"` allows.
//!
//! A word of the frame becomes a row with one column for each thread, so no access has a bank conflict.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ir::Block;
use sass::occupancy::HIDDEN_REGISTERS;
use sass::{File, Function, Inst, Kind, Op, Operand, Reg, SpecialReg, Src, Target};

use crate::flow::Flow;
use crate::{Allocation, emit};

/// The part of a block's shared memory that spills may take.
#[derive(Clone, Copy, Debug)]
pub struct SharedRoom {
    /// Its offset in the window.
    pub start: u32,
    pub bytes: u32,
    /// The most that a block can have.
    pub threads: u32,
    /// The count of the callees, whose registers cannot hold the address.
    pub callee_registers: u32,
}

/// The offset and the registers of an access to the frame above the stack slots.
fn spilled(inst: &Inst, slots_end: u32) -> Option<(u32, &[Reg])> {
    let regs = match inst.op {
        Op::LDL => inst.dst(0).regs,
        Op::STL => inst.src(Src::Data).regs,
        _ => return None,
    };
    let offset = inst.src(Src::Offset).imm().filter(|&offset| offset as i32 >= slots_end as i32)?;
    (inst.src(Src::Base).regs == [Reg::SP] && inst.guard().is_none()).then_some((offset, regs))
}

/// Needs an allocated kernel that has left one register, and whose stack pointer stays where the prologue put it.
pub fn run(function: &mut Function, slots_end: u32, room: SharedRoom, allocation: &mut Allocation) {
    let (flow, mut weights) = (Flow::new(&function.body), BTreeMap::<u32, u64>::new());
    for &block in flow.order() {
        for (offset, regs) in function.body[block].insts.iter().filter_map(|inst| spilled(inst, slots_end)) {
            for word in (offset..).step_by(4).take(regs.len()) {
                *weights.entry(word).or_default() += u64::from(flow.weight(block));
            }
        }
    }
    let (mut words, row_bytes) = (Vec::from_iter(weights), 4 * room.threads);
    words.sort_by_key(|&(_, weight)| Reverse(weight));
    words.truncate((room.bytes / row_bytes) as usize);
    let rows: BTreeMap<u32, u32> = words.iter().zip(0..).map(|(&(word, _), row)| (word, row)).collect();
    if rows.is_empty() {
        return;
    }
    let count = allocation.register_count.max(room.callee_registers);
    let column = emit::general(count - HIDDEN_REGISTERS);
    (allocation.register_count, allocation.shared_bytes) = (count + 1, rows.len() as u32 * row_bytes);
    for data in function.body.blocks.values_mut() {
        for inst in std::mem::take(&mut data.insts) {
            let is_moved = |&(offset, regs): &(u32, &[Reg])| {
                rows.range(offset..offset + 4 * regs.len() as u32).next().is_some()
            };
            let Some((offset, regs)) = spilled(&inst, slots_end).filter(is_moved) else {
                data.insts.push(inst);
                continue;
            };
            let (shared_op, total) = match inst.op {
                Op::LDL => (Op::LDS, &mut allocation.spill_load_bytes),
                _ => (Op::STS, &mut allocation.spill_store_bytes),
            };
            for (word, &reg) in (offset..).step_by(4).zip(regs) {
                let (op, base, offset) = match rows.get(&word) {
                    Some(row) => (shared_op, column, room.start + row * row_bytes),
                    None => (inst.op, Reg::SP, word),
                };
                *total = total.saturating_sub(if op == shared_op { 4 } else { 0 });
                let mut access = match inst.op {
                    Op::LDL => emit::load(&[reg], base, offset as i32),
                    _ => emit::store(base, offset as i32, &[reg]),
                };
                access.op = op;
                data.insts.push(access.at(inst.pos));
            }
        }
    }
    let (pos, prologue) = (function.pos, find_column(column, function.target));
    function.body[Block::ENTRY].insts.splice(1..1, prologue.into_iter().map(|inst| inst.at(pos)));
}

/// Four times the thread's place in its block, within the block's own window. No other register is live yet.
fn find_column(column: Reg, target: Target) -> Vec<Inst> {
    let temporary = Reg::physical(File::General, 0);
    let read =
        |to: Reg, special| Inst::new(Op::S2R).with_dst(to).with_src(Operand::from(Kind::Special(special)));
    let sum = |factor: Reg, by: Operand, addend: Reg| {
        Inst::new(Op::IMAD).with_dst(column).with_src(factor).with_src(by).with_src(addend)
    };
    let mut insts = vec![read(column, SpecialReg::TID_Z)];
    for (axis, index) in [(1, SpecialReg::TID_Y), (0, SpecialReg::TID_X)] {
        let size = Operand::constant(0, (target.block_size_offset() + 4 * axis) as i32);
        insts.extend([read(temporary, index), sum(column, size, temporary)]);
    }
    insts.push(sum(column, 4u32.into(), Reg::RZ));
    if target.has_clusters() {
        insts.extend([
            read(temporary, SpecialReg::CLUSTER_CTA_ID),
            sum(temporary, (1u32 << 24).into(), column),
        ]);
    }
    insts
}
