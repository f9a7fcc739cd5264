//! Adds a fence or a wait wherever allocated code touches a register of a warpgroup MMA.
//!
//! An MMA takes its registers at the fence before it, not where it stands: once all four warps have
//! arrived, the first to reach the MMA starts it for all of them.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use ir::ssa::Cfg;
use ir::{Block, Pos};
use sass::{File, Flags, Function, Inst, Mod, Op, Operand, Reg, RegMask};

use super::{groups_left_by, is_wgmma, late_operands, sites};
use crate::Serialization;
use crate::emit::{self, Insertions};

/// Older commit groups are tracked as one.
const MAX_GROUPS: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Group {
    accumulators: RegMask,
    operands: RegMask,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct State {
    /// The MMAs that are not committed, then each commit group, newest first.
    groups: [Group; MAX_GROUPS + 1],
    /// Written since the last fence.
    unfenced: RegMask,
    /// Read since the last fence.
    unfenced_reads: RegMask,
}

/// The instruction that needs a register of an MMA in flight.
#[derive(Clone, Copy)]
struct Cause {
    pos: Pos,
    register: u32,
}

/// Waits for all MMAs that come early, since their cause lies where the warpgroup may be apart.
/// Each is under the place of the instruction that follows it.
type Drains = BTreeMap<usize, Cause>;

/// What has to come before an instruction.
#[derive(Clone, Copy)]
enum Remedy {
    Fence,
    Wait { cause: Cause, commits: bool },
}

impl Group {
    fn absorb(&mut self, other: Self) {
        self.accumulators |= other.accumulators;
        self.operands |= other.operands;
    }

    fn conflict(&self, inst: &Inst) -> Option<Cause> {
        if *self == Self::default() {
            return None;
        }
        let (written, read) = accesses(inst);
        // MMAs pass their accumulators on by themselves.
        let used = if is_wgmma(inst) { RegMask::general(late_operands(inst)) } else { written | read };
        let register = (used & self.accumulators | written & self.operands).first()?;
        Some(Cause { pos: inst.pos, register })
    }
}

impl State {
    fn absorb(&mut self, other: &Self) {
        self.groups.iter_mut().zip(other.groups).for_each(|(ours, theirs)| ours.absorb(theirs));
        self.unfenced |= other.unfenced;
        self.unfenced_reads |= other.unfenced_reads;
    }

    fn fence(&mut self) {
        (self.unfenced, self.unfenced_reads) = Default::default();
    }

    fn all(&self) -> Group {
        let mut all = Group::default();
        self.groups.iter().for_each(|&group| all.absorb(group));
        all
    }

    /// With `is_final` false, only the `drains` are assumed to be made, which keeps the flow monotone.
    fn run(&mut self, insts: &[Inst], drains: &Drains, is_final: bool, mut mend: impl FnMut(usize, Remedy)) {
        let mut all = self.all();
        for at in 0..=insts.len() {
            let planned = drains.get(&at).copied();
            let cause = planned.or_else(|| all.conflict(insts.get(at).filter(|_| is_final)?));
            if let Some(cause) = cause.filter(|_| all != Group::default()) {
                mend(at, Remedy::Wait { cause, commits: self.groups[0] != Group::default() });
                (self.groups, all) = Default::default();
                self.unfenced = RegMask::run(0, File::General.size());
            }
            let Some(inst) = insts.get(at) else { break };
            let (written, read) = accesses(inst);
            if is_wgmma(inst) {
                let touched = (written | read) & self.unfenced | written & self.unfenced_reads;
                if is_final && !touched.is_empty() {
                    mend(at, Remedy::Fence);
                    self.fence();
                }
                self.groups[0]
                    .absorb(Group { accumulators: written, operands: RegMask::general(late_operands(inst)) });
                if inst.has(Mod::GSB0) {
                    self.groups.rotate_right(1);
                    let oldest = std::mem::take(&mut self.groups[0]);
                    self.groups[MAX_GROUPS].absorb(oldest);
                }
                all = self.all();
            } else if inst.op == Op::WARPGROUP_ARRIVE && inst.guard().is_none() {
                self.fence();
            } else if inst.op == Op::WARPGROUP_DEPBAR && inst.guard().is_none() {
                self.groups
                    .iter_mut()
                    .skip(groups_left_by(inst) + 1)
                    .for_each(|group| *group = Group::default());
                all = self.all();
            } else {
                self.unfenced |= written;
                self.unfenced_reads |= read;
            }
        }
    }
}

/// The general registers that it writes and reads. Code beyond a call or a return may write any.
fn accesses(inst: &Inst) -> (RegMask, RegMask) {
    let written = match inst.op {
        Op::CALL | Op::RET => RegMask::run(0, File::General.size()),
        _ => RegMask::general(inst.defs().iter().copied()),
    };
    (written, RegMask::general(inst.uses().iter().copied()))
}

/// Returns the waits that had to be added.
pub fn protect(function: &mut Function) -> Vec<Serialization> {
    for inst in function.body.blocks.values_mut().flat_map(|data| &mut data.insts) {
        if inst.op == Op::WARPGROUP_DEPBAR && inst.src_count() > 1 {
            *inst =
                Inst::new(inst.op).with_mods(inst.mods.iter().copied()).with_src(inst.src(0)).at(inst.pos);
        }
    }
    let cfg = Cfg::new(&function.body);
    let mut drains = SecondaryMap::<Block, Drains>::new();
    let remedies = loop {
        let (remedies, mut is_settled) = (find_remedies(function, &cfg, &drains), true);
        for (block, list) in &remedies {
            for &(at, remedy) in list {
                let Remedy::Wait { cause, .. } = remedy else { continue };
                for (block, at) in sites::upstream(function, &cfg, *block, at) {
                    is_settled &= drains[block].insert(at, cause).is_some();
                }
            }
        }
        if is_settled {
            break remedies;
        }
    };
    let (mut causes, mut insertions) = (Vec::new(), Insertions::default());
    for (block, list) in remedies {
        let data = &mut function.body[block];
        for (at, remedy) in list {
            let pos = data.insts.get(at).map_or(data.end_pos, |inst| inst.pos);
            let Remedy::Wait { cause, commits } = remedy else {
                insertions.push(at, pos, Inst::new(Op::WARPGROUP_ARRIVE));
                continue;
            };
            causes.push(cause);
            insertions.extend(at, pos, commits.then(empty_commit).into_iter().flatten());
            insertions.push(
                at,
                pos,
                Inst::new(Op::WARPGROUP_DEPBAR).with_mods([Mod::LE, Mod::GSB0]).with_src(0),
            );
        }
        insertions.apply(&mut data.insts);
        drop_superseded_fences(&mut data.insts);
    }
    causes.into_iter().map(|cause| blame(function, cause.pos, emit::general(cause.register))).collect()
}

/// By block, what has to come before which instruction.
fn find_remedies(
    function: &Function,
    cfg: &Cfg,
    drains: &SecondaryMap<Block, Drains>,
) -> Vec<(Block, Vec<(usize, Remedy)>)> {
    let mut on_entry = SecondaryMap::<Block, State>::new();
    let mut is_stale = SecondaryMap::with_default(true);
    let (mut remedies, mut is_final) = (Vec::new(), false);
    loop {
        let mut visited = false;
        for &block in cfg.order() {
            if !std::mem::take(&mut is_stale[block]) && !is_final {
                continue;
            }
            visited = true;
            let (mut state, mut list) = (on_entry[block], Vec::new());
            state.run(&function.body[block].insts, &drains[block], is_final, |at, remedy| {
                list.push((at, remedy))
            });
            remedies.extend(is_final.then_some((block, list)));
            for &next in cfg.successors(block) {
                let mut joined = on_entry[next];
                joined.absorb(&state);
                is_stale[next] |= std::mem::replace(&mut on_entry[next], joined) != joined;
            }
        }
        if is_final {
            return remedies;
        }
        is_final = !visited;
    }
}

/// A fence is of no use if another comes before the next MMA.
fn drop_superseded_fences(insts: &mut Vec<Inst>) {
    let (mut is_kept, mut open_fence) = (vec![true; insts.len()], None);
    for (at, inst) in insts.iter().enumerate() {
        if is_wgmma(inst) || inst.op == Op::CALL {
            open_fence = None;
        } else if inst.op == Op::WARPGROUP_ARRIVE
            && inst.guard().is_none()
            && let Some(earlier) = open_fence.replace(at)
        {
            is_kept[earlier] = false;
        }
    }
    let mut is_kept = is_kept.into_iter();
    insts.retain(|_| is_kept.next() == Some(true));
}

/// Finds the MMA that uses the register and is written last before `pos`, or else first after it.
fn blame(function: &Function, pos: Pos, register: Reg) -> Serialization {
    let wgmmas = function.body.blocks.values().flat_map(|data| &data.insts).filter(|inst| is_wgmma(inst));
    let users = wgmmas.filter_map(|inst| {
        let lane_in = |regs: &[Reg]| regs.iter().position(|&reg| reg == register);
        let in_accumulator = lane_in(inst.defs());
        let lane = in_accumulator.or(lane_in(inst.src(0).regs))?;
        Some(Serialization { pos, wgmma: inst.pos, register, lane, is_accumulator: in_accumulator.is_some() })
    });
    let nearest = users.min_by_key(|user| (user.wgmma >= pos, user.wgmma.0.abs_diff(pos.0)));
    nearest.unwrap_or(Serialization { pos, wgmma: pos, register, lane: 0, is_accumulator: true })
}

/// An MMA that computes nothing and ends the commit group, after the fence that ptxas gives it.
fn empty_commit() -> [Inst; 2] {
    let inst = Inst::new(Op::HGMMA).with_mods([Mod::N8, Mod::K16, Mod::F16, Mod::GSB0]).with_dst(Reg::RZ);
    let never = Operand::from(Reg::UPT).toggled(Flags::NOT);
    let inst = inst.with_src(Operand::ABSENT).with_src(Reg::URZ).with_src(Reg::RZ).with_src(never);
    [Inst::new(Op::WARPGROUP_ARRIVE), inst]
}
