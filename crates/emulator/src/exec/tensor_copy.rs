//! Copies between a box of a tensor in global memory and shared memory. They complete at once.
//!
//! NVIDIA does not document the tensor map. These fields were read off maps that its driver made.

use sass::{Mod, Op};

use super::Context;
use super::access::Space;
use super::warpgroup::swizzled;
use crate::fault::{Exec, stop};

pub const DIMENSIONS: &[Mod] = &[Mod::Dim1, Mod::Dim2, Mod::Dim3, Mod::Dim4, Mod::Dim5];

const MAX_BOX_BYTES: usize = 256 << 10;

struct TensorMap {
    base: u64,
    element_bytes: usize,
    /// In bytes, and the others in elements; the fastest dimension first.
    strides: [u64; 5],
    sizes: [i64; 5],
    box_sizes: [usize; 5],
    swizzle_width: usize,
    rounds_to_tf32: bool,
}

impl TensorMap {
    fn parse(bytes: &[u8], dimensions: usize) -> Exec<Self> {
        let words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let field =
            |word: usize, start: usize, bits: u32| (words[word] >> start & ((1 << bits) - 1)) as usize;
        let is_plain =
            field(2, 0, 4) == 0 && field(2, 11, 2) == 0 && field(2, 15, 1) == 0 && field(13, 0, 15) == 0;
        let element_bytes = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2].get(field(2, 7, 4)).filter(|_| is_plain);
        let Some(&element_bytes) = element_bytes.filter(|_| field(2, 4, 3) + 1 == dimensions) else {
            return stop(format!(
                "the emulator takes only a tiled tensor map of {dimensions} dimensions with unit steps and zero fill"
            ));
        };
        Ok(Self {
            base: u64::from(words[0]) | u64::from(words[1]) << 32,
            element_bytes,
            strides: std::array::from_fn(|axis| match axis {
                0 => element_bytes as u64,
                _ => (u64::from(words[2 + axis]) | (field(7, 4 * axis - 4, 4) as u64) << 32) * 16,
            }),
            sizes: std::array::from_fn(|axis| i64::from(words[8 + axis]) + 1),
            box_sizes: std::array::from_fn(|axis| usize::from(bytes[55 + axis]) + 1),
            swizzle_width: 16 << field(2, 13, 2),
            rounds_to_tf32: field(2, 16, 1) != 0,
        })
    }

    /// Where element `index` of the box at `corner` is, unless it is outside the tensor.
    fn address(&self, corner: &[i32], mut index: usize) -> Option<u64> {
        corner.iter().enumerate().try_fold(self.base, |address, (axis, &start)| {
            let position = i64::from(start) + (index % self.box_sizes[axis]) as i64;
            index /= self.box_sizes[axis];
            (0..self.sizes[axis])
                .contains(&position)
                .then(|| address.wrapping_add((position as u64).wrapping_mul(self.strides[axis])))
        })
    }
}

pub fn copy(cx: &mut Context) -> Exec {
    let (lane, loads) = (cx.first_lane(), cx.step.inst.op == Op::UTMALDG);
    let dimensions = 1 + DIMENSIONS.iter().position(|&count| cx.has(count)).unwrap_or(0);
    let word = |index: usize| cx.warp.word(&cx.step.srcs[0], index)[0];
    let corner: Vec<i32> = (0..dimensions).map(|axis| word(1 + usize::from(loads) + axis) as i32).collect();
    let places = cx.destinations(word(0).into(), word(1).into(), cx.scalar(2) >> 16);
    let map = TensorMap::parse(cx.bytes(Space::Global, cx.raw_pair(1)[0], 64, lane, false)?, dimensions)?;
    let (size, count) = (map.element_bytes, map.box_sizes[..dimensions].iter().product::<usize>());
    if size * count > MAX_BOX_BYTES {
        return stop("the tensor map's box does not fit shared memory");
    }
    for [start, barrier] in places {
        for index in 0..count {
            let (shared, mut element) =
                (swizzled(start as usize + index * size, map.swizzle_width) as u64, [0; 8]);
            let (global, shared) = (
                map.address(&corner, index).map(|address| (Space::Global, address)),
                Some((Space::Cluster, shared)),
            );
            let (source, target) = if loads { (global, shared) } else { (shared, global) };
            if let Some((space, address)) = source {
                element[..size].copy_from_slice(cx.bytes(space, address, size, lane, false)?);
            }
            if loads && map.rounds_to_tf32 {
                let bits = u64::from_le_bytes(element);
                element = (bits.wrapping_add(0xfff + (bits >> 13 & 1)) & !0x1fff).to_le_bytes();
            }
            if let Some((space, address)) = target {
                cx.bytes(space, address, size, lane, true)?.copy_from_slice(&element[..size]);
            }
        }
        if loads {
            cx.report_bytes(barrier, lane, (size * count) as u32)?;
        }
    }
    Ok(())
}
