//! Warpgroup MMAs, which go on using their registers until a wait retires them.
//!
//! [`reserve`] keeps those registers occupied. [`protect`] then checks the finished code on every path,
//! and adds a fence or a wait wherever the program or the allocator has touched one of them.

mod protect;
mod sites;

use ir::Block;
use ir::ssa::Incoming;
use sass::{Family, File, Function, Inst, Mod, Op, Operand, Reg, Src};

pub use self::protect::protect;
use crate::flow::Flow;
use crate::operands::{index, is_value, undefined, values};

#[inline]
fn is_wgmma(inst: &Inst) -> bool {
    inst.op.is(Family::WARPGROUP_MMA)
}

pub fn is_used(function: &Function) -> bool {
    function.target.has_warpgroup_mma()
        && function.body.blocks.values().flat_map(|data| &data.insts).any(is_wgmma)
}

/// The A operand and the metadata of a sparse MMA.
fn late_operands(wgmma: &Inst) -> impl Iterator<Item = Reg> {
    wgmma.src(Src::A).regs.iter().chain(wgmma.src(Src::Metadata).regs).copied()
}

fn groups_left_by(wait: &Inst) -> usize {
    wait.immediate(Src::Count) as usize
}

/// By value: whether an MMA uses it in place, or it shares a block parameter with such a value.
/// To spill one of these would take a wait.
pub fn pinned_values(function: &Function, flow: &Flow) -> Vec<bool> {
    let mut is_pinned = vec![false; function.virtuals.count()];
    for inst in function.body.blocks.values().flat_map(|data| &data.insts).filter(|inst| is_wgmma(inst)) {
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

/// Operands in flight, each with the number of commits since its MMA.
type InFlight = Vec<(Reg, usize)>;

/// Makes each wait read the A operands of the MMAs that it retires. Where the MMA does not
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
        if is_wgmma(inst) {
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
