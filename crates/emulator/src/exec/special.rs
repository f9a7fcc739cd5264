//! The special registers.

use sass::SpecialReg;

use super::Context;
use crate::block::coordinates;
use crate::device::SM_COUNT;
use crate::fault::{Exec, stop};
use crate::lanes::per_lane;
use crate::memory::{LOCAL_WINDOW, SHARED_WINDOW, STACK_TOP};
use crate::operand::Source;

/// Coarse enough that a timed wait ends soon.
const TICKS_PER_INSTRUCTION: u64 = 16;

pub fn read(cx: &mut Context) -> Exec {
    let Source::Special(register) = cx.step.srcs[0].source else { return cx.produce_pair(&[0; 32]) };
    let (block, first_thread) = (cx.cluster.blocks[cx.warp.rank].id, u64::from(cx.warp.first_thread));
    let thread = |axis: usize| {
        per_lane(|lane| coordinates(first_thread + lane as u64, cx.device.launch.block)[axis].into())
    };
    let (clock, multiprocessor) = (cx.device.issued * TICKS_PER_INSTRUCTION, u64::from(block[0] % SM_COUNT));
    let values = match register {
        SpecialReg::ZERO => [0; 32],
        _ if (SpecialReg::PM0.0..=SpecialReg::PM7_HIGH.0).contains(&register.0) => [0; 32],
        SpecialReg::LOCAL_HIGH_OFFSET => [(STACK_TOP - cx.device.stack_bytes).into(); 32],
        SpecialReg::LOCAL_WINDOW_HIGH => [LOCAL_WINDOW >> 32; 32],
        SpecialReg::LANE_ID => per_lane(|lane| lane as u64),
        SpecialReg::TID_X => thread(0),
        SpecialReg::TID_Y => thread(1),
        SpecialReg::TID_Z => thread(2),
        SpecialReg::CTAID_X => [block[0].into(); 32],
        SpecialReg::CTAID_Y => [block[1].into(); 32],
        SpecialReg::CTAID_Z => [block[2].into(); 32],
        SpecialReg::EQ_MASK => per_lane(|lane| 1 << lane),
        SpecialReg::LT_MASK => per_lane(|lane| (1 << lane) - 1),
        SpecialReg::LE_MASK => per_lane(|lane| (2 << lane) - 1),
        SpecialReg::GT_MASK => per_lane(|lane| !1 << lane),
        SpecialReg::GE_MASK => per_lane(|lane| !0 << lane),
        SpecialReg::CLUSTER_CTA_ID => [cx.warp.rank as u64; 32],
        SpecialReg::SHARED_WINDOW_HIGH => [SHARED_WINDOW >> 32; 32],
        SpecialReg::SHARED_SIZE => [cx.device.shared_bytes.next_multiple_of(128).into(); 32],
        SpecialReg::VIRTUAL_SM_ID => [multiprocessor; 32],
        SpecialReg::VIRT_CONFIG => [(cx.device.target.max_warps_per_sm() << 8 | 32).into(); 32],
        SpecialReg::VIRT_ID => per_lane(|lane| multiprocessor << 20 | (first_thread / 32) << 8 | lane as u64),
        SpecialReg::CLOCK_LOW | SpecialReg::GLOBAL_TIMER_LOW => [clock; 32],
        SpecialReg::CLOCK_HIGH | SpecialReg::GLOBAL_TIMER_HIGH => [clock >> 32; 32],
        _ => return stop(format!("the emulator does not know special register {:#x}", register.0)),
    };
    cx.produce_pair(&values)
}
