//! Chooses the values to rematerialise, and keeps count of what that costs and frees.
//!
//! A value can be chosen if a few cheap instructions lead to it from values that are live anyway, or that enough
//! others of its kind share. Later values go first, so a chain of them unravels from its end.

use cranelift_entity::EntityRef;
use ir::Block;
use ir::settings::Selection;
use ir::ssa::{Liveness, Loops, SsaValue};
use rustc_hash::FxHashSet;
use sass::{File, Function, Op, Reg};
use smallvec::{SmallVec, smallvec};

use super::candidates::{Candidates, is_float, is_widening};

/// A cone of this many instructions needs no allocation.
const INLINE_CONE: usize = 6;
/// A value that more blocks read than this is kept, which bounds the work for one value.
const MAX_READING_BLOCKS: usize = 16;

type Blocks = SmallVec<[Block; 4]>;

/// One result of a candidate.
#[derive(Clone, Default)]
struct Value {
    /// The blocks that read it, its own apart.
    readers: Blocks,
    /// The crowded blocks in which it takes a register without being made there.
    burdened: Blocks,
    is_rematerialised: bool,
    is_chosen: bool,
}

/// What it takes to rematerialise a value.
#[derive(Default)]
struct Cone {
    /// Each is made again along with its reader; the value itself is first.
    members: SmallVec<[Reg; 2 * INLINE_CONE]>,
    /// Each has to be live wherever the value is read.
    leaves: SmallVec<[Reg; INLINE_CONE]>,
}

#[derive(Clone, Copy)]
pub(super) struct Checkpoint(usize);

pub(super) struct Plan<'a> {
    settings: &'a Selection,
    function: &'a Function,
    candidates: &'a Candidates,
    loops: &'a Loops,
    liveness: &'a Liveness<Reg>,
    original_peaks: Vec<u32>,
    peaks: Vec<u32>,
    /// Where each candidate's results start in `values`.
    starts: Vec<u32>,
    values: Vec<Value>,
    /// By candidate: the blocks that repeat it.
    repeated_in: Vec<Blocks>,
    /// By register: its shares among the values that leave their blocks, and among those that do not.
    families: Vec<[u8; 2]>,
    /// Leaves that have become live in a block.
    extended: FxHashSet<(Reg, Block)>,
    /// The values that burden some block, cheapest first.
    queue: Vec<Reg>,
    rematerialised: Vec<Reg>,
    cost: f32,
}

impl<'a> Plan<'a> {
    /// Blocks whose peak is at most `idle` need no relief.
    pub fn new(
        function: &'a Function,
        candidates: &'a Candidates,
        loops: &'a Loops,
        liveness: &'a Liveness<Reg>,
        peaks: Vec<u32>,
        idle: u32,
        settings: &'a Selection,
    ) -> Self {
        let mut count = 0;
        let widths = candidates.all.iter().map(|candidate| candidate.inst.defs().len() as u32);
        let starts = widths.map(|width| (count, count += width).0).collect();
        let mut plan = Self {
            settings,
            function,
            candidates,
            loops,
            liveness,
            original_peaks: peaks.clone(),
            peaks,
            starts,
            values: (0..count).map(|_| Value::default()).collect(),
            repeated_in: candidates.all.iter().map(|_| Blocks::new()).collect(),
            families: vec![[0; 2]; function.virtuals.count()],
            extended: FxHashSet::default(),
            queue: Vec::new(),
            rematerialised: Vec::new(),
            cost: 0.0,
        };
        for &block in loops.order() {
            let data = &function.body[block];
            for &reg in data.insts.iter().flat_map(|inst| inst.uses()).chain(data.terminator.uses()) {
                plan.add_reader(reg, block);
            }
            if plan.peaks[block.index()] > idle {
                for slot in liveness.live_in(block).filter_map(|reg| slot(candidates, &plan.starts, reg)) {
                    plan.values[slot].burdened.push(block);
                }
            }
        }
        plan.find_families();
        plan
    }

    fn slot(&self, reg: Reg) -> Option<usize> {
        slot(self.candidates, &self.starts, reg)
    }

    #[inline]
    fn add_reader(&mut self, reg: Reg, block: Block) {
        if self.candidates.place(reg).is_some_and(|place| self.candidates.all[place].home != block)
            && let Some(slot) = self.slot(reg)
        {
            let readers = &mut self.values[slot].readers;
            if readers.len() <= MAX_READING_BLOCKS && !readers.contains(&block) {
                readers.push(block);
            }
        }
    }

    fn find_families(&mut self) {
        let mut costs = Vec::new();
        for (candidate, &start) in self.candidates.all.iter().zip(&self.starts).rev() {
            let is_half_or_pair = candidate.inst.op == Op::IMAD_WIDE
                || self.settings.remat_widenings && is_widening(&candidate.inst);
            for (&def, value) in candidate.inst.defs().iter().zip(&self.values[start as usize..]) {
                if !def.is_virtual() || def.file() != self.candidates.file {
                    continue;
                }
                for index in candidate.inst.uses().iter().filter_map(|reg| reg.index()) {
                    let family = &mut self.families[index][usize::from(value.burdened.is_empty())];
                    *family = family.saturating_add(if is_half_or_pair { 3 } else { 2 });
                }
                if !value.burdened.is_empty() {
                    costs.push((value.readers.iter().map(|&block| self.frequency(block)).sum::<f32>(), def));
                }
            }
        }
        costs.sort_by(|first, second| first.0.total_cmp(&second.0));
        self.queue = costs.into_iter().map(|(_, reg)| reg).collect();
    }

    fn frequency(&self, block: Block) -> f32 {
        self.function.frequency(self.loops, block)
    }

    /// The instructions added so far, each weighted by how often it runs.
    pub fn cost(&self) -> f32 {
        self.cost
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.rematerialised.len())
    }

    /// Brings each block as near to `goal` as it can, and returns whether all got there.
    pub fn relieve(&mut self, goal: u32) -> bool {
        for place in 0..self.queue.len() {
            let reg = self.queue[place];
            let Some(value) = self.slot(reg).map(|slot| &self.values[slot]) else { continue };
            if value.is_chosen || value.readers.len() > MAX_READING_BLOCKS {
                continue;
            }
            let fullest = value.burdened.iter().copied().max_by_key(|block| self.peaks[block.index()]);
            if let Some(block) = fullest.filter(|block| self.peaks[block.index()] > goal)
                && let Some(cone) = self.cone(reg, &value.readers, |leaf| {
                    self.is_live_in(block, leaf) || self.is_shared(leaf, false)
                })
            {
                self.choose(&cone);
            }
        }
        self.peaks.iter().all(|&peak| peak <= goal)
    }

    fn is_shared(&self, operand: Reg, within_block: bool) -> bool {
        self.families[operand.number() as usize][usize::from(within_block)]
            >= self.settings.remat_sharing_threshold
    }

    fn is_live_in(&self, block: Block, reg: Reg) -> bool {
        self.liveness.is_live_in(block, reg) || self.extended.contains(&(reg, block))
    }

    fn cone(&self, root: Reg, readers: &[Block], is_at_hand: impl Fn(Reg) -> bool) -> Option<Cone> {
        let mut cone = Cone { members: smallvec![root], ..Cone::default() };
        let mut visited: SmallVec<[usize; INLINE_CONE]> = SmallVec::new();
        let mut next = 0;
        while let Some(&member) = cone.members.get(next) {
            next += 1;
            let place = self.candidates.place(member)?;
            let is_there =
                !readers.is_empty() && readers.iter().all(|block| self.repeated_in[place].contains(block));
            if is_there || visited.contains(&place) {
                continue;
            }
            if visited.len() == self.settings.remat_instruction_limit
                || self.repeated_in[place].len() > 2 * MAX_READING_BLOCKS
            {
                return None;
            }
            visited.push(place);
            for &operand in self.candidates.all[place].inst.uses() {
                if !operand.is_virtual() || operand.file() == File::Uniform {
                    continue;
                }
                let is_rematerialised =
                    self.slot(operand).is_some_and(|slot| self.values[slot].is_rematerialised);
                let is_kept = match operand.file() {
                    File::General => is_at_hand(operand),
                    _ => self.candidates.place(operand).is_none(),
                };
                if is_kept && !is_rematerialised {
                    cone.leaves.push(operand);
                } else {
                    cone.members.push(operand);
                }
            }
        }
        Some(cone)
    }

    fn choose(&mut self, cone: &Cone) {
        let root = cone.members[0];
        let (Some(slot), Some(place)) = (self.slot(root), self.candidates.place(root)) else { return };
        self.values[slot].is_chosen = true;
        let Value { readers, burdened, .. } = self.values[slot].clone();
        let home = self.candidates.all[place].home;
        for block in burdened.iter().chain([&home]) {
            self.peaks[block.index()] = self.peaks[block.index()].saturating_sub(1);
        }
        for &member in &cone.members {
            let (Some(slot), Some(place)) = (self.slot(member), self.candidates.place(member)) else {
                continue;
            };
            if !std::mem::replace(&mut self.values[slot].is_rematerialised, true) {
                self.rematerialised.push(member);
            }
            for &block in &readers {
                if !self.repeated_in[place].contains(&block) {
                    self.repeated_in[place].push(block);
                    self.cost += self.frequency(block);
                }
            }
        }
        for &leaf in cone.leaves.iter().filter(|leaf| leaf.file() != root.file()) {
            // A predicate that is kept for this alone will probably be spilled.
            if leaf.file() == File::Predicate && !self.liveness.is_live_out(home, leaf) {
                self.cost += readers.iter().chain([&home]).map(|&block| self.frequency(block)).sum::<f32>();
            }
        }
        for &leaf in cone.leaves.iter().filter(|leaf| leaf.file() == root.file()) {
            readers.iter().for_each(|&block| self.add_reader(leaf, block));
            if !self.liveness.is_live_out(home, leaf) && self.extended.insert((leaf, home)) {
                self.peaks[home.index()] += 1;
            }
            for &block in &burdened {
                if !self.liveness.is_live_in(block, leaf) && self.extended.insert((leaf, block)) {
                    self.peaks[block.index()] += 1;
                    self.slot(leaf).into_iter().for_each(|slot| self.values[slot].burdened.push(block));
                }
            }
        }
    }

    /// Returns whether each register is to be rematerialised, unless none is.
    ///
    /// The choices after the checkpoint are dropped. In blocks that were above the goal, values that stay in their
    /// block are added: they are repeated only after a long pause.
    pub fn finish(mut self, Checkpoint(kept): Checkpoint, goal: u32) -> Option<Vec<bool>> {
        let mut chosen = vec![false; self.function.virtuals.count()];
        self.rematerialised.truncate(kept);
        self.rematerialised.iter().for_each(|reg| chosen[reg.number() as usize] = true);
        for candidate in
            self.candidates.all.iter().filter(|candidate| self.original_peaks[candidate.home.index()] > goal)
        {
            let is_at_hand = |&reg: &Reg| match reg.file() {
                _ if !reg.is_virtual() => true,
                File::General => self.is_shared(reg, true) || self.liveness.is_live_out(candidate.home, reg),
                File::Predicate => {
                    candidate.inst.op == Op::SEL && self.liveness.is_live_out(candidate.home, reg)
                }
                file => file == File::Uniform,
            };
            if let [def, others @ ..] = candidate.inst.defs()
                && def.is_virtual()
                && others.iter().all(|other| other.is_constant())
                && !self.liveness.leaves_its_block(*def)
                && !is_float(&candidate.inst)
                && candidate.inst.uses().iter().all(is_at_hand)
            {
                chosen[def.number() as usize] = true;
            }
        }
        chosen.contains(&true).then_some(chosen)
    }
}

/// The place of a register among the results of all candidates.
#[inline]
fn slot(candidates: &Candidates, starts: &[u32], reg: Reg) -> Option<usize> {
    let place = candidates.place(reg)?;
    Some(starts[place] as usize + candidates.all[place].inst.defs().iter().position(|&def| def == reg)?)
}
