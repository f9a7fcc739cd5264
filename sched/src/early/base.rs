//! The base order of a block, which needs few registers and which the list scheduler starts from.

use sass::File;

use super::region::Region;
use super::stores;
use crate::graph::{Lists, NodeId, reset};
use crate::lazy::{Lazy, Mode};
use crate::pressure::{Counts, GENERAL, predicate_words};

/// How far the update of a loop's variable sinks to get below the last reader of the old value.
const MAX_SINK: usize = 512;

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
    /// Returns the general registers that it needs. It is no use to get below `enough`.
    pub fn choose_base(&mut self, region: &mut Region, enough: u32) -> u32 {
        let Region { graph, values, base, settings, .. } = region;
        let weight = |peak| weight(peak, settings.uniform_limit);
        self.lazy.run(graph, values, Mode::Plain, base);
        let mut peak = values.walk(base, &mut self.readers, |_, _| {});
        let has_mma = graph.nodes.iter().any(|node| node.class.is_mma());
        for mode in [None, Some(Mode::PromptMma), Some(Mode::Thorough)] {
            let is_crowded = weight(peak) > (enough as i32).max(values.live_in[GENERAL] + 4);
            match mode {
                _ if weight(peak) <= values.live_in[GENERAL] + 2 => break,
                None => {
                    self.rival.clear();
                    self.rival.extend(0..base.len() as NodeId);
                }
                Some(_) if !is_crowded => break,
                Some(Mode::PromptMma) if !has_mma => continue,
                Some(mode) => self.lazy.run(graph, values, mode, &mut self.rival),
            }
            let rival_peak = values.walk(&self.rival, &mut self.readers, |_, _| {});
            if weight(rival_peak) < weight(peak) {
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
