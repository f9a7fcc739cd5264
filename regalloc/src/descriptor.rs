//! The memory descriptor of a device function, which stays in one pair of uniform registers.
//!
//! Our own code puts nothing else there. Foreign code does, and it may run on another path of the warp whenever
//! this one pauses.

use ir::{Block, Effects};
use sass::latency::Class;
use sass::{File, Function, Inst, Operand, Reg, Target, abi};

use crate::emit;

pub fn load(target: Target) -> Option<Inst> {
    let descriptor = Operand::constant(0, target.descriptor_offset()? as i32);
    Some(emit::load_constant(&emit::pair(File::Uniform, abi::DESCRIPTOR), descriptor))
}

/// Loads it again for the first access after each place where another path may have run.
pub fn reload_after_pauses(function: &mut Function) {
    let Some(load) = load(function.target) else { return };
    let first = Reg::physical(File::Uniform, abi::DESCRIPTOR);
    for (block, data) in function.body.blocks.iter_mut() {
        let (mut is_loaded, old) = (block == Block::ENTRY, std::mem::take(&mut data.insts));
        for inst in old {
            if inst.uses().contains(&first) && !std::mem::replace(&mut is_loaded, true) {
                data.insts.push(load.clone().at(inst.pos));
            }
            let may_pause = inst.op.info().class == Class::Control || inst.effects().contains(Effects::FENCE);
            is_loaded = !may_pause && (is_loaded || inst.defs().contains(&first));
            data.insts.push(inst);
        }
    }
}
