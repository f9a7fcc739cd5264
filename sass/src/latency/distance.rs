//! The smallest safe distance for each way in which two instructions can share a register.

use super::Class::{self, *};
use super::Queue;
use crate::DistanceTables::{Ampere, Hopper, Turing};
use crate::{Family, File, Inst, Op, Target};

/// No distance is longer.
pub const MAX_DISTANCE: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Operand,
    /// A guard, or the index of a `ULDC`.
    Early,
}

#[derive(Clone, Copy, Debug)]
pub struct Latencies {
    pub(super) target: Target,
}

/// The column of the tables of general registers: ALU, FMA, wide, half, double, MMA, transcendental, memory.
#[inline]
fn column(reader: Class) -> usize {
    match reader {
        Pseudo | Alu | Vote | Dispatch => 0,
        Float | Multiply => 1,
        Wide => 2,
        Half | HalfCompare | HalfWiden => 3,
        HalfMma | Double | Carryless => 4,
        Mma14 | Mma16 | Mma24 | Mma33 | DoubleMma | GroupMma => 5,
        Transcendental => 6,
        _ => 7,
    }
}

impl Latencies {
    pub fn new(target: Target) -> Self {
        Self { target }
    }

    #[inline]
    pub fn target(self) -> Target {
        self.target
    }

    #[inline]
    pub fn class(self, inst: &Inst) -> Class {
        Class::of(inst, self.target)
    }

    #[inline]
    pub fn is_decoupled(self, class: Class) -> bool {
        class.is_decoupled(self.target)
    }

    /// Only for the operations whose order ptxas is seen to rely on.
    #[inline]
    pub fn queue(self, op: Op) -> Option<Queue> {
        match op {
            Op::LDG if self.target.global_loads_read_in_order() => Some(Queue::Global),
            Op::LDS | Op::LDSM | Op::STS => Some(Queue::Shared),
            _ => None,
        }
    }

    /// From a write to a read. A decoupled writer needs a scoreboard as well.
    #[inline]
    pub fn read_after_write(self, writer: Class, file: File, reader: Class, read: Read) -> u32 {
        if writer.is_queued() || writer == Pseudo {
            return 1;
        }
        match file {
            File::General if reader == GroupMma && writer < GroupMma => {
                u32::from(self.general_row(writer, Alu)[0]).max(5) + 7
            }
            File::General => self.general_row(writer, reader)[column(reader)].into(),
            File::Predicate => self.predicate(writer, reader, read == Read::Early),
            File::Uniform if read == Read::Early => uniform(writer, ConstantLoad),
            File::Uniform if writer == Uniform && reader.is_queued() => {
                uniform(writer, reader).max(self.target.uniform_to_queue_distance())
            }
            File::Uniform => uniform(writer, reader),
            File::UniformPredicate => match (writer, reader) {
                (ToUniform, _) => 13,
                (_, UniformMove) => 13,
                _ if read == Read::Early || reader.reads_early(file) => 12,
                (_, Uniform) => 4,
                _ => 6,
            },
            File::Barrier if reader == Special => 17,
            File::Barrier => self.target.barrier_read_distance(),
        }
    }

    #[inline]
    fn general_row(self, writer: Class, reader: Class) -> [u8; 8] {
        match self.target.distance_tables() {
            Turing => turing_row(writer, reader),
            Ampere => ampere_row(writer, reader),
            Hopper => hopper_row(writer, reader),
        }
    }

    #[inline]
    fn predicate(self, writer: Class, reader: Class, guard: bool) -> u32 {
        let tables = self.target.distance_tables();
        let chained = writer == Double && reader == Double;
        if guard || (reader.reads_early(File::Predicate) && !chained) {
            return match (writer, tables) {
                (Double, Turing) => 15,
                (Double, Ampere | Hopper) => 14,
                // ptxas never comes closer to an `R2P`, and only Hopper could be tried.
                (Vote, Turing) => 17,
                (Vote, Ampere) => 15,
                (Half | HalfCompare, Turing) => 14,
                _ if reader == UniformMove && !guard => 14,
                (_, Turing) if reader != Control => 12,
                (_, Turing | Ampere | Hopper) => 13,
            };
        }
        match (writer, reader, tables) {
            (Double, _, Turing) => 9,
            (Half | HalfCompare, _, Turing) | (_, Half | HalfCompare, Turing) => 8,
            (Double, ..) | (Wide, Wide, _) | (_, Half | HalfCompare, _) => 6,
            (Alu, Alu, _) | (Multiply | Wide, Multiply, _) => 4,
            (Alu | Multiply | Wide | Half | HalfCompare, ..) => 5,
            _ => 13,
        }
    }

    /// No distance from such a write is longer.
    #[inline]
    pub fn longest_distance(self, writer: Class, file: File) -> u32 {
        match file {
            _ if writer.is_queued() => 1,
            File::General if matches!(writer, Alu | Vote) || (Float..=HalfWiden).contains(&writer) => 12,
            File::General if writer.is_mma() || writer == DoubleMma => MAX_DISTANCE,
            File::General if writer == Carryless => 19,
            File::General => 17,
            File::Uniform | File::UniformPredicate => 13,
            File::Predicate if writer == Vote => 17,
            File::Predicate => 15,
            File::Barrier => 17,
        }
    }

    /// From a write to the next write of that register.
    #[inline]
    pub fn write_after_write(self, first: Class, file: File, second: Class) -> u32 {
        if first.is_queued() || first == Pseudo {
            return 1;
        }
        let as_read = self.read_after_write(first, file, second, Read::Operand);
        let quick = |class| matches!(class, Alu | Float | Multiply);
        match file {
            File::General | File::Predicate
                if self.target.has_quick_overwrite() && quick(first) && quick(second) =>
            {
                2
            }
            // These units read their operands late, but that does not make their results late.
            File::General if second.is_queued() => {
                as_read.max(self.read_after_write(first, file, Alu, Read::Operand)).max(6)
            }
            File::General if matches!(second, Vote | Dispatch) => as_read.max(6),
            File::Predicate if matches!(second, Half | HalfCompare) => as_read.max(10),
            File::Predicate if first == HalfCompare => as_read.max(7),
            File::Uniform | File::UniformPredicate => match (first, second) {
                (UniformMove, UniformMove) => as_read.max(3),
                (_, Uniform | UniformMove) => as_read,
                _ => as_read.max(11),
            },
            _ => as_read,
        }
    }

    /// From a read to the next write of that register. A decoupled reader needs a scoreboard as well.
    #[inline]
    pub fn write_after_read(self, reader: Class, file: File, writer: Class) -> u32 {
        match (reader, writer) {
            (Mma14 | Mma16 | Mma24 | Mma33, _) if file == File::General && !writer.is_mma() => 7,
            (ToUniform, _) => 4,
            // `R2P` writes back what it has read.
            (Vote, _) if file == File::Predicate => 2,
            (Uniform, UniformMove) => 3,
            (_, Special) if file == File::Barrier => self.target.barrier_overwrite_distance(),
            (_, Alu | Float | Multiply | Wide | Uniform | Pseudo) => 1,
            (_, UniformMove) if reader != UniformMove => 1,
            _ => 2,
        }
    }

    /// The stall that the instruction needs, whatever follows it.
    #[inline]
    pub fn least_stall(self, inst: &Inst, class: Class) -> u32 {
        match class {
            Control => match inst.op {
                Op::BSSY | Op::NOP | Op::ENDCOLLECTIVE => 1,
                Op::BMOV => 2,
                Op::DEPBAR => 4,
                Op::BRA | Op::BRX | Op::CALL | Op::RET | Op::EXIT | Op::BSYNC | Op::BREAK | Op::WARPSYNC => 5,
                Op::YIELD | Op::NANOSLEEP | Op::BPT => 5,
                Op::CCTL => 11,
                _ => 8,
            },
            Barrier => 6,
            Special if inst.op == Op::BMOV => 5,
            Special if inst.op == Op::B2R => 2,
            Special if inst.op == Op::USETMAXREG => 11,
            Remote if inst.op.is(Family::BULK_COPY) => 12,
            Remote if matches!(inst.op, Op::CCTL | Op::CCTLL) => 5,
            Remote | GroupWait => 2,
            _ => 1,
        }
    }

    /// From one instruction to a later one that shares no register with it, but some state of a unit.
    #[inline]
    pub fn unit_distance(self, first: Class, second: Class) -> u32 {
        match (first, second) {
            (AsyncCopy, AsyncCopy | Commit) | (Commit, Commit | AsyncCopy | Control) => 4,
            (GroupArrive, GroupMma) => 6,
            (GroupArrive, GroupArrive) => 11,
            (GroupArrive, GroupWait) => 9,
            (GroupMma, GroupMma | GroupWait) => 4,
            _ => 0,
        }
    }
}

#[inline]
fn turing_row(writer: Class, reader: Class) -> [u8; 8] {
    match writer {
        Alu | Vote => [4, 5, 5, 6, 6, 8, 6, 8],
        Float | Multiply if reader == ConstantLoad => [10; 8],
        Float | Multiply => [5, 4, 6, 6, 6, 8, 6, 8],
        Wide => [5, 4, 6, 6, 6, 8, 6, 8],
        Half | HalfCompare | HalfWiden => [8, 8, 8, 6, 8, 8, 8, 8],
        Double => [9, 9, 9, 9, 8, 9, 9, 9],
        Dispatch => [11; 8],
        Mma14 => [10; 8],
        Mma16 => [14; 8],
        _ => [22; 8],
    }
}

#[inline]
fn ampere_row(writer: Class, reader: Class) -> [u8; 8] {
    match writer {
        Alu | Vote => [4, 5, 5, 6, 6, 7, 4, 5],
        Float | Multiply if reader == ConstantLoad => [6; 8],
        Float | Multiply => [5, 4, 4, 5, 6, 7, 4, 5],
        Wide => [5, 4, 6, 5, 6, 7, 4, 6],
        Half | HalfCompare => [5, 5, 5, if writer == reader { 4 } else { 5 }, 6, 7, 4, 6],
        HalfWiden => [5, 5, 5, 5, 6, 7, 4, 6],
        Dispatch => [9, 11, 11, 11, 11, 13, 11, 11],
        Carryless => [12, 12, 12, 12, if reader == Carryless { 10 } else { 12 }, 15, 8, 9],
        HalfMma | Double if reader == Carryless => [10; 8],
        HalfMma => [10, 10, 10, 10, 8, 13, 10, 10],
        Double => [10, 10, 10, 10, 6, 11, 6, 7],
        Mma14 => [13, 13, 13, 13, 15, 14, 13, 13],
        Mma16 => [16, 16, 16, 16, 18, 16, 16, 16],
        DoubleMma => [25, 25, 25, 25, 26, 26, 25, 25],
        Mma24 => [24, 24, 24, 24, 26, 24, 24, 24],
        Mma33 => [33, 33, 33, 33, 35, 33, 33, 33],
        GroupMma => [5, 5, 5, 5, 6, 4, 5, 5],
        GroupArrive | GroupWait => [2; 8],
        _ => [13; 8],
    }
}

#[inline]
fn hopper_row(writer: Class, reader: Class) -> [u8; 8] {
    match writer {
        Double if reader != Carryless => [10, 10, 10, 10, 8, 13, 6, 7],
        DoubleMma => ampere_row(Mma24, reader),
        _ => ampere_row(writer, reader),
    }
}

#[inline]
fn uniform(writer: Class, reader: Class) -> u32 {
    match (writer, reader) {
        (ToUniform, _) => 13,
        (Uniform, Uniform) => 4,
        (Uniform, UniformMove) => 7,
        (Uniform, ConstantLoad | Remote) => 13,
        (Uniform, Alu | Float | Multiply | Wide) => 6,
        (Uniform, _) => 9,
        (_, UniformMove) => 4,
        (_, ConstantLoad | Remote) => 5,
        (_, Control | Barrier) => 3,
        _ => 2,
    }
}
