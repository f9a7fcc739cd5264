//! Speculative hoisting: moves work above short branches, so that the scheduler can overlap it with the work before them.
//!
//! Each division and many library functions end a block with a branch to a rare case. Global loads move from
//! the block after it to the one before. Where few warps are resident to hide latency, so does floating-point
//! arithmetic. Nothing runs that would not have run. The registers stay within their step of occupancy, except for
//! loads that read on in a sector.

mod diamonds;
mod sectors;

use cranelift_entity::EntityRef;
use ir::ssa::{Cfg, SsaValue, use_counts};
use ir::{Block, Effects};
use sass::latency::Class;
use sass::occupancy::{Steps, usable_registers};
use sass::{File, Function, Inst, Op, Reg};

use crate::Context;
use crate::pressure::Peaks;

const SCHEDULING_BARRIERS: Effects = Effects::ORDERED.union(Effects::ASYNC);

/// The blocks of a chain may take turns at so many streams, before one reads on in a sector.
const STREAMS_IN_TURN: usize = 2;

struct Hoister<'a> {
    context: &'a Context<'a>,
    /// By value: how often it is read, and the last anchor above which it was not available.
    reads: Vec<u32>,
    below: Vec<Option<Block>>,
    /// By value: its reads among the instructions being chosen. All zeros between choices.
    hoisted_reads: Vec<u32>,
    hoists_arithmetic: bool,
}

pub(crate) fn run(function: &mut Function, cfg: &Cfg, peaks: &Peaks, steps: Steps, context: &Context<'_>) {
    let settings = &context.settings.selection;
    let general = |block: Block| peaks[block.index()][File::General as usize];
    let peak = cfg.order().iter().map(|&block| general(block)).max().unwrap_or(0);
    let count = steps.first(peak);
    let allowed = usable_registers(
        steps.worth_reaching_from(count, peak, sass::occupancy::NEAR_PERCENT).unwrap_or(count),
    )
    .saturating_sub(settings.speculation_reserve);
    let allowed_for_sectors = usable_registers(settings.speculation_sector_count.min(steps.register_limit))
        .saturating_sub(settings.speculation_reserve);
    let sectors = sectors::Sectors::default();
    let (mut hoister, mut is_drained) = (None, vec![false; cfg.block_count()]);
    for &anchor in cfg.order().iter().filter(|&&block| cfg.successors(block).len() > 1) {
        if function.body[anchor].cold || is_drained[anchor.index()] {
            continue;
        }
        let (mut last, mut crossed, mut fullest) = (anchor, Effects::empty(), general(anchor));
        for _ in 0..settings.speculation_depth {
            let Some(diamonds::Diamond { join, between }) = diamonds::after(cfg, last) else { break };
            let hoister =
                hoister.get_or_insert_with(|| Hoister::new(function, context, steps.resident_warps(count)));
            for &block in &between {
                crossed |= hoister.pass_over(function, block, anchor);
                fullest = fullest.max(general(block));
            }
            fullest = fullest.max(general(join));
            let calls = |&block: &Block| function.body[block].insts.iter().any(|inst| inst.op == Op::INVOKE);
            let reserve = if between.iter().any(calls) { settings.speculation_call_reserve } else { 0 };
            if crossed.intersects(SCHEDULING_BARRIERS)
                || function.body[join].divergent != function.body[anchor].divergent
            {
                break;
            }
            let reads_on = allowed < allowed_for_sectors
                && std::iter::successors(Some(join), |&block| Some(diamonds::after(cfg, block)?.join))
                    .take(STREAMS_IN_TURN)
                    .any(|later| sectors.are_shared(function, cfg, anchor, later));
            let allowed = if reads_on { allowed_for_sectors } else { allowed };
            let Some(added) =
                hoister.hoist(function, join, anchor, crossed, allowed.saturating_sub(fullest + reserve))
            else {
                break;
            };
            crossed |= hoister.pass_over(function, join, anchor);
            // The last block of a chain may start the next one.
            is_drained[last.index()] = true;
            (last, fullest) = (join, fullest + added);
        }
    }
}

impl<'a> Hoister<'a> {
    fn new(function: &Function, context: &'a Context<'a>, resident_warps: u32) -> Self {
        let count = function.virtuals.count();
        let (reads, hoists_arithmetic) = (
            use_counts(&function.body, count),
            resident_warps <= context.settings.selection.speculation_warp_limit,
        );
        Self { context, reads, below: vec![None; count], hoisted_reads: vec![0; count], hoists_arithmetic }
    }

    fn keep_below(&mut self, values: &[Reg], anchor: Option<Block>) {
        values.iter().filter_map(|value| value.index()).for_each(|index| self.below[index] = anchor);
    }

    /// Notes that the block's values are not available in the anchor, and returns its effects.
    fn pass_over(&mut self, function: &Function, block: Block, anchor: Block) -> Effects {
        self.keep_below(&function.body[block].params, Some(anchor));
        let note = |inst: &Inst| {
            self.keep_below(inst.defs(), Some(anchor));
            diamonds::effects_to_cross(inst, function, self.context)
        };
        function.body[block].insts.iter().map(note).collect()
    }

    /// Returns the registers that this adds in between, or nothing if there was no room for the work.
    fn hoist(
        &mut self,
        function: &mut Function,
        join: Block,
        anchor: Block,
        crossed: Effects,
        room: u32,
    ) -> Option<u32> {
        let mut places = self.candidates(function, join, anchor, crossed);
        let (length, added) = self.affordable(&function.body[join].insts, &places, room);
        let is_refused = length == 0 && places.iter().any(|&at| is_slow_load(&function.body[join].insts[at]));
        let is_refused = is_refused || self.hoists_arithmetic && 2 * length < places.len();
        // What stays is marked again when its block is passed over.
        function.body[join].insts.iter().for_each(|inst| self.keep_below(inst.defs(), None));
        if is_refused {
            return None;
        }
        places.truncate(length);
        let (mut places, mut at) = (places.into_iter().peekable(), 0..);
        let is_hoisted = |_: &mut Inst| at.next().is_some_and(|at| places.next_if_eq(&at).is_some());
        let hoisted: Vec<Inst> = function.body[join].insts.extract_if(.., is_hoisted).collect();
        function.body[anchor].insts.extend(hoisted);
        Some(added)
    }

    /// The places of the instructions that can move and should.
    fn candidates(
        &mut self,
        function: &Function,
        join: Block,
        anchor: Block,
        mut crossed: Effects,
    ) -> Vec<usize> {
        let (data, mut places) = (&function.body[join], Vec::new());
        self.keep_below(&data.params, Some(anchor));
        for (at, inst) in data.insts.iter().enumerate() {
            let is_available =
                |reg: &Reg| reg.index().map_or(reg.is_constant(), |index| self.below[index] != Some(anchor));
            let is_plain = |def: &Reg| {
                def.is_constant() || def.is_virtual() && matches!(def.file(), File::General | File::Predicate)
            };
            let effects = inst.effects();
            let may_move = !effects.must_run()
                && !effects.intersects(Effects::CONVERGENT | crossed.clobbered_reads())
                && inst.defs().iter().all(is_plain)
                && inst.uses().iter().all(is_available);
            places.extend(may_move.then_some(at));
            // A reader of a hoisted load would make the anchor wait for it.
            if !may_move || is_slow_load(inst) {
                self.keep_below(inst.defs(), Some(anchor));
            }
            crossed |= diamonds::effects_to_cross(inst, function, self.context);
            if crossed.intersects(SCHEDULING_BARRIERS) {
                break;
            }
        }
        self.drop_unprofitable(&data.insts, &mut places);
        places
    }

    /// Keeps only what is worth hoisting or leads to that.
    fn drop_unprofitable(&mut self, insts: &[Inst], places: &mut Vec<usize>) {
        let mut wanted = Vec::new();
        for &at in places.iter().rev() {
            let inst = &insts[at];
            let is_read =
                inst.defs().iter().filter_map(|def| def.index()).any(|index| self.hoisted_reads[index] > 0);
            let is_work = self.hoists_arithmetic
                && matches!(
                    Class::of(inst, self.context.target),
                    Class::Float | Class::Double | Class::Transcendental
                )
                && inst.defs().iter().all(|def| def.is_constant() || def.file() == File::General);
            if is_read || is_work || is_slow_load(inst) {
                inst.uses()
                    .iter()
                    .filter_map(|reg| reg.index())
                    .for_each(|index| self.hoisted_reads[index] = 1);
                wanted.push(at);
            }
        }
        wanted.reverse();
        *places = wanted;
        self.forget_reads(insts, places);
    }

    fn forget_reads(&mut self, insts: &[Inst], places: &[usize]) {
        let uses = places.iter().flat_map(|&at| insts[at].uses());
        uses.filter_map(|reg| reg.index()).for_each(|index| self.hoisted_reads[index] = 0);
    }

    /// The most of the first instructions that add no predicate and at most `room` registers, and how many they add.
    fn affordable(&mut self, insts: &[Inst], places: &[usize], room: u32) -> (usize, u32) {
        let (mut added, mut best) = ([0i32; File::ALL.len()], (0, 0));
        for (length, inst) in (1..).zip(places.iter().map(|&at| &insts[at])) {
            for (file, index) in inst.uses().iter().filter_map(|reg| Some((reg.file(), reg.index()?))) {
                self.hoisted_reads[index] += 1;
                added[file as usize] -= i32::from(self.hoisted_reads[index] == self.reads[index]);
            }
            for (file, index) in inst.defs().iter().filter_map(|reg| Some((reg.file(), reg.index()?))) {
                added[file as usize] += i32::from(self.reads[index] > 0);
            }
            let registers = added[File::General as usize].max(0) as u32;
            let is_end = self.hoists_arithmetic || is_slow_load(inst);
            if is_end && registers <= room && added[File::Predicate as usize] <= 0 {
                best = (length, registers);
            }
        }
        self.forget_reads(insts, places);
        best
    }
}

fn is_slow_load(inst: &Inst) -> bool {
    matches!(inst.op, Op::LDG | Op::LD)
}
