//! Internal to warpas, with no stable interface: runs cubins on the CPU.
//!
//! The emulator is no kinder than the hardware. Registers and memories start as garbage, warps and the
//! diverged paths of a warp interleave by a seed, and whatever the hardware would fault on or leave
//! undefined stops the run. Stalls, scoreboards and reuse flags change a result only in strict mode.

pub mod accesses;
mod block;
mod clock;
mod device;
mod exec;
mod fault;
mod float;
mod grid;
mod lanes;
pub mod launch;
mod memory;
mod operand;
mod paths;
mod strict;
mod warp;
mod wgmma;

use std::collections::BTreeMap;

pub use fault::{Fault, Location};
pub use launch::Launch;

/// How a launch is run.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Chooses the garbage and the interleaving.
    pub seed: u64,
    /// Lets the diverged paths of a warp take turns at any instruction, which is more than the hardware is
    /// known to do. warpas's code must stand it; ptxas's need not.
    pub preempts: bool,
    /// Acts out stalls, scoreboards and reuse flags: a register that is read too early has its old value.
    pub strict: bool,
    /// The run stops after this many warp instructions.
    pub instruction_limit: u64,
    /// Prints each executed instruction and its results to standard error.
    pub trace: Option<Trace>,
    /// Measures how well each global and shared access uses the memory system.
    pub measure_accesses: bool,
    /// Runs only the first cluster, and ends at the instruction limit with no fault: enough for a profile.
    pub samples: bool,
    /// Fills in [`Outcome::cycles`].
    pub model_cycles: bool,
}

impl Settings {
    pub fn strict() -> Self {
        Self { strict: true, ..Self::default() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            preempts: false,
            strict: false,
            instruction_limit: 200_000_000,
            trace: None,
            measure_accesses: false,
            samples: false,
            model_cycles: false,
        }
    }
}

/// The thread to trace. Both numbers are linear, with x varying fastest.
#[derive(Clone, Copy, Debug)]
pub struct Trace {
    pub block: u64,
    pub thread: u32,
}

/// What a finished launch left behind.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub buffers: Vec<Vec<u8>>,
    /// The output of `printf`.
    pub printed: String,
    /// One entry for each instruction that a warp reached, in order of address.
    pub profile: Vec<Executed>,
    /// The modelled time of each warp on its own, added up; 0 unless [`Settings::model_cycles`] asks for it.
    pub cycles: u64,
    /// In strict mode, the first place at which the schedule changed a value.
    pub stale: Option<Fault>,
}

/// How often one instruction ran.
#[derive(Clone, Debug)]
pub struct Executed {
    pub offset: u32,
    pub inst: sass::Inst,
    /// Issues by a warp, whatever the guard.
    pub count: u64,
    pub accesses: AccessCost,
}

/// Transactions of a memory instruction: 32-byte sectors of global memory, or passes over the shared banks.
#[derive(Clone, Copy, Debug, Default)]
pub struct AccessCost {
    pub actual: u64,
    /// What the same bytes would need if they were adjacent.
    pub ideal: u64,
}

impl Outcome {
    /// The buffers, unless the schedule changed a value on the way to them.
    pub fn into_buffers(self) -> Result<Vec<Vec<u8>>, Fault> {
        self.stale.map_or(Ok(self.buffers), Err)
    }

    /// Instructions issued, summed over warps.
    pub fn instructions(&self) -> u64 {
        self.profile.iter().map(|executed| executed.count).sum()
    }

    pub fn instruction_mix(&self) -> BTreeMap<&'static str, u64> {
        let mut mix = BTreeMap::new();
        for executed in &self.profile {
            *mix.entry(executed.inst.op.info().name).or_default() += executed.count;
        }
        mix
    }
}

/// Runs `launch` to its end. [`Launch::check`] says whether the outcome is the expected one.
pub fn run(cubin: &cubin::Cubin, launch: &Launch, settings: &Settings) -> Result<Outcome, Fault> {
    let (mut device, image) = device::Device::load(cubin, launch, settings).map_err(Fault::from)?;
    let program = exec::Program::new(image, settings.strict);
    if let Err(mut fault) = grid::run(&mut device, &program)
        && !(settings.samples && device.issued > settings.instruction_limit)
    {
        fault.printed = std::mem::take(&mut device.printed);
        if let Some(stale) = device.stale {
            fault.message += &format!(", after {}", stale.message);
            fault.locations.extend(stale.locations);
        }
        return Err(fault);
    }
    Ok(device.finish(|index| program.step(index).ok().map(|step| step.inst.clone())))
}
