//! Gives each merge set registers that are free for its whole life.
//!
//! Sets are packed first-fit below the ceiling of a step of occupancy, and those left over negotiate
//! by evicting others. If some still have no place, the ceiling rises, unless they are cheap to leave
//! to assignment. Registers that the step leaves over then go to avoiding false dependences and bank
//! conflicts. The plan never gives one register to two values that are live together.

mod board;
mod hints;
mod packing;
mod rests;

use std::cmp::Reverse;

use ir::{FunctionKind, Settings};
use sass::occupancy::{HIDDEN_REGISTERS, step_ceiling};
use sass::{File, Function, Reg, RegMask, RegSet};

use self::board::Board;
use self::hints::Hints;
use self::packing::{Member, Packing, Task};
use self::rests::Rests;
use crate::Request;
use crate::convention::Convention;
use crate::flow::Flow;
use crate::merge::{MergeSets, Place};
use crate::operands::index;
use crate::ranges::{Ranges, Span};

/// In place of a register number.
pub const NOWHERE: u8 = u8::MAX;

pub struct Plan {
    registers: Vec<u8>,
    /// By value, if the plan has gaps: whether its set has one lane.
    loose: Vec<bool>,
    /// The point, the start in the uses and the base of each source tuple that needs a copy.
    gatherings: Vec<(u32, usize, u8)>,
    packings: [Option<Packing>; File::ALL.len()],
    /// The registers whose use costs no occupancy.
    pub cheap: RegSet,
    /// The general registers that would have to be saved, and that the plan does without.
    pub unsaved: RegMask,
    /// Roughly the weight of the copies that its gaps will cost, and whether that is little.
    pub loss: u64,
    pub is_good: bool,
    /// It exceeds the goal only because the sets could not be packed.
    pub has_risen: bool,
}

struct Planner<'a> {
    function: &'a Function,
    flow: &'a Flow,
    ranges: &'a Ranges,
    convention: &'a Convention,
    request: &'a Request<'a>,
    sets: MergeSets,
    hints: Hints,
    end_for_calls: u32,
    keeps_to_goal: bool,
}

impl Plan {
    /// With `keeps_to_goal`, no gap in the plan raises the ceiling above the goal.
    pub fn new(
        function: &Function,
        flow: &Flow,
        ranges: &Ranges,
        mut sets: MergeSets,
        convention: &Convention,
        request: &Request<'_>,
        keeps_to_goal: bool,
    ) -> Self {
        let mut hints = Hints::default();
        hints.add_calls(function, flow, ranges, &mut sets, convention);
        let optimizes = request.settings.opt_level > 0;
        if optimizes {
            hints.add_banks(function, flow, &mut sets);
        }
        let mut members: [Vec<Member>; File::ALL.len()] = Default::default();
        for (id, set) in (0..).zip(&sets.sets).filter(|(_, set)| !set.lanes.is_empty()) {
            let area = set.lanes.iter().flatten().map(|span| span.end - span.start).sum();
            members[set.file as usize].push(Member {
                id,
                width: set.lanes.len() as u32,
                hull: set.hull(),
                area,
            });
        }
        // A device function keeps to few registers, as its callers have to avoid them all.
        let rests = (optimizes && function.kind == FunctionKind::Kernel)
            .then(|| Rests::new(function, flow, ranges, &mut sets, request.settings));
        let end_for_calls = convention.end_for_calls(ranges);
        let planner = Planner {
            function,
            flow,
            ranges,
            convention,
            request,
            sets,
            hints,
            end_for_calls,
            keeps_to_goal,
        };
        let packings = File::ALL.map(|file| planner.pack(file, &mut members[file as usize], rests.as_ref()));
        let mut cheap = convention.allowed;
        let general = packings[File::General as usize].as_ref();
        let ceiling = general.map_or(planner.ceiling(0), |packing| packing.ceiling);
        cheap[File::General] = cheap[File::General] & RegMask::run(0, ceiling);

        let unsaved = general.map_or(convention.preserved, |packing| packing.unsaved);
        let loss = general.map_or(0, |packing| packing.loss);
        let is_good = loss == 0 || loss <= tolerance(function, flow, request.settings);

        let has_risen = ceiling > planner.ceiling(planner.granted().max(ranges.pressure + 1));

        let mut sets = planner.sets;
        let values = 0..if loss > 0 { function.virtuals.count() as u32 } else { 0 };
        let loose = values.map(|set| {
            let root = sets.resolve(Place { set, lane: 0 }).set;
            sets.sets[root as usize].lanes.len() == 1
        });
        let loose = loose.collect();
        let gatherings = std::mem::take(&mut sets.gatherings);
        let mut locate = |place: Place| {
            let place = sets.resolve(place);
            (packings[sets.sets[place.set as usize].file as usize].as_ref(), place)
        };
        let registers = (0..function.virtuals.count() as u32).map(|set| {
            let (packing, place) = locate(Place { set, lane: 0 });
            packing.map_or(NOWHERE, |packing| packing.register(place))
        });
        let registers = registers.collect();
        let gatherings = gatherings.into_iter().map(|gathering| {
            let (packing, place) = locate(gathering.place);
            let base = packing.map_or(NOWHERE, |packing| packing.bases[place.set as usize]);
            (gathering.point, gathering.start, base.saturating_add(place.lane as u8))
        });
        Self {
            registers,
            loose,
            gatherings: gatherings.collect(),
            packings,
            cheap,
            unsaved,
            loss,
            is_good,
            has_risen,
        }
    }

    /// May be [`NOWHERE`].
    #[inline]
    pub fn register(&self, value: Reg) -> u8 {
        self.registers[index(value)]
    }

    pub fn is_loose(&self, value: Reg) -> bool {
        self.loose.get(index(value)) == Some(&true)
    }

    pub fn gathering_base(&self, point: u32, start: usize) -> Option<u8> {
        let later = &self.gatherings[self.gatherings.partition_point(|gathering| gathering.0 < point)..];
        let mut here = later.iter().take_while(|gathering| gathering.0 == point);
        here.find(|gathering| gathering.1 == start).map(|gathering| gathering.2)
    }

    /// The best of `candidates` for a value that has no planned register, or has lost it: the one
    /// that the plan leaves alone longest.
    pub fn refuge(&self, file: File, candidates: RegMask, point: u32) -> Option<u32> {
        let mut cheap = candidates & self.cheap[file];
        if file == File::General && !(cheap - self.unsaved).is_empty() {
            cheap = cheap - self.unsaved;
        }
        let Some(packing) = self.packings[file as usize].as_ref().filter(|_| !cheap.is_empty()) else {
            return candidates.first();
        };
        cheap.iter().min_by_key(|&reg| Reverse(packing.board.free_run(reg, point)))
    }
}

/// The weight of the copies that a step of occupancy is worth.
pub fn tolerance(function: &Function, flow: &Flow, settings: &Settings) -> u64 {
    let work = |&block: &ir::Block| u64::from(flow.weight(block)) * function.body[block].insts.len() as u64;
    flow.order().iter().map(work).sum::<u64>() / settings.allocation.instructions_per_copy
}

impl Planner<'_> {
    /// How many general registers can be had at the occupancy of `end` of them.
    fn ceiling(&self, end: u32) -> u32 {
        let all = self.convention.allowed[File::General].end();
        if self.convention.has_budgets() {
            return all;
        }
        let mut count = end.max(self.end_for_calls) + HIDDEN_REGISTERS;
        if !self.convention.preserved.is_empty() {
            count = count.max(self.request.settings.allocation.count_before_saving);
        }
        let count = step_ceiling(self.function.target, count);
        (count - HIDDEN_REGISTERS).min(all)
    }

    /// The general registers that the goal grants.
    fn granted(&self) -> u32 {
        self.request.goal.unwrap_or(0).saturating_sub(HIDDEN_REGISTERS)
    }

    fn empty_board(&self, file: File) -> Board {
        let mut board = Board::new(self.ranges.point_count, self.convention.allowed[file]);
        for &block in
            self.flow.order().iter().take_while(|_| file == File::General && self.convention.has_budgets())
        {
            let start = self.ranges.start(block);
            let span = Span { start, end: start + self.function.body[block].insts.len() as u32 + 1 };
            board.withhold(span, self.convention.allowed_in(block)[file].end());
        }
        board
    }

    fn pack(&self, file: File, members: &mut [Member], rests: Option<&Rests>) -> Option<Packing> {
        if members.is_empty() {
            return None;
        }
        members.sort_by_key(|member| member.hull.start);
        let blank = self.empty_board(file);
        let task = Task { members, sets: &self.sets.sets, hints: &self.hints, blank: &blank };
        let ceiling =
            if file == File::General { self.ceiling(self.ranges.pressure + 1) } else { blank.width() };
        let mut packing = Packing::tightest(task, ceiling);
        if packing.loss > 0 {
            // Up to the goal, registers are cheaper than any copy.
            let (granted, tolerance) = (
                self.granted(),
                if self.keeps_to_goal {
                    u64::MAX
                } else {
                    tolerance(self.function, self.flow, self.request.settings)
                },
            );
            while packing.ceiling < blank.width()
                && packing.loss > if packing.ceiling < granted { 0 } else { tolerance }
            {
                packing.raise_ceiling(task, self.ceiling(packing.ceiling + 1));
            }
            packing.break_up(task);
        }
        if let Some(rests) = rests.filter(|_| matches!(file, File::General | File::Predicate | File::Uniform))
        {
            let settings = &self.request.settings.allocation;
            let least = if file == File::General { 0 } else { settings.small_file_rest };
            packing.spread(task, settings.spread, settings.bank_penalty, rests, least.into());
        }
        Some(packing)
    }
}
