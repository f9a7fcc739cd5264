//! The register pressure that the scheduler cannot relieve.

use cranelift_entity::EntityRef;
use ir::ssa::{Cfg, Liveness, SsaValue};
use ir::{Block, CallSiteId, Callee, Effects};
use sass::{File, Function, Inst, Op, Reg};

use crate::Context;

/// By block, for general registers and for predicates.
pub(crate) type Peaks = Vec<[u32; 2]>;

const NOWHERE: u32 = u32::MAX;

/// The most general registers and the most predicates that are live in each block, in its written order.
/// What the scheduler will put off counts only from its first reader. A call adds its callee's registers.
pub(crate) fn peaks(
    function: &Function,
    cfg: &Cfg,
    liveness: &Liveness<Reg>,
    context: &Context<'_>,
) -> Peaks {
    let mut peaks = vec![[0; 2]; cfg.block_count()];
    let mut marks = vec![None; function.virtuals.count()];
    let files = File::ALL.map(|file| liveness.subset(|value| value.file() == file));
    let delays = delays(function, cfg, liveness);
    for &block in cfg.order() {
        let insts = &function.body[block].insts;
        let counts = files.each_ref().map(|file| liveness.count_live_out(block, file));
        let mut live = Live { block, liveness, marks: &mut marks, counts };
        let mut peak = [live.counts[0], live.counts[1]];
        for (place, inst) in insts.iter().enumerate().rev() {
            inst.defs().iter().for_each(|&def| live.set(def, false));
            if inst.op == Op::INVOKE
                && let Some(site) = inst.src(0).imm()
                && let Callee::Direct(callee) = function.calls[CallSiteId::from_u32(site)].callee
            {
                peak[0] = peak[0].max(live.counts[0] + (context.callee_registers)(callee));
            }
            for &value in inst.uses() {
                let delay = value.index().map_or(Delay::NONE, |index| delays[index]);
                let is_at_hand = |&reg: &Reg| reg.file() != File::General || live.contains(reg);
                let is_made_here = delay.first_reader as usize == place && {
                    let maker = &insts[delay.maker as usize];
                    maker.op == Op::LDSM || maker.uses().iter().all(is_at_hand)
                };
                live.set(value, !is_made_here);
            }
            peak = [0, 1].map(|file| peak[file].max(live.counts[file]));
        }
        peaks[block.index()] = peak;
    }
    peaks
}

/// Whether the instruction costs less to put off or to repeat than its result in `file` costs to keep.
pub(crate) fn is_cheap(inst: &Inst, file: File) -> bool {
    use Op::*;
    let is_kind = match file {
        File::General if inst.op == SEL => is_flag(inst),
        File::General => matches!(inst.op, MOV | IADD3 | LOP3 | SHF | LEA | IMAD | IMAD_WIDE | PRMT | SGXT),
        _ => matches!(inst.op, ISETP | FSETP | PLOP3) || (inst.op == LOP3 && inst.defs()[0] == Reg::RZ),
    };
    is_kind && inst.guard().is_none() && inst.kept().is_empty() && inst.effects().is_empty()
}

/// One of two constants, which stands for its predicate.
pub(crate) fn is_flag(inst: &Inst) -> bool {
    inst.op == Op::SEL && inst.uses().iter().all(|reg| !reg.is_virtual() || reg.file() == File::Predicate)
}

/// The places in their block between which a value need not be live.
#[derive(Clone, Copy)]
struct Delay {
    maker: u32,
    first_reader: u32,
}

impl Delay {
    const NONE: Self = Self { maker: NOWHERE, first_reader: NOWHERE };
}

/// For values that stay in their block, and come from a cheap instruction or from a fragment of shared memory.
fn delays(function: &Function, cfg: &Cfg, liveness: &Liveness<Reg>) -> Vec<Delay> {
    let mut delays = vec![Delay::NONE; function.virtuals.count()];
    for &block in cfg.order() {
        let (insts, mut last_store) = (&function.body[block].insts, 0);
        for (place, inst) in (0..).zip(insts) {
            for index in inst.uses().iter().filter_map(|reg| reg.index()) {
                let delay = &mut delays[index];
                if delay.maker != NOWHERE && delay.first_reader == NOWHERE {
                    let is_held = delay.maker < last_store && insts[delay.maker as usize].op == Op::LDSM;
                    *delay = if is_held { Delay::NONE } else { Delay { first_reader: place, ..*delay } };
                }
            }
            if inst.op == Op::LDSM || is_cheap(inst, File::General) {
                let stays = |def: &&Reg| def.file() == File::General && !liveness.leaves_its_block(**def);
                let defs = inst.defs().iter().filter(stays).filter_map(|def| def.index());
                defs.for_each(|index| delays[index].maker = place);
            } else if inst.effects().contains(Effects::WRITES_SHARED) {
                last_store = place;
            }
        }
    }
    delays
}

/// The live values at one point of a block.
struct Live<'a> {
    block: Block,
    liveness: &'a Liveness<Reg>,
    /// By value: the last block that named it, and whether it is live there. Any other is as at the block's end.
    marks: &'a mut [Option<(Block, bool)>],
    counts: [u32; File::ALL.len()],
}

impl Live<'_> {
    #[inline]
    fn contains(&self, value: Reg) -> bool {
        value.index().is_none_or(|index| match self.marks[index] {
            Some((block, is_live)) if block == self.block => is_live,
            _ => self.liveness.is_live_out(self.block, value),
        })
    }

    #[inline]
    fn set(&mut self, value: Reg, is_live: bool) {
        let Some(index) = value.index() else { return };
        let was_live = self.contains(value);
        self.marks[index] = Some((self.block, is_live));
        let count = &mut self.counts[value.file() as usize];
        *count = *count + u32::from(is_live) - u32::from(was_live);
    }
}
