//! Reads off the finished code what the driver is told about it, so that the two cannot disagree, and ends it.

use sass::occupancy::HIDDEN_REGISTERS;
use sass::{File, Inst, Kind, Mod, Op, Reg, SpecialReg, Src, Target};

use crate::{Attribute, AttributeValue, Function, attribute_id};

const WORD_BYTES: u32 = 16;

/// What ptxas gives as the number of `mbarrier` objects when they are initialised in a loop.
const UNKNOWN_COUNT: u16 = u16::MAX;
/// An attribute holds less than 64 KiB.
const RECORDS_PER_ATTRIBUTE: usize = 4_000;

pub fn take_stock(insts: &[Inst], (target, relocatable): (Target, bool), function: &mut Function) {
    let (mut highest, mut sparse_units, mut mbarriers) = (Reg::SP.number(), 0, Vec::new());
    for (inst, offset) in insts.iter().zip((0..).step_by(WORD_BYTES as usize)) {
        for reg in inst.defs().iter().chain(inst.uses()) {
            if reg.file() == File::General && !reg.is_constant() {
                highest = highest.max(reg.number());
            }
        }
        match inst.op {
            Op::EXIT => function.exit_offsets.push(offset),
            Op::CALL if inst.has(Mod::ABS) && !relocatable => function.system_call_offsets.push(offset),
            Op::BAR => {
                let all = target.named_barriers();
                let count = inst.src(0).imm().map_or(all, |id| id % all + 1);
                function.barriers = function.barriers.max(count);
            }
            Op::S2R | Op::S2UR => {
                function.reads_block_z |= inst.src(0).kind == Kind::Special(SpecialReg::CTAID_Z)
            }
            Op::USETMAXREG => function.reconfigures_registers = true,
            Op::SYNCS_EXCH => mbarriers.extend(mbarrier_initialisation(inst, offset)),
            _ if inst.has(Mod::SP) => sparse_units |= sparse_unit(inst.op),
            _ => {}
        }
        function.has_return_stack |= matches!(inst.op, Op::CALL | Op::BSSY | Op::BRX);
    }
    function.registers = highest + 1 + HIDDEN_REGISTERS;
    let mut add = |id, value| function.other_attributes.push(Attribute { id, value });
    if sparse_units != 0 && target.records_sparse_mma() {
        add(attribute_id::SPARSE_MMA_MASK, AttributeValue::Half(sparse_units));
    }
    if !mbarriers.is_empty() {
        for records in mbarriers.chunks(4 * RECORDS_PER_ATTRIBUTE) {
            add(attribute_id::MBARRIER_OFFSETS, AttributeValue::Words(records.to_vec()));
        }
        add(attribute_id::MBARRIER_COUNT, AttributeValue::Half(UNKNOWN_COUNT));
    }
}

/// The bit by which ptxas tells an sm_90 driver that this unit multiplies sparse matrices.
fn sparse_unit(op: Op) -> u16 {
    let units = [Op::QGMMA, Op::HGMMA, Op::IGMMA, Op::QMMA, Op::HMMA, Op::IMMA];
    units.into_iter().position(|unit| unit == op).map_or(0, |bit| 1 << bit)
}

/// The place of the instruction; the base register and the offset of the object's address; and, a byte
/// each, the kind of operation (0), the stride (1, for 4 bytes) and the uniform base register.
fn mbarrier_initialisation(inst: &Inst, offset: u32) -> [u32; 4] {
    let uniform_base = inst.src(Src::UniformBase).reg().unwrap_or(Reg::URZ).number();
    [offset, Reg::RZ.number(), inst.offset().map_or(0, |offset| offset as u32), uniform_base << 16 | 1 << 8]
}

/// Instruction fetch runs ahead, so the code ends as ptxas ends it: a branch to itself, then NOPs.
pub fn pad(insts: &mut Vec<Inst>, target: Target) {
    let pos = insts.last().map(|last| last.pos).unwrap_or_default();
    let control = sass::Control { yields: true, ..sass::Control::default() };
    let mut trap = Inst::new(Op::BRA).with_src(Kind::Code(insts.len() as u32 * WORD_BYTES)).at(pos);
    let mut nop = Inst::new(Op::NOP).at(pos);
    (trap.control, nop.control) = (control, control);
    insts.push(trap);
    insts.resize(insts.len().next_multiple_of(8) + target.trailing_nops(), nop);
}
