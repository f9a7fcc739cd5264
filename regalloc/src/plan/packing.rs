//! Packs the sets of one file into its registers, and then spreads them out.

use rustc_hash::FxHashMap;
use sass::{File, RegMask};

use super::NOWHERE;
use super::board::{Board, Shape};
use super::hints::Hints;
use super::rests::Rests;
use crate::merge::{Place, Set, overlap};
use crate::ranges::Span;

/// A set that lives longer than this many points is packed before the short ones.
const LONG: u32 = 48;
/// A wider set is never evicted, and evicts nothing.
const MOST_EVICTED_LANES: u32 = 8;
/// How many neighbours negotiation may look at: at least, and for each set of the file.
const EFFORT: (usize, usize) = (20_000, 40);
/// It gives up when the effort divided by this has brought nothing.
const PATIENCE: usize = 4;
/// With more sets left over, negotiation is slow, and only the best first fit goes on to it.
const MANY_HOMELESS: usize = 64;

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
enum Strategy {
    /// Wide sets first, and long ones in the bank that they prefer.
    Widest,
    Largest,
    /// Wide sets first, each width in the order of the code. It wastes nothing where one width prevails and
    /// no set has gaps, as in long straight-line code.
    Earliest,
}

/// What is to be packed.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// In the order in which they start.
    pub members: &'a [Member],
    pub sets: &'a [Set],
    pub hints: &'a Hints,
    /// With no set on it.
    pub blank: &'a Board,
}

impl Task<'_> {
    fn set(&self, member: &Member) -> &Set {
        &self.sets[member.id as usize]
    }
}

pub struct Packing {
    pub board: Board,
    /// By set: the register of its first lane.
    pub bases: Vec<u8>,
    /// Every set lies below this register.
    pub ceiling: u32,
    /// The registers that would have to be saved, and that no set has had so far.
    pub unsaved: RegMask,
    /// The members that have no place, by their index.
    homeless: Vec<u32>,
    /// Roughly the weight of the copies that they will cost.
    pub loss: u64,
    /// The registers of the lanes of sets that did not fit whole.
    broken: FxHashMap<(u32, u32), u8>,
    shape: Shape,
}

impl Packing {
    /// The best of the strategies.
    pub fn tightest(task: Task<'_>, ceiling: u32) -> Self {
        let mut best = Self::new(task, ceiling, Strategy::Widest);
        let negotiates_each = best.homeless.len() <= MANY_HOMELESS;
        if negotiates_each {
            best.negotiate(task);
        }
        for strategy in [Strategy::Largest, Strategy::Earliest] {
            if best.loss == 0 {
                break;
            }
            let mut other = Self::new(task, ceiling, strategy);
            if negotiates_each {
                other.negotiate(task);
            }
            if other.loss < best.loss {
                best = other;
            }
        }
        if !negotiates_each {
            best.negotiate(task);
        }
        best
    }

    fn new(task: Task<'_>, ceiling: u32, strategy: Strategy) -> Self {
        const MOST_AREA: u32 = (1 << 23) - 1;
        let key = |(at, member): (u32, &Member)| {
            let (width, area) = match strategy {
                Strategy::Widest => (member.width, if member.is_long() { member.area } else { 0 }),
                Strategy::Largest => (member.width.saturating_sub(4), member.area),
                Strategy::Earliest => (member.width, 0),
            };
            let urgency =
                width << 24 | u32::from(task.hints.fixed(member.id).is_some()) << 23 | area.min(MOST_AREA);
            u64::from(!urgency) << 32 | u64::from(at)
        };
        let mut order: Vec<u64> = (0..).zip(task.members).map(key).collect();
        order.sort_unstable();
        let is_general = task.members.first().is_some_and(|member| task.set(member).file == File::General);
        let mut packing = Self {
            board: task.blank.clone(),
            bases: vec![NOWHERE; task.sets.len()],
            ceiling,
            unsaved: if is_general { task.hints.preserved } else { RegMask::EMPTY },
            homeless: Vec::new(),
            loss: 0,
            broken: FxHashMap::default(),
            shape: Shape::default(),
        };
        for at in order.into_iter().map(|key| key as u32) {
            let member = &task.members[at as usize];
            let is_banked = strategy == Strategy::Widest && member.is_long();
            let bank = is_banked.then(|| task.hints.bank(member.id, |rival| packing.bases[rival as usize]));
            if !packing.place(task, member, bank.flatten()) {
                packing.homeless.push(at);
            }
        }
        packing.loss = packing.present_loss(task);
        packing
    }

    fn present_loss(&self, task: Task<'_>) -> u64 {
        let members = self.homeless.iter().map(|&at| &task.members[at as usize]);
        members
            .map(|member| u64::from(task.set(member).weight) * u64::from(4 * member.width + member.area / 8))
            .sum()
    }

    pub fn raise_ceiling(&mut self, task: Task<'_>, ceiling: u32) {
        self.ceiling = ceiling;
        self.negotiate(task);
    }

    pub fn register(&self, place: Place) -> u8 {
        match self.bases[place.set as usize] {
            NOWHERE if self.broken.is_empty() => NOWHERE,
            NOWHERE => self.broken.get(&(place.set, place.lane)).copied().unwrap_or(NOWHERE),
            base => base + place.lane as u8,
        }
    }

    /// Leaves the set's shape in `self.shape`.
    #[inline]
    fn place(&mut self, task: Task<'_>, member: &Member, bank: Option<u32>) -> bool {
        let (board, shape, set, ceiling) = (&mut self.board, &mut self.shape, task.set(member), self.ceiling);
        board.trace(&set.lanes, shape);
        let (floor, avoided) = (u32::from(set.floor), task.hints.avoided(set));
        let is_safe =
            |base: u32| avoided.is_empty() || (RegMask::run(base, member.width) & avoided).is_empty();
        let mut base = task.hints.fixed(member.id).filter(|&base| {
            base >= floor
                && base % shape.align == 0
                && base + member.width <= ceiling
                && is_safe(base)
                && board.fits(shape, base)
        });
        if base.is_none() && !self.unsaved.is_empty() {
            let costly = avoided | self.unsaved;
            base = board.first_fit(shape, floor, ceiling, |base| {
                (RegMask::run(base, member.width) & costly).is_empty()
            });
        }
        if base.is_none() && (!avoided.is_empty() || bank.is_some()) {
            base = board.first_fit(shape, floor, ceiling, |base| {
                is_safe(base) && bank.is_none_or(|bank| base % 2 == bank)
            });
        }
        let Some(base) = base.or_else(|| board.first_fit(shape, floor, ceiling, |_| true)) else {
            return false;
        };
        board.take(shape, base);
        self.bases[member.id as usize] = base as u8;
        if !self.unsaved.is_empty() {
            self.unsaved = self.unsaved - RegMask::run(base, member.width);
        }
        true
    }

    /// Lets each homeless set take the place where it evicts least. A set that was evicted before
    /// counts for more, which drives the search out of cycles. Ends in the best state that it has seen.
    fn negotiate(&mut self, task: Task<'_>) {
        if self.homeless.is_empty() {
            return;
        }
        let members = task.members;
        let long: Vec<u32> =
            (0..).zip(members).filter(|(_, member)| member.is_long()).map(|(at, _)| at).collect();
        let mut evictions = vec![0u32; members.len()];
        let mut effort = EFFORT.0 + EFFORT.1 * members.len();

        let patience = effort / PATIENCE;
        let mut given_up_at = effort - patience;
        let mut best = (self.present_loss(task), self.homeless.clone());
        // Each change since then: the member and its former base.
        let mut journal: Vec<(u32, u8)> = Vec::new();
        let mut clashes: Vec<(u32, u32)> = Vec::new();
        while !self.homeless.is_empty() && effort > given_up_at {
            let at = self.homeless.remove(0);
            let member = &members[at as usize];
            effort = effort.saturating_sub(16 + self.homeless.len());

            if !self.place(task, member, None) {
                let first = members.partition_point(|other| other.hull.start + LONG < member.hull.start);
                let short =
                    first as u32..members.partition_point(|other| other.hull.start < member.hull.end) as u32;
                effort = effort.saturating_sub(short.len() + long.len());
                let neighbours =
                    short.filter(|&other| !members[other as usize].is_long()).chain(long.iter().copied());
                self.find_clashes(task, member, neighbours, &mut clashes);
                let Some(base) = self.cheapest_base(task, member, &clashes, &evictions) else {
                    self.homeless.push(at);
                    continue;
                };
                for &(_, other) in clashes.iter().filter(|clash| clash.0 == base) {
                    let former = self.move_to(task, other, NOWHERE);
                    if former != NOWHERE {
                        journal.push((other, former));
                        evictions[other as usize] += 1;
                        self.homeless.insert(0, other);
                    }
                }
                self.move_to(task, at, base as u8);
            }
            journal.push((at, NOWHERE));
            let loss = self.present_loss(task);
            if loss < best.0 {
                best = (loss, self.homeless.clone());
                journal.clear();
                given_up_at = effort.saturating_sub(patience);
            }
        }
        for (at, base) in journal.into_iter().rev() {
            self.move_to(task, at, base);
        }
        (self.loss, self.homeless) = best;
    }

    /// Lists each base for `member` at which one of the neighbours is in its way, with that neighbour.
    fn find_clashes(
        &self,
        task: Task<'_>,
        member: &Member,
        neighbours: impl Iterator<Item = u32>,
        clashes: &mut Vec<(u32, u32)>,
    ) {
        clashes.clear();
        let lanes = task.set(member).lanes.as_slice();
        for at in neighbours.take_while(|_| member.width <= MOST_EVICTED_LANES) {
            let other = &task.members[at as usize];
            let base = self.bases[other.id as usize];
            if base == NOWHERE || other.hull.end <= member.hull.start || member.hull.end <= other.hull.start {
                continue;
            }
            for (register, theirs) in (u32::from(base)..).zip(&task.set(other).lanes) {
                let lane = register & (self.shape.align - 1);
                if lanes.get(lane as usize).is_some_and(|ours| overlap(ours, theirs)) {
                    clashes.push((register - lane, at));
                }
            }
        }
    }

    fn cheapest_base(
        &mut self,
        task: Task<'_>,
        member: &Member,
        clashes: &[(u32, u32)],
        evictions: &[u32],
    ) -> Option<u32> {
        let mut costs = [0u32; 256];
        for &(base, at) in clashes {
            let other = &task.members[at as usize];
            let cost = (1 + evictions[at as usize]) * (4 + other.area.min(1024).isqrt());
            costs[base as usize] = costs[base as usize].saturating_add(if other.width > MOST_EVICTED_LANES {
                u32::MAX
            } else {
                cost
            });
        }
        let floor = u32::from(task.set(member).floor).next_multiple_of(self.shape.align);
        let bases =
            (floor..(self.ceiling + 1).saturating_sub(member.width)).step_by(self.shape.align as usize);
        let possible = bases.filter(|&base| {
            (1..u32::MAX).contains(&costs[base as usize]) && task.blank.fits(&mut self.shape, base)
        });
        possible.min_by_key(|&base| costs[base as usize])
    }

    /// Returns the former base.
    fn move_to(&mut self, task: Task<'_>, at: u32, base: u8) -> u8 {
        let member = &task.members[at as usize];
        self.board.trace(&task.set(member).lanes, &mut self.shape);
        let former = std::mem::replace(&mut self.bases[member.id as usize], base);
        if former != NOWHERE {
            self.board.release(&self.shape, former.into());
        }
        if base != NOWHERE {
            self.board.take(&self.shape, base.into());
        }
        former
    }

    /// Places the lanes of the homeless sets one by one, as far as they fit.
    pub fn break_up(&mut self, task: Task<'_>) {
        for member in
            self.homeless.iter().map(|&at| &task.members[at as usize]).filter(|member| member.width > 1)
        {
            for (lane, spans) in (0..).zip(&task.set(member).lanes).filter(|(_, spans)| !spans.is_empty()) {
                self.board.trace(std::slice::from_ref(spans), &mut self.shape);
                if let Some(register) = self.board.first_fit(&mut self.shape, 0, self.ceiling, |_| true) {
                    self.board.take(&self.shape, register);
                    self.broken.insert((member.id, lane), register as u8);
                }
            }
        }
    }

    /// Moves each set, in program order, away from a register that has only just been given up, and
    /// into the bank that it prefers, with at most `room` further registers. Each rests for at least `least_rest`.
    pub fn spread(&mut self, task: Task<'_>, room: u32, bank_penalty: u32, rests: &Rests, least_rest: u32) {
        let ends = task.members.iter().map(|member| u32::from(self.bases[member.id as usize]) + member.width);
        let ceiling = self.ceiling.min(ends.max().unwrap_or(0) + room);
        let mut rested_from = [0u32; 256];
        for member in task.members {
            let (set, start) = (task.set(member), member.hull.start);
            let mut base = match self.bases[member.id as usize] {
                NOWHERE => continue,
                base => u32::from(base),
            };
            let bank = task.hints.bank(member.id, |rival| {
                let is_settled =
                    task.sets[rival as usize].lanes[0].first().is_some_and(|span| span.start <= start);
                // An invariant that starts later has many rivals, which should all take the other bank.
                if is_settled || task.hints.is_invariant(rival) {
                    self.bases[rival as usize]
                } else {
                    NOWHERE
                }
            });
            let lead = u32::from(rests.before[start as usize]);
            let delay = |base: u32| {
                let lanes = rested_from[base as usize..].iter().zip(&set.lanes);
                lanes
                    .map(|(from, spans)| {
                        spans.first().map_or(0, |span| (from + lead).saturating_sub(span.start))
                    })
                    .max()
                    .unwrap_or(0)
            };
            let penalty =
                |base: u32| delay(base) + bank_penalty * u32::from(bank.is_some_and(|bank| base % 2 != bank));
            if penalty(base) > 0 && task.hints.fixed(member.id).is_none() {
                let (board, shape, avoided) = (&mut self.board, &mut self.shape, task.hints.avoided(set));
                let is_safe =
                    |base: u32| avoided.is_empty() || (RegMask::run(base, member.width) & avoided).is_empty();
                board.trace(&set.lanes, shape);
                board.release(shape, base);
                let (mut from, mut least) = (u32::from(set.floor), penalty(base));
                while least > 0
                    && let Some(better) =
                        board.first_fit(shape, from, ceiling, |base| penalty(base) < least && is_safe(base))
                {
                    (base, from, least) = (better, better + 1, penalty(better));
                }
                board.take(shape, base);
                self.bases[member.id as usize] = base as u8;
            }
            for (rested_from, spans) in rested_from[base as usize..].iter_mut().zip(&set.lanes) {
                if let Some(last) = spans.last().filter(|last| spans.len() == 1 || last.end - start <= LONG) {
                    let rest = least_rest.max(rests.after[last.end as usize].into());
                    *rested_from = (last.end + rest).max(rests.read_until[member.id as usize]);
                }
            }
        }
        self.rebank_invariants(task, ceiling);
    }

    /// A loop's invariants took their registers before any of their rivals had one.
    fn rebank_invariants(&mut self, task: Task<'_>, ceiling: u32) {
        for (at, member) in (0..).zip(task.members).filter(|(_, it)| task.hints.is_invariant(it.id)) {
            let (set, base) = (task.set(member), self.bases[member.id as usize]);
            let bank = task.hints.bank(member.id, |rival| self.bases[rival as usize]);
            let may_move = base != NOWHERE && task.hints.fixed(member.id).is_none();
            if let Some(bank) = bank.filter(|&bank| may_move && u32::from(base) % 2 != bank) {
                let avoided = task.hints.avoided(set);
                self.board.trace(&set.lanes, &mut self.shape);
                let is_better = |base: u32| base % 2 == bank && !avoided.contains(base);
                if let Some(better) =
                    self.board.first_fit(&mut self.shape, set.floor.into(), ceiling, is_better)
                {
                    self.move_to(task, at, better as u8);
                }
            }
        }
    }
}
