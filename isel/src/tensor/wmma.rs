//! `wmma`, as loads, stores and `mma`.
//!
//! PTX leaves the layout of a fragment open. Ours is ptxas's, since programs lean on it and since objects
//! of both assemblers may be linked together. The long side of the result supplies the rows of the `mma`,
//! so that `m8n32k16` is computed transposed.

use ir::Value;
use ir::intrinsic::{Element, Fragment, FragmentTransfer, Mma, Shape};

use super::Expander;
use super::fragments::{Memory, Tiling};
use super::mma::{Operands, per_tile_row};

/// A fragment of `f16` factors has this many registers, and repeats its tiles to fill them.
const HALF_FRAGMENT_REGISTERS: usize = 8;

impl Expander<'_, '_> {
    pub(super) fn transfer_fragment(
        &mut self,
        transfer: FragmentTransfer,
        groups: &[&[Value]],
    ) -> Vec<Value> {
        let FragmentTransfer {
            fragment,
            shape: Shape { rows, columns, depth },
            element,
            is_row_major,
            space,
        } = transfer;
        let is_swapped =
            self.is_swapped(rows, columns, matches!(element, Element::S8 | Element::U8 | Element::S32));

        // The extents across and along a tile's rows, and whether memory runs along them.
        let (across, along, is_contiguous) = match fragment {
            Fragment::A => (rows, depth, is_row_major),
            Fragment::B => (columns, depth, !is_row_major),
            Fragment::C | Fragment::D if is_swapped => (columns, rows, !is_row_major),
            Fragment::C | Fragment::D => (rows, columns, is_row_major),
        };
        let is_store = fragment == Fragment::D;
        let stride = groups.get(1 + usize::from(is_store)).map(|stride| stride[0]);
        let stride = stride.unwrap_or_else(|| self.builder.word(if is_contiguous { along } else { across }));
        let memory = Memory { space, base: groups[0][0], stride, element, is_contiguous };
        if matches!(fragment, Fragment::C | Fragment::D) {
            let tiling = Tiling { across, along, tile_length: 8, block_rows: 16 };
            return self.transfer_sums(&memory, tiling, is_store.then(|| groups[1]));
        }
        let block_rows = if (fragment == Fragment::A) != is_swapped { 16 } else { 8 };
        let tiles = self
            .load_factors(&memory, Tiling { across, along, tile_length: per_tile_row(element), block_rows });
        let count = if element == Element::F16 { HALF_FRAGMENT_REGISTERS } else { tiles.len() };
        tiles.into_iter().cycle().take(count).collect()
    }

    fn is_swapped(&self, rows: u32, columns: u32, is_integer: bool) -> bool {
        // Turing's integer MMA has only eight rows to begin with.
        rows < columns && (!is_integer || self.target.has_full_size_mma())
    }

    pub(super) fn multiply_fragments(&mut self, mut whole: Mma, operands: Operands) -> Vec<Value> {
        let Operands { mut a, mut b, c, .. } = operands;
        if self.is_swapped(whole.rows, whole.columns, whole.d == Element::S32) {
            whole = Mma { rows: whole.columns, columns: whole.rows, a: whole.b, b: whole.a, ..whole };
            (a, b) = (b, a);
        }
        // Mixed types are summed as singles.
        let sum_type = if whole.c == whole.d { whole.d } else { Element::F32 };
        let addends = if whole.c == sum_type { c.to_vec() } else { self.widen_halves(c) };
        let is_small = !self.target.has_full_size_mma();
        let step = Mma {
            rows: if is_small && sum_type == Element::S32 { 8 } else { whole.rows.min(16) },
            columns: 8,
            depth: if is_small || whole.a == Element::Tf32 { per_tile_row(whole.a) } else { whole.depth },
            d: sum_type,
            c: sum_type,
            ..whole
        };

        let tile_length = per_tile_row(whole.a);
        let a_tiling = Tiling { across: whole.rows, along: whole.depth, tile_length, block_rows: 16 };
        let b_tiling = Tiling { across: whole.columns, block_rows: 8, ..a_tiling };
        let sum_tiling = Tiling { along: whole.columns, tile_length: 8, ..a_tiling };
        let values_per_tile = if sum_type == Element::F16 { 1 } else { 2 };
        let mut sums = addends;
        for start in (0..whole.depth).step_by(step.depth as usize) {
            for column in (0..whole.columns).step_by(8) {
                for row in (0..whole.rows).step_by(step.rows as usize) {
                    let left: Vec<Value> =
                        a_tiling.within(row, step.rows, start, step.depth).map(|tile| a[tile]).collect();
                    let right: Vec<Value> =
                        b_tiling.within(column, 8, start, step.depth).map(|tile| b[tile]).collect();
                    let first = sum_tiling.index_of(row, column) * values_per_tile;
                    let places = first..first + step.rows as usize / 8 * values_per_tile;
                    let results = self.multiply(step, Operands::dense(&left, &right, &sums[places.clone()]));
                    sums[places].copy_from_slice(&results);
                }
            }
        }
        if whole.d == sum_type { sums } else { self.narrow_to_halves(&sums) }
    }
}
