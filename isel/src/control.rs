//! The walk over the blocks: parameters, terminators, calls, and the instructions of reconvergence.

use cranelift_entity::EntityRef;
use ir::intrinsic::Mbarrier;
use ir::ssa::{BlockData, Edge, Terminator};
use ir::{Block, CallSiteId, Callee, Effects, Unsupported, Value};
use sass::{File, Inst, Kind, Op, Operand, Reg};
use smallvec::SmallVec;

use crate::convergence::{Lanes, warp_op};
use crate::operands::srcs;
use crate::selector::{Selected, Selector, guard_of};
use crate::uniform::Facts;
use crate::word::Word;

/// The part that a block has in the regions around it.
#[derive(Clone, Default)]
struct Duties {
    /// A barrier register, and the join at which it gathers.
    opens: SmallVec<[(Reg, Block); 1]>,
    closes: Option<Reg>,
    /// A barrier register, and the successor on the way to which lanes leave it. Outer regions come first.
    breaks: Vec<(Reg, Block)>,
}

impl Selector<'_> {
    pub(crate) fn select_body(mut self) -> Result<(sass::Function, Facts), Unsupported> {
        let (source, convergence) = (self.source, self.convergence);
        for data in source.body.blocks.values() {
            let empty = BlockData::new(Terminator::Unreachable, data.end_pos);
            let BlockData { cold, no_unroll, light, trips, .. } = *data;
            self.out.body.blocks.push(BlockData { cold, no_unroll, light, trips, ..empty });
        }
        let mut duties = vec![Duties::default(); source.body.blocks.len()];
        for region in &convergence.regions {
            let barrier = region.barrier.unwrap_or_else(|| self.fresh(File::Barrier));
            duties[region.head.index()].opens.push((barrier, region.join));
            duties[region.join.index()].closes = Some(barrier);
            region.breaks.iter().for_each(|&(from, to)| duties[from.index()].breaks.push((barrier, to)));
        }
        for &block in convergence.order() {
            self.select_block(block, &duties[block.index()])?;
        }
        let same_in_all_lanes = self.uniform_registers();
        let home = self.home_of_prologue();
        self.out.body[home].insts.splice(..0, self.prologue);
        Ok((self.out, Facts { lanes: self.lanes_of_pieces, same_in_all_lanes }))
    }

    /// The block after the bounds checks that do without it. Many warps may leave there, and special registers are slow to read.
    fn home_of_prologue(&self) -> Block {
        let (body, mut home) = (&self.out.body, Block::ENTRY);
        let is_made =
            |reg: &Reg| self.prologue.iter().any(|inst| inst.defs().contains(reg) && reg.is_virtual());
        let is_exit = |edge: &Edge<Reg>| {
            body[edge.target].insts.is_empty() && body[edge.target].terminator == Terminator::Exit
        };
        while self.prologue.iter().any(|inst| inst.op == Op::S2R)
            && self.prologue.iter().all(|inst| inst.effects().is_empty())
            && let Terminator::Branch(_, [first, second]) = &body[home].terminator
            && let Some((onward, _)) =
                [(first, second), (second, first)].into_iter().find(|(_, other)| is_exit(other))
            && self.convergence.has_one_entry(onward.target)
            && !body[onward.target].divergent
            && body[onward.target].insts.first().is_none_or(|inst| inst.op != Op::BSYNC)
            && !body[home].insts.iter().flat_map(Inst::uses).chain(body[home].terminator.uses()).any(is_made)
        {
            home = onward.target;
        }
        home
    }

    fn select_block(&mut self, block: Block, duties: &Duties) -> Selected {
        let (source, data) = (self.source, &self.source.body[block]);
        (self.block, self.piece, self.synced_mask) = (block, block, None);
        self.lanes = self.convergence.lanes_at_start(block);
        self.pos = data.insts.first().map_or(data.end_pos, |inst| inst.pos);
        self.insts.reserve(data.insts.len() * 5 / 4);
        self.out.body[block].params = self.define_fresh(&data.params).into_vec();
        if let Some(barrier) = duties.closes {
            self.op(Op::BSYNC, &[], &[], srcs![barrier]);
        }
        if self.convergence.must_yield(block) {
            self.op(Op::YIELD, &[], &[], []);
        }
        let mut ahead = 0..0;
        for (index, inst) in data.insts.iter().enumerate() {
            self.pos = inst.pos;
            if self.lanes == Lanes::Diverged && !ahead.contains(&index) {
                ahead = index..index + 1 + self.gather_early(&data.insts[index..]);
            }
            if let Some(op) = warp_op(source, inst) {
                self.before_warp_op(inst, op);
            }
            let initializes =
                matches!(source.intrinsic_op(inst), Some(ir::IntrinsicOp::Mbarrier(Mbarrier::Init(_))));
            if inst.op.effects().intersects(Effects::READS | Effects::WRITES) && !initializes {
                self.fenced_piece = None;
            }
            self.select_inst(inst)?;
        }
        self.pos = data.end_pos;
        for &(barrier, join) in &duties.opens {
            self.open_region(barrier, join);
        }
        let terminator = self.terminator(&data.terminator);
        self.end_piece(terminator);
        // Inner regions first: leaving an outer one would let it go on without the lanes at an inner join.
        for &(barrier, to) in duties.breaks.iter().rev() {
            self.break_towards(barrier, to);
        }
        Ok(())
    }

    /// If the warp is about to converge anyway, it does so now, which keeps the instructions before and after that
    /// point in one block for the scheduler. Returns how many it looked past.
    fn gather_early(&mut self, insts: &[ir::Inst]) -> usize {
        // A lane that spins may be waiting for a plain store.
        let stores = if self.convergence.may_spin { Effects::WRITES } else { Effects::empty() };
        let stops = Effects::CONVERGENT | Effects::ORDERED | Effects::ASYNC | stores;
        let Some(place) = insts.iter().position(|inst| inst.op.effects().intersects(stops)) else {
            return insts.len();
        };
        if let Some(op) = warp_op(self.source, &insts[place])
            && self.convergence.lanes_after(self.source, &insts[place], self.lanes) == Lanes::Converged
        {
            self.before_warp_op(&insts[place], op);
        }
        place
    }

    /// Where the state of the warp changes a new block starts, so that nothing that relies on it can move across.
    fn before_warp_op(&mut self, inst: &ir::Inst, op: crate::convergence::WarpOp) {
        let lanes = self.convergence.lanes_after(self.source, inst, self.lanes);
        if lanes < self.lanes {
            let next = self.new_piece();
            self.continue_in(next, lanes);
        }
        if inst.op != ir::Op::WarpSync || lanes != self.lanes {
            self.gather_lanes(op);
        }
        if lanes != self.lanes {
            let next = self.new_piece();
            self.continue_in(next, lanes);
        }
    }

    pub(crate) fn new_piece(&mut self) -> Block {
        let cold = self.out.body[self.piece].cold;
        self.out.body.blocks.push(BlockData { cold, ..BlockData::new(Terminator::Unreachable, self.pos) })
    }

    pub(crate) fn continue_in(&mut self, next: Block, lanes: Lanes) {
        self.end_piece(Terminator::Jump(Edge::to(next)));
        (self.piece, self.lanes) = (next, lanes);
    }

    /// A branch that all active lanes take the same way, so the warp stays as it is. Each arm emits its code
    /// and gives as many words as the other.
    pub(crate) fn choose_together(
        &mut self,
        predicate: Word,
        if_true: impl FnOnce(&mut Self) -> Vec<Word>,
        if_false: impl FnOnce(&mut Self) -> Vec<Word>,
    ) -> Vec<Word> {
        let [taken, other, join] = [(); 3].map(|()| self.new_piece());
        let tested = self.virtual_reg(predicate);
        self.end_piece(Terminator::Branch(tested, [taken, other].map(Edge::to)));
        self.piece = taken;
        let words = if_true(self);
        self.jump_with(join, &words);
        self.piece = other;
        let words = if_false(self);
        self.jump_with(join, &words);
        self.piece = join;
        self.out.body[join].params = words.iter().map(|_| self.fresh(File::General)).collect();
        self.out.body[join].params.iter().map(|&param| param.into()).collect()
    }

    fn jump_with(&mut self, target: Block, words: &[Word]) {
        let args = words.iter().map(|&word| self.own_reg(word)).collect();
        self.end_piece(Terminator::Jump(Edge { target, args }));
    }

    pub(crate) fn end_piece(&mut self, terminator: Terminator<Reg>) {
        let data = &mut self.out.body[self.piece];
        (data.insts, data.terminator, data.end_pos) = (std::mem::take(&mut self.insts), terminator, self.pos);
        data.divergent = self.lanes != Lanes::Converged;
        self.lanes_of_pieces.resize(self.out.body.blocks.len(), Lanes::Diverged);
        self.lanes_of_pieces[self.piece.index()] = self.lanes;
    }

    fn open_region(&mut self, barrier: Reg, join: Block) {
        self.op(Op::BSSY, &[], &srcs![barrier], srcs![Kind::Label(join)]);
    }

    /// Adds a `BREAK` to the edges from the finished block to `to`, which earlier ones may have split.
    fn break_towards(&mut self, barrier: Reg, to: Block) {
        let first_added = Block::new(self.source.body.blocks.len());
        let body = &mut self.out.body;
        for index in 0..body[self.piece].terminator.edges().len() {
            let mut middle = body[self.piece].terminator.edges()[index].target;
            if middle == to {
                middle = body.split_edge(self.piece, index);
                body[middle].divergent = true;
            }
            if middle >= first_added
                && body[middle].terminator.edges().first().is_some_and(|edge| edge.target == to)
            {
                body[middle].insts.push(Inst::new(Op::BREAK).with_src(barrier).at(self.pos));
            }
        }
    }

    fn terminator(&mut self, terminator: &Terminator<Value>) -> Terminator<Reg> {
        match terminator {
            Terminator::Jump(edge) => Terminator::Jump(self.edge(edge)),
            Terminator::Branch(predicate, edges) => {
                let guard = guard_of(self.word(*predicate));
                let mut edges = [self.edge(&edges[0]), self.edge(&edges[1])];
                if guard.negated {
                    edges.reverse();
                }
                Terminator::Branch(self.virtual_reg(guard.predicate.into()), edges)
            }
            Terminator::Switch(index, edges) => Terminator::Switch(
                self.virtual_reg(self.word(*index)),
                edges.iter().map(|edge| self.edge(edge)).collect(),
            ),
            Terminator::Return(values) => Terminator::Return(self.own_regs(values)),
            Terminator::Exit => Terminator::Exit,
            Terminator::Trap => Terminator::Trap,
            Terminator::Unreachable => Terminator::Unreachable,
        }
    }

    fn edge(&mut self, edge: &Edge<Value>) -> Edge<Reg> {
        let words = self.all_words(&edge.args).into_iter();
        let args = words.map(|word| {
            if matches!(word, Word::ZERO | Word::TRUE) { self.reg(word) } else { self.own_reg(word) }
        });
        Edge { target: edge.target, args: args.collect() }
    }

    fn own_regs(&mut self, values: &[Value]) -> Vec<Reg> {
        self.all_words(values).into_iter().map(|word| self.own_reg(word)).collect()
    }

    fn call_target(&mut self, pointer: ir::Value) -> Operand {
        let words = self.words(pointer);
        let Some(bank) = self.context.placement.function_table else { return self.tuple(&words) };
        let entry =
            Operand { regs: [self.reg(words[0])].into_iter().collect(), ..Operand::constant(bank, 0) };
        let target = [(); 2].map(|()| self.fresh(File::General));
        self.emit(Inst::new(Op::LDC).with_mods([sass::Mod::B64]).with_dst(target).with_src(entry));
        target.into()
    }

    pub(crate) fn call(&mut self, inst: &ir::Inst, site: CallSiteId) {
        let data = &self.source.body[self.block];
        // A callee may return its lanes one path at a time. Around a cold call there is a region already.
        let regathers = !data.cold && !matches!(data.terminator, Terminator::Trap | Terminator::Unreachable);
        let (barrier, next) = (self.fresh(File::Barrier), self.new_piece());
        if self.lanes != Lanes::Diverged {
            let piece = self.new_piece();
            self.continue_in(piece, Lanes::Diverged);
        }
        if regathers {
            self.open_region(barrier, next);
        }
        let mut args = inst.args();
        let mut pointer = Operand::ABSENT;
        if self.source.calls[site].callee == Callee::Indirect {
            pointer = self.call_target(args[0]);
            args = &args[1..];
        }
        let mut call = Inst::new(Op::INVOKE);
        let args = self.own_regs(args);
        self.define_fresh(inst.results())
            .into_iter()
            .for_each(|reg| call.push_dst(Operand::from(reg).borrowed()));
        call = args.into_iter().fold(call.with_src(site.as_u32()).with_src(pointer), Inst::with_src);
        self.emit(call);
        self.continue_in(next, Lanes::Diverged);
        self.synced_mask = None;
        if regathers {
            self.op(Op::BSYNC, &[], &[], srcs![barrier]);
        }
    }
}
