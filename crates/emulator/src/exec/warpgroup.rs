//! What four warps do together on sm_90a: `wgmma` and `setmaxnreg`.
//!
//! An MMA reads shared memory when it is issued, but its registers only when it is awaited. So code that
//! touches them in between gets wrong results. On the GPU another warp can start it as soon as this one has
//! arrived, so an access between the arrival and the MMA is a race, and stops the run.

use sass::Mod;

use super::Context;
use super::access::Space;
use super::matrix::require_whole_warp;
use super::mma::{Arithmetic, Factors, sparse_positions};
use crate::fault::{Exec, stop};
use crate::float::Term;
use crate::memory::WINDOW_BYTES;
use crate::warp::Blocked;
use crate::wgmma::PendingMma;

/// The depth of every dense MMA.
const ROW_BITS: usize = 256;

/// Within each eight rows of 128 bytes, the 16-byte pieces of a `width`-byte line are permuted.
pub fn swizzled(address: usize, width: usize) -> usize {
    address ^ (address >> 3 & (width - 16))
}

/// The rows of A (0), or the columns of B (1), that a descriptor points to.
fn described(
    cx: &mut Context,
    factor: usize,
    descriptor: u64,
    lines: std::ops::Range<usize>,
) -> Exec<Vec<Term>> {
    let (arithmetic, sparse_rows) = (Arithmetic::of(cx), cx.has(Mod::SP) && factor == 1);
    let (bits, line_bits) = (arithmetic.factor_bits(), ROW_BITS << u32::from(sparse_rows));
    let [start, leading, stride] = [0, 16, 32].map(|at| (descriptor >> at & 0x3fff) as usize * 16);
    let width = [16, 128, 64, 32][(descriptor >> 62) as usize];
    let (negated, transposed) =
        (cx.has([Mod::NegA, Mod::NegB][factor]), cx.has([Mod::TransposeA, Mod::TransposeB][factor]));
    // At -O0 ptxas commits an empty group with this one MMA, of the reserved first KiB, and drops the result.
    let only_commits = cx.has(Mod::F16) && cx.step.dsts[0].words() == 2 && cx.predicate(3, true) == 0;
    let mut terms = Vec::new();
    for (line, inner) in lines.flat_map(|line| (0..line_bits / bits).map(move |inner| (line, inner))) {
        let byte = inner * bits / 8;
        let offset = match (transposed, width) {
            (false, _) => line / 8 * stride + line % 8 * width + byte / width * leading + byte % width,
            (true, 16) => line / 8 * stride + line % 8 * 2 + inner % 8 * 16 + inner / 8 * leading,
            (true, _) => {
                line * 2 / width * leading + line * 2 % width + inner % 8 * width + inner / 8 * stride
            }
        };
        let address = cx.warp.rank as u64 * WINDOW_BYTES + swizzled(start + offset, width) as u64;
        let bytes = match start {
            0 if only_commits => &mut [0xff; 4][..bits.div_ceil(8)],
            _ => cx.bytes(Space::Shared, address, bits.div_ceil(8), 0, false)?,
        };
        let packed = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        terms.push(arithmetic.term(factor, packed >> (inner * bits % 8), negated));
    }
    Ok(terms)
}

pub fn issue(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    let (warp, descriptors) = (cx.warp.first_thread as usize / 32, cx.step.srcs[1]);
    let group = cx.cluster.blocks[cx.warp.rank].committed_groups[warp];
    // An empty group is committed by an MMA that writes nothing.
    if cx.step.dsts[0].words() > 0 {
        let pair = |first| {
            u64::from(cx.warp.word(&descriptors, first)[0])
                | u64::from(cx.warp.word(&descriptors, first + 1)[0]) << 32
        };
        let (left, right) = (pair(0), pair(descriptors.words().saturating_sub(2)));
        share_descriptor(cx, warp, right)?;
        let columns = cx.step.inst.mods.iter().find_map(|modifier| modifier.columns()).unwrap_or(8) as usize;
        let rows = warp % 4 * 16..warp % 4 * 16 + 16;
        let left = cx.step.srcs[0].is_absent().then(|| described(cx, 0, left, rows)).transpose()?;
        let (right, adds) = (described(cx, 1, right, 0..columns)?, cx.predicate(3, true) != 0);
        cx.warp.pending_mmas.push_back(PendingMma { at: cx.path.at, group, adds, left, right });
    }
    cx.cluster.blocks[cx.warp.rank].committed_groups[warp] += u64::from(cx.step.has(Mod::GSB0));
    Ok(())
}

/// The GPU reads B once for the warpgroup, by the descriptor of one of its warps.
fn share_descriptor(cx: &mut Context, warp: usize, descriptor: u64) -> Exec {
    let block = &mut cx.cluster.blocks[cx.warp.rank];
    block.issued_mmas[warp] += 1;
    let key = (warp / 4, block.issued_mmas[warp]);
    let first = *block.mma_descriptors.entry(key).or_insert(descriptor);
    if block.issued_mmas[warp / 4 * 4..][..4].iter().all(|&issued| issued >= key.1) {
        block.mma_descriptors.remove(&key);
    }
    if first == descriptor {
        Ok(())
    } else {
        stop("the warps of a warpgroup give different descriptors for B")
    }
}

pub fn await_groups(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    let committed = cx.cluster.blocks[cx.warp.rank].committed_groups[cx.warp.first_thread as usize / 32];
    let (complete, own_step) = (committed.saturating_sub(cx.step.srcs[0].value().into()), cx.step);
    while let Some(mma) = cx.warp.pending_mmas.pop_front_if(|mma| mma.group < complete) {
        cx.step = cx.program.step(mma.at)?;
        let arithmetic = Arithmetic::of(cx);
        let (stored, is_sparse) = (ROW_BITS / arithmetic.factor_bits(), cx.has(Mod::SP));
        let factors = Factors {
            rows: 16,
            columns: (mma.right.len() / stored) >> u32::from(is_sparse),
            left: mma.left.unwrap_or_else(|| arithmetic.fragment(cx, 0, 16, stored)),
            right: mma.right,
            positions: is_sparse.then(|| sparse_positions(cx, arithmetic.factor_bits(), stored)),
        };
        factors.multiply(cx, arithmetic, mma.adds);
    }
    cx.step = own_step;
    cx.block(Blocked::Warpgroup { groups: complete });
    Ok(())
}

pub fn set_register_count(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    let (old, new) = (cx.warp.registers, cx.step.srcs[0].value());
    // Registers are handed out by eights, so a kernel that declares 255 starts with 256.
    let owned = old.next_multiple_of(8);
    if !cx.device.kernel.reconfigures_registers
        || new > 256
        || (new != owned && (new > owned) == cx.has(Mod::DEALLOC))
    {
        return stop(format!("the warp cannot go from {old} to {new} registers this way"));
    }
    let spare = &mut cx.cluster.blocks[cx.warp.rank].spare_registers;
    let left = (*spare + owned).checked_sub(new);
    if let Some(left) = left {
        (*spare, cx.warp.registers) = (left, new);
        cx.warp.forget_registers_from(old.min(new), &mut cx.device.random);
    }
    cx.set_predicate(0, u32::from(left.is_some()).wrapping_neg());
    Ok(())
}
