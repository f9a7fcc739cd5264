//! Which registers of one file are taken at which points.

use sass::RegMask;

use crate::operands::alignment;
use crate::ranges::{Span, Spans};

/// One bit for each register and point. A row holds 64 points of every register.
#[derive(Clone)]
pub struct Board {
    words: Vec<u64>,
    width: usize,
}

/// The bits that a set covers when its first lane is register 0.
#[derive(Default)]
pub struct Shape {
    cells: Vec<(u32, u64)>,
    pub lanes: u32,
    pub align: u32,
}

impl Board {
    /// Registers that are not `allowed` are always taken.
    pub fn new(point_count: u32, allowed: RegMask) -> Self {
        let row: Vec<u64> =
            (0..allowed.end()).map(|reg| if allowed.contains(reg) { 0 } else { u64::MAX }).collect();
        Self { words: row.repeat(point_count as usize / 64 + 1), width: row.len() }
    }

    pub fn width(&self) -> u32 {
        self.width as u32
    }

    /// Takes the registers from `first` up during the span.
    pub fn withhold(&mut self, span: Span, first: u32) {
        let mut shape = Shape::default();
        self.trace(&[Spans::from_slice(&[span])], &mut shape);
        (first..self.width()).for_each(|register| self.take(&shape, register));
    }

    #[inline]
    pub fn trace(&self, lanes: &[Spans], shape: &mut Shape) {
        shape.cells.clear();
        (shape.lanes, shape.align) = (lanes.len() as u32, alignment(lanes.len()));
        for (lane, spans) in (0..).zip(lanes) {
            for &Span { start, end } in spans {
                let (first_row, last_row) = (start / 64, (end - 1) / 64);
                for row in first_row..=last_row {
                    let from_start = if row == first_row { u64::MAX << (start % 64) } else { u64::MAX };
                    let to_end = if row == last_row { u64::MAX >> (63 - (end - 1) % 64) } else { u64::MAX };
                    shape.cells.push((row * self.width as u32 + lane, from_start & to_end));
                }
            }
        }
    }

    #[inline]
    pub fn fits(&self, shape: &mut Shape, base: u32) -> bool {
        if base + shape.lanes > self.width() {
            return false;
        }
        match shape.cells.iter().position(|&(cell, bits)| self.words[(cell + base) as usize] & bits != 0) {
            None => true,
            Some(0) => false,
            // The place that was crowded for this register is likely to be so for the next.
            Some(crowded) => {
                shape.cells.swap(0, crowded);
                false
            }
        }
    }

    /// The lowest aligned base from `floor` at which the shape fits, ends by `ceiling` and is `wanted`.
    #[inline]
    pub fn first_fit(
        &self,
        shape: &mut Shape,
        floor: u32,
        ceiling: u32,
        wanted: impl Fn(u32) -> bool,
    ) -> Option<u32> {
        let end = (ceiling.min(self.width()) + 1).saturating_sub(shape.lanes);
        let mut base = floor.next_multiple_of(shape.align);
        while base < end {
            let (cell, bits) = shape.cells.first().copied().unwrap_or_default();
            let row = &self.words[cell as usize..][..end as usize];
            while row.get(base as usize)? & bits != 0 {
                base += shape.align;
            }
            if wanted(base) && self.fits(shape, base) {
                return Some(base);
            }
            base += shape.align;
        }
        None
    }

    #[inline]
    pub fn take(&mut self, shape: &Shape, base: u32) {
        shape.cells.iter().for_each(|&(cell, bits)| self.words[(cell + base) as usize] |= bits);
    }

    #[inline]
    pub fn release(&mut self, shape: &Shape, base: u32) {
        shape.cells.iter().for_each(|&(cell, bits)| self.words[(cell + base) as usize] &= !bits);
    }

    /// For how many points from this one the register stays free, up to a few hundred.
    pub fn free_run(&self, reg: u32, point: u32) -> u32 {
        let mut column =
            self.words[point as usize / 64 * self.width + reg as usize..].iter().step_by(self.width);
        let first = column.next().map_or(0, |word| word >> (point % 64));
        if first != 0 {
            return first.trailing_zeros();
        }
        let mut run = 64 - point % 64;
        for word in column.chain(std::iter::repeat(&0)).take(6) {
            run += word.trailing_zeros();
            if *word != 0 {
                break;
            }
        }
        run
    }
}
