//! Moves reloads up within their blocks, as far as registers are free.
//!
//! Where shared memory has taken most of L1, a reload takes hundreds of cycles. The second scheduling pass
//! cannot hide that, because by then the register is busy until just before its reader.

use ir::{Block, Settings};
use sass::{File, Function, Inst, Op, Reg};

use crate::flow::Flow;
use crate::operands::{extra_demand, index, is_value};
use crate::ranges::Ranges;

/// The registers that spilling leaves free for reloads in flight. Each costs one more spilled value,
/// which matters little only beside many others.
pub fn reserve(limit: u32, excess: u32, settings: &Settings) -> u32 {
    let allocation = &settings.allocation;
    (limit * allocation.reload_reserve_percent / 100).min(excess / allocation.spills_per_reserved_register)
}

/// Runs while reloads are still copies from their homes.
pub fn run(function: &mut Function, homes: &[bool], limit_in: &dyn Fn(Block) -> u32, settings: &Settings) {
    let is_home = |reg: Reg| is_value(reg) && homes[index(reg)];
    let is_reload = |inst: &Inst| inst.op == Op::COPY && is_home(inst.uses()[0]);
    let flow = Flow::new(&function.body);
    let ranges = Ranges::unlimited(function, &flow);
    let live = ranges.live_counts(function, |value| !is_home(value));
    for &block in flow.order() {
        let data = &mut function.body[block];
        if !data.insts.iter().any(is_reload) {
            continue;
        }
        let settings = settings.at(data.end_pos).allocation;
        let room = limit_in(block).saturating_sub(settings.reload_spare_registers);
        let demand = |(inst, point): (&Inst, u32)| {
            let dies = |value| ranges.dying(point).contains(&value);
            let extra = if inst.op == Op::COPY { 0 } else { extra_demand(inst, File::General, dies) };
            live[point as usize].max(live[point as usize - 1] + extra)
        };
        let mut demands: Vec<u32> = data.insts.iter().zip(ranges.start(block) + 1..).map(demand).collect();
        // Each instruction goes before the one with this index, and reloads first.
        let mut places: Vec<(usize, bool)> = (0..data.insts.len()).map(|at| (at, true)).collect();
        for (at, reload) in data.insts.iter().enumerate().filter(|(_, inst)| is_reload(inst)) {
            let width = reload.defs().len() as u32;
            for earlier in (at.saturating_sub(settings.reload_advance)..at).rev() {
                let inst = &data.insts[earlier];
                let stores_it =
                    inst.op == Op::COPY && inst.defs().iter().any(|it| reload.uses().contains(it));
                if stores_it || inst.op == Op::INVOKE || demands[earlier] + width > room {
                    break;
                }
                demands[earlier] += width;
                places[at] = (earlier, false);
            }
        }
        let mut placed: Vec<_> = places.into_iter().zip(std::mem::take(&mut data.insts)).collect();
        placed.sort_by_key(|&(place, _)| place);
        data.insts = placed.into_iter().map(|(_, inst)| inst).collect();
    }
}
