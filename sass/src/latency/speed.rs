//! Typical figures for the schedulers and the cycle model. A wrong one costs time, never correctness.

use super::Class::{self, *};
use super::{Latencies, Read};
use crate::File;

/// A unit that takes one warp's instruction at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    /// Nothing but the issue slot.
    None,
    Alu,
    /// Where floats have a second pipe, the half of the FMA unit that also does integers.
    Fma,
    Half,
    Double,
    Tensor,
    Uniform,
    Transcendental,
    Constant,
    Memory,
}

impl Pipe {
    pub const COUNT: usize = Self::Memory as usize + 1;

    /// Whether a queue stands before it, so that a warp issues without waiting for the unit.
    #[inline]
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Transcendental | Self::Constant | Self::Memory)
    }
}

impl Latencies {
    /// The pipe, and the cycles for which an instruction keeps it from the next one.
    #[inline]
    pub fn pipe(self, class: Class) -> (Pipe, u32) {
        let target = self.target;
        match class {
            Alu | Vote | Dispatch | ToUniform => (Pipe::Alu, 2),
            Float if target.has_second_float_pipe() => (Pipe::None, 1),
            Float | Multiply => (Pipe::Fma, 2),
            Wide => (Pipe::Fma, 4),
            Half | HalfCompare | HalfWiden => (Pipe::Half, 2),
            HalfMma => (Pipe::Double, 2),
            Double => (Pipe::Double, target.double_pipe_cycles()),
            Carryless => (Pipe::Double, 4),
            Mma14 => (Pipe::Tensor, 4),
            Mma16 => (Pipe::Tensor, target.mma16_pipe_cycles()),
            Mma24 => (Pipe::Tensor, target.mma24_pipe_cycles()),
            Mma33 | DoubleMma => (Pipe::Tensor, 16),
            Uniform => (Pipe::Uniform, target.uniform_pipe_cycles()),
            Transcendental => (Pipe::Transcendental, 8),
            ConstantLoad => (Pipe::Constant, 4),
            Shuffle | Shared | Local | Global | AsyncCopy | Commit => (Pipe::Memory, 4),
            _ => (Pipe::None, 1),
        }
    }

    /// The cycles until the scoreboard of a decoupled instruction's result is usually released.
    #[inline]
    pub fn result_cycles(self, class: Class) -> u32 {
        match class {
            Global | Commit => 600,
            Remote => 100,
            Local => 40,
            Double | Carryless => self.target.double_result_cycles(),
            Shared | ConstantLoad | DoubleMma => 32,
            Shuffle | Special => 26,
            Transcendental => 20,
            _ => 16,
        }
    }

    /// The cycles from a write until a read can usually issue.
    #[inline]
    pub fn expected_distance(self, writer: Class, file: File, reader: Class, read: Read) -> u32 {
        match writer {
            Pseudo => 0,
            _ if self.is_decoupled(writer) => self.result_cycles(writer),
            _ => self.read_after_write(writer, file, reader, read),
        }
    }

    /// The cycles until a decoupled instruction has usually read its sources.
    #[inline]
    pub fn source_cycles(self, class: Class) -> u32 {
        match class {
            Global | Local | AsyncCopy | Remote => 24,
            _ => 12,
        }
    }
}
