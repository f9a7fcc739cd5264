//! Writes small functions, one instruction at a time.

use ir::ssa::{BlockData, Edge, Terminator};
use ir::{Block, CallSite, FunctionId, FunctionKind, Pos, Signature};
use sass::{File, Function, Inst, Op, Operand, Reg, Target};

pub struct Builder {
    pub function: Function,
    pub block: Block,
}

impl Builder {
    pub fn new() -> Self {
        let function = Function::new("k".into(), Target::Sm90a, FunctionKind::Kernel);
        let mut builder = Self { function, block: Block::ENTRY };
        builder.add_block(0);
        builder
    }

    pub fn values(&mut self, count: usize) -> Vec<Reg> {
        (0..count).map(|_| self.function.virtuals.fresh(File::General)).collect()
    }

    pub fn add_block(&mut self, param_count: usize) -> (Block, Vec<Reg>) {
        let params = self.values(param_count);
        let data = BlockData { params: params.clone(), ..BlockData::new(Terminator::Exit, Pos(0)) };
        (self.function.body.blocks.push(data), params)
    }

    pub fn push(&mut self, inst: Inst) {
        self.function.body[self.block].insts.push(inst);
    }

    pub fn compute(&mut self, op: Op, width: usize, sources: &[&[Reg]]) -> Vec<Reg> {
        let results = self.values(width);
        self.push(
            sources.iter().fold(Inst::new(op).with_dst(&results[..]), |inst, &source| inst.with_src(source)),
        );
        results
    }

    pub fn load(&mut self, width: usize) -> Vec<Reg> {
        self.compute(Op::LDS, width, &[&[Reg::RZ]])
    }

    pub fn loads(&mut self, count: usize) -> Vec<Reg> {
        (0..count).flat_map(|_| self.load(1)).collect()
    }

    pub fn store(&mut self, values: &[Reg], width: usize) {
        values.chunks(width).for_each(|data| self.push(Inst::new(Op::STS).with_src(Reg::RZ).with_src(data)));
    }

    pub fn call(&mut self, callee: u32) {
        let callee = ir::Callee::Direct(FunctionId::from_u32(callee));
        let site = self.function.calls.push(CallSite::new(callee, Signature::default()));
        self.push(Inst::new(Op::INVOKE).with_src(site.as_u32()).with_src(Operand::ABSENT));
    }

    pub fn end(&mut self, terminator: Terminator<Reg>, next: Block) {
        self.function.body[self.block].terminator = terminator;
        self.block = next;
    }

    /// A loop that carries the values; returns them as they are after it. Its body is block 1.
    pub fn repeat(
        &mut self,
        initial: Vec<Reg>,
        body: impl FnOnce(&mut Self, &[Reg]) -> Vec<Reg>,
    ) -> Vec<Reg> {
        let ((header, params), (exit, _)) = (self.add_block(initial.len()), self.add_block(0));
        self.end(Terminator::Jump(Edge { target: header, args: initial }), header);
        let next = body(self, &params);
        self.end(
            Terminator::Branch(Reg::PT, [Edge { target: header, args: next.clone() }, Edge::to(exit)]),
            exit,
        );
        next
    }
}
