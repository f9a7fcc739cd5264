//! Applies the calling convention: what travels in memory becomes loads and stores, and what travels
//! in registers is noted for assignment.
//!
//! Outgoing stack arguments are written below the stack pointer, which drops only for the call itself.

use ir::ssa::{Terminator, use_counts};
use ir::{Block, CallSite, FunctionKind};
use sass::abi::{self, Layout, Word};
use sass::{File, Function, Inst, Op, Reg, RegMask, RegSet, Src};

use crate::emit::{self, Insertions};
use crate::operands::{index, is_value};
use crate::ranges::{Crossing, Ranges};
use crate::{Callee, Request};

/// Added to the offset of an incoming stack argument until the size of the frame is known.
pub const INCOMING_BIAS: i32 = 1 << 30;
/// Where a function that realigns the stack has the old stack pointer, on entry and on return.
pub const OLD_STACK_POINTER: u32 = 0;
/// The pair for the address of a callee, if the arguments leave none of theirs. R2 is callee-saved.
const SPARE_PAIR: u32 = 2;

#[derive(Clone, Copy)]
pub enum Destination {
    Direct(ir::FunctionId),
    Pointer,
    Slot { bank: u8, offset: u32 },
}

pub struct Call {
    pub destination: Destination,
    /// The registers of the `INVOKE`'s uses and of its definitions.
    pub arguments: Vec<u32>,
    pub results: Vec<u32>,
    /// The first of the pair that holds the address of a callee that is not called by name.
    pub address: u32,
    pub return_address: u32,
    /// What the callee and the calling sequence change.
    pub clobbers: RegSet,
    /// Whether those are a finished callee's own, rather than the convention's.
    pub is_known: bool,
    pub stack_bytes: u32,
    pub returns: bool,
}

#[derive(Default)]
pub struct Convention {
    /// The registers that values may be given.
    pub allowed: RegSet,
    /// If `USETMAXREG` changes how many general registers there are: at first, and by block.
    pub usable_at_launch: Option<u32>,
    pub usable_by_block: Vec<u32>,
    /// By the first source of an `INVOKE`.
    pub calls: Vec<Call>,
    /// The registers of the entry's parameters, and of the operands of a `Return`.
    pub parameters: Vec<u32>,
    pub returned: Vec<u32>,
    pub return_address: u32,
    /// What the function's callers expect it to change.
    pub caller_saved: RegSet,
    /// Those among them that ptxas's callers expect a function of this name to keep all the same.
    pub kept_by_name: RegMask,
    /// The general registers that the function has to save if it changes them.
    pub preserved: RegMask,
    pub realigns_stack: bool,
    pub pins_descriptor: bool,
    pub relocatable: bool,
}

impl Convention {
    pub fn lower(function: &mut Function, request: &Request<'_>, usable: u32, pins_descriptor: bool) -> Self {
        let mut convention = Self { pins_descriptor, relocatable: request.relocatable, ..Self::default() };
        for file in File::ALL {
            convention.allowed[file] =
                RegMask::run(0, if file == File::General { usable } else { file.size() });
        }
        convention.allowed[File::General].remove(Reg::SP.number());
        convention.allowed[File::Uniform] =
            convention.allowed[File::Uniform] - RegMask::run(0, abi::FIRST_UNIFORM);
        if !function.calls.is_empty() {
            convention.lower_calls(function, request);
        }
        if function.kind == FunctionKind::Device {
            let uniform = &mut convention.allowed[File::Uniform];
            *uniform = *uniform - RegMask::run(abi::DESCRIPTOR, 2);
            convention.lower_entry_and_returns(function);
            if request.keeps_convention {
                if request.relocatable && function.signature.preserve.data.is_none() {
                    convention.kept_by_name = abi::kept_by_name(function.target, &function.name);
                }
                let kept = (convention.allowed - convention.changed_by_calls())[File::General];
                convention.preserved = kept
                    - (convention.caller_saved[File::General] - convention.kept_by_name)
                    - RegMask::run(convention.return_address, 2);
            }
        } else {
            let terminators = function.body.blocks.values_mut().map(|data| &mut data.terminator);
            terminators
                .filter(|it| matches!(it, Terminator::Return(_)))
                .for_each(|it| *it = Terminator::Exit);
        }
        convention
    }

    pub fn has_budgets(&self) -> bool {
        self.usable_at_launch.is_some()
    }

    pub fn set_budgets(&mut self, usable_by_block: Vec<u32>) {
        let most = usable_by_block.iter().copied().filter(|&usable| usable != u32::MAX).max();
        let most = most.expect("the entry is reachable");
        self.allowed[File::General] = RegMask::run(0, most) - RegMask::run(Reg::SP.number(), 1);
        self.usable_by_block = usable_by_block;
    }

    pub fn allowed_in(&self, block: Block) -> RegSet {
        let mut allowed = self.allowed;
        if let Some(&usable) = self.usable_by_block.get(block.as_u32() as usize) {
            allowed[File::General] = allowed[File::General] & RegMask::run(0, usable);
        }
        allowed
    }

    pub fn call(&self, invoke: &Inst) -> &Call {
        &self.calls[invoke.immediate(Src::Site) as usize]
    }

    /// What the function's own caller can find changed by its calls.
    pub fn changed_by_calls(&self) -> RegSet {
        self.calls.iter().fold(RegSet::default(), |all, call| {
            let mut seen = call.clobbers;
            if !call.returns {
                // The other files belong to the whole warp.
                (seen[File::General], seen[File::Predicate]) = (RegMask::EMPTY, RegMask::EMPTY);
            }
            all | seen
        })
    }

    /// How many general registers it takes for no value to go to the stack around a call.
    pub fn end_for_calls(&self, ranges: &Ranges) -> u32 {
        let end = |&Crossing { call, values, predicates, .. }: &Crossing| {
            let call = &self.calls[call as usize];
            let clobbers = call.clobbers[File::General];
            let safe_predicates = (self.allowed[File::Predicate] - call.clobbers[File::Predicate]).count();
            let values = values + u32::from(predicates > safe_predicates);
            let last_haven = (self.allowed[File::General] - clobbers).iter().take(values as usize).last();
            // The registers of a callee that is known count in any case.
            last_haven.map_or(0, |last| last + 1).max(if call.is_known { clobbers.end() } else { 0 })
        };
        ranges.crossings.iter().map(end).max().unwrap_or(0)
    }

    fn lower_calls(&mut self, function: &mut Function, request: &Request<'_>) {
        let mut insertions = Insertions::default();
        for data in function.body.blocks.values_mut() {
            let returns = !matches!(data.terminator, Terminator::Trap | Terminator::Unreachable);
            for (at, inst) in data.insts.iter_mut().enumerate().filter(|(_, inst)| inst.op == Op::INVOKE) {
                let site = &function.calls[inst.call_site()];
                let layout = Layout::of(&site.signature);
                let results_start = layout.argument_bytes.next_multiple_of(layout.align);
                let stack_bytes = (results_start + layout.result_bytes).next_multiple_of(layout.align);
                let below = |offset: u32| offset as i32 - stack_bytes as i32;
                let mut end = Reg::SP;
                if stack_bytes > 0 {
                    function.frame_align = function.frame_align.max(layout.align);
                    if let Some(slot) = function.stack_end_slot {
                        end = function.virtuals.fresh(File::General);
                        insertions.push(at, inst.pos, emit::load(&[end], Reg::SP, slot as i32));
                    }
                }
                let mut call = Call::new(site, &layout, request, stack_bytes);
                call.returns = returns;
                let mut lowered = Inst::new(Op::INVOKE).at(inst.pos);
                let mut loads = Vec::new();
                for (&result, &word) in inst.defs().iter().zip(&layout.results) {
                    match word {
                        Word::Register(number) => {
                            call.results.push(number);
                            lowered = lowered.with_dst(result);
                        }
                        Word::Memory(offset) => {
                            loads.push(emit::load(&[result], end, below(results_start + offset)))
                        }
                    }
                }
                lowered = lowered.with_src(self.calls.len() as u32);
                let pointer = inst.src(Src::Pointer).regs;
                let mut in_registers: Vec<(u32, Reg)> =
                    (call.address..).zip(pointer.iter().copied()).collect();
                if let [Reg::RZ] = pointer {
                    in_registers.push((call.address + 1, Reg::RZ));
                }
                for (&argument, &word) in inst.uses()[pointer.len()..].iter().zip(&layout.arguments) {
                    match word {
                        Word::Register(number) => in_registers.push((number, argument)),
                        Word::Memory(offset) => {
                            insertions.push(at, inst.pos, emit::store(end, below(offset), &[argument]));
                        }
                    }
                }
                if layout.result_bytes > 0 {
                    let address = function.virtuals.fresh(File::General);
                    insertions.push(at, inst.pos, emit::add(address, end, below(results_start)));
                    in_registers.push((abi::FIRST_ARGUMENT, address));
                }
                for (number, argument) in in_registers {
                    call.arguments.push(number);
                    lowered = lowered.with_src(argument);
                }
                insertions.extend(at + 1, inst.pos, loads);
                call.arguments
                    .iter()
                    .chain(&call.results)
                    .for_each(|&it| call.clobbers[File::General].insert(it));
                // Other lanes of the warp may be anywhere else during the call, and share these registers.
                // A device function holds them only for a moment, and could not safely restore any others.
                if returns && function.kind == FunctionKind::Kernel {
                    self.allowed[File::Uniform] = self.allowed[File::Uniform] - call.clobbers[File::Uniform];
                }
                self.calls.push(call);
                *inst = lowered;
            }
            insertions.apply(&mut data.insts);
        }
    }

    fn lower_entry_and_returns(&mut self, function: &mut Function) {
        let layout = Layout::of(&function.signature);
        self.realigns_stack = function.frame_align > abi::STACK_ALIGN;
        let [return_low, return_high, old_stack_pointer, result_area] =
            [(); 4].map(|()| function.virtuals.fresh(File::General));
        (self.return_address, self.caller_saved) = (layout.return_address, layout.caller_saved);
        let mut passed_through =
            vec![(layout.return_address, return_low), (layout.return_address + 1, return_high)];
        passed_through.extend(self.realigns_stack.then_some((OLD_STACK_POINTER, old_stack_pointer)));

        let mut parameters = passed_through.clone();
        parameters.extend((layout.result_bytes > 0).then_some((abi::FIRST_ARGUMENT, result_area)));
        let (base, bias) =
            if self.realigns_stack { (old_stack_pointer, 0) } else { (Reg::SP, INCOMING_BIAS) };
        let uses = use_counts(&function.body, function.virtuals.count());
        let entry = &mut function.body[Block::ENTRY];
        let mut loads = Vec::new();
        for (&param, &word) in entry.params.iter().zip(&layout.arguments).filter(|it| uses[index(*it.0)] > 0)
        {
            match word {
                Word::Register(number) => parameters.push((number, param)),
                Word::Memory(offset) => {
                    loads.push(emit::load(&[param], base, bias + offset as i32).at(function.pos))
                }
            }
        }
        if let Some((offset, &address)) = layout.open_parameter.zip(entry.params.last()) {
            loads.push(emit::add(address, base, bias + offset as i32).at(function.pos));
        }
        entry.insts.splice(0..0, loads);
        (self.parameters, entry.params) = parameters.into_iter().unzip();

        for data in function.body.blocks.values_mut() {
            let Terminator::Return(results) = &mut data.terminator else { continue };
            results.resize(layout.results.len(), crate::operands::undefined(File::General));
            let mut returned = passed_through.clone();
            for (&result, &word) in results.iter().zip(&layout.results) {
                match word {
                    Word::Register(number) => returned.push((number, result)),
                    Word::Memory(offset) if is_value(result) || !result.is_virtual() => {
                        data.insts.push(emit::store(result_area, offset as i32, &[result]).at(data.end_pos));
                    }
                    Word::Memory(_) => {}
                }
            }
            (self.returned, *results) = returned.into_iter().unzip();
        }
    }
}

impl Call {
    fn new(site: &CallSite, layout: &Layout, request: &Request<'_>, stack_bytes: u32) -> Self {
        let (caller_saved, return_address) = (layout.caller_saved, layout.return_address);
        let (destination, mut clobbers) = match site.callee {
            ir::Callee::Indirect => (Destination::Pointer, caller_saved),
            ir::Callee::Direct(id) => match (request.callee)(id) {
                Callee::Known(clobbers) => (Destination::Direct(id), clobbers),
                Callee::Conventional => (Destination::Direct(id), caller_saved),
                Callee::External { bank, offset, clobbers } => (Destination::Slot { bank, offset }, clobbers),
            },
        };
        let is_known = clobbers[File::General].end() < caller_saved[File::General].end();
        clobbers[File::General] |= RegMask::run(return_address, 2);
        // The first pair may have the address of the results.
        let mut pairs = (abi::FIRST_ARGUMENT + 2..abi::FIRST_ARGUMENT + abi::ARGUMENT_REGISTERS).step_by(2);
        let is_free =
            |&low: &u32| [low, low + 1].iter().all(|&it| !layout.arguments.contains(&Word::Register(it)));
        let address = pairs.find(|low| *low != return_address && is_free(low)).unwrap_or(SPARE_PAIR);
        if !matches!(destination, Destination::Direct(_)) {
            clobbers[File::General] |= RegMask::run(address, 2);
        }
        Self {
            destination,
            arguments: Vec::new(),
            results: Vec::new(),
            address,
            return_address,
            clobbers,
            is_known,
            stack_bytes,
            returns: true,
        }
    }
}
