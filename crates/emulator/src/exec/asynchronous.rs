//! Asynchronous copies. One lands as late as it may, so that a missing wait reads stale data.

use sass::Mod;

use super::Context;
use super::access::Space;
use crate::fault::Exec;
use crate::lanes::{bit, lanes};
use crate::memory::WINDOW_BYTES;
use crate::warp::AsyncCopy;

pub fn start_copy(cx: &mut Context) -> Exec {
    let (targets, sources) = (cx.addresses(0, Space::Shared)?, cx.addresses(3, Space::Global)?);
    let (size, reading) = (cx.width().bytes, cx.predicate(7, true));
    for lane in lanes(cx.active) {
        cx.bytes(Space::Shared, targets[lane], size, lane, true)?;
        let mut copy = AsyncCopy { offset: (targets[lane] % WINDOW_BYTES) as usize, size, bytes: [0; 16] };
        // With `.ZFILL` the low bits of the address count the bytes at the end that are not read.
        let unread = if cx.has(Mod::ZFILL) { sources[lane] as usize % size } else { 0 };
        if bit(reading, lane) && unread == 0 {
            copy.bytes[..size].copy_from_slice(cx.bytes(Space::Global, sources[lane], size, lane, false)?);
        } else if bit(reading, lane) {
            for (byte, address) in copy.bytes[..size - unread].iter_mut().zip(sources[lane] - unread as u64..)
            {
                *byte = cx.bytes(Space::Global, address, 1, lane, false)?[0];
            }
        }
        cx.warp.open_copies.push(copy);
    }
    cx.measure(Space::Global, &sources, size, cx.active & reading);
    Ok(())
}

pub fn commit_copies(cx: &mut Context) -> Exec {
    let group = std::mem::take(&mut cx.warp.open_copies);
    cx.warp.committed_copies.push_back(group);
    cx.warp.copy_scoreboards |= cx.step.inst.control.write_scoreboard.map_or(0, |scoreboard| 1 << scoreboard);
    Ok(())
}

pub fn await_copies(cx: &mut Context) -> Exec {
    let [scoreboard, allowed, drained] = [0, 1, 2].map(|source| cx.step.srcs[source].value());
    let counting = u32::from(cx.warp.copy_scoreboards);
    if drained & counting != 0 {
        land_copies(cx, 0);
    } else if bit(counting, scoreboard as usize % 8) {
        land_copies(cx, allowed as usize);
    }
    Ok(())
}

/// Completes all but the newest `pending` groups.
pub fn land_copies(cx: &mut Context, pending: usize) {
    let (groups, shared) = (&mut cx.warp.committed_copies, &mut cx.cluster.blocks[cx.warp.rank].shared);
    for copy in groups.drain(..groups.len().saturating_sub(pending)).flatten() {
        shared[copy.offset..][..copy.size].copy_from_slice(&copy.bytes[..copy.size]);
    }
}
