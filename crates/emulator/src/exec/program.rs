//! A kernel's code, each word decoded when it is first reached into a form that is quick to execute.

use std::cell::OnceCell;

use sass::{File, Flags, Inst, Kind, Mod, Op, OperandRef, Reg, Target};

use super::{Handler, reads_doubles, table};
use crate::device::Image;
use crate::fault::{Exec, stop};
use crate::memory::Banks;
use crate::operand::{Arg, Source, UNIFORM_PREDICATES, UNIFORM_ROWS};
use crate::strict::Timing;

/// The registers that the hardware takes from a kernel's declared count.
const RESERVED_REGISTERS: u32 = 2;

/// A decoded instruction. For a constant load, `srcs[0]` is the index register.
pub struct Step {
    pub inst: Inst,
    pub handler: Handler,
    /// The register count that it needs.
    pub registers: u32,
    pub guard: Arg,
    pub dsts: [Arg; 3],
    pub srcs: [Arg; 8],
    /// Only in strict mode.
    pub timing: Option<Timing>,
    mod_set: [u64; Mod::EVERY.len().div_ceil(64)],
}

impl Step {
    #[inline(always)]
    pub fn has(&self, modifier: Mod) -> bool {
        self.mod_set[modifier as usize / 64] >> (modifier as usize % 64) & 1 != 0
    }

    /// The first of `choices` that the instruction has.
    #[inline]
    pub fn first_of(&self, choices: &[Mod]) -> Option<Mod> {
        choices.iter().copied().find(|&modifier| self.has(modifier))
    }

    /// The instruction's modifiers that are among `choices`, in its own order.
    pub fn among<'a>(&'a self, choices: &'a [Mod]) -> impl Iterator<Item = Mod> + 'a {
        self.inst.mods.iter().copied().filter(|modifier| choices.contains(modifier))
    }
}

pub struct Program {
    target: Target,
    words: Vec<u128>,
    steps: Vec<OnceCell<Box<Step>>>,
    registers: u32,
    is_strict: bool,
    pub banks: Banks,
}

impl Program {
    pub fn new(Image { target, code, banks, registers }: Image, is_strict: bool) -> Self {
        let words: Vec<_> = code.as_chunks::<16>().0.iter().map(|word| u128::from_le_bytes(*word)).collect();
        Self {
            target,
            steps: words.iter().map(|_| OnceCell::new()).collect(),
            words,
            registers,
            is_strict,
            banks,
        }
    }

    #[inline]
    pub fn step(&self, index: u32) -> Exec<&Step> {
        match self.steps.get(index as usize).and_then(OnceCell::get) {
            Some(step) => Ok(step),
            None => self.first_visit(index),
        }
    }

    /// The index of the instruction at a byte offset.
    pub fn index_of(&self, offset: u64) -> Option<u32> {
        (offset.is_multiple_of(16) && offset / 16 < self.words.len() as u64).then_some((offset / 16) as u32)
    }

    pub fn text(&self, index: u32) -> String {
        match (self.decode(index), self.words.get(index as usize)) {
            (Ok(inst), _) => sass_encoders::print(self.target, &inst, index * 16),
            (Err(_), Some(word)) => format!("{word:#034x}"),
            (Err(_), None) => "(no code)".into(),
        }
    }

    fn decode(&self, index: u32) -> Result<Inst, String> {
        let word = self.words.get(index as usize).ok_or("execution ran past the end of the code")?;
        sass_encoders::decode(self.target, *word, index * 16).map_err(|error| error.to_string())
    }

    #[cold]
    fn first_visit(&self, index: u32) -> Exec<&Step> {
        match self.decode(index).and_then(|inst| self.prepare(inst, index)) {
            Ok(step) => Ok(self.steps[index as usize].get_or_init(|| Box::new(step))),
            Err(message) => stop(message),
        }
    }

    fn prepare(&self, inst: Inst, index: u32) -> Result<Step, String> {
        let handler = table::handler(&inst)?;
        let (mut dsts, mut srcs) = ([Arg::ABSENT; 3], [Arg::ABSENT; 8]);
        for (arg, operand) in dsts.iter_mut().zip(inst.dsts()).chain(srcs.iter_mut().zip(inst.srcs())) {
            *arg = Arg { source: self.source(&inst, operand)?, flags: operand.flags };
        }
        let guard = match inst.guard() {
            Some(guard) => Arg {
                source: self.registers(&[guard.predicate])?,
                flags: if guard.negated { Flags::NOT } else { Flags::empty() },
            },
            None => Arg::ABSENT,
        };
        let general = inst
            .defs()
            .iter()
            .chain(inst.uses())
            .filter(|reg| reg.file() == File::General && !reg.is_constant());
        let registers = general.map(|reg| reg.number() + 1 + RESERVED_REGISTERS).max().unwrap_or(0);
        let timing = self.is_strict.then(|| Timing::new(self.target, &inst, index));
        let mut step = Step { inst, registers, handler, guard, dsts, srcs, timing, mod_set: [0; _] };
        for &modifier in step.inst.mods.iter() {
            step.mod_set[modifier as usize / 64] |= 1 << (modifier as usize % 64);
        }
        Ok(step)
    }

    fn source(&self, inst: &Inst, operand: OperandRef<'_>) -> Result<Source, String> {
        let is_double = reads_doubles(inst);
        Ok(match operand.kind {
            Kind::Absent => Source::Absent,
            Kind::Reg => self.registers(operand.regs)?,
            Kind::Imm(bits) if is_double => Source::Value(u64::from(bits) << 32),
            Kind::Imm(bits) => Source::Value(bits as i32 as u64),
            Kind::Code(offset) => Source::Value(offset.into()),
            Kind::Const { .. } if matches!(inst.op, Op::LDC | Op::ULDC) => self.registers(operand.regs)?,
            Kind::Const { bank, offset } if operand.regs.is_empty() => {
                let low = self.banks.read(bank, offset as u32, 4)?;
                // Only an instruction that takes a pair looks at the upper word.
                Source::Value(low | self.banks.read(bank, offset as u32 + 4, 4).unwrap_or(0) << 32)
            }
            Kind::Special(special) => Source::Special(special),
            _ => return Err("the emulator does not know this kind of operand".into()),
        })
    }

    fn registers(&self, regs: &[Reg]) -> Result<Source, String> {
        let Some(first) = regs.first() else { return Ok(Source::Absent) };
        let (number, count) = (first.number(), regs.len() as u32);
        let (row, limit) = match first.file() {
            file if first.is_constant() && file.is_predicate() => return Ok(Source::True),
            _ if first.is_constant() => return Ok(Source::Value(0)),
            File::UniformPredicate => return Ok(Source::Predicate(number as u8)),
            File::Predicate => return Ok(Source::Predicate(UNIFORM_PREDICATES as u8 + number as u8)),
            File::Barrier => return Ok(Source::Value(number.into())),
            File::Uniform => (number, File::Uniform.size()),
            File::General => {
                (UNIFORM_ROWS as u32 + number, self.registers.saturating_sub(RESERVED_REGISTERS))
            }
        };
        if number + count > limit {
            let last = regs[regs.len() - 1];
            Err(format!("{last} is beyond the {limit} registers of its file that the kernel may use"))
        } else if !number.is_multiple_of(count.next_power_of_two().min(4)) {
            Err(format!("a tuple of {count} registers cannot start at {first}"))
        } else {
            Ok(Source::Rows { first: row as u16, count: count as u8 })
        }
    }
}
