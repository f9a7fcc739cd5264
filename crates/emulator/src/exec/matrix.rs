//! Loads, stores and transposes of matrix fragments.
//!
//! A fragment is made of tiles of 8 rows. The four lanes of a quad hold one row of a tile, a word each.

use sass::Mod::{Four, MT88, Two};
use sass::Op;

use super::Context;
use super::access::Space;
use crate::fault::{Exec, stop};
use crate::lanes::{Lanes, Mask, per_lane};

pub fn require_whole_warp(cx: &Context) -> Exec {
    if cx.active == Mask::MAX { Ok(()) } else { stop("a matrix instruction needs all 32 lanes together") }
}

/// Transposes an 8 by 8 tile of 16-bit elements.
fn transposed(tile: &Lanes) -> Lanes {
    let element = |row: usize, column: usize| tile[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
    per_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}

pub fn transpose(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    cx.set_word(0, &transposed(&cx.raw(0)));
    Ok(())
}

fn tile_count(cx: &Context) -> usize {
    cx.step.first_of(&[Two, Four]).map_or(1, |count| if count == Two { 2 } else { 4 })
}

/// A row is 16 signed nibbles in memory, and as many bytes in registers.
pub fn load_nibbles(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    let (addresses, tiles) = (cx.addresses(0, Space::Shared)?, tile_count(cx));
    for index in 0..tiles {
        let mut tile = [0; 32];
        for (lane, row) in (8 * index..).zip(tile.as_chunks_mut::<4>().0) {
            let bytes = cx.bytes(Space::Shared, addresses[lane], 8, lane, false)?;
            for (word, &[low, high]) in row.iter_mut().zip(bytes.as_chunks::<2>().0) {
                *word =
                    u32::from_le_bytes([low << 4, low, high << 4, high].map(|byte| (byte as i8 >> 4) as u8));
            }
        }
        cx.set_word(index, &tile);
    }
    cx.measure(Space::Shared, &addresses, 8, Mask::MAX >> (32 - 8 * tiles));
    Ok(())
}

pub fn transfer(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    let (addresses, stores, flips) =
        (cx.addresses(0, Space::Shared)?, cx.step.inst.op == Op::STSM, cx.has(MT88));
    let orient = |tile: Lanes| if flips { transposed(&tile) } else { tile };
    let tiles = tile_count(cx);
    for index in 0..tiles {
        let mut tile = orient(cx.warp.word(&cx.step.srcs[3], index));
        for (lane, row) in (8 * index..).zip(tile.as_chunks_mut::<4>().0) {
            let bytes = cx.bytes(Space::Shared, addresses[lane], 16, lane, stores)?;
            for (word, stored) in row.iter_mut().zip(bytes.as_chunks_mut::<4>().0) {
                if stores { *stored = word.to_le_bytes() } else { *word = u32::from_le_bytes(*stored) }
            }
        }
        cx.set_word(index, &orient(tile));
    }
    cx.measure(Space::Shared, &addresses, 16, Mask::MAX >> (32 - 8 * tiles));
    Ok(())
}
