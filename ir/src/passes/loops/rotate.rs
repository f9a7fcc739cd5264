//! Moves the test of a `while` loop to its end, by giving the back edge a copy of the header. Each iteration
//! then takes one branch instead of two, and a body of one block can be unrolled and scheduled as a whole.

use super::copier::Copier;
use super::{Nest, Simple};
use crate::passes::cost::total_cost;
use crate::ssa::{Instruction, Terminator};
use crate::{Effects, Function, Settings, Value};

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, settings: &Settings) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let is_top_tested = |found: &Simple| {
        let header = &function.body[found.blocks[0]];
        let Terminator::Branch(_, edges) = &header.terminator else { return false };
        let mut staying = edges.iter().filter(|edge| nest.loops.contains(found.id, edge.target));
        matches!((staying.next(), staying.next()), (Some(body), None) if nest.incoming.of(body.target).len() == 1)
            && (matches!(function.body[found.latch.0].terminator, Terminator::Jump(_))
                || tests_can_merge(function, found, settings))
            && total_cost(&header.insts, &function.values)
                <= found.settings(function, settings).rotation_limit
            && header
                .insts
                .iter()
                .all(|inst| !inst.effects().intersects(Effects::CONVERGENT | Effects::ORDERED))
    };
    let chosen: Vec<_> = nest.simple_loops().filter(is_top_tested).collect();
    if chosen.is_empty() {
        return false;
    }
    let mut copier = Copier::new(function, chosen.iter().map(|found| &found.blocks[..1]));
    for found in &chosen {
        let copy = copier.copy(function, &found.blocks[..1]);
        found.latch.redirect(function, copy);
        function.body[copy].no_unroll = std::mem::take(&mut function.body[found.blocks[0]].no_unroll);
    }
    copier.finish(function);
    true
}

/// Whether the loop also tests at its end, and both tests leave with the same values, so that if-conversion will
/// make one branch of them.
fn tests_can_merge(function: &Function, found: &Simple, settings: &Settings) -> bool {
    let &[header, latch] = found.blocks else { return false };
    let (data, settings) = (&function.body[header], found.settings(function, settings));
    let Terminator::Branch(_, edges) = &function.body[latch].terminator else { return false };
    let (back, out) = (&edges[found.latch.1], &edges[1 - found.latch.1]);
    let in_next =
        |value: &Value| data.params.iter().position(|it| it == value).map_or(*value, |at| back.args[at]);
    let mut exits = data.terminator.edges().iter().filter(|edge| edge.target == out.target);
    latch == found.latch.0
        && exits.any(|edge| edge.args.iter().map(in_next).eq(out.args.iter().copied()))
        && data.insts.iter().all(|inst| inst.effects().is_empty())
        && total_cost(&data.insts, &function.values)
            <= settings.if_conversion_limit * settings.if_conversion_join_percent / 100
}
