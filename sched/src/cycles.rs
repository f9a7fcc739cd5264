//! What an iteration of each loop costs, by running one warp through the control fields.
//!
//! Every forward branch falls through and every inner loop runs once. Results take their typical time.

use ir::Pos;
use sass::latency::{Class, Latencies, Pipe};
use sass::{Code, File, Flags, Inst, Kind, Op, SCOREBOARDS, Target};

use crate::program::INST_BYTES;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopCost {
    /// The byte offsets of the first instruction and of the one after the closing branch.
    pub code: std::ops::Range<u32>,
    /// The position of the closing branch.
    pub pos: Pos,
    pub instructions: u32,
    /// The cycles that stall fields add to the one that each instruction takes to issue.
    pub stall_cycles: u32,
    /// The cycles spent waiting for scoreboards, which other warps can fill.
    pub wait_cycles: u32,
    /// The cycles of the fullest pipe, or of issue and operand fetch: the cost with any number of warps.
    pub throughput_cycles: u32,
    /// That pipe; [`Pipe::None`] is issue and operand fetch.
    pub bottleneck: Pipe,
}

/// The loops of finished code, in the order of their closing branches.
pub fn loop_costs(code: &Code, target: Target) -> Vec<LoopCost> {
    let latencies = Latencies::new(target);
    let mut ends = std::collections::BTreeMap::new();
    let mut last_exit = usize::MAX;
    for (place, inst) in code.insts.iter().enumerate() {
        let is_unconditional = inst.guard().is_none() && matches!(inst.op, Op::EXIT | Op::RET);
        if is_unconditional {
            last_exit = place;
        }
        if let (Op::BRA, Kind::Code(offset)) = (inst.op, inst.src(0).kind) {
            let start = (offset / INST_BYTES) as usize;
            // A jump from beyond the end of the function is a cold block's way back.
            let returns = inst.guard().is_none() && (start..place).contains(&last_exit);
            if start < place && !returns {
                ends.insert(start, place);
            }
        }
    }
    let mut costs: Vec<_> =
        ends.into_iter().map(|(start, end)| measure(latencies, &code.insts, start, end)).collect();
    costs.sort_by_key(|cost| cost.code.end);
    costs
}

fn measure(latencies: Latencies, insts: &[Inst], start: usize, end: usize) -> LoopCost {
    let body = &insts[start..=end];
    let mut warp = Warp::default();
    // The first iteration leaves in flight what the second one finds.
    warp.run(latencies, body);
    let wait_cycles = warp.run(latencies, body);
    let mut loads = [(0, Pipe::None); Pipe::COUNT];
    for inst in body {
        let class = latencies.class(inst);
        let (pipe, busy) = latencies.pipe(class);
        // Shared memory moves one register of a warp in that time.
        let words = inst.dsts().chain(inst.srcs().skip(1)).map(|operand| operand.regs.len() as u32).max();
        let busy = if class == Class::Shared { busy * words.unwrap_or(1).max(1) } else { busy };
        loads[pipe as usize] = (loads[pipe as usize].0 + busy, pipe);
    }
    loads[Pipe::None as usize].0 = issue_cycles(latencies, body);
    let (throughput_cycles, bottleneck) =
        loads.into_iter().rev().max_by_key(|&(cycles, _)| cycles).unwrap_or(loads[0]);
    LoopCost {
        code: start as u32 * INST_BYTES..(end as u32 + 1) * INST_BYTES,
        pos: insts[end].pos,
        instructions: body.len() as u32,
        stall_cycles: body.iter().map(|inst| u32::from(inst.control.stall.saturating_sub(1))).sum(),
        wait_cycles,
        throughput_cycles,
        bottleneck,
    }
}

/// An instruction takes a cycle for each register that it reads from its fuller bank, and at least one.
fn issue_cycles(latencies: Latencies, body: &[Inst]) -> u32 {
    let previous = body.last().into_iter().chain(body);
    let cycles = |(previous, inst): (&Inst, &Inst)| {
        let mut reads = [0; 2];
        for (at, source) in inst.srcs().enumerate().filter(|(_, it)| it.file() == Some(File::General)) {
            let is_cached =
                previous.src(at).flags.contains(Flags::REUSE) && previous.src(at).regs == source.regs;
            let fetched = source.regs.iter().filter(|reg| !is_cached && !reg.is_constant());
            fetched.for_each(|reg| reads[reg.number() as usize % 2] += 1);
        }
        // Wide operands are read while their unit is busy.
        let class = latencies.class(inst);
        let most = if class.is_mma() || matches!(class, Class::Double | Class::Carryless) {
            latencies.pipe(class).1
        } else {
            u32::MAX
        };
        reads[0].max(reads[1]).clamp(1, most)
    };
    previous.zip(body).map(cycles).sum()
}

#[derive(Default)]
struct Warp {
    now: u32,
    released_at: [u32; SCOREBOARDS as usize],
    pipes_free_at: [u32; Pipe::COUNT],
}

impl Warp {
    /// Returns the cycles spent waiting.
    fn run(&mut self, latencies: Latencies, insts: &[Inst]) -> u32 {
        let mut waited = 0;
        for inst in insts {
            let (class, control) = (latencies.class(inst), inst.control);
            let awaited =
                self.released_at.iter().enumerate().filter(|(number, _)| control.wait >> number & 1 == 1);
            let issue = awaited.fold(self.now, |time, (_, &released)| time.max(released));
            waited += issue - self.now;
            let (pipe, busy) = latencies.pipe(class);
            let started = issue.max(self.pipes_free_at[pipe as usize]);
            self.pipes_free_at[pipe as usize] = started + busy;
            let ends = [
                (control.write_scoreboard.filter(|_| class != Class::Commit), latencies.result_cycles(class)),
                (control.read_scoreboard, latencies.source_cycles(class)),
            ];
            for (scoreboard, cycles) in ends {
                if let Some(released) =
                    scoreboard.and_then(|number| self.released_at.get_mut(usize::from(number)))
                {
                    *released = (*released).max(started + cycles);
                }
            }
            self.now = issue + u32::from(control.stall.max(1));
        }
        waited
    }
}
