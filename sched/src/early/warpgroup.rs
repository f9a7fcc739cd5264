//! What the first scheduler has to know of warpgroup MMAs, which run beside the warp until a wait.

use ir::ssa::{Cfg, SsaValue};

use sass::{Family, File, Function, Inst, Op, Reg, Src, Target};

use crate::graph::NodeId;

#[derive(Default)]
pub struct Wgmmas {
    /// By value: an MMA uses it in place. Empty in a function without MMAs.
    is_involved: Vec<bool>,
    /// In this block: the first MMA that no wait has ended, and the cycles of it and those after it.
    running: Option<(NodeId, u32)>,
    /// Their factors, which stay in their registers.
    factors: Vec<Reg>,
}

impl Wgmmas {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut is_involved = Vec::new();
        if !function.target.has_warpgroup_mma() {
            return Self::default();
        }
        let insts = || function.body.blocks.values().flat_map(|data| &data.insts);
        for wgmma in insts().filter(|inst| inst.op.is(Family::WARPGROUP_MMA)) {
            is_involved.resize(function.virtuals.count(), false);
            let general = wgmma.defs().iter().chain(wgmma.uses()).filter(|reg| reg.file() == File::General);
            general.filter_map(|reg| reg.index()).for_each(|index| is_involved[index] = true);
        }
        let copies = insts().filter(|inst| inst.op == Op::COPY).map(|copy| (copy.uses()[0], copy.defs()[0]));
        let edges = cfg.order().iter().flat_map(|&block| function.body[block].terminator.edges());
        let passed = edges.flat_map(|edge| {
            edge.args.iter().copied().zip(function.body[edge.target].params.iter().copied())
        });
        let mut links: Vec<(usize, usize)> = Vec::new();
        if !is_involved.is_empty() {
            links.extend(copies.chain(passed).filter_map(|(from, to)| from.index().zip(to.index())));
        }
        while links.iter().any(|&(from, to)| is_involved[from] && !is_involved[to]) {
            links.iter().for_each(|&(from, to)| is_involved[to] |= is_involved[from]);
        }
        Self { is_involved, ..Self::default() }
    }

    pub fn start_block(&mut self) {
        self.running = None;
        self.factors.clear();
    }

    #[inline]
    pub fn are_unrelated_to(&self, inst: &Inst) -> bool {
        let is_involved = |reg: &Reg| reg.index().is_some_and(|index| self.is_involved[index]);
        !self.is_involved.is_empty() && !inst.defs().iter().chain(inst.uses()).any(is_involved)
    }

    pub fn start(&mut self, wgmma: &Inst, node: NodeId, target: Target) {
        self.running.get_or_insert((node, 0)).1 +=
            target.wgmma_cycles_per_register() * wgmma.defs().len() as u32;
        self.factors.extend(wgmma.src(Src::A).regs.iter().filter(|reg| reg.is_virtual()));
    }

    /// For a wait for all MMAs: the first of them, the cycles from there, and their factors.
    pub fn end(&mut self, wait: &Inst) -> Option<(NodeId, u32, Vec<Reg>)> {
        let (first, cycles) =
            self.running.take_if(|_| wait.immediate(Src::Count) == 0 && !self.is_involved.is_empty())?;
        Some((first, cycles, std::mem::take(&mut self.factors)))
    }
}
