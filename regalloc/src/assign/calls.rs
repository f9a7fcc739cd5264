//! Calling sequences and returns.
//!
//! The plan keeps most live values out of a callee's way. The others are saved around the call itself, in
//! any register that it leaves alone, and on the stack only if the limit has none.

use sass::{File, Inst, Mod, Op, Operand, Reference, Reg, RegMask, RegSet, abi};

use super::Walk;
use crate::convention::{Call, Destination};
use crate::frame::{Save, stack_saves};
use crate::parallel_copy::ParallelCopy;
use crate::{Error, emit};

impl Walk<'_> {
    pub(super) fn call(&mut self, inst: &mut Inst) -> Result<(), Error> {
        let call = self.convention.call(inst);
        let mut before = self.copies_into(&call.arguments, inst.uses());
        self.release_dying();
        let mut endangered = self.occupied & call.clobbers;
        if !endangered[File::UniformPredicate].is_empty()
            || self.site.divergent && !endangered[File::Uniform].is_empty()
        {
            return Err(Error::DivergentWrite(inst.pos));
        }

        // The return address is set last, so until then its register serves the files that cannot be stored.
        let temporary = emit::general(call.return_address);
        let safe = (self.allowed - self.occupied - call.clobbers)[File::General];
        let free = (safe & self.plan.cheap[File::General]) - self.plan.unsaved;
        let mut havens = free.iter().chain((safe - free).iter());
        let (mut after, mut on_stack) = (ParallelCopy::default(), RegSet::default());
        let (mut converted_saves, mut converted_restores) = (Vec::new(), Vec::new());
        let predicates = endangered[File::Predicate];
        if predicates.count() > 1
            && let Some(haven) = havens.next().map(emit::general)
        {
            converted_saves.push(emit::pack_predicates(haven, predicates));
            converted_restores.push(emit::unpack_predicates(predicates, haven));
            endangered[File::Predicate] = RegMask::EMPTY;
        }
        for reg in endangered.iter() {
            match havens.next().map(emit::general) {
                None => on_stack.insert(reg),
                Some(haven) if reg.file() == File::General => {
                    before.add(haven, reg);
                    after.add(reg, haven);
                }
                Some(haven) => {
                    converted_saves.push(emit::copy(haven, reg));
                    converted_restores.push(emit::copy(reg, haven));
                }
            }
        }
        let (saves, end) = stack_saves(&on_stack, self.save_area);
        if !saves.is_empty() {
            self.function.frame_bytes = self.function.frame_bytes.max(end);
        }
        for save in &saves {
            self.allocation.spills.extend(save.records(inst.pos, self.site.loop_depth));
        }
        let (direct, converted): (Vec<Save>, Vec<Save>) = saves.into_iter().partition(Save::is_direct);

        let mut spare = RegSet::default();
        spare[File::General] = call.clobbers[File::General] & self.plan.cheap[File::General];
        let without = |numbers: &[u32]| spare - numbers.iter().map(|&number| emit::general(number)).collect();
        self.insert(direct.iter().flat_map(|save| save.store(temporary)));
        self.insert_copies(&before, &without(&call.arguments))?;
        self.insert(converted_saves);
        self.insert(converted.iter().flat_map(|save| save.store(temporary)));
        let adjust = |bytes: i32| (bytes != 0).then(|| emit::add(Reg::SP, Reg::SP, bytes));
        let end_slot = self.function.stack_end_slot;
        self.insert(end_slot.map(|slot| emit::load(&[Reg::SP], Reg::SP, slot as i32)));
        self.insert(adjust(-(call.stack_bytes as i32)));
        let jump = self.jump_to_callee(call).at(inst.pos);

        for (&result, &number) in inst.defs().iter().zip(&call.results) {
            if result.is_virtual() && !self.dies(result) {
                let register = self.free_register(result)?;
                self.occupy(result, register);
                after.add(emit::general(register), emit::general(number));
            }
        }
        *inst = jump;
        self.site.at += 1;
        self.insert(adjust(call.stack_bytes as i32));
        self.insert(end_slot.map(|_| emit::load(&[Reg::SP], Reg::SP, 0)));
        let loses_descriptor = !(call.clobbers[File::Uniform] - RegMask::run(abi::DESCRIPTOR, 2)).is_empty();
        if self.convention.pins_descriptor && loses_descriptor {
            self.insert(crate::descriptor::load(self.function.target));
        }
        self.insert(converted.iter().flat_map(|save| save.load(temporary)));
        self.insert(converted_restores);
        self.insert_copies(&after, &without(&call.results))?;
        self.insert(direct.iter().flat_map(|save| save.load(temporary)));
        Ok(())
    }

    /// Sets the return address, and returns the `CALL`.
    fn jump_to_callee(&mut self, call: &Call) -> Inst {
        let [low, high] = emit::pair(File::General, call.return_address);
        let pointer = emit::pair(File::General, call.address);
        let (function, relocatable) = (&mut *self.function, self.convention.relocatable);
        let mut setup = Vec::new();
        let mut is_absolute = relocatable;
        if let Destination::Slot { bank, offset } = call.destination {
            setup.push(emit::load_constant(&pointer, Operand::constant(bank, offset as i32)));
            is_absolute = true;
        }
        let read_counter = Inst::new(Op::LEPC).with_dst([low, high]);
        if relocatable {
            setup.push(emit::constant(low, function.refer(Reference::ReturnAddressLow)));
            setup.push(emit::constant(high, function.refer(Reference::ReturnAddressHigh)));
        } else if !is_absolute {
            setup.push(emit::constant(low, function.refer(Reference::ReturnOffset)));
            setup.push(emit::constant(high, 0));
        } else if function.target.has_labelled_lepc() {
            setup.push(read_counter.with_src(function.refer(Reference::ReturnOffset)));
        } else {
            let (distance, carry) =
                (function.refer(Reference::ReturnDistance), Reg::physical(File::Predicate, 0));
            setup.push(read_counter);
            setup.extend(emit::add_wide([low, high], distance, carry));
        }
        let jump = Inst::new(Op::CALL).with_mods([if is_absolute { Mod::ABS } else { Mod::REL }, Mod::NOINC]);
        let jump = match call.destination {
            Destination::Direct(id) => jump.with_src(function.refer(Reference::Entry(id))),
            _ if is_absolute => jump.with_src(Operand::ABSENT).with_src(pointer),
            _ => jump.with_src(function.refer(Reference::SectionStart)).with_src(pointer),
        };
        self.insert(setup);
        jump
    }

    pub(super) fn leave_function(&mut self, results: &[Reg]) -> Result<(), Error> {
        let returned = &self.convention.returned;
        let spare = (self.plan.cheap & self.convention.caller_saved)
            - returned.iter().map(|&it| emit::general(it)).collect();
        self.insert_copies(&self.copies_into(returned, results), &spare)?;
        let (mode, base) = match self.convention.relocatable {
            true => (Mod::ABS, Operand::ABSENT),
            false => (Mod::REL, self.function.refer(Reference::SectionStart)),
        };
        let address = emit::pair(File::General, self.convention.return_address);
        self.insert([Inst::new(Op::RET).with_mods([mode, Mod::NODEC]).with_src(address).with_src(base)]);
        Ok(())
    }
}
