//! Repeats the chosen instructions before their readers. The originals are left for dead-code removal.

use ir::settings::Selection;
use ir::ssa::SsaValue;
use sass::{File, Function, Inst, Reg, Regs, VirtualRegs};

use super::candidates::Candidates;

/// This far down a chain, a copy of any age will do. That bounds the work for one reader.
const MAX_FRESH_DEPTH: usize = 3;

/// The latest copy of a candidate in the current block.
#[derive(Clone, Default)]
struct Latest {
    results: Regs,
    used_at: u32,
}

struct Rewriter<'a> {
    settings: &'a Selection,
    candidates: &'a Candidates,
    chosen: &'a [bool],
    virtuals: &'a mut VirtualRegs,
    latest: Vec<Latest>,
    block_start: u32,
    time: u32,
    /// The copies being made, each waiting for the one after it, and the operand that it has come to.
    pending: Vec<(usize, Inst, usize)>,
    out: Vec<Inst>,
}

pub(super) fn apply(function: &mut Function, candidates: &Candidates, chosen: &[bool], settings: &Selection) {
    let mut rewriter = Rewriter {
        settings,
        candidates,
        chosen,
        virtuals: &mut function.virtuals,
        latest: vec![Latest::default(); candidates.all.len()],
        block_start: 0,
        time: 0,
        pending: Vec::new(),
        out: Vec::new(),
    };
    for data in function.body.blocks.values_mut() {
        rewriter.time += 1;
        rewriter.block_start = rewriter.time;
        rewriter.out.reserve(data.insts.len());
        for mut inst in std::mem::take(&mut data.insts) {
            rewriter.time += 1;
            let relieved = inst.uses_mut().iter_mut().filter(|reg| reg.file() == candidates.file);
            relieved.for_each(|reg| *reg = rewriter.supply(*reg));
            if let Some(place) = inst.defs().iter().find_map(|&def| candidates.place(def)) {
                rewriter.latest[place] = Latest { results: inst.defs().into(), used_at: rewriter.time };
            }
            rewriter.out.push(inst);
        }
        let relieved = data.terminator.uses_mut().filter(|reg| reg.file() == candidates.file);
        relieved.for_each(|reg| *reg = rewriter.supply(*reg));
        data.insts = std::mem::take(&mut rewriter.out);
    }
}

impl Rewriter<'_> {
    /// The register that holds the value now, or else the candidate that has to be repeated first.
    #[inline]
    fn find(&mut self, value: Reg) -> Result<Reg, usize> {
        let is_carry = value.file() == File::Predicate && self.candidates.file == File::General;
        let is_chosen = value.index().is_some_and(|index| self.chosen[index] || is_carry);
        let Some(place) = self.candidates.place(value).filter(|_| is_chosen) else { return Ok(value) };
        let latest = &mut self.latest[place];
        let is_recent = self.time - latest.used_at <= self.settings.remat_idle_distance
            || self.pending.len() > MAX_FRESH_DEPTH;
        let position = self.candidates.all[place].inst.defs().iter().position(|&def| def == value);
        match position.filter(|_| latest.used_at >= self.block_start && is_recent) {
            Some(position) => {
                latest.used_at = self.time;
                Ok(latest.results[position])
            }
            None => Err(place),
        }
    }

    #[inline]
    fn supply(&mut self, value: Reg) -> Reg {
        loop {
            match self.find(value) {
                Ok(reg) => return reg,
                Err(place) => self.repeat(place),
            }
        }
    }

    fn repeat(&mut self, place: usize) {
        self.pending.push((place, self.candidates.all[place].inst.clone(), 0));
        while let Some((place, mut inst, next)) = self.pending.pop() {
            let Some(&operand) = inst.uses().get(next) else {
                for def in inst.defs_mut().iter_mut().filter(|def| def.is_virtual()) {
                    *def = self.virtuals.fresh(def.file());
                }
                self.latest[place] = Latest { results: inst.defs().into(), used_at: self.time };
                self.out.push(inst);
                continue;
            };
            match self.find(operand) {
                Ok(reg) => {
                    inst.uses_mut()[next] = reg;
                    self.pending.push((place, inst, next + 1));
                }
                Err(inner) => self
                    .pending
                    .extend([(place, inst, next), (inner, self.candidates.all[inner].inst.clone(), 0)]),
            }
        }
    }
}
