//! Runs the integer part of the language for one thread. It shares no arithmetic with the passes.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use warpas_ir::ssa::{SsaValue, Terminator};
use warpas_ir::{Block, Cond, Function, Inst, Op, Sign, Space, Special, Type, Value};

const LOCAL_WINDOW: u64 = 0x7100_0000_0000;
const SHARED_WINDOW: u64 = 0x7200_0000_0000;

/// Bytes by generic address. Those never written hold noise.
pub type Memory = BTreeMap<u64, u8>;

/// Returns what was written outside the stack.
pub fn run(function: &Function, thread: u64, params: &[u64]) -> Memory {
    let registers = vec![0; function.values.count()];
    let mut machine = Machine { function, thread, params, registers, memory: Memory::new() };
    let mut block = Block::ENTRY;
    for _ in 0..100_000 {
        let data = &function.body[block];
        data.insts.iter().for_each(|inst| machine.execute(inst));
        let edge = match &data.terminator {
            Terminator::Jump(edge) => edge,
            Terminator::Branch(tested, edges) => &edges[usize::from(machine.get(*tested) == 0)],
            Terminator::Exit => {
                machine.memory.retain(|address, _| address >> 32 != LOCAL_WINDOW >> 32);
                return machine.memory;
            }
            other => panic!("reached {other:?}"),
        };
        let args: Vec<u64> = edge.args.iter().map(|&arg| machine.get(arg)).collect();
        block = edge.target;
        function.body[block].params.iter().zip(args).for_each(|(&param, bits)| machine.set(param, bits));
    }
    panic!("the program does not end");
}

struct Machine<'a> {
    function: &'a Function,
    thread: u64,
    params: &'a [u64],
    registers: Vec<u64>,
    memory: Memory,
}

fn window(space: Space) -> u64 {
    match space {
        Space::Local => LOCAL_WINDOW,
        Space::Shared => SHARED_WINDOW,
        _ => 0,
    }
}

impl Machine<'_> {
    fn get(&self, value: Value) -> u64 {
        self.function.values.bits(value).unwrap_or_else(|| self.registers[value.index().unwrap()])
    }

    fn set(&mut self, value: Value, bits: u64) {
        self.registers[value.index().unwrap()] = bits & self.function.values.ty(value).mask();
    }

    fn execute(&mut self, inst: &Inst) {
        if inst.guard().is_some_and(|guard| self.get(guard) == 0) {
            return inst
                .results()
                .iter()
                .zip(inst.fallbacks())
                .for_each(|(&def, &kept)| self.set(def, self.get(kept)));
        }
        if let (Op::AddCarry, &[sum, carry]) = (inst.op, inst.results()) {
            let total: u128 = inst.args().iter().map(|&arg| u128::from(self.get(arg))).sum();
            self.set(sum, total as u64);
            return self.set(carry, (total >> self.function.values.ty(sum).bits()) as u64);
        }
        let Some(access) = inst.op.access() else {
            return self.set(inst.results()[0], self.compute(inst));
        };
        let sum = self.get(inst.args()[0]).wrapping_add_signed(access.offset.into());
        let mut address = window(access.space) + (sum & access.space.address_type().mask());
        assert_eq!(address % u64::from(access.size), 0, "misaligned: {inst:?}");
        for &data in if inst.results().is_empty() { &inst.args()[1..] } else { inst.results() } {
            let size = u64::from(self.function.values.ty(data).bits() / 8).min(access.size.into());
            let places = (0..size).map(|place| (8 * place, address.wrapping_add(place)));
            if inst.results().is_empty() {
                let bits = self.get(data);
                self.memory.extend(places.map(|(shift, at)| (at, (bits >> shift) as u8)));
            } else {
                let bits = places
                    .fold(0, |bits, (shift, at)| bits | u64::from(self.byte(access.space, at)) << shift);
                let spare = if access.signed { 64 - 8 * size } else { 0 };
                self.set(data, ((bits << spare) as i64 >> spare) as u64);
            }
            address = address.wrapping_add(size);
        }
    }

    fn byte(&self, space: Space, address: u64) -> u8 {
        if space == Space::Param {
            return self.params[address as usize / 8].to_le_bytes()[address as usize % 8];
        }
        self.memory
            .get(&address)
            .copied()
            .unwrap_or((address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
    }

    fn compute(&self, inst: &Inst) -> u64 {
        let bits = |position: usize| inst.args().get(position).map_or(0, |&arg| self.get(arg));
        let (a, b, c) = (bits(0), bits(1), bits(2));
        let ty = inst.args().first().map_or(Type::B32, |&arg| self.function.values.ty(arg));
        let width = u64::from(ty.bits());
        let read = |sign, bits: u64| match (sign, ty) {
            (Sign::Unsigned, _) => i128::from(bits),
            (Sign::Signed, Type::B32) => i128::from(bits as i32),
            (Sign::Signed, _) => i128::from(bits as i64),
        };
        match inst.op {
            Op::Copy | Op::Low => a,
            Op::Undefined => 0xdead_beef_dead_beef,
            Op::Special(Special::Tid(0)) => self.thread,
            Op::Add => a.wrapping_add(b),
            Op::Sub => a.wrapping_sub(b),
            Op::Mul => a.wrapping_mul(b),
            Op::MulHigh(sign) => (read(sign, a).wrapping_mul(read(sign, b)) as u128 >> width) as u64,
            Op::MulWide(sign) => (read(sign, a) * read(sign, b)) as u64,
            Op::Div(sign) => read(sign, a).checked_div(read(sign, b)).unwrap_or(-1) as u64,
            Op::Rem(sign) => read(sign, a).checked_rem(read(sign, b)).unwrap_or(-1) as u64,
            Op::Min(sign) => read(sign, a).min(read(sign, b)) as u64,
            Op::Max(sign) => read(sign, a).max(read(sign, b)) as u64,
            Op::Abs => read(Sign::Signed, a).unsigned_abs() as u64,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Shl => {
                if b >= width {
                    0
                } else {
                    a << b
                }
            }
            Op::Shr(sign) => (read(sign, a) >> b.min(width)) as u64,
            Op::Funnel { left, wrap } => {
                let amount = if wrap { c % 32 } else { c.min(32) };
                (b << 32 | a) >> if left { 32 - amount } else { amount }
            }
            Op::Permute => {
                let pick = |place: usize| {
                    let byte = (b << 32 | a).to_le_bytes()[(c >> (4 * place)) as usize % 8];
                    if c >> (4 * place) & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
                };
                u32::from_le_bytes(std::array::from_fn(pick)).into()
            }
            Op::ExtractBits(sign) => {
                let (start, length) = (b % 256, c % 256);
                let fill =
                    sign == Sign::Signed && length > 0 && a >> (start + length - 1).min(width - 1) & 1 != 0;
                let bit = |place| {
                    if place < length && start + place < width {
                        a >> (start + place) & 1
                    } else {
                        fill.into()
                    }
                };
                (0..width).map(|place| bit(place) << place).sum()
            }
            Op::InsertBits => {
                let field = c % 256..c % 256 + bits(3) % 256;
                let bit =
                    |place| if field.contains(&place) { a >> (place - field.start) } else { b >> place };
                (0..width).map(|place| (bit(place) & 1) << place).sum()
            }
            Op::PopCount => a.count_ones().into(),
            Op::SignExtend(8) => a as i8 as u64,
            Op::SignExtend(16) => a as i16 as u64,
            Op::Widen(sign) => read(sign, a) as u64,
            Op::High => a >> 32,
            Op::Pack => b << 32 | a,
            Op::Compare(cond) => u64::from(match cond {
                Cond::Eq => a == b,
                Cond::Ne => a != b,
                Cond::Lt(sign) => read(sign, a) < read(sign, b),
                Cond::Le(sign) => read(sign, a) <= read(sign, b),
                Cond::Gt(sign) => read(sign, a) > read(sign, b),
                Cond::Ge(sign) => read(sign, a) >= read(sign, b),
            }),
            Op::Select => {
                if a != 0 {
                    b
                } else {
                    c
                }
            }
            Op::SlotAddress(slot) => 4096 * (slot.index() as u64 + 1),
            Op::ToGeneric(space) => a + window(space),
            Op::FromGeneric(space) => a - window(space),
            other => panic!("cannot interpret {other}"),
        }
    }
}
