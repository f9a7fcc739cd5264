//! The prologue and the epilogues, and the totals that are known once they are there.
//!
//! From the stack pointer up, a frame holds the stack slots, the spills, the registers that are saved
//! around calls, and the callee-saved ones.

use ir::ssa::Terminator;
use ir::{Block, Extent, FunctionKind, Pos};
use sass::occupancy::HIDDEN_REGISTERS;
use sass::{File, Function, Inst, Op, Operand, Reg, RegMask, RegSet, Regs, Src, abi};

use crate::convention::{Convention, INCOMING_BIAS, OLD_STACK_POINTER};
use crate::{Allocation, Request, Spill, descriptor, emit};

/// Neither an argument, a result nor callee-saved.
const TEMPORARY: Reg = Reg::physical(File::General, 3);
const TABLE_AND: u32 = 0xc0;

/// One or two registers, and their place in the frame.
pub struct Save {
    regs: Regs,
    offset: i32,
}

impl Save {
    /// Whether it needs no temporary.
    pub fn is_direct(&self) -> bool {
        self.regs[0].file() == File::General
    }

    pub fn store(&self, temporary: Reg) -> Vec<Inst> {
        match self.is_direct() {
            true => vec![emit::store(Reg::SP, self.offset, &self.regs)],
            false => {
                vec![emit::copy(temporary, self.regs[0]), emit::store(Reg::SP, self.offset, &[temporary])]
            }
        }
    }

    pub fn load(&self, temporary: Reg) -> Vec<Inst> {
        match self.is_direct() {
            true => vec![emit::load(&self.regs, Reg::SP, self.offset)],
            false => {
                vec![emit::load(&[temporary], Reg::SP, self.offset), emit::copy(self.regs[0], temporary)]
            }
        }
    }

    pub fn records(&self, pos: Pos, loop_depth: u32) -> [Spill; 2] {
        [true, false].map(|is_store| Spill { pos, is_store, bytes: 4 * self.regs.len() as u32, loop_depth })
    }
}

/// Lays the registers out from `start`, a multiple of 8, pairs first. Also returns where they end.
pub fn stack_saves(regs: &RegSet, start: u32) -> (Vec<Save>, u32) {
    let is_paired = |reg: &Reg| reg.file() == File::General && regs[File::General].contains(reg.number() ^ 1);
    let pairs = regs.iter().filter(|reg| is_paired(reg) && reg.number() % 2 == 0);
    let pairs = pairs.map(|low| Regs::from_slice(&emit::pair(File::General, low.number())));
    let singles = regs.iter().filter(|reg| !is_paired(reg)).map(|reg| Regs::from_slice(&[reg]));
    let mut end = start;
    let saves = pairs.chain(singles).map(|regs| {
        let offset = end as i32;
        end += 4 * regs.len() as u32;
        Save { regs, offset }
    });
    (saves.collect(), end)
}

pub fn finish(
    function: &mut Function,
    convention: &Convention,
    request: &Request<'_>,
    allocation: &mut Allocation,
) {
    let (mut written, mut highest) = (RegSet::default(), 0);
    for inst in function.body.blocks.values().flat_map(|data| &data.insts) {
        inst.defs().iter().filter(|def| !def.is_constant()).for_each(|&def| written.insert(def));
        for reg in inst.uses().iter().filter(|reg| reg.file() == File::General && !reg.is_constant()) {
            highest = highest.max(reg.number());
        }
    }
    allocation.register_count =
        written[File::General].end().max(highest + 1).max(Reg::SP.number() + 1) + HIDDEN_REGISTERS;

    let prologue = if function.kind == FunctionKind::Kernel {
        function.frame_bytes =
            function.frame_bytes.next_multiple_of(function.frame_align.max(abi::STACK_ALIGN));
        kernel_prologue(function)
    } else {
        let mut clobbers = written | convention.changed_by_calls();
        clobbers[File::General].remove(Reg::SP.number());
        let return_address = RegMask::run(convention.return_address, 2);
        clobbers[File::General] |= return_address;
        let mut saved = RegSet::default();
        if request.keeps_convention {
            saved = clobbers - convention.caller_saved;
            saved[File::General] |= written[File::General] & convention.kept_by_name;
            // A callee with `.abi_preserve` may change every register, but the limit says how many there are.
            saved[File::General] = (saved & convention.allowed)[File::General] - return_address;
            saved[File::UniformPredicate] = RegMask::EMPTY;
            allocation.register_count =
                allocation.register_count.max(saved[File::General].end() + HIDDEN_REGISTERS);
        }
        if convention.pins_descriptor && request.meets_foreign_code {
            descriptor::reload_after_pauses(function);
        }
        let prologue = device_frame(function, convention, &saved, allocation);
        prologue
            .iter()
            .flat_map(Inst::defs)
            .filter(|&&def| def != Reg::SP)
            .for_each(|&def| clobbers.insert(def));
        allocation.clobbers = clobbers - saved;
        prologue
    };
    let pos = function.pos;
    function.body[Block::ENTRY].insts.splice(0..0, prologue.into_iter().map(|inst| inst.at(pos)));

    let natural_align =
        if function.kind == FunctionKind::Kernel { abi::KERNEL_STACK_ALIGN } else { abi::STACK_ALIGN };
    function.frame_bytes += function.frame_align.saturating_sub(natural_align);
    function.frame_bytes += convention.calls.iter().map(|call| call.stack_bytes).max().unwrap_or(0);
    allocation.frame_bytes = function.frame_bytes;
    for spill in &allocation.spills {
        *if spill.is_store { &mut allocation.spill_store_bytes } else { &mut allocation.spill_load_bytes } +=
            spill.bytes;
    }
}

fn open_frame(bytes: u32, align: Option<u32>) -> impl Iterator<Item = Inst> {
    let lower = (bytes > 0).then(|| emit::add(Reg::SP, Reg::SP, -(bytes as i32)));
    lower.into_iter().chain(align.map(|align| emit::logic(Reg::SP, Reg::SP, align.wrapping_neg(), TABLE_AND)))
}

/// Even a kernel with no frame sets the stack pointer: sanitizers and the trap handler use it.
fn kernel_prologue(function: &Function) -> Vec<Inst> {
    let top = Operand::constant(0, function.target.stack_pointer_offset() as i32);
    let first = if function.target.loads_stack_pointer_with_ldc() {
        emit::load_constant(&[Reg::SP], top)
    } else {
        emit::constant(Reg::SP, top)
    };
    let align = Some(function.frame_align).filter(|&align| align > abi::KERNEL_STACK_ALIGN);
    std::iter::once(first).chain(open_frame(function.frame_bytes, align)).collect()
}

/// Adds the epilogues, and returns the prologue.
fn device_frame(
    function: &mut Function,
    convention: &Convention,
    saved: &RegSet,
    allocation: &mut Allocation,
) -> Vec<Inst> {
    let (saves, end) = stack_saves(saved, function.frame_bytes.next_multiple_of(8));
    allocation.spills.extend(saves.iter().flat_map(|save| save.records(function.pos, 0)));
    let bytes = end.next_multiple_of(abi::STACK_ALIGN);
    function.frame_bytes = bytes;
    let old_stack_pointer = convention.realigns_stack.then_some(emit::general(OLD_STACK_POINTER));

    for data in function.body.blocks.values_mut() {
        for inst in data.insts.iter_mut().filter(|inst| inst.uses().first() == Some(&Reg::SP)) {
            let place = match inst.op {
                Op::LDL if inst.uses() == [Reg::SP] => Src::Offset,
                Op::IADD3
                    if function.signature.params.last().is_some_and(|last| last.extent == Extent::Open) =>
                {
                    Src::B
                }
                _ => continue,
            };
            if let Some(offset) = inst.src(place).imm().filter(|&offset| offset as i32 >= INCOMING_BIAS) {
                inst.set_src(place, Operand::from(offset - INCOMING_BIAS as u32 + bytes).borrowed());
            }
        }
        if let Terminator::Return(_) = data.terminator {
            let close = match old_stack_pointer {
                Some(old) => Some(emit::copy(Reg::SP, old)),
                None => (bytes > 0).then(|| emit::add(Reg::SP, Reg::SP, bytes as i32)),
            };
            let epilogue = saves.iter().flat_map(|save| save.load(TEMPORARY)).chain(close);
            let (last, pos) = (data.insts.len().saturating_sub(1), data.end_pos);
            data.insts.splice(last..last, epilogue.map(|inst| inst.at(pos)));
        }
    }
    let mut prologue: Vec<Inst> = old_stack_pointer.map(|old| emit::copy(old, Reg::SP)).into_iter().collect();
    prologue.extend(open_frame(bytes, convention.realigns_stack.then_some(function.frame_align)));
    prologue.extend(saves.iter().flat_map(|save| save.store(TEMPORARY)));
    prologue.extend(descriptor::load(function.target).filter(|_| convention.pins_descriptor));
    prologue
}
