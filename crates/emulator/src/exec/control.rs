//! Branches, calls, convergence and barriers.

use sass::{File, Flags, Mod, Op};

use super::{Context, Flow, system};
use crate::block::Votes;
use crate::fault::{Exec, stop, stop_lane};
use crate::lanes::{Mask, bit, lanes};
use crate::memory::CODE_BASE;
use crate::paths::{Wait, WarpSync};
use crate::warp::Blocked;

impl Context<'_, '_> {
    /// Takes `leaving` off the running path. The other lanes go on to the next instruction.
    fn split_off(&mut self, leaving: Mask) {
        self.warp.paths.park(self.path.lanes & !leaving, self.path.at + 1, Wait::Nothing);
        self.flow = Flow::Parked;
    }

    fn wait(&mut self, wait: Wait) -> Exec {
        self.split_off(self.active);
        self.warp.paths.park(self.active, self.path.at, wait);
        Ok(())
    }

    fn target(&self, offset: u64, lane: usize) -> Exec<u32> {
        match self.program.index_of(offset) {
            Some(index) => Ok(index),
            None => stop_lane(lane, format!("offset {offset:#x} is not an instruction of the kernel")),
        }
    }

    /// A lane mask operand; the whole warp if it is absent.
    fn lane_masks(&self, source: usize) -> [Mask; 32] {
        match self.step.srcs[source].is_absent() {
            true => [Mask::MAX; 32],
            false if self.flagged(source, Flags::NOT) => self.raw(source).map(|mask| !mask),
            false => self.raw(source),
        }
    }

    /// Whether all live lanes are here. If not, these wait for the others to come or exit.
    fn warp_is_whole(&mut self) -> bool {
        let whole = self.path.lanes == self.warp.paths.live;
        if !whole {
            self.warp.paths.park(self.path.lanes, self.path.at, Wait::WholeWarp);
            self.flow = Flow::Parked;
        }
        whole
    }

    pub(super) fn block(&mut self, blocked: Blocked) {
        self.warp.blocked = Some(blocked);
        self.split_off(0);
    }
}

pub fn branch(cx: &mut Context) -> Exec {
    let (all, willing) = (cx.path.lanes, cx.active & cx.predicate(1, true));
    let willing = if cx.has(Mod::U) { willing & cx.predicate(2, true) } else { willing };
    let converged = || willing == all && cx.lane_masks(2)[0] & cx.warp.paths.live == all;
    let taking = match cx.step.first_of(&[Mod::DIV, Mod::CONV, Mod::ANY, Mod::U]) {
        Some(Mod::DIV) if converged() => 0,
        // The opposite of `CONV`: a lane whose guard fails takes the branch too.
        Some(Mod::DIV) => all,
        Some(Mod::CONV) if !converged() => 0,
        Some(Mod::ANY) if willing != 0 => all,
        Some(Mod::U) if willing != all => 0,
        _ => willing,
    };
    if taking == 0 {
        return Ok(());
    }
    let target = cx.target(cx.step.srcs[0].value().into(), cx.first_lane())?;
    if taking == all {
        cx.flow = Flow::Jump(target);
    } else {
        cx.split_off(taking);
        cx.warp.paths.park(taking, target, Wait::Nothing);
        if cx.device.random.bool()
            && let [.., staying, taking] = &mut cx.warp.paths.parked[..]
        {
            std::mem::swap(staying, taking);
        }
    }
    Ok(())
}

/// `BRX`, `CALL` and `RET` all go to the sum of their sources; the hardware keeps no return stack.
pub fn jump(cx: &mut Context) -> Exec {
    let (pair, base) = if cx.step.inst.op == Op::CALL { (1, 0) } else { (0, 1) };
    let (pairs, base) = (cx.raw_pair(pair), cx.step.srcs[base].value() as i32 as u64);
    let mut addresses = pairs.map(|pair| pair.wrapping_add(base));
    if cx.has(Mod::ABS) {
        if cx.step.srcs[pair].is_absent() {
            addresses = addresses.map(|offset| offset.wrapping_add(CODE_BASE));
        }
        system::serve_calls(cx, &mut addresses)?;
        addresses = addresses.map(|address| address.wrapping_sub(CODE_BASE));
    }
    let (mut targets, taking) = ([0; 32], cx.active & cx.predicate(2, true));
    if taking == 0 {
        return Ok(());
    }
    for lane in lanes(taking) {
        targets[lane] = cx.target(addresses[lane], lane)?;
    }
    cx.split_off(taking);
    cx.warp.paths.scatter(taking, &targets);
    Ok(())
}

pub fn code_address(cx: &mut Context) -> Exec {
    let label = &cx.step.srcs[0];
    let offset = if label.is_absent() { cx.path.at * 16 } else { label.value() };
    cx.produce_pair(&[CODE_BASE + u64::from(offset); 32])
}

/// ptxas borrows this register when it has no other to spare.
pub fn move_return_address(cx: &mut Context) -> Exec {
    let half = usize::from(cx.has(Mod::RpcHigh));
    let (old, new) = (cx.warp.return_address[half], cx.raw(0));
    if cx.step.dsts[0].is_absent() {
        lanes(cx.active).for_each(|lane| cx.warp.return_address[half][lane] = new[lane]);
    }
    cx.produce(|lane| old[lane])
}

pub fn exit(cx: &mut Context) -> Exec {
    let leaving = cx.active & cx.predicate(0, true);
    cx.warp.paths.live &= !leaving;
    cx.split_off(leaving);
    Ok(())
}

pub fn trap(cx: &mut Context) -> Exec {
    stop_lane(cx.first_lane(), "the kernel trapped")
}

pub fn join_barrier(cx: &mut Context) -> Exec {
    let (paths, barrier) = (&mut cx.warp.paths, cx.step.dsts[0].value() as usize % 16);
    let others = paths.dependants(barrier) & !cx.active;
    if others != 0 && !paths.has_interleaved && !cx.device.settings.preempts {
        return stop(format!("lanes {others:#010x} still have to meet at B{barrier}"));
    }
    paths.form_team(barrier, cx.active);
    Ok(())
}

/// Leaving out of order lets an outer team go on without the lanes that wait at an inner `BSYNC`.
pub fn leave_barrier(cx: &mut Context) -> Exec {
    let (barrier, leaving) = (cx.step.srcs[0].value() as usize % 16, cx.active & cx.predicate(1, true));
    let paths = &mut cx.warp.paths;
    if !paths.has_interleaved
        && !cx.device.settings.preempts
        && let Some(lane) = lanes(leaving).find(|&lane| paths.is_further_in(barrier, lane))
    {
        return stop_lane(lane, format!("lane {lane} leaves B{barrier} before a barrier inside it"));
    }
    paths.leave_team(barrier, leaving);
    Ok(())
}

pub fn await_barrier(cx: &mut Context) -> Exec {
    cx.split_off(cx.active);
    cx.warp.paths.await_teams(cx.step.srcs[0].value() as usize % 16, cx.active, cx.path.at);
    Ok(())
}

pub fn move_barrier(cx: &mut Context) -> Exec {
    let (inst, first) = (&cx.step.inst, cx.first_lane());
    let [to, from] = [(inst.dst(0), cx.step.dsts[0]), (inst.src(0), cx.step.srcs[0])]
        .map(|(operand, arg)| (operand.file() == Some(File::Barrier)).then_some(arg.value() as usize % 16));
    let teams = from.map_or_else(|| cx.raw(0), |barrier| cx.warp.paths.barriers[barrier]);
    let (clears, is_kept) = (cx.has(Mod::CLEAR), to.is_some() || cx.step.dsts[0].words() > 0);
    let paths = &mut cx.warp.paths;
    if let Some(barrier) = from {
        lanes(cx.active).filter(|_| clears).for_each(|lane| paths.barriers[barrier][lane] = 0);
        if is_kept {
            paths.holders[barrier] = 0;
        }
    }
    if let Some(barrier) = to {
        lanes(cx.active).for_each(|lane| paths.barriers[barrier][lane] = teams[lane]);
        paths.holders[barrier] = teams[first];
        // ptxas restores a spilled barrier on one path, and waits there while another still uses the register.
        if paths.dependants(barrier) & !cx.active != 0 {
            paths.holders[barrier] = 0;
        }
    }
    cx.produce(|lane| teams[lane])
}

pub fn synchronize_warp(cx: &mut Context) -> Exec {
    cx.warp.paths.has_interleaved |= cx.path.lanes != cx.warp.paths.live;
    let (masks, resume_at) = (cx.lane_masks(0), cx.step.srcs[1].value() / 16);
    for lane in lanes(cx.active) {
        if !bit(masks[lane], lane) {
            return stop_lane(lane, format!("lane {lane} is not in its own mask {:#010x}", masks[lane]));
        }
        cx.warp.paths.sync_masks[lane] = masks[lane];
        cx.warp.paths.resume_at[lane] = resume_at;
    }
    cx.wait(Wait::Warp(match cx.step.first_of(&[Mod::COLLECTIVE, Mod::EXCLUSIVE]) {
        Some(Mod::COLLECTIVE) => WarpSync::Collective,
        None => WarpSync::Shared,
        _ => WarpSync::Exclusive,
    }))
}

pub fn end_collective(cx: &mut Context) -> Exec {
    let targets = cx.warp.paths.resume_at;
    cx.split_off(cx.active);
    cx.warp.paths.scatter(cx.active, &targets);
    Ok(())
}

pub fn give_way(cx: &mut Context) -> Exec {
    cx.warp.paths.give_way(cx.path.lanes);
    cx.split_off(0);
    Ok(())
}

pub fn block_barrier(cx: &mut Context) -> Exec {
    if !cx.warp_is_whole() {
        return Ok(());
    }
    let (id, count) = (cx.scalar(0) as usize % 16, &cx.step.srcs[1]);
    let shares_register = count.words() > 0 && cx.step.srcs[0].words() > 0;
    let threads = (cx.scalar(1) >> if shares_register { 16 } else { 0 }) & 0xfff;
    let declared = cx.device.kernel.barriers;
    if id as u32 >= declared {
        return stop(format!("barrier {id} is beyond the {declared} that the kernel declares"));
    } else if !threads.is_multiple_of(32) {
        return stop(format!("a barrier cannot count {threads} threads"));
    }
    let yes = (cx.predicate(2, true) & cx.active).count_ones();
    let block = &mut cx.cluster.blocks[cx.warp.rank];
    let generation = block.barriers[id].generation;
    let expected = (threads > 0).then_some(threads / 32);
    block.barriers[id].arrive(expected, Votes { yes, no: cx.active.count_ones() - yes }, block.live_warps)?;
    if !cx.has(Mod::ARV) {
        cx.warp.barrier_reduction = cx.step.first_of(&[Mod::AND, Mod::OR]).unwrap_or(Mod::POPC);
        cx.block(Blocked::Barrier { id, generation });
    }
    Ok(())
}

pub fn barrier_result(cx: &mut Context) -> Exec {
    let Votes { yes, no } = cx.warp.barrier_votes;
    let holds = if cx.warp.barrier_reduction == Mod::AND { no == 0 } else { yes > 0 };
    cx.set_predicate(1, u32::from(holds).wrapping_neg());
    cx.produce(|_| yes)
}

pub fn cluster_barrier(cx: &mut Context) -> Exec {
    if !cx.warp_is_whole() {
        return Ok(());
    }
    if cx.step.inst.op == Op::UCGABAR_WAIT {
        cx.block(Blocked::Cluster);
        return Ok(());
    }
    cx.warp.cluster_generation = cx.cluster.barrier.generation;
    let live_warps = cx.cluster.live_warps();
    cx.cluster.barrier.arrive(None, Votes::default(), live_warps)
}
