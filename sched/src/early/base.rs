//! The base order of a block, which needs few registers and which the list scheduler starts from.

use sass::File;

use super::region::Region;
use super::{chains, crossing, stores};
use crate::graph::{Graph, Lists, NodeId, reset};
use crate::lazy::{Lazy, Mode, Walk};
use crate::pressure::{Counts, GENERAL, Values, predicate_words};

/// How far the update of a loop's variable sinks to get below the last reader of the old value.
const MAX_SINK: usize = 512;

/// An order that may need fewer registers than the plain lazy one.
#[derive(Clone, Copy)]
enum Rival {
    Written,
    Lazy(Mode),
    /// A lazy order in which some arithmetic is not put off.
    Eager(fn(&Graph, &Values) -> Option<Walk>, Mode),
}

const RIVALS: [Rival; 5] = [
    Rival::Written,
    Rival::Lazy(Mode::PromptMma),
    Rival::Lazy(Mode::Thorough),
    Rival::Eager(chains::interleave, Mode::Plain),
    Rival::Eager(crossing::compute_early, Mode::Thorough),
];

#[derive(Default)]
pub struct Scratch {
    lazy: Lazy,
    rival: Vec<NodeId>,
    readers: Vec<u32>,
    places: Vec<u32>,
    has_successors: Vec<bool>,
    users: Lists<NodeId>,
}

/// What an order costs in general registers. A predicate or a uniform register too many counts as two, for its moves.
fn weight([general, predicates, uniform, _]: Counts, uniform_limit: i32) -> i32 {
    general + 2 * ((predicates - File::Predicate.size() as i32).max(0) + (uniform - uniform_limit).max(0))
}

impl Scratch {
    /// Returns the general registers that it needs. It is no use to get below `enough`, and it spills above `limit`.
    pub fn choose_base(&mut self, region: &mut Region, enough: u32, limit: u32) -> u32 {
        let Region { graph, values, base, settings, .. } = region;
        let weight = |peak| weight(peak, settings.uniform_limit);
        self.lazy.run(graph, values, Mode::Plain, base);
        let mut peak = values.walk(base, &mut self.readers, |_, _| {});
        let crowded = (enough as i32).max(values.live_in[GENERAL] + 4);
        let very_crowded = crowded.max(settings.eager_pressure.min(limit) as i32);
        let has_mma = graph.nodes.iter().any(|node| node.class.is_mma());
        for rival in RIVALS {
            match rival {
                _ if weight(peak) <= values.live_in[GENERAL] + 2 => break,
                Rival::Written => {
                    self.rival.clear();
                    self.rival.extend(0..base.len() as NodeId);
                }
                _ if weight(peak) <= crowded => break,
                Rival::Lazy(Mode::PromptMma) if !has_mma => continue,
                Rival::Lazy(mode) => self.lazy.run(graph, values, mode, &mut self.rival),
                _ if weight(peak) <= very_crowded => break,
                Rival::Eager(find_walk, mode) => match find_walk(graph, values) {
                    Some(walk) => self.lazy.run_along(graph, values, mode, walk, &mut self.rival),
                    None => continue,
                },
            }
            let rival_peak = values.walk(&self.rival, &mut self.readers, |_, _| {});
            // An eager order leaves loads less room to move up, which a few registers do not pay for.
            let needs_margin = matches!(rival, Rival::Eager(..)) && weight(peak) <= limit as i32;
            let margin = if needs_margin { weight(peak) * settings.eager_gain_percent / 100 } else { 0 };
            if weight(rival_peak) + margin < weight(peak) {
                std::mem::swap(base, &mut self.rival);
                peak = rival_peak;
            }
        }
        (peak[GENERAL] + predicate_words(peak)) as u32
    }

    pub fn gather_stores(&mut self, region: &mut Region, usable: u32) {
        if stores::gather(&region.graph, &region.base, &region.settings, &mut self.rival)
            && region.values.walk(&self.rival, &mut self.readers, |_, _| {})[GENERAL] <= usable as i32
        {
            std::mem::swap(&mut region.base, &mut self.rival);
        }
    }

    /// Lets a value die before its successor is born, where it can: otherwise they need a copy.
    pub fn add_handover_edges(&mut self, region: &mut Region) {
        let Region { graph, values, base, handovers, .. } = region;
        if handovers.is_empty() {
            return;
        }
        reset(&mut self.places, base.len(), 0);
        reset(&mut self.has_successors, base.len(), false);
        graph.edges.iter().for_each(|edge| self.has_successors[edge.from as usize] = true);
        base.iter().zip(0..).for_each(|(&node, place)| self.places[node as usize] = place);
        let reads = base.iter().flat_map(|&node| values.uses(node).iter().map(move |&value| (value, node)));
        self.users.fill(values.values.len(), reads);
        for &(value, heir) in handovers.iter() {
            let users = self.users.get(value);
            let Some(last) = users.iter().map(|&user| self.places[user as usize] as usize).max() else {
                continue;
            };
            let place = self.places[heir as usize] as usize;
            if last > place {
                if self.has_successors[heir as usize] || last - place > MAX_SINK {
                    continue;
                }
                base[place..=last].rotate_left(1);
                (place..=last).for_each(|moved| self.places[base[moved] as usize] = moved as u32);
            }
            for &user in users.iter().filter(|&&user| user != heir) {
                graph.constrain(user, heir);
                self.has_successors[user as usize] = true;
            }
        }
    }
}
