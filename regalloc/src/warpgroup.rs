//! Warpgroup matrix products, which go on using their registers until a wait retires them.
//!
//! [`reserve`] keeps those registers occupied. [`protect`] then checks the finished code on every path,
//! and adds a fence or a wait wherever the program or the allocator has touched one of them.
//!
//! An MMA takes its registers at the fence before it, not where it stands: once all four warps have
//! arrived, the first to reach the MMA starts it for all of them.

use ir::ssa::{Cfg, Incoming};
use ir::{Block, Pos};
use sass::{File, Flags, Function, Inst, Mod, Op, Operand, Reg, RegMask};

use crate::Serialization;
use crate::emit::{self, Insertions};
use crate::flow::Flow;
use crate::operands::{index, is_value, undefined, values};

/// Older commit groups are tracked as one.
const MAX_GROUPS: usize = 8;

#[inline]
pub fn is_product(inst: &Inst) -> bool {
    matches!(inst.op, Op::HGMMA | Op::IGMMA | Op::QGMMA | Op::BGMMA)
}

/// The A operand and the metadata of a sparse product.
fn late_operands(product: &Inst) -> impl Iterator<Item = Reg> {
    product.src(0).regs.iter().chain(product.src(4).regs).copied()
}

fn groups_left_by(wait: &Inst) -> usize {
    wait.src(0).imm().unwrap_or(0) as usize
}

/// By value: whether a product uses it in place, or it shares a block parameter with such a value.
/// To spill one of these would take a wait.
pub fn pinned_values(function: &Function, flow: &Flow) -> Vec<bool> {
    let mut is_pinned = vec![false; function.virtuals.count()];
    for inst in function.body.blocks.values().flat_map(|data| &data.insts).filter(|inst| is_product(inst)) {
        values(inst.defs()).chain(values(inst.uses())).for_each(|value| is_pinned[index(value)] = true);
    }
    for &block in flow.order() {
        for edge in function.body[block].terminator.edges() {
            for (&param, &arg) in function.body[edge.target].params.iter().zip(&edge.args) {
                is_pinned[index(param)] |= is_value(arg) && is_pinned[index(arg)];
            }
        }
    }
    is_pinned
}

/// Operands in flight, each with the number of commits since its product.
type InFlight = Vec<(Reg, usize)>;

/// Makes each wait read the A operands of the products that it retires. Where the product does not
/// dominate the wait, as across the end of a loop, the operands travel as block parameters.
pub fn reserve(function: &mut Function, flow: &Flow) {
    let incoming = Incoming::new(&flow.cfg);
    let place = |block: Block| block.as_u32() as usize;
    let mut arriving = vec![InFlight::new(); function.body.blocks.len()];
    // The second round follows only what came round a loop in the first.
    for is_first_round in [true, false] {
        let mut on_exit = vec![InFlight::new(); arriving.len()];
        for &block in flow.order() {
            let mut operands = std::mem::take(&mut arriving[place(block)]);
            operands.extend(flow.dominators.parent(block).iter().flat_map(|&parent| &on_exit[place(parent)]));
            retire(&mut function.body[block].insts, &mut operands, is_first_round);
            on_exit[place(block)] = operands;
            for (edge, &next) in (0..).zip(flow.cfg.successors(block)) {
                let Some(parent) = flow.dominators.parent(next) else { continue };
                let is_inherited =
                    |value: Reg| on_exit[place(parent)].iter().any(|operand| operand.0 == value);
                let is_followed = is_first_round || flow.comes_before(block, next);
                for &(value, commits) in
                    on_exit[place(block)].iter().filter(|it| is_followed && !is_inherited(it.0))
                {
                    let param = function.virtuals.fresh(File::General);
                    function.body[next].params.push(param);
                    arriving[place(next)].push((param, commits));
                    for &(from, at) in incoming.of(next) {
                        let arg = if (from, at) == (block, edge) { value } else { undefined(File::General) };
                        function.body[from].terminator.edges_mut()[at as usize].args.push(arg);
                    }
                }
            }
        }
    }
}

fn retire(insts: &mut [Inst], operands: &mut InFlight, adds_operands: bool) {
    for inst in insts {
        if is_product(inst) {
            for value in late_operands(inst).filter(|&value| adds_operands && is_value(value)) {
                operands.retain(|operand| operand.0 != value);
                operands.push((value, 0));
            }
            operands.iter_mut().for_each(|(_, commits)| *commits += usize::from(inst.has(Mod::GSB0)));
        } else if inst.op == Op::WARPGROUP_DEPBAR && inst.guard().is_none() {
            let left = groups_left_by(inst);
            for (value, _) in operands.extract_if(.., |&mut (_, commits)| commits > left || left == 0) {
                inst.push_src(Operand::from(value).borrowed());
            }
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Group {
    accumulators: RegMask,
    operands: RegMask,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct State {
    /// The products that are not committed, then each commit group, newest first.
    groups: [Group; MAX_GROUPS + 1],
    /// Written since the last fence.
    unfenced: RegMask,
    /// Read since the last fence.
    unfenced_reads: RegMask,
}

/// What has to come before an instruction.
enum Remedy {
    Fence,
    Wait { register: u32, commits: bool },
}

impl Group {
    fn absorb(&mut self, other: Self) {
        self.accumulators |= other.accumulators;
        self.operands |= other.operands;
    }
}

fn general_mask(regs: impl IntoIterator<Item = Reg>) -> RegMask {
    let mut mask = RegMask::EMPTY;
    regs.into_iter()
        .filter(|reg| reg.file() == File::General && !reg.is_constant())
        .for_each(|reg| mask.insert(reg.number()));
    mask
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

    /// With `is_final` false, nothing is assumed to be mended, which keeps the flow monotone.
    fn run(&mut self, insts: &[Inst], is_final: bool, mut mend: impl FnMut(usize, Remedy)) {
        let mut all = self.all();
        for (at, inst) in insts.iter().enumerate() {
            let written = if inst.op == Op::CALL {
                RegMask::run(0, File::General.size())
            } else {
                general_mask(inst.defs().iter().copied())
            };
            let read = general_mask(inst.uses().iter().copied());
            if is_final && all != Group::default() {
                let touched = match is_product(inst) {
                    true => general_mask(late_operands(inst)) & all.accumulators | written & all.operands,
                    false => (written | read) & all.accumulators | written & all.operands,
                };
                if let Some(register) = touched.first() {
                    mend(at, Remedy::Wait { register, commits: self.groups[0] != Group::default() });
                    (self.groups, all) = Default::default();
                    self.unfenced = RegMask::run(0, File::General.size());
                }
            }
            if is_product(inst) {
                let touched = (written | read) & self.unfenced | written & self.unfenced_reads;
                if is_final && !touched.is_empty() {
                    mend(at, Remedy::Fence);
                    self.fence();
                }
                self.groups[0]
                    .absorb(Group { accumulators: written, operands: general_mask(late_operands(inst)) });
                if inst.has(Mod::GSB0) {
                    self.groups.rotate_right(1);
                    let oldest = std::mem::take(&mut self.groups[0]);
                    self.groups[MAX_GROUPS].absorb(oldest);
                }
                all = self.all();
            } else if inst.op == Op::WARPGROUP_ARRIVE {
                self.fence();
            } else if inst.op == Op::WARPGROUP_DEPBAR {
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

/// Returns the waits that had to be added.
pub fn protect(function: &mut Function) -> Vec<Serialization> {
    for inst in function.body.blocks.values_mut().flat_map(|data| &mut data.insts) {
        if inst.op == Op::WARPGROUP_DEPBAR && inst.src_count() > 1 {
            *inst =
                Inst::new(inst.op).with_mods(inst.mods.iter().copied()).with_src(inst.src(0)).at(inst.pos);
        }
    }
    let cfg = Cfg::new(&function.body);
    let mut on_entry = vec![State::default(); function.body.blocks.len()];
    let mut is_stale = vec![true; on_entry.len()];
    let place = |block: Block| block.as_u32() as usize;
    let (mut serialized, mut insertions) = (Vec::new(), Insertions::default());
    let mut is_final = false;
    loop {
        let mut visited = false;
        for &block in cfg.order() {
            if !std::mem::take(&mut is_stale[place(block)]) && !is_final {
                continue;
            }
            visited = true;
            let (mut state, insts) = (on_entry[place(block)], &mut function.body[block].insts);
            state.run(insts, is_final, |at, remedy| {
                let pos = insts[at].pos;
                let Remedy::Wait { register, commits } = remedy else {
                    return insertions.push(at, pos, Inst::new(Op::WARPGROUP_ARRIVE));
                };
                serialized.push((pos, emit::general(register)));
                insertions.extend(at, pos, commits.then(empty_commit).into_iter().flatten());
                insertions.push(
                    at,
                    pos,
                    Inst::new(Op::WARPGROUP_DEPBAR).with_mods([Mod::LE, Mod::GSB0]).with_src(0),
                );
            });
            insertions.apply(insts);
            for &next in cfg.successors(block) {
                let mut joined = on_entry[place(next)];
                joined.absorb(&state);
                is_stale[place(next)] |= std::mem::replace(&mut on_entry[place(next)], joined) != joined;
            }
        }
        if is_final {
            function.body.blocks.values_mut().for_each(|data| drop_superseded_fences(&mut data.insts));
            return serialized.into_iter().map(|(pos, register)| blame(function, pos, register)).collect();
        }
        is_final = !visited;
    }
}

/// A fence is of no use if another comes before the next product.
fn drop_superseded_fences(insts: &mut Vec<Inst>) {
    let (mut is_kept, mut open_fence) = (vec![true; insts.len()], None);
    for (at, inst) in insts.iter().enumerate() {
        if is_product(inst) || inst.op == Op::CALL {
            open_fence = None;
        } else if inst.op == Op::WARPGROUP_ARRIVE
            && let Some(earlier) = open_fence.replace(at)
        {
            is_kept[earlier] = false;
        }
    }
    let mut is_kept = is_kept.into_iter();
    insts.retain(|_| is_kept.next() == Some(true));
}

/// Finds the product that uses the register and is written last before `pos`, or else first after it.
fn blame(function: &Function, pos: Pos, register: Reg) -> Serialization {
    let products = function.body.blocks.values().flat_map(|data| &data.insts).filter(|inst| is_product(inst));
    let users = products.filter_map(|inst| {
        let lane_in = |regs: &[Reg]| regs.iter().position(|&reg| reg == register);
        let in_accumulator = lane_in(inst.defs());
        let lane = in_accumulator.or(lane_in(inst.src(0).regs))?;
        Some(Serialization {
            pos,
            product: inst.pos,
            register,
            lane,
            is_accumulator: in_accumulator.is_some(),
        })
    });
    let nearest = users.min_by_key(|user| (user.product >= pos, user.product.0.abs_diff(pos.0)));
    nearest.unwrap_or(Serialization { pos, product: pos, register, lane: 0, is_accumulator: true })
}

/// A product that computes nothing and ends the commit group, after the fence that ptxas gives it.
fn empty_commit() -> [Inst; 2] {
    let inst = Inst::new(Op::HGMMA).with_mods([Mod::N8, Mod::K16, Mod::F16, Mod::GSB0]).with_dst(Reg::RZ);
    let never = Operand::from(Reg::UPT).toggled(Flags::NOT);
    let inst = inst.with_src(Operand::ABSENT).with_src(Reg::URZ).with_src(Reg::RZ).with_src(never);
    [Inst::new(Op::WARPGROUP_ARRIVE), inst]
}
