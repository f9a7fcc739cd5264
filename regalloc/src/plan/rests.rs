//! When a register had best be left alone, because an instruction near it takes long to read or write it.

use ir::Settings;
use sass::latency::Latencies;
use sass::{Function, Op};

use crate::flow::Flow;
use crate::merge::MergeSets;
use crate::operands::is_value;
use crate::ranges::Ranges;

pub struct Rests {
    /// By point: for how many instructions its results rest before it, and its sources after it.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    /// By set of one or two lanes: the point until which some instruction may still read it, even if it is not the last reader.
    pub read_until: Vec<u32>,
}

impl Rests {
    pub fn new(
        function: &Function,
        flow: &Flow,
        ranges: &Ranges,
        sets: &mut MergeSets,
        settings: &Settings,
    ) -> Self {
        let (latencies, points) = (Latencies::new(function.target), ranges.point_count as usize + 1);
        let mut rests =
            Self { before: vec![0; points], after: vec![0; points], read_until: vec![0; sets.sets.len()] };
        for &block in flow.order() {
            let settings = settings.at(function.body[block].end_pos).allocation;
            for (inst, point) in function.body[block].insts.iter().zip(ranges.start(block) + 1..) {
                let class = latencies.class(inst);
                rests.before[point as usize] = if inst.op == Op::LDL { settings.reload_lead } else { 0 };
                if class.is_mma() {
                    rests.after[point as usize] = settings.mma_read_rest;
                } else if latencies.is_decoupled(class) {
                    rests.after[point as usize] = settings.late_read_rest;
                    for &value in inst.uses().iter().filter(|&&value| is_value(value)) {
                        let set = sets.place_of(value).set as usize;
                        if sets.sets[set].lanes.len() <= 2 {
                            rests.read_until[set] = point + u32::from(settings.late_read_rest);
                        }
                    }
                }
            }
        }
        rests
    }
}
