//! Spoils the control fields of a straight-line kernel, in places where a stale value cannot reach an address.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result};
use cubin::Cubin;
use sass::{Inst, Op, Reg};
use sass_encoders::{INSTRUCTION_BYTES, decode, encode};

/// The only kernel of a cubin.
pub struct Subject {
    bytes: Vec<u8>,
    code_start: usize,
    cubin: Cubin,
    pub insts: Vec<Inst>,
    /// The instructions that may be changed.
    pub harmless: Range<usize>,
}

fn address(index: usize) -> u32 {
    index as u32 * INSTRUCTION_BYTES
}

impl Subject {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let cubin = Cubin::read(&bytes)?;
        let function = cubin.functions.first().context("the cubin has no kernel")?;
        let code = &function.code.bytes;
        let code_start = bytes.windows(code.len()).position(|window| window == code).context("no code")?;
        let decoded =
            function.words().enumerate().map(|(index, word)| decode(cubin.target, word, address(index)));
        let insts = decoded.collect::<Result<Vec<_>, _>>()?;
        Ok(Self { harmless: harmless_range(&insts), bytes, code_start, cubin, insts })
    }

    /// The cubin with `insts` as they are now.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = self.bytes.clone();
        for index in self.harmless.clone() {
            let word = encode(self.cubin.target, &self.insts[index], address(index))?.to_le_bytes();
            bytes[self.code_start + address(index) as usize..][..word.len()].copy_from_slice(&word);
        }
        Ok(bytes)
    }

    pub fn is_reported(&self) -> bool {
        !hazards::check(&hazards::Section::new(self.cubin.target, &self.insts, &self.cubin.functions[0]))
            .is_empty()
    }

    pub fn shorten_stalls(&mut self, cycles: u8) {
        for inst in &mut self.insts[self.harmless.clone()] {
            inst.control.stall = inst.control.stall.saturating_sub(cycles).max(1);
        }
    }
}

/// The sources of an instruction that say where it reads or writes.
fn address_registers(inst: &Inst) -> Vec<Reg> {
    let positions = match inst.op {
        Op::LDG | Op::STG | Op::LD | Op::ST => 4,
        Op::LDS | Op::STS | Op::LDL | Op::STL => 3,
        Op::LDC | Op::ULDC => 1,
        _ => 0,
    };
    inst.srcs()
        .take(positions)
        .flat_map(|source| source.regs.to_vec())
        .filter(|register| !register.is_constant())
        .collect()
}

/// From where the addresses have been made and used once, to where a register of one is first written again.
fn harmless_range(insts: &[Inst]) -> Range<usize> {
    let end = insts.iter().position(|inst| inst.op == Op::EXIT).unwrap_or(0);
    let body = insts[..end].iter().rposition(|inst| matches!(inst.op, Op::BRA | Op::CALL | Op::BRX));
    // sm_87 has a branch before its first access.
    if insts[..body.unwrap_or(0)].iter().any(|inst| !address_registers(inst).is_empty()) {
        return 0..0;
    }
    // The instructions that write an address, and those that first use what they wrote.
    let (mut start, mut first_use) = (body.unwrap_or(0), std::collections::BTreeMap::new());
    for (index, inst) in insts[..end].iter().enumerate().rev() {
        start = inst.defs().iter().filter_map(|register| first_use.remove(register)).fold(start, usize::max);
        first_use.extend(address_registers(inst).into_iter().map(|register| (register, index + 1)));
    }
    let addresses: BTreeSet<Reg> = insts[..end].iter().flat_map(address_registers).collect();
    let overwritten =
        (start..end).find(|&index| insts[index].defs().iter().any(|register| addresses.contains(register)));
    // A wait before that place may be what protects the last use of the address.
    let protected_from = |index: usize| {
        insts[..index].iter().rposition(|inst| {
            address_registers(inst).iter().any(|register| insts[index].defs().contains(register))
        })
    };
    start..overwritten.map_or(end, |index| protected_from(index).unwrap_or(index).max(start))
}
