//! Labels, blocks and branches.

use super::Lowerer;
use super::names::{Binding, Scoped};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::limits::LOOP_DEPTH;
use crate::syntax::tree::{Operand, OperandKind, Statement};
use ir::ssa::{BlockData, Body, Cfg, Dominators, Edge, Loops, Terminator};
use ir::{Block, Function, Value};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub(super) struct Labels<'src> {
    /// A label that nothing branches to, such as one for debug information, has no block.
    visible: Scoped<'src, Option<Block>>,
    /// The labels of the scopes still to be opened, each with its scope's number; the next is last.
    waiting: Vec<(u32, Span)>,
    scopes_opened: u32,
    targets: FxHashSet<&'src str>,
    /// With a range of labels somewhere, any label may be a target.
    has_range: bool,
}

impl Labels<'_> {
    pub fn is_in_scope(&self, name: &str, depth: u32) -> bool {
        self.visible.get(name).is_some_and(|(_, own)| own == depth)
    }

    pub fn leave_scope(&mut self, depth: u32) {
        self.visible.leave(depth);
    }
}

impl Lowerer<'_, '_> {
    /// A branch may precede its label, so all labels are found first.
    pub(super) fn begin_body(&mut self) {
        let (mut open, mut opened) = (vec![0], 1);
        for statement in &self.tree.statements {
            let targets = match *statement {
                Statement::Instruction(each) if each.mnemonic.text(self.text).starts_with("bra") => {
                    each.operands
                }
                Statement::BranchTargets { labels, .. } => {
                    let is_range = |label: &Operand| matches!(label.kind, OperandKind::Labels(_));
                    self.labels.has_range |= labels.of(&self.tree.operands).iter().any(is_range);
                    labels
                }
                Statement::Label(name) => {
                    self.labels.waiting.push((open[open.len() - 1], name));
                    continue;
                }
                Statement::OpenScope => {
                    open.push(opened);
                    opened += 1;
                    continue;
                }
                Statement::CloseScope => {
                    open.pop();
                    continue;
                }
                _ => continue,
            };
            self.labels
                .targets
                .extend(targets.of(&self.tree.operands).iter().map(|label| label.span.text(self.text)));
        }
        self.labels.waiting.sort_unstable_by_key(|&(scope, name)| std::cmp::Reverse((scope, name.start)));
        let entry = self.new_block();
        self.begun.push(entry);
        self.declare_labels();
    }

    /// Makes the labels of the scope that has just opened visible.
    pub(super) fn declare_labels(&mut self) {
        let scope = self.labels.scopes_opened;
        self.labels.scopes_opened += 1;
        while let Some((_, span)) = self.labels.waiting.pop_if(|label| label.0 == scope) {
            let name = span.text(self.text);
            let block =
                (self.labels.has_range || self.labels.targets.contains(name)).then(|| self.new_block());
            if name.contains('.') {
                let message = format!("Illegal name '{name}': a name holds no dot");
                self.translator.report.add(Problem::error(span, message));
            } else if !self.labels.visible.insert(name, block, self.names.depth) {
                self.translator
                    .report
                    .add(Problem::error(span, format!("Duplicate definition of label '{name}'")));
            }
        }
    }

    pub(super) fn place_label(&mut self, name: Span) {
        if let Some((Some(block), _)) = self.labels.visible.get(name.text(self.text)) {
            self.pos = self.translator.pos(name);
            self.continue_at(block);
        }
    }

    pub(super) fn label(&self, operand: &Operand) -> Checked<Block> {
        match operand.kind {
            OperandKind::Name => self.label_named(operand.span.text(self.text), operand.span),
            _ => Err(self.mismatch(operand.span, "expected a label")),
        }
    }

    fn label_named(&self, name: &str, span: Span) -> Checked<Block> {
        self.labels.visible.get(name).and_then(|(block, _)| block).ok_or_else(|| {
            Problem::error(span, format!("Unknown symbol '{name}'"))
                .hint("no label of that name is in this scope or one around it")
                .suggest("", name, self.labels.visible.names())
        })
    }

    pub(super) fn new_block(&mut self) -> Block {
        self.function.body.blocks.push(BlockData::new(Terminator::Unreachable, self.pos))
    }

    fn end_block(&mut self, terminator: Terminator<Value>, next: Block) {
        let data = &mut self.function.body[self.block];
        (data.terminator, data.end_pos) = (terminator, self.pos);
        data.insts = self.insts.drain(..).collect();
        self.block = next;
        self.begun.push(next);
    }

    pub(super) fn continue_at(&mut self, block: Block) {
        self.end_block(Terminator::Jump(Edge::to(block)), block);
    }

    /// What follows, up to the next label, cannot be reached.
    pub(super) fn end_path(&mut self, terminator: Terminator<Value>) {
        let next = self.new_block();
        self.end_block(terminator, next);
    }

    pub(super) fn branch(
        &mut self,
        predicate: Value,
        negated: bool,
        taken: Block,
        other: Block,
        next: Block,
    ) {
        let targets = if negated { [other, taken] } else { [taken, other] };
        self.end_block(Terminator::Branch(predicate, targets.map(Edge::to)), next);
    }

    pub(super) fn jump(&mut self, operands: &[Operand]) -> Checked {
        let [label] = self.arity(operands)?;
        self.end_path(Terminator::Jump(Edge::to(self.label(label)?)));
        Ok(())
    }

    pub(super) fn switch(&mut self, operands: &[Operand]) -> Checked {
        let [index, table] = self.arity(operands)?;
        let index = self.read(index, Type::U32)?;
        let Binding::BranchTargets(labels) = self.lookup(table.span)? else {
            return Err(self.mismatch(table.span, "expected the name of a `.branchtargets` list"));
        };
        let mut edges = Vec::new();
        for label in labels.of(&self.tree.operands) {
            let OperandKind::Labels(count) = label.kind else {
                edges.push(Edge::to(self.label(label)?));
                continue;
            };
            for number in 0..count {
                let name = format!("{}{number}", label.span.text(self.text));
                edges.push(Edge::to(self.label_named(&name, label.span)?));
            }
        }
        if edges.is_empty() {
            return Err(self.mismatch(table.span, "the list has no label"));
        }
        self.end_path(Terminator::Switch(index, edges));
        Ok(())
    }

    fn check_loop_depth(&self, cfg: &Cfg, dominators: &Dominators) -> Checked {
        if cfg.order().len() <= LOOP_DEPTH as usize {
            return Ok(());
        }
        let loops = Loops::new(cfg, dominators);
        let Some(deep) = loops.loops.values().find(|data| data.depth == LOOP_DEPTH + 1) else {
            return Ok(());
        };
        let data = &self.function.body[deep.header];
        let start = data.insts.first().map_or(data.end_pos, |inst| inst.pos).0
            - self.translator.pos(Span::default()).0;
        Err(Problem::error(Span::new(start, start), format!("Loops nest more than {LOOP_DEPTH} deep")))
    }

    pub(super) fn finish_body(mut self) -> Function {
        let terminator = self.return_terminator();
        self.end_path(terminator);
        if self.translator.report.errors > 0 {
            return self.function;
        }
        let cfg = Cfg::new(&self.function.body);
        let dominators = Dominators::new(&cfg);
        let outcome = self.check_loop_depth(&cfg, &dominators);
        if self.translator.report.check(outcome).is_none() {
            return self.function;
        }
        self.registers.connect(&mut self.function, &cfg, &dominators);
        self.begun.retain(|&block| cfg.is_reachable(block));
        let mut numbers = vec![Block::ENTRY; cfg.block_count()];
        for (number, block) in self.begun.iter().enumerate() {
            numbers[block.as_u32() as usize] = Block::from_u32(number as u32);
        }
        let mut body = Body::default();
        body.blocks.reserve_exact(self.begun.len());
        for &block in &self.begun {
            let mut data = std::mem::replace(
                &mut self.function.body[block],
                BlockData::new(Terminator::Unreachable, self.pos),
            );
            data.terminator
                .edges_mut()
                .iter_mut()
                .for_each(|edge| edge.target = numbers[edge.target.as_u32() as usize]);
            body.blocks.push(data);
        }
        Function { body, ..self.function }
    }
}
