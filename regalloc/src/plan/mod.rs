//! Gives each merge set registers that are free for its whole life.
//!
//! Sets are packed first-fit, the wide and the long ones first. A set that does not fit is broken
//! into its lanes, and a lane that does not fit is left to assignment. The plan never gives one
//! register to two values that are live together.

mod board;

use std::cmp::Reverse;

use ir::ssa::Terminator;
use ir::{Block, Settings};
use rustc_hash::FxHashMap;
use sass::occupancy::{HIDDEN_REGISTERS, step_ceiling};
use sass::{File, Function, Op, Reg, RegMask, RegSet};

use self::board::{Board, Shape};
use crate::convention::Convention;
use crate::flow::Flow;
use crate::merge::{MergeSets, Place, Set};
use crate::operands::{index, is_value};
use crate::ranges::{Ranges, Span};

/// In place of a register number.
pub const NOWHERE: u8 = u8::MAX;
/// A set that lives longer than this many points is packed before the short ones of its width.
const LONG: u32 = 48;

pub struct Plan {
    registers: Vec<u8>,
    /// The point, the start in the uses and the base of each source tuple that needs a copy.
    gatherings: Vec<(u32, usize, u8)>,
    boards: [Option<Board>; File::ALL.len()],
    /// The registers whose use costs no occupancy.
    pub cheap: RegSet,
}

impl Plan {
    pub fn new(
        function: &Function,
        flow: &Flow,
        ranges: &Ranges,
        mut sets: MergeSets,
        convention: &Convention,
        settings: &Settings,
    ) -> Self {
        let _ = settings;
        let wishes = Wishes::gather(function, flow, ranges, &mut sets, convention);
        let mut members: [Vec<Member>; File::ALL.len()] = Default::default();
        for (id, set) in (0..).zip(&sets.sets).filter(|(_, set)| !set.lanes.is_empty()) {
            members[set.file as usize].push(Member { id, width: set.lanes.len() as u32, hull: set.hull() });
        }
        let ceiling_for =
            |registers: u32| step_ceiling(function.target, registers + HIDDEN_REGISTERS) - HIDDEN_REGISTERS;
        let mut placed = Placed { bases: vec![NOWHERE; sets.sets.len()], broken: FxHashMap::default() };
        let mut cheap = convention.allowed;
        let boards = File::ALL.map(|file| {
            let members = &mut members[file as usize];
            if members.is_empty() {
                return None;
            }
            members.sort_unstable_by_key(|member| {
                let length = member.hull.end - member.hull.start;
                let is_wished = wishes.fixed.contains_key(&member.id);
                (
                    Reverse(member.width),
                    !is_wished,
                    Reverse(if length > LONG { length } else { 0 }),
                    member.hull.start,
                    member.id,
                )
            });
            let mut packing = Packing {
                board: Board::new(ranges.point_count, convention.allowed[file]),
                shape: Shape::default(),
                wishes: &wishes,
                ceiling: if file == File::General { ceiling_for(ranges.pressure + 1) } else { file.size() },
                end: 0,
            };
            for member in members.iter() {
                packing.place(member, &sets.sets[member.id as usize], &mut placed);
            }
            if file == File::General {
                cheap[file] = cheap[file] & RegMask::run(0, ceiling_for(packing.end));
            }
            Some(packing.board)
        });
        cheap[File::General] = cheap[File::General] & RegMask::run(0, ceiling_for(placed.end(&sets)));
        let places = (0..function.virtuals.count() as u32).map(|set| sets.resolve(Place { set, lane: 0 }));
        let registers = places.map(|place| placed.register(place)).collect();
        let gatherings = std::mem::take(&mut sets.gatherings).into_iter().map(|gathering| {
            let place = sets.resolve(gathering.place);
            let base = placed.bases[place.set as usize];
            (gathering.point, gathering.start, base.saturating_add(place.lane as u8))
        });
        Self { registers, gatherings: gatherings.collect(), boards, cheap }
    }

    /// May be [`NOWHERE`].
    #[inline]
    pub fn register(&self, value: Reg) -> u8 {
        self.registers[index(value)]
    }

    pub fn gathering_base(&self, point: u32, start: usize) -> Option<u8> {
        let later = &self.gatherings[self.gatherings.partition_point(|gathering| gathering.0 < point)..];
        let mut here = later.iter().take_while(|gathering| gathering.0 == point);
        here.find(|gathering| gathering.1 == start).map(|gathering| gathering.2)
    }

    /// The best of `candidates` for a value that has no planned register, or has lost it: the one
    /// that the plan leaves alone longest.
    pub fn refuge(&self, file: File, candidates: RegMask, point: u32) -> Option<u32> {
        let cheap = candidates & self.cheap[file];
        let Some(board) = self.boards[file as usize].as_ref().filter(|_| !cheap.is_empty()) else {
            return candidates.first();
        };
        cheap.iter().min_by_key(|&reg| Reverse(board.free_run(reg, point)))
    }
}

struct Member {
    id: u32,
    width: u32,
    hull: Span,
}

struct Placed {
    /// The register of each set's first lane.
    bases: Vec<u8>,
    /// The registers of the lanes of sets that did not fit whole.
    broken: FxHashMap<(u32, u32), u8>,
}

impl Placed {
    fn register(&self, place: Place) -> u8 {
        match self.bases[place.set as usize] {
            NOWHERE if self.broken.is_empty() => NOWHERE,
            NOWHERE => self.broken.get(&(place.set, place.lane)).copied().unwrap_or(NOWHERE),
            base => base + place.lane as u8,
        }
    }

    /// One more than the highest general register.
    fn end(&self, sets: &MergeSets) -> u32 {
        let general = sets
            .sets
            .iter()
            .zip(&self.bases)
            .filter(|(set, _)| set.file == File::General && !set.lanes.is_empty());
        general.map(|(set, &base)| u32::from(base) + set.lanes.len() as u32).max().unwrap_or(0)
    }
}

/// What calls would like of the plan.
#[derive(Default)]
struct Wishes {
    /// The base that saves a set a copy to or from a register of the convention.
    fixed: FxHashMap<u32, u32>,
    /// The point of each call, and the registers that a value which lives across it should avoid.
    calls: Vec<(u32, RegSet)>,
}

impl Wishes {
    fn gather(
        function: &Function,
        flow: &Flow,
        ranges: &Ranges,
        sets: &mut MergeSets,
        convention: &Convention,
    ) -> Self {
        let mut wishes = Self::default();
        let mut wish = |regs: &[Reg], numbers: &[u32]| {
            for (&value, &number) in regs.iter().zip(numbers).filter(|&(&value, _)| is_value(value)) {
                let place = sets.place_of(value);
                if let Some(base) = number.checked_sub(place.lane) {
                    wishes.fixed.entry(place.set).or_insert(base);
                }
            }
        };
        wish(&function.body[Block::ENTRY].params, &convention.parameters);
        for &block in flow.order() {
            let data = &function.body[block];
            if let Terminator::Return(results) = &data.terminator {
                wish(results, &convention.returned);
            }
            if convention.calls.is_empty() {
                continue;
            }
            for (inst, point) in
                data.insts.iter().zip(ranges.start(block) + 1..).filter(|it| it.0.op == Op::INVOKE)
            {
                let call = convention.call(inst);
                let mut avoided = call.clobbers;
                if data.cold {
                    avoided[File::General] = RegMask::EMPTY;
                } else {
                    wish(inst.uses(), &call.arguments);
                    wish(inst.defs(), &call.results);
                }
                wishes.calls.push((point, avoided));
            }
        }
        wishes
    }

    fn avoided(&self, set: &Set) -> RegMask {
        let mut avoided = RegMask::EMPTY;
        for span in set.lanes.iter().flatten().take_while(|_| !self.calls.is_empty()) {
            let later = &self.calls[self.calls.partition_point(|call| call.0 <= span.start)..];
            later.iter().take_while(|call| call.0 < span.end).for_each(|call| avoided |= call.1[set.file]);
        }
        avoided
    }
}

struct Packing<'a> {
    board: Board,
    shape: Shape,
    wishes: &'a Wishes,
    /// A call is avoided only with registers below this.
    ceiling: u32,
    /// One more than the highest register given out.
    end: u32,
}

impl Packing<'_> {
    fn place(&mut self, member: &Member, set: &Set, placed: &mut Placed) {
        let (board, shape, floor) = (&mut self.board, &mut self.shape, u32::from(set.floor));
        board.trace(&set.lanes, shape);
        let avoided = self.wishes.avoided(set);
        let is_safe = |base: u32| (RegMask::run(base, member.width) & avoided).is_empty();
        let wished = self.wishes.fixed.get(&member.id).copied();
        let mut base = wished.filter(|&base| {
            base >= floor && base % shape.align == 0 && is_safe(base) && board.fits(shape, base)
        });
        if base.is_none() && !avoided.is_empty() {
            base = board.first_fit(shape, floor, self.ceiling, is_safe);
        }
        if let Some(base) = base.or_else(|| board.first_fit(shape, floor, u32::MAX, |_| true)) {
            board.take(shape, base);
            placed.bases[member.id as usize] = base as u8;
            self.end = self.end.max(base + member.width);
        } else if member.width > 1 {
            for (lane, spans) in (0..).zip(&set.lanes).filter(|(_, spans)| !spans.is_empty()) {
                board.trace(std::slice::from_ref(spans), shape);
                if let Some(register) = board.first_fit(shape, 0, u32::MAX, |_| true) {
                    board.take(shape, register);
                    placed.broken.insert((member.id, lane), register as u8);
                }
            }
        }
    }
}
