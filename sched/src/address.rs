//! What is known of the place that an access touches.

use ir::Space;
use sass::{Flags, Inst, Kind, Mod, Op, Reg, Src};

#[derive(Clone, Copy)]
pub struct Address {
    /// Names for the values in the base registers.
    base: [u32; 4],
    scale: Flags,
    /// The name of its guard's predicate, and whether that is negated.
    guard: Option<(u32, bool)>,
    space: Space,
    pub offset: i32,
    bytes: i32,
    /// How many of a thread's consecutive bytes share a sector of the cache. Local memory is interleaved by words.
    pub sector_bytes: u32,
}

impl Address {
    pub fn of(inst: &Inst, name: &impl Fn(Reg) -> u32) -> Option<Self> {
        if !matches!(inst.op, Op::LDG | Op::STG | Op::LDS | Op::STS | Op::LDL | Op::STL) {
            return None;
        }
        let offset = inst.offset()?;
        let mut base = [u32::MAX; 4];
        for (names, operand) in base.chunks_mut(2).zip(inst.srcs()) {
            if !matches!(operand.kind, Kind::Reg | Kind::Absent) {
                return None;
            }
            let regs = operand.regs.iter().filter(|reg| !reg.is_constant());
            names.iter_mut().zip(regs).for_each(|(slot, &reg)| *slot = name(reg));
        }
        let size = |modifier: &Mod| match modifier {
            Mod::U8 | Mod::S8 => Some(1),
            Mod::U16 | Mod::S16 => Some(2),
            Mod::B64 => Some(8),
            Mod::B128 => Some(16),
            _ => None,
        };
        Some(Self {
            base,
            scale: inst.src(Src::Base).flags,
            guard: inst.guard().map(|guard| (name(guard.predicate), guard.negated)),
            space: match inst.op {
                Op::LDG | Op::STG => Space::Global,
                Op::LDS | Op::STS => Space::Shared,
                _ => Space::Local,
            },
            offset,
            bytes: inst.mods.iter().find_map(size).unwrap_or(4),
            sector_bytes: match inst.op {
                Op::STG => 32,
                Op::STL => 4,
                _ => 0,
            },
        })
    }

    pub fn shares_sectors_with(&self, other: &Self) -> bool {
        self.base == other.base && self.offset.abs_diff(other.offset) < self.sector_bytes
    }

    /// Whether their order cannot matter, to the thread or to a neighbour that [counts on it](Space::neighbours_reach).
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let distance = other.offset.wrapping_sub(self.offset);
        (self.base, self.scale) == (other.base, other.scale)
            && (distance >= self.bytes || distance <= -other.bytes)
            && (self.guard == other.guard || distance.unsigned_abs() >= self.space.neighbours_reach())
    }
}
