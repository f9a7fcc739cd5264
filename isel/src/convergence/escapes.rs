//! Keeps a barrier register safe from the lanes that have broken out of its region.
//!
//! Those lanes run on while the others still have to meet, up to the join of a region around it. The
//! register is one for the whole warp, and the allocator sees it as dead on their way. So if they pass a
//! `BSSY` or a call there, the region gets a register that the allocator never reaches, or is left out.

use cranelift_entity::EntityRef;
use ir::{Block, Function, FunctionKind, Op};
use rustc_hash::FxHashSet;
use sass::{File, Reg};

use super::Graph;
use super::joins::Joins;

/// Regions and calls nest less deep than this, so the allocator stays below.
const FIRST_PRIVATE: u32 = 11;
/// How often, on average, the searches may visit each block.
const VISITS_PER_BLOCK: usize = 32;

pub(super) enum Verdict {
    AnyRegister,
    Private(Reg),
    LeaveOut,
}

/// The regions that share one private register.
#[derive(Default)]
struct Tenants {
    heads: FxHashSet<Block>,
    /// Where some lane may be while the register is in use.
    territory: FxHashSet<Block>,
}

pub(super) struct Escapes<'a> {
    graph: &'a Graph,
    /// By block: it sets a barrier register, or calls something that may.
    sets_barrier: Vec<bool>,
    private: Vec<Tenants>,
    visits_left: usize,
}

impl<'a> Escapes<'a> {
    pub fn new(
        function: &Function,
        graph: &'a Graph,
        joins: &Joins,
        heads: impl Iterator<Item = Block>,
    ) -> Self {
        let blocks = &function.body.blocks;
        let insts = |block: Block| blocks[block].insts.iter().filter(move |_| !joins.is_gone(block));
        let mut sets_barrier: Vec<bool> =
            blocks.keys().map(|block| insts(block).any(|inst| matches!(inst.op, Op::Call(_)))).collect();
        let has_private = function.kind == FunctionKind::Kernel
            && !blocks.keys().flat_map(insts).any(|inst| super::is_general_call(function, inst));
        heads.for_each(|head| sets_barrier[head.index()] = true);
        let private = (FIRST_PRIVATE..File::Barrier.size())
            .filter(|_| has_private)
            .map(|_| Tenants::default())
            .collect();
        Self { graph, sets_barrier, private, visits_left: VISITS_PER_BLOCK * blocks.len() }
    }

    /// `members` starts with the head. Lanes that reach a block that `holds_back` wait for the region's own.
    pub fn judge(
        &mut self,
        members: &[Block],
        breaks: &[(Block, Block)],
        holds_back: impl Fn(Block) -> bool,
    ) -> Verdict {
        let (head, mut reached) = (members[0], FxHashSet::default());
        let mut pending: Vec<Block> = breaks.iter().map(|&(_, to)| to).collect();
        let mut meets_other = false;
        while let Some(block) = pending.pop() {
            if holds_back(block) || !reached.insert(block) {
                continue;
            }
            if block == head || self.visits_left == 0 {
                return Verdict::LeaveOut;
            }
            self.visits_left -= 1;
            meets_other |= self.sets_barrier[block.index()];
            pending.extend_from_slice(self.graph.cfg.successors(block));
        }
        if !meets_other {
            return Verdict::AnyRegister;
        }
        reached.extend(members);
        let has_room =
            |tenants: &Tenants| !tenants.territory.contains(&head) && tenants.heads.is_disjoint(&reached);
        let Some(index) = self.private.iter().position(has_room) else { return Verdict::LeaveOut };
        self.private[index].heads.insert(head);
        self.private[index].territory.extend(reached);
        Verdict::Private(Reg::physical(File::Barrier, FIRST_PRIVATE + index as u32))
    }
}
