//! Packs the sets of one file into its registers, and then spreads them out.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use sass::RegMask;

use super::NOWHERE;
use super::board::{Board, Shape};
use super::wishes::Wishes;
use crate::merge::{Place, Set};
use crate::ranges::Span;

/// A set that lives longer than this many points is packed before the short ones.
const LONG: u32 = 48;

#[derive(Clone, Copy)]
pub struct Member {
    pub id: u32,
    pub width: u32,
    pub hull: Span,
    /// The points at which its lanes are live, added up.
    pub area: u32,
}

impl Member {
    fn is_long(&self) -> bool {
        self.hull.end - self.hull.start > LONG
    }
}

/// The orders in which sets can be packed. None is always the tightest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// Wide sets first, and long ones in the bank that they prefer.
    Banked,
    Widest,
    Largest,
    Earliest,
}

pub struct Packing {
    pub board: Board,
    /// By set: the register of its first lane.
    pub bases: Vec<u8>,
    /// The registers of the lanes of sets that did not fit whole.
    broken: FxHashMap<(u32, u32), u8>,
    /// One more than the highest register given out.
    pub end: u32,
    /// The weight of the sets that did not fit whole.
    pub loss: u64,
    shape: Shape,
}

impl Packing {
    /// Wishes are granted only with registers below `ceiling`.
    pub fn new(
        board: Board,
        members: &mut [Member],
        sets: &[Set],
        wishes: &Wishes,
        ceiling: u32,
        strategy: Strategy,
    ) -> Self {
        members.sort_by_cached_key(|member| {
            let is_free = wishes.fixed.is_empty() || !wishes.fixed.contains_key(&member.id);
            let area = Reverse(if member.is_long() { member.area } else { 0 });
            let (width, area) = match strategy {
                Strategy::Banked | Strategy::Widest => (member.width, area),
                Strategy::Largest => (member.width.saturating_sub(4), Reverse(member.area)),
                Strategy::Earliest => (member.width, Reverse(0)),
            };
            (Reverse(width as u8), is_free, area, member.hull.start, member.id)
        });
        let (bases, broken, shape) = (vec![NOWHERE; sets.len()], FxHashMap::default(), Shape::default());
        let mut packing = Self { board, bases, broken, end: 0, loss: 0, shape };
        for member in members {
            let is_banked = strategy == Strategy::Banked && member.is_long();
            let bank =
                is_banked.then(|| wishes.bank(member.id, |rival| packing.bases[rival as usize])).flatten();
            packing.place(member, &sets[member.id as usize], wishes, ceiling, bank);
        }
        packing
    }

    pub fn register(&self, place: Place) -> u8 {
        match self.bases[place.set as usize] {
            NOWHERE if self.broken.is_empty() => NOWHERE,
            NOWHERE => self.broken.get(&(place.set, place.lane)).copied().unwrap_or(NOWHERE),
            base => base + place.lane as u8,
        }
    }

    fn place(&mut self, member: &Member, set: &Set, wishes: &Wishes, ceiling: u32, bank: Option<u32>) {
        let (board, shape, floor) = (&mut self.board, &mut self.shape, u32::from(set.floor));
        board.trace(&set.lanes, shape);
        let avoided = wishes.avoided(set);
        let is_safe =
            |base: u32| avoided.is_empty() || (RegMask::run(base, member.width) & avoided).is_empty();
        let wished = wishes.fixed.get(&member.id).copied();
        let mut base = wished.filter(|&base| {
            base >= floor && base % shape.align == 0 && is_safe(base) && board.fits(shape, base)
        });
        if base.is_none() && (!avoided.is_empty() || bank.is_some()) {
            base = board.first_fit(shape, floor, ceiling, |base| {
                is_safe(base) && bank.is_none_or(|bank| base % 2 == bank)
            });
        }
        if let Some(base) = base.or_else(|| board.first_fit(shape, floor, u32::MAX, |_| true)) {
            board.take(shape, base);
            self.bases[member.id as usize] = base as u8;
            self.end = self.end.max(base + member.width);
            return;
        }
        self.loss += u64::from(set.weight) * u64::from(member.width);
        self.end = board.width();
        for (lane, spans) in (0..).zip(&set.lanes).filter(|(_, spans)| member.width > 1 && !spans.is_empty())
        {
            board.trace(std::slice::from_ref(spans), shape);
            if let Some(register) = board.first_fit(shape, 0, u32::MAX, |_| true) {
                board.take(shape, register);
                self.broken.insert((member.id, lane), register as u8);
            }
        }
    }

    /// Moves each set, in program order, away from a register that has only just been given up, and
    /// into the bank that it prefers. `rest_after` says how long a register rests after a last use at a point.
    pub fn spread(
        &mut self,
        members: &mut [Member],
        sets: &[Set],
        wishes: &Wishes,
        ceiling: u32,
        rest_after: impl Fn(u32) -> u32,
    ) {
        members.sort_unstable_by_key(|member| u64::from(member.hull.start) << 32 | u64::from(member.id));
        let mut rested_from = [0u32; 256];
        for member in members {
            let (set, start) = (&sets[member.id as usize], member.hull.start);
            let mut base = match self.bases[member.id as usize] {
                NOWHERE => continue,
                base => u32::from(base),
            };
            let bank = wishes.bank(member.id, |rival| {
                let is_settled =
                    sets[rival as usize].lanes[0].first().is_some_and(|span| span.start <= start);
                if is_settled { self.bases[rival as usize] } else { NOWHERE }
            });
            let is_rested = |base: u32| {
                rested_from[base as usize..][..member.width as usize].iter().all(|&from| from <= start)
            };
            let is_in_bank = |base: u32| bank.is_none_or(|bank| base % 2 == bank);
            if !(is_rested(base) && is_in_bank(base))
                && !wishes.fixed.contains_key(&member.id)
                && wishes.avoided(set).is_empty()
            {
                let (board, shape, floor) = (&mut self.board, &mut self.shape, u32::from(set.floor));
                board.trace(&set.lanes, shape);
                board.release(shape, base);
                let mut better =
                    board.first_fit(shape, floor, ceiling, |base| is_in_bank(base) && is_rested(base));
                if better.is_none() && bank.is_some() && !is_in_bank(base) {
                    better = board.first_fit(shape, floor, ceiling, is_in_bank);
                }
                base = better.unwrap_or(base);
                board.take(shape, base);
                self.bases[member.id as usize] = base as u8;
            }
            for (rested_from, spans) in rested_from[base as usize..].iter_mut().zip(&set.lanes) {
                if let Some(last) = spans.last().filter(|last| spans.len() == 1 || last.end - start <= LONG) {
                    *rested_from = last.end + rest_after(last.end);
                }
            }
        }
    }
}
