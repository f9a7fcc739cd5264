//! What a successful compile gives back.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ir::Pos;
use regalloc::Allocation;
use sass::{Code, Target};

use crate::Diagnostic;
use crate::profile::Digest;

/// A cubin, and what is known about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assembly {
    /// The bytes that `cuModuleLoadData` takes, or with [`Options::relocatable`](crate::Options) nvlink.
    pub cubin: Vec<u8>,
    /// The kernels in source order and, in an object, the device functions among them.
    pub functions: Vec<Resources>,
    /// Bytes of `.global` variables.
    pub global_bytes: u64,
    /// Bytes of the module's constant banks, by number: 3 holds `.const` variables, 4 addresses.
    pub constant_banks: Vec<(u8, u32)>,
    /// Warnings, in an order that does not depend on the number of threads.
    pub warnings: Vec<Diagnostic>,
    pub(crate) explanation: Option<Explanation>,
}

impl Assembly {
    /// The resources of the kernel with this name in the PTX.
    pub fn kernel(&self, name: &str) -> Option<&Resources> {
        self.functions.iter().find(|function| function.is_kernel && function.name == name)
    }
}

/// What one kernel or device function needs; the figures of `-v`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resources {
    /// As in the PTX.
    pub name: String,
    /// Whether it is an `.entry`.
    pub is_kernel: bool,
    /// Registers a thread, callees included.
    pub registers: u32,
    /// Named barriers, callees included.
    pub barriers: u32,
    /// Static shared memory a block.
    pub shared_bytes: u32,
    /// The function's own stack frame: its local arrays and spilled values.
    pub frame_bytes: u32,
    /// The deepest stack of its call tree, with a recursion counted once. Unknown, and 0, in an object.
    pub stack_bytes: u32,
    /// Bytes that its spill instructions store, each instruction counted once.
    pub spill_store_bytes: u32,
    /// Bytes that its reload instructions load, each instruction counted once.
    pub spill_load_bytes: u32,
    /// Bytes of its own constant banks, by number: 0 holds the parameters, 2 tables.
    pub constant_banks: Vec<(u8, u32)>,
    /// The device functions that were not inlined, and were copied in beside a kernel.
    pub callees: Vec<Resources>,
    /// How long it took to compile.
    pub compile_time: Duration,
    /// What its spills take of `shared_bytes`.
    pub(crate) shared_spill_bytes: u32,
    pub(crate) serializations: Vec<regalloc::Serialization>,
    pub(crate) details: Option<Arc<Details>>,
    pub(crate) identity: Option<Identity>,
}

/// What a compile with a profile keeps of a kernel, for the search that makes profiles.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Identity {
    pub key: Digest,
    pub code: Digest,
    /// The PTX that each loop spans, in the order by which a profile numbers them.
    pub loops: Vec<RangeInclusive<Pos>>,
    /// The PTX behind each instruction.
    pub positions: Vec<Pos>,
    pub register_limit: u32,
    /// The modelled time of one warp, in no unit.
    pub cost: f32,
}

/// What a compile keeps of one function when it is to be explained.
#[derive(Debug)]
pub(crate) struct Details {
    pub allocation: Allocation,
    pub code: Code,
    pub target: Target,
    pub register_limit: u32,
    pub block_threads: Option<u32>,
    /// For a kernel, lower register limits and the spill bytes under each, unless it does not fit.
    pub spills_by_limit: Vec<(u32, Option<[u32; 2]>)>,
}

/// The forms of the explanation.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// For other programs.
    pub functions: Vec<Facts>,
    /// For a terminal.
    pub text: String,
    /// One page that refers to nothing outside itself.
    pub html: String,
}

/// The figures of one function, and its tables in full.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Facts {
    pub figures: Vec<(&'static str, Cell)>,
    pub tables: Vec<Table>,
}

/// The most important row comes first.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Table {
    pub name: &'static str,
    pub title: &'static str,
    pub heads: &'static [&'static str],
    /// Each with the place that it is about.
    pub rows: Vec<(Option<Pos>, Vec<Cell>)>,
}

#[derive(Clone, Debug)]
#[doc(hidden)]
pub enum Cell {
    Number(u32),
    Text(String),
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl std::fmt::Display for Cell {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Text(text) => text.fmt(out),
        }
    }
}
