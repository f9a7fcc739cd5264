//! Runs a function on tokens, before allocation and after it.

use ir::ssa::Terminator;
use ir::{Block, FunctionKind, Pos};
use sass::abi::{self, Layout, Word};
use sass::occupancy::{HIDDEN_REGISTERS, MIN_REGISTER_LIMIT};
use sass::{File, Function, Inst, Op, Reg, RegMask, RegSet, Src};

use super::semantics::{Event, Memory, STACK_TOP, Token, Tokens, UNDEFINED, constant_word, execute, mix};
use crate::{Allocation, Callee, Request};

/// Where the caller wants results that do not fit in registers.
const RESULT_AREA: Token = STACK_TOP + (1 << 24);

fn parameter(salt: u64, word: usize) -> Token {
    mix(salt, word as u64)
}

fn call_result(time: u64, word: usize) -> Token {
    mix(mix(time, 1), word as u64)
}

fn time_of(salt: u64, event_count: usize) -> u64 {
    mix(salt, !(event_count as u64))
}

pub struct Original {
    values: Vec<Token>,
    /// Selection gives some regions a fixed barrier register.
    barriers: [Token; File::Barrier.size() as usize],
    frame: Token,
}

impl Original {
    pub fn run(function: &Function, path: &[usize], frame: Token, salt: u64) -> Vec<Event> {
        let mut machine =
            Self { values: vec![UNDEFINED; function.virtuals.count()], barriers: [UNDEFINED; _], frame };
        let (mut memory, mut events, mut path) = (Memory::of(function), Vec::new(), path.iter());
        let mut data = &function.body[Block::ENTRY];
        machine.write(&data.params, (0..).map(|word| parameter(salt, word)));
        if let Some((offset, &address)) =
            Layout::of(&function.signature).open_parameter.zip(data.params.last())
        {
            machine.write(&[address], [STACK_TOP + u64::from(offset)]);
        }
        loop {
            for inst in &data.insts {
                let time = time_of(salt, events.len());
                if inst.op == Op::INVOKE {
                    let call = Some(inst.call_site());
                    events.push(Event {
                        call,
                        ..Event::new(Op::CALL, inst.pos, machine.read_all(inst.uses()))
                    });
                    machine.write(inst.defs(), (0..).map(|word| call_result(time, word)));
                } else if inst.op == Op::UNDEF {
                    machine.write(inst.defs(), std::iter::repeat(UNDEFINED));
                } else {
                    let outcome = execute(inst, |reg| machine.read(reg), &mut memory, time, true);
                    let kept = |&kept: &Reg| if kept.is_virtual() { machine.read(kept) } else { UNDEFINED };
                    let results = outcome.results.unwrap_or_else(|| inst.kept().iter().map(kept).collect());
                    machine.write(inst.defs(), results.into_iter().chain(std::iter::repeat(UNDEFINED)));
                    events.extend(outcome.event);
                }
            }
            let op = match data.terminator {
                Terminator::Branch(..) => Some(Op::BRA),
                Terminator::Switch(..) => Some(Op::BRX),
                Terminator::Return(_) if function.kind == FunctionKind::Device => Some(Op::RET),
                _ => None,
            };
            events.extend(
                op.map(|op| Event::new(op, data.end_pos, machine.read_all(data.terminator.operands()))),
            );
            let Some(edge) = path.next().map(|&at| &data.terminator.edges()[at]) else { return events };
            data = &function.body[edge.target];
            machine.write(&data.params, machine.read_all(&edge.args));
        }
    }

    fn read(&self, reg: Reg) -> Token {
        match reg {
            Reg::SP => self.frame,
            _ if reg.is_virtual() => self.values[reg.number() as usize],
            _ if reg.file() == File::Barrier => self.barriers[reg.number() as usize],
            _ => 0,
        }
    }

    fn read_all(&self, regs: &[Reg]) -> Tokens {
        regs.iter().map(|&reg| self.read(reg)).collect()
    }

    fn write(&mut self, regs: &[Reg], tokens: impl IntoIterator<Item = Token>) {
        for (reg, token) in regs.iter().zip(tokens) {
            if reg.is_virtual() {
                self.values[reg.number() as usize] = token;
            } else if reg.file() == File::Barrier {
                self.barriers[reg.number() as usize] = token;
            }
        }
    }
}

#[derive(Clone)]
struct Registers([[Token; 256]; File::ALL.len()]);

impl Registers {
    fn garbage() -> Self {
        let mut registers =
            Self(std::array::from_fn(|file| std::array::from_fn(|at| mix(!(file as u64), at as u64))));
        registers.write(Reg::SP, STACK_TOP);
        registers
    }

    fn read(&self, reg: Reg) -> Token {
        if reg.is_constant() { 0 } else { self.0[reg.file() as usize][reg.number() as usize] }
    }

    fn write(&mut self, reg: Reg, token: Token) {
        self.0[reg.file() as usize][reg.number() as usize] = token;
    }

    fn execute(&mut self, inst: &Inst, memory: &mut Memory, time: u64) -> Option<Event> {
        let outcome = execute(inst, |reg| self.read(reg), memory, time, false);
        inst.defs()
            .iter()
            .zip(outcome.results.unwrap_or_default())
            .for_each(|(&def, token)| self.write(def, token));
        outcome.event
    }
}

fn general(number: u32) -> Reg {
    Reg::physical(File::General, number)
}

pub struct Allocated<'a> {
    registers: Registers,
    memory: Memory,
    expected: &'a [Event],
    event_count: usize,
    /// The lowest address that was stored to through the stack pointer.
    lowest: Token,
    /// The predicates that each result of a `P2R` holds.
    packed: Vec<(Token, Reg, Token)>,
}

impl<'a> Allocated<'a> {
    /// Where the prologue leaves the stack pointer.
    pub fn frame_address(function: &Function) -> Token {
        let (mut registers, mut memory) = (Registers::garbage(), Memory::of(function));
        let is_prologue =
            |inst: &&Inst| inst.defs() == [Reg::SP] || inst.op == Op::MOV && inst.uses() == [Reg::SP];
        for inst in function.body[Block::ENTRY].insts.iter().take_while(is_prologue) {
            registers.execute(inst, &mut memory, 0);
        }
        registers.read(Reg::SP)
    }

    pub fn run(
        before: &Function,
        function: &Function,
        request: &Request<'_>,
        allocation: &Allocation,
        path: &[usize],
        expected: &'a [Event],
        salt: u64,
    ) -> Result<(), String> {
        let mut machine = Self {
            registers: Registers::garbage(),
            memory: Memory::of(before),
            expected,
            event_count: 0,
            lowest: STACK_TOP,
            packed: Vec::new(),
        };
        let layout = Layout::of(&function.signature);
        if function.kind == FunctionKind::Device {
            machine.registers.write(general(abi::FIRST_ARGUMENT), RESULT_AREA);
            machine.write_words(&layout.arguments, STACK_TOP, |word| parameter(salt, word));
        } else {
            machine.registers.write(Reg::SP, UNDEFINED);
        }
        let on_entry = machine.registers.clone();
        let (mut block, mut path) = (Block::ENTRY, path.iter());
        loop {
            let data = &function.body[block];
            let in_block = |problem: String| format!("{block}: {problem}");
            for inst in &data.insts {
                let time = time_of(salt, machine.event_count);
                if inst.op == Op::STL
                    && inst.src(Src::Base).reg() == Some(Reg::SP)
                    && inst.src(Src::UniformBase).is_absent()
                {
                    let offset = inst.offset().expect("linking moves nothing on the stack");
                    machine.lowest = machine
                        .lowest
                        .min(machine.registers.read(Reg::SP).wrapping_add_signed(offset.into()));
                }
                match inst.op {
                    Op::CALL => machine.call(before, request, inst, time),
                    Op::P2R | Op::R2P => machine.move_predicates(inst),
                    Op::BRX => machine.observe(Op::BRX, inst.pos, &[machine.registers.read(inst.uses()[0])]),
                    Op::RET => machine.leave(&layout, &on_entry, request, allocation, inst),
                    _ => match machine.registers.execute(inst, &mut machine.memory, time) {
                        Some(event) => machine.observe(event.op, event.pos, &event.inputs),
                        None => Ok(()),
                    },
                }
                .map_err(in_block)?;
            }
            if let Terminator::Branch(condition, _) = data.terminator {
                machine
                    .observe(Op::BRA, data.end_pos, &[machine.registers.read(condition)])
                    .map_err(in_block)?;
            }
            let Some(&at) = (if before.body.blocks.is_valid(block) { path.next() } else { Some(&0) }) else {
                break;
            };
            block =
                data.terminator.edges().get(at).ok_or_else(|| in_block("an edge is missing".into()))?.target;
        }

        if STACK_TOP.saturating_sub(machine.lowest) > allocation.frame_bytes.into() {
            return Err("the stack is written below the declared frame".into());
        }
        match expected.get(machine.event_count) {
            Some(event) => Err(format!("{:?} at byte {} is missing", event.op, event.pos.0)),
            None => Ok(()),
        }
    }

    fn observe(&mut self, op: Op, pos: Pos, inputs: &[Token]) -> Result<(), String> {
        let expected = self.expected.get(self.event_count).filter(|event| event.op == op);
        let expected =
            expected.ok_or_else(|| format!("{op:?} at byte {} is not in the original here", pos.0))?;
        self.event_count += 1;
        match expected
            .inputs
            .iter()
            .zip(inputs)
            .position(|(&wanted, &found)| wanted != UNDEFINED && wanted != found)
        {
            Some(at) => Err(format!("input {at} of {op:?} at byte {} holds the wrong value", pos.0)),
            None => Ok(()),
        }
    }

    fn move_predicates(&mut self, inst: &Inst) -> Result<(), String> {
        let mask = inst.immediate(Src::Mask);
        let numbers = (0..File::Predicate.size()).filter(|number| mask >> number & 1 == 1);
        let word = mix(STACK_TOP, self.packed.len() as u64);
        for predicate in numbers.map(|number| Reg::physical(File::Predicate, number)) {
            if inst.op == Op::P2R {
                self.packed.push((word, predicate, self.registers.read(predicate)));
                self.registers.write(inst.defs()[0], word);
            } else {
                let source = (self.registers.read(inst.uses()[0]), predicate);
                let found = self.packed.iter().rfind(|packed| (packed.0, packed.1) == source);
                self.registers.write(predicate, found.ok_or("a predicate is restored that was not saved")?.2);
            }
        }
        Ok(())
    }

    fn read_words(&self, words: &[Word], memory: Token) -> impl Iterator<Item = Token> {
        words.iter().map(move |&word| match word {
            Word::Register(number) => self.registers.read(general(number)),
            Word::Memory(offset) => self.memory.read(memory.wrapping_add(offset.into())),
        })
    }

    fn write_words(&mut self, words: &[Word], memory: Token, token_of: impl Fn(usize) -> Token) {
        for (at, &word) in words.iter().enumerate() {
            match word {
                Word::Register(number) => self.registers.write(general(number), token_of(at)),
                Word::Memory(offset) => {
                    self.memory.stack.insert(memory.wrapping_add(offset.into()), token_of(at));
                }
            }
        }
    }

    fn call(
        &mut self,
        before: &Function,
        request: &Request<'_>,
        inst: &Inst,
        time: u64,
    ) -> Result<(), String> {
        let site = self.expected.get(self.event_count).and_then(|event| event.call);
        let site = &before.calls[site.ok_or("a call is not in the original here")?];
        let (layout, stack_pointer) = (Layout::of(&site.signature), self.registers.read(Reg::SP));
        let (pointer, clobbers) = match site.callee {
            ir::Callee::Indirect => (inst.uses(), layout.caller_saved),
            ir::Callee::Direct(id) => match (request.callee)(id) {
                Callee::Known(clobbers) | Callee::External { clobbers, .. } => (&[][..], clobbers),
                Callee::Conventional => (&[][..], layout.caller_saved),
            },
        };
        let pointer = pointer.iter().map(|&reg| self.registers.read(reg));
        let inputs: Vec<_> = pointer.chain(self.read_words(&layout.arguments, stack_pointer)).collect();
        self.observe(Op::CALL, inst.pos, &inputs)?;
        if !stack_pointer.is_multiple_of(abi::STACK_ALIGN.into()) {
            return Err("the stack is misaligned at a call".into());
        }
        let result_area = self.registers.read(general(abi::FIRST_ARGUMENT));
        self.memory.stack.range_mut(..stack_pointer).for_each(|(_, token)| *token = UNDEFINED);
        clobbers.iter().for_each(|reg| self.registers.write(reg, mix(time, !u64::from(reg.number()))));
        if let Some(offset) = before.target.descriptor_offset()
            && clobbers[File::Uniform] == RegMask::run(abi::DESCRIPTOR, 2)
        {
            for word in 0..2 {
                let token = constant_word(before.target, 0, (offset + 4 * word) as i32);
                self.registers.write(Reg::physical(File::Uniform, abi::DESCRIPTOR + word), token);
            }
        }
        self.write_words(&layout.results, result_area, |word| call_result(time, word));
        Ok(())
    }

    fn leave(
        &mut self,
        layout: &Layout,
        on_entry: &Registers,
        request: &Request<'_>,
        allocation: &Allocation,
        inst: &Inst,
    ) -> Result<(), String> {
        self.observe(Op::RET, inst.pos, &self.read_words(&layout.results, RESULT_AREA).collect::<Vec<_>>())?;
        let address = (layout.return_address..).map(|number| on_entry.read(general(number))).take(2);
        if !inst.uses().iter().map(|&reg| self.registers.read(reg)).eq(address) {
            return Err("the return address is lost".into());
        }
        let mut preserved = RegSet::default();
        File::ALL.into_iter().for_each(|file| preserved[file] = RegMask::run(0, file.size()));
        preserved[File::General] = RegMask::run(0, request.limit.max(MIN_REGISTER_LIMIT) - HIDDEN_REGISTERS);
        let may_change = if request.keeps_convention {
            allocation.clobbers & layout.caller_saved
        } else {
            allocation.clobbers
        };
        match (preserved - may_change).iter().find(|&reg| self.registers.read(reg) != on_entry.read(reg)) {
            Some(reg) => Err(format!("{reg} is not preserved")),
            None => Ok(()),
        }
    }
}
