//! `wmma`, as loads, stores and `mma`.
//!
//! PTX leaves the layout of a fragment open. Ours is ptxas's, since programs lean on it and since objects
//! of both assemblers may be linked together. The long side of the result supplies the rows of the `mma`,
//! so that `m8n32k16` is computed transposed.

use ir::{Intrinsic, Value};

use super::fragments::{Memory, Tiling};
use super::product::{Element, Product, shape_in};
use super::{Expander, named_space};

/// A fragment of `f16` factors has this many registers, and repeats its tiles to fill them.
const HALF_FRAGMENT_REGISTERS: usize = 8;

impl Expander<'_, '_> {
    pub(super) fn wmma(&mut self, intrinsic: &Intrinsic, groups: &[&[Value]]) -> Vec<Value> {
        if let Some(product) = Product::named(intrinsic) {
            return self.multiply_fragments(product, groups);
        }
        let [rows, columns, depth] = shape_in(intrinsic).unwrap_or_default();
        let element = Element::all_in(intrinsic).next().unwrap_or(Element::F16);
        let is_swapped =
            self.is_swapped(rows, columns, matches!(element, Element::S8 | Element::U8 | Element::S32));
        let is_row_major = intrinsic.has("row");
        let (is_a, is_b) = (intrinsic.has("a"), intrinsic.has("b"));
        // The extents across and along a tile's rows, and whether memory runs along them.
        let (across, along, is_contiguous) = match (is_a, is_b) {
            (true, _) => (rows, depth, is_row_major),
            (_, true) => (columns, depth, !is_row_major),
            _ if is_swapped => (columns, rows, !is_row_major),
            _ => (rows, columns, is_row_major),
        };
        let is_store = intrinsic.has("store");
        let stride = groups.get(1 + usize::from(is_store)).map(|stride| stride[0]);
        let stride = stride.unwrap_or_else(|| self.builder.word(if is_contiguous { along } else { across }));
        let memory =
            Memory { space: named_space(intrinsic), base: groups[0][0], stride, element, is_contiguous };
        if !(is_a || is_b) {
            let tiling = Tiling { across, along, tile_length: 8, block_rows: 16 };
            return self.transfer_sums(&memory, tiling, is_store.then(|| groups[1]));
        }
        let block_rows = if is_a != is_swapped { 16 } else { 8 };
        let tiles = self
            .load_factors(&memory, Tiling { across, along, tile_length: element.per_tile_row(), block_rows });
        let count = if element == Element::F16 { HALF_FRAGMENT_REGISTERS } else { tiles.len() };
        tiles.into_iter().cycle().take(count).collect()
    }

    fn is_swapped(&self, rows: u32, columns: u32, is_integer: bool) -> bool {
        // Turing's integer product has only eight rows to begin with.
        rows < columns && !(is_integer && self.target.sm() == 75)
    }

    fn multiply_fragments(&mut self, whole: Product, groups: &[&[Value]]) -> Vec<Value> {
        let (mut whole, mut a, mut b) = (whole, groups[0], groups[1]);
        if self.is_swapped(whole.rows, whole.columns, whole.d == Element::S32) {
            whole = Product { rows: whole.columns, columns: whole.rows, a: whole.b, b: whole.a, ..whole };
            (a, b) = (b, a);
        }
        // Mixed types are summed as singles.
        let sum_type = if whole.c == whole.d { whole.d } else { Element::F32 };
        let addends = if whole.c == sum_type { groups[2].to_vec() } else { self.widen_halves(groups[2]) };
        let is_turing = self.target.sm() == 75;
        let step = Product {
            rows: if is_turing && sum_type == Element::S32 { 8 } else { whole.rows.min(16) },
            columns: 8,
            depth: if is_turing || whole.a == Element::Tf32 { whole.a.per_tile_row() } else { whole.depth },
            d: sum_type,
            c: sum_type,
            ..whole
        };

        let tile_length = whole.a.per_tile_row();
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
                    let results = self.multiply(step, &[&left, &right, &sums[places.clone()]]);
                    sums[places].copy_from_slice(&results);
                }
            }
        }
        if whole.d == sum_type { sums } else { self.narrow_to_halves(&sums) }
    }
}
