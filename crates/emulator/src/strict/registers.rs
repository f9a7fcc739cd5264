//! A warp's registers of every file, each as one word for each lane.

use sass::{File, Reg};

use crate::lanes::{Lanes, Mask, lanes, mask_of, per_lane};
use crate::operand::{UNIFORM_PREDICATES, UNIFORM_ROWS};

pub struct Registers<'a> {
    pub rows: &'a mut [Lanes],
    pub predicates: &'a mut [Mask],
}

fn index(register: Reg) -> usize {
    let first = match register.file() {
        File::General => UNIFORM_ROWS,
        File::Predicate => UNIFORM_PREDICATES,
        _ => 0,
    };
    first + register.number() as usize
}

impl Registers<'_> {
    #[inline]
    pub fn get(&self, register: Reg) -> Lanes {
        match register.file().is_predicate() {
            true => per_lane(|lane| self.predicates[index(register)] >> lane & 1),
            false => self.rows[index(register)],
        }
    }

    pub fn set(&mut self, register: Reg, values: &Lanes, changed: Mask) {
        if register.file().is_predicate() {
            let predicate = &mut self.predicates[index(register)];
            *predicate = *predicate & !changed | mask_of(|lane| values[lane] != 0) & changed;
        } else {
            lanes(changed).for_each(|lane| self.rows[index(register)][lane] = values[lane]);
        }
    }

    /// The lanes in which the register holds something else.
    pub fn differences(&self, register: Reg, values: &Lanes) -> Mask {
        let held = self.get(register);
        if held == *values { 0 } else { mask_of(|lane| held[lane] != values[lane]) }
    }
}
