//! How much shared memory a kernel's spills may take.

use regalloc::SharedRoom;
use sass::budgets::is_warp_specialised;
use sass::occupancy::{MIN_REGISTER_LIMIT, block_threads, resident_blocks};
use sass::{Function, Op};

use crate::unit::Job;

/// `None` unless the kernel allows it, and all its shared memory and all its stack are known here.
pub(crate) fn room(job: &Job, function: &Function) -> Option<SharedRoom> {
    let Job { target, placement, register_limit, declaration, .. } = *job;
    let mut insts = function.body.blocks.values().flat_map(|data| &data.insts);
    if !declaration.spills_to_shared
        || job.settings.opt_level == 0
        || register_limit <= MIN_REGISTER_LIMIT
        || placement.has_dynamic_shared
        || function.stack_end_slot.is_some()
        || is_warp_specialised(function)
        || insts.any(|inst| inst.op == Op::INVOKE && !function.calls[inst.call_site()].is_slow_path)
    {
        return None;
    }
    let callee_registers = job.callee_registers.filter(|&count| count < register_limit)?;
    let threads = block_threads(&declaration.bounds).unwrap_or(u32::MAX).min(target.max_block_threads());
    // Half of the memory stays a cache, and the registers still decide how many blocks are resident.
    let share = (target.shared_kib_per_sm() << 9) / resident_blocks(target, register_limit, threads).max(1);
    let most = share.saturating_sub(target.shared_bytes_added_per_block()).min(PORTABLE_STATIC_BYTES);
    let taken = placement.static_shared_bytes.next_multiple_of(ALIGN);
    let start = target.reserved_shared_bytes() + taken;
    Some(SharedRoom { start, bytes: most.checked_sub(taken)?, threads, callee_registers })
}

pub(crate) const ALIGN: u32 = 4;
/// A kernel with more would have to be launched in another way.
const PORTABLE_STATIC_BYTES: u32 = 48 << 10;
