//! Internal to warpas, with no stable interface: the checker of finished machine code.
//!
//! The hardware has no interlocks. This crate follows every path through a code section, and reports each
//! register that is touched before the stalls or the scoreboards make that safe. It shares no logic and no
//! table with the scheduler: its figures are the smallest that ptxas leaves.

mod access;
mod arrival;
mod class;
mod flow;
mod in_flight;
mod program;
mod recent;
mod reuse;
mod spacing;
mod words;

use std::fmt;

use sass::{Inst, Reg, Target};

pub use class::Class;

/// The facts behind the rules, which the emulator's strict mode acts out.
pub mod timing {
    pub use crate::access::{Access, SLOTS, Step, completes_memory_reads, register_at};
    pub use crate::class::Queue;
    pub use crate::reuse::{CachedRead, cached_reads};
    pub use crate::spacing::Table;
}

/// One code section, with physical registers and `Kind::Code` targets.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub target: Target,
    pub insts: &'a [Inst],
    /// The declared register count, which includes the two that the hardware takes.
    pub registers: u32,
    /// The byte offset of each function after the first.
    pub subroutines: Vec<u32>,
    /// The byte offset of each `BRX`, and those of its targets.
    pub indirect_branches: Vec<(u32, &'a [u32])>,
}

impl<'a> Section<'a> {
    /// `insts` are the instructions of `function`.
    pub fn new(target: Target, insts: &'a [Inst], function: &'a cubin::Function) -> Self {
        let subroutines = function.subroutines.iter().map(|subroutine| subroutine.offset).collect();
        let indirect_branches =
            function.indirect_branches.iter().map(|branch| (branch.offset, &branch.targets[..])).collect();
        Section { target, insts, registers: function.registers, subroutines, indirect_branches }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dependence {
    ReadAfterWrite,
    WriteAfterWrite,
    WriteAfterRead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The stalls between the two instructions add up to too little.
    TooClose {
        register: Reg,
        dependence: Dependence,
        distance: u8,
        needed: u8,
    },
    /// No wait proves that the earlier instruction is done with the register.
    NotAwaited {
        register: Reg,
        dependence: Dependence,
    },
    /// The register is still in use when control passes to code that cannot know it.
    InUseAtCall {
        register: Reg,
    },
    /// A warpgroup product uses a register that was written since the last `WARPGROUP.ARRIVE`, or writes one that was read.
    NotArrived {
        register: Reg,
        was_written: bool,
    },
    /// The wait comes before the scoreboard shows the increment.
    WaitTooSoon {
        scoreboard: u8,
    },
    /// Memory is accessed before a barrier has stopped the warp.
    TooSoonAfterBarrier {
        distance: u8,
        needed: u8,
    },
    /// The instruction needs a longer stall to take effect.
    ShortStall {
        needed: u8,
    },
    /// A stall above 11 without the yield flag lasts only a cycle or two.
    StallNeedsYield,
    /// A move from a convergence barrier with a read scoreboard is not a legal instruction.
    ReadScoreboardOnBarrier,
    /// The register is written while an operand cache still holds its old value.
    StaleOperand {
        register: Reg,
    },
    Misaligned {
        register: Reg,
    },
    AboveCount {
        register: Reg,
        declared: u32,
    },
    /// A branch or the end of the code leads outside the section, or a `BRX` has no list of targets.
    LeavesSection,
}

/// A fault, and the indices of the instructions that it lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hazard {
    pub at: usize,
    pub earlier: Option<usize>,
    pub fault: Fault,
}

/// The hazards of the section, in the order of the code; one for each pair of instructions.
pub fn check(section: &Section) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    words::check(section, &mut hazards);
    reuse::check(section, &mut hazards);
    flow::explore(section, &mut hazards, None);
    hazards.sort_unstable();
    hazards.dedup_by_key(|hazard| (hazard.at, hazard.earlier));
    hazards
}

/// Which part of an instruction touches a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Port {
    Result,
    Guard,
    /// By its position. The predicates that a mask names count as source 1.
    Source(u8),
}

/// One end of a [`Pair`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    /// The index of the instruction.
    pub inst: usize,
    pub port: Port,
    pub class: Class,
}

/// Two instructions that touch one register, and the sum of the stalls between them on some path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub dependence: Dependence,
    pub file: sass::File,
    pub earlier: Touch,
    pub later: Touch,
    pub distance: u8,
    /// False if a scoreboard or the order of a queue is all that it needs.
    pub needs_distance: bool,
}

/// Visits each pair that is less than 32 cycles apart, whether or not a scoreboard guards it. Some come twice.
pub fn for_each_pair(section: &Section, visit: &mut dyn FnMut(Pair)) {
    flow::explore(section, &mut Vec::new(), Some(visit));
}

impl Dependence {
    /// What the later and the earlier instruction do to the register.
    fn verbs(self) -> (&'static str, &'static str) {
        match self {
            Self::ReadAfterWrite => ("read", "write"),
            Self::WriteAfterWrite => ("written", "write"),
            Self::WriteAfterRead => ("written", "read"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::TooClose { register, dependence, distance, needed } => {
                let (later, earlier) = dependence.verbs();
                write!(
                    out,
                    "missing stall: {register} is {later} at distance {distance} from a {earlier}, and needs {needed}"
                )
            }
            Self::NotAwaited { register, dependence } => {
                let (later, earlier) = dependence.verbs();
                write!(out, "missing wait: {register} is {later} while a {earlier} of it may be in flight")
            }
            Self::InUseAtCall { register } => {
                write!(out, "{register} is still in use where control leaves the function")
            }
            Self::NotArrived { register, was_written } => {
                let verb = if was_written { "written" } else { "read" };
                write!(
                    out,
                    "{register} may be {verb} after the last WARPGROUP.ARRIVE, which gave it to this MMA"
                )
            }
            Self::WaitTooSoon { scoreboard } => {
                write!(out, "scoreboard {scoreboard} is awaited one cycle after it is set, and needs 2")
            }
            Self::TooSoonAfterBarrier { distance, needed } => write!(
                out,
                "missing stall: an access is at distance {distance} from a barrier, and needs {needed}"
            ),
            Self::ShortStall { needed } => write!(out, "the instruction needs a stall of {needed}"),
            Self::ReadScoreboardOnBarrier => {
                write!(out, "a move from a barrier cannot have a read scoreboard")
            }
            Self::StallNeedsYield => write!(out, "a stall above 11 needs the yield flag"),
            Self::StaleOperand { register } => {
                write!(out, "{register} is written while an operand cache keeps it for reuse")
            }
            Self::Misaligned { register } => {
                write!(out, "the tuple at {register} is not an aligned run of registers")
            }
            Self::AboveCount { register, declared } => {
                write!(out, "{register} lies above what {declared} declared registers allow")
            }
            Self::LeavesSection => {
                write!(out, "control passes to a place outside the code, or to one that is not listed")
            }
        }
    }
}

impl Hazard {
    /// The fault, then a line for each instruction, which `print` renders from its index.
    pub fn describe(&self, print: impl Fn(usize) -> String) -> String {
        let lines = self.earlier.into_iter().chain([self.at]);
        let lines =
            lines.map(|index| format!("\n    /*{:04x}*/ {}", index * program::WORD_BYTES, print(index)));
        self.fault.to_string() + &lines.collect::<String>()
    }
}
