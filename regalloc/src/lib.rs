//! Internal to warpas, with no stable interface: spilling and register assignment.
//!
//! Takes a function in SSA form and leaves physical registers and real instructions, with no block
//! parameters. `BRX` and `RET` end their blocks; the other terminators stay abstract.
//!
//! 1. `prepare` removes the pseudo-operations and lowers what the calling convention puts in memory.
//! 2. `spill` brings the pressure of each file down to its limit.
//! 3. `merge` joins the values that should share a register, or lie side by side, into sets.
//! 4. `plan` gives each set registers for its whole life.
//!    `fit` runs these three, and again with more slack if the plan is poor.
//! 5. `assign` follows the plan in dominance order, and adds copies where it has gaps.
//! 6. `warpgroup` protects the registers of asynchronous MMAs, and `frame` adds the prologue and the epilogues.

mod assign;
mod banks;
mod budgets;
mod check;
mod convention;
mod descriptor;
mod emit;
mod fit;
mod flow;
mod frame;
mod merge;
mod operands;
mod parallel_copy;
mod plan;
mod prepare;
mod ranges;
mod repeated;
mod shared_spills;
mod spill;
mod warpgroup;

use ir::{FunctionId, Pos, Settings, Unsupported};
use sass::occupancy::{HIDDEN_REGISTERS, MAX_REGISTER_COUNT, MIN_REGISTER_LIMIT};
use sass::{File, Function, Reg, RegSet};

pub use crate::check::{Effort, check};
use crate::convention::Convention;
use crate::fit::Fit;
use crate::flow::Flow;
pub use crate::shared_spills::SharedRoom;

/// What is known of a function that is called by name.
#[derive(Clone, Copy, Debug)]
pub enum Callee {
    /// It changes only these registers.
    Known(RegSet),
    /// It follows the calling convention.
    Conventional,
    /// It changes only these registers, and its absolute address is at this place in a constant bank.
    External { bank: u8, offset: u32, clobbers: RegSet },
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The largest register count that the function may declare.
    pub limit: u32,
    /// A count that costs no more occupancy than the order of the instructions has already accepted.
    pub goal: Option<u32>,
    /// Calls and returns use absolute addresses, as in an object file.
    pub relocatable: bool,
    /// Another path of the warp may be in code that is not ours: another object's, or the driver's.
    pub meets_foreign_code: bool,
    /// Some caller will not know [`Allocation::clobbers`], so callee-saved registers must be saved.
    pub keeps_convention: bool,
    /// Where spills may go instead of the stack.
    pub shared_room: Option<SharedRoom>,
    /// Fill in [`Allocation::peak`].
    pub explains: bool,
    pub callee: &'a dyn Fn(FunctionId) -> Callee,
    pub settings: &'a Settings,
}

#[derive(Clone, Debug, Default)]
pub struct Allocation {
    /// What the function itself needs, the hidden registers included.
    pub register_count: u32,
    /// Stack slots, spills, saved registers and outgoing arguments.
    pub frame_bytes: u32,
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
    /// What spills take of the [`Request::shared_room`]. The two counts above leave those out.
    pub shared_bytes: u32,
    /// What a call of the function may change.
    pub clobbers: RegSet,
    pub spills: Vec<Spill>,
    /// Some register file was too small, whether its values went to the stack or to another file.
    pub has_evicted: bool,
    pub peak: Peak,
    pub serializations: Vec<Serialization>,
    /// The register copies that allocation added, and those among them that are in a loop and not cold.
    pub copies: u32,
    pub copies_in_loops: u32,
    /// Those that are not cold, each by how often its block is assumed to run.
    pub copy_weight: u64,
}

/// One access to the stack that allocation added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spill {
    pub pos: Pos,
    pub is_store: bool,
    pub bytes: u32,
    pub loop_depth: u32,
}

/// A wait for warpgroup MMAs that had to be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Serialization {
    /// The instruction that needs `register`, and an MMA that uses it.
    pub pos: Pos,
    pub wgmma: Pos,
    pub register: Reg,
    /// Its place in the MMA's accumulator, or else in its A operand.
    pub lane: usize,
    pub is_accumulator: bool,
}

/// Where most general registers are live, before spilling.
#[derive(Clone, Debug, Default)]
pub struct Peak {
    pub pos: Pos,
    pub pressure: u32,
    /// Where each value that is live there was defined.
    pub definitions: Vec<Pos>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("one instruction needs more {} registers than the limit allows", file.prefix())]
    OutOfRegisters { pos: Pos, file: File },
    #[error("a uniform register would have to be written where the warp may be divergent")]
    DivergentWrite(Pos),
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
}

/// Allocates, and has [`check`] confirm the result if anything was spilled. A failure leaves the function as it was.
pub fn allocate(function: &mut Function, request: &Request<'_>) -> Result<Allocation, Error> {
    allocate_and_check(function, request, Effort::Routine)
}

/// The same, with a longer check and in any case.
pub fn allocate_checked(function: &mut Function, request: &Request<'_>) -> Result<Allocation, Error> {
    allocate_and_check(function, request, Effort::Thorough)
}

/// The lowest limit above the request's that the function can be allocated in, if there is one.
pub fn sufficient_limit(function: &Function, request: &Request<'_>) -> Option<u32> {
    let limits: Vec<u32> = (request.limit + 1..=MAX_REGISTER_COUNT).collect();
    let fails = |&limit: &u32| run(&mut function.clone(), &Request { limit, ..*request }).is_err();
    limits.get(limits.partition_point(fails)).copied()
}

fn allocate_and_check(
    function: &mut Function,
    request: &Request<'_>,
    effort: Effort,
) -> Result<Allocation, Error> {
    let mut allocated = function.clone();
    let allocation = run(&mut allocated, request)?;
    if let Some(room) =
        request.shared_room.filter(|room| allocation.spill_store_bytes > 0 && room.bytes >= 4 * room.threads)
    {
        // The address of the thread's column takes a register.
        let (slots_end, tighter) =
            (function.frame_bytes, Request { limit: request.limit - 1, shared_room: None, ..*request });
        if let Ok(mut allocation) = allocate_and_check(function, &tighter, effort) {
            shared_spills::run(function, slots_end, room, &mut allocation);
            return Ok(allocation);
        }
    }
    if effort == Effort::Thorough || allocation.has_evicted || allocation.spill_store_bytes > 0 {
        let failure =
            |problem| format!("internal error: wrong register allocation in {}: {problem}", function.name);
        check(function, &allocated, request, &allocation, effort)
            .map_err(|problem| Unsupported::new(function.pos, failure(problem)))?;
    }
    *function = allocated;
    Ok(allocation)
}

fn run(function: &mut Function, request: &Request<'_>) -> Result<Allocation, Error> {
    let usable = request.limit.clamp(MIN_REGISTER_LIMIT, MAX_REGISTER_COUNT) - HIDDEN_REGISTERS;
    let mut allocation = Allocation::default();
    let (has_budgets, has_wgmma) =
        (sass::budgets::is_warp_specialised(function), warpgroup::is_used(function));
    if has_budgets {
        budgets::split_blocks(function);
    }
    let flow = Flow::new(&function.body);
    let pins_descriptor = prepare::run(function, &flow);
    let mut convention = Convention::lower(function, request, usable, pins_descriptor);
    convention.usable_at_launch = has_budgets.then_some(usable);
    if request.settings.opt_level > 0 {
        repeated::share_tuples(function, request.settings.allocation.constant_reach);
    }
    if has_wgmma {
        warpgroup::reserve(function, &flow);
    }

    let Fit { flow, ranges, plan, spills } =
        fit::run(function, flow, &mut convention, request, &mut allocation)?;
    allocation.spills = spills;
    assign::run(function, &flow, &ranges, &plan, &convention, request.settings, &mut allocation)?;
    if has_wgmma {
        allocation.serializations = warpgroup::protect(function);
    }
    frame::finish(function, &convention, request, &mut allocation);
    if has_budgets {
        // The registers that change hands come out of those that the launch gave.
        allocation.register_count = usable + HIDDEN_REGISTERS;
    }
    Ok(allocation)
}
