//! Digests of what a kernel computes and of its code. Names, lines and the rest of the module are left out.

use std::fmt::{self, Write};
use std::str::FromStr;

use ir::ssa::{Instruction, SsaValue};
use ir::{Callee, Function, FunctionId, Module, Op, Symbol, Value};
use rustc_hash::FxHashMap;
use sass::{Code, Kind};

use crate::Options;

/// FNV-1a of 64 bits. A collision could cost speed, and never a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64);

impl Digest {
    const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    fn add(&mut self, part: impl fmt::Debug) {
        let _ = write!(self, "{part:?};");
    }

    /// Of a kernel as it was translated, with all that it calls.
    pub(crate) fn of_kernel(
        module: &Module,
        kernel: FunctionId,
        register_limit: u32,
        options: &Options,
    ) -> Self {
        let mut walk =
            Walk { module, digest: Self::EMPTY, numbers: FxHashMap::default(), pending: vec![kernel] };
        let Options { opt_level, fmad, optimizer_constants, relocatable, .. } = *options;
        walk.digest.add((opt_level.min(3), fmad, optimizer_constants, relocatable, register_limit));
        walk.digest.add(&module.functions[kernel].bounds);
        while let Some(id) = walk.pending.pop() {
            walk.add_function(&module.functions[id]);
        }
        walk.digest
    }

    /// Without the numbers among the operands, which may be the places of variables.
    pub(crate) fn of_code(code: &Code) -> Self {
        let mut digest = Self::EMPTY;
        for inst in &code.insts {
            let constants = inst.srcs().filter(|source| matches!(source.kind, Kind::Const { .. })).count();
            digest.add((inst.op.info().name, &inst.mods, inst.control, constants));
            inst.defs().iter().chain(inst.uses()).for_each(|reg| digest.add((reg.file(), reg.number())));
        }
        digest
    }
}

impl Write for Digest {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = text.bytes().fold(self.0, |sum, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Ok(())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl FromStr for Digest {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

struct Walk<'a> {
    module: &'a Module,
    digest: Digest,
    /// Symbols count in the order in which they first occur.
    numbers: FxHashMap<Symbol, usize>,
    pending: Vec<FunctionId>,
}

impl Walk<'_> {
    fn add_function(&mut self, function: &Function) {
        for data in function.body.blocks.values() {
            self.add_values(function, &data.params);
            for inst in &data.insts {
                match inst.op {
                    Op::Address(symbol) => self.add_symbol(symbol),
                    Op::Call(site) if let Callee::Direct(callee) = function.calls[site].callee => {
                        self.add_symbol(Symbol::Function(callee));
                    }
                    Op::Intrinsic(id, _) => self.digest.add(&function.intrinsics[id]),
                    op => self.digest.add(op),
                }
                self.add_values(function, inst.results());
                self.add_values(function, inst.uses());
            }
            self.add_values(function, data.terminator.operands());
            for edge in data.terminator.edges() {
                self.digest.add(edge.target);
                self.add_values(function, &edge.args);
            }
        }
    }

    fn add_values(&mut self, function: &Function, values: &[Value]) {
        values.iter().for_each(|&value| self.digest.add((value.index(), function.values.bits(value))));
    }

    fn add_symbol(&mut self, symbol: Symbol) {
        let next = self.numbers.len();
        let number = *self.numbers.entry(symbol).or_insert(next);
        self.digest.add(number);
        match symbol {
            Symbol::Function(id) if number == next => self.pending.push(id),
            Symbol::Function(_) => {}
            Symbol::Variable(id) => {
                let variable = &self.module.variables[id];
                self.digest.add((variable.space, variable.size, variable.align));
            }
        }
    }
}
