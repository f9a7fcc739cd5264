//! The body of one function, from its syntax tree to SSA form.
//!
//! Operands are checked as they are lowered; an instruction in error is reported and passed over. `mov` only
//! renames a value. A guarded write selects between the new value and the old, an instruction with effects takes
//! the guard itself, and a call or a warp-wide instruction is branched around. The blocks that come out are all
//! reachable, and numbered in the order of the text.

mod bits;
mod blocks;
mod calls;
mod compare;
mod convert;
mod declare;
mod emit;
mod float;
mod fragments;
mod gradients;
mod integer;
mod intrinsic;
mod memory;
mod moves;
mod names;
mod operands;
mod restrictions;
mod ssa;
mod tensor_map;
mod video;
mod warp;

use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::{self, Action, Form};
use crate::module::{PragmaPlace, Translator};
use crate::syntax::tree::{
    Instruction, NO_INLINE, NO_UNROLL, Operand, Run, SPILL_TO_SHARED, Signature, Statement, Tree,
};
use ir::ssa::Terminator;
use ir::{Block, Function, FunctionId, Inst, Pos, Value};
use names::{Binding, Names};
use rustc_hash::FxHashMap;
use std::rc::Rc;

type Values = smallvec::SmallVec<[Value; 8]>;

struct Lowerer<'a, 'src> {
    translator: &'a mut Translator<'src>,
    text: &'src str,
    tree: &'a Tree,
    id: FunctionId,
    function: Function,
    names: Names<'src>,
    labels: blocks::Labels<'src>,
    registers: ssa::Registers,
    /// The carry flag of `add.cc`.
    carry: ssa::Register,
    /// Where a device function's results are.
    results: Vec<Binding>,
    intrinsics: FxHashMap<ir::Intrinsic, ir::IntrinsicId>,

    /// The blocks begun so far, the current one last, and the instructions of the current one.
    begun: Vec<Block>,
    block: Block,
    insts: Vec<Inst>,

    /// Of the instruction being lowered.
    mnemonic: Span,
    operands: Run,
    pos: Pos,
    guard: Option<Value>,
}

/// Gives `function` its body. If that reports errors, the body is of no use.
pub(crate) fn lower_function(
    translator: &mut Translator,
    id: FunctionId,
    function: Function,
    signature: &Signature,
    tree: &Tree,
) -> Function {
    let mut registers = ssa::Registers::default();
    let mut lowerer = Lowerer {
        text: translator.text,
        translator,
        tree,
        id,
        pos: function.pos,
        function,
        names: Names::new(tree.operands.len()),
        labels: blocks::Labels::default(),
        carry: registers.add(ir::Type::Pred, 1),
        registers,
        results: Vec::new(),
        intrinsics: FxHashMap::default(),
        begun: Vec::new(),
        block: Block::ENTRY,
        insts: Vec::new(),
        mnemonic: Span::default(),
        operands: Run::default(),
        guard: None,
    };
    lowerer.begin_body();
    lowerer.declare_parameters(signature);
    for statement in &tree.statements {
        if let Err(problem) = lowerer.statement(statement) {
            lowerer.translator.report.add(problem);
            if lowerer.translator.report.is_full() {
                break;
            }
        }
    }
    lowerer.finish_body()
}

impl<'src> Lowerer<'_, 'src> {
    fn statement(&mut self, statement: &Statement) -> Checked {
        match *statement {
            Statement::Instruction(instruction) => return self.guarded_instruction(instruction),
            Statement::Label(name) => self.place_label(name),
            Statement::Declarations(run) => {
                for declaration in run.of(&self.tree.declarations) {
                    let outcome = self.declare(declaration);
                    self.translator.report.check(outcome);
                }
            }
            Statement::OpenScope => {
                self.names.depth += 1;
                self.declare_labels();
            }
            Statement::CloseScope => {
                self.labels.leave_scope(self.names.depth);
                self.names.leave_scope();
            }
            Statement::Location(span, place, inlined) => {
                let inlined = inlined.map(|index| self.tree.inlinings[index as usize]);
                return self.translator.add_location(span, place, inlined);
            }
            Statement::Pragma(text) => {
                self.function.body[self.block].no_unroll |= text.text(self.text) == NO_UNROLL;
                self.function.no_inline |= text.text(self.text) == NO_INLINE;
                self.function.spills_to_shared |= text.text(self.text) == SPILL_TO_SHARED;
                return self.translator.check_pragma(text, PragmaPlace::Body(self.function.kind));
            }
            Statement::IntermediateLocation(span) => {
                return self.translator.dialect.require(".loc_intermediate", span, 0, 94);
            }
            Statement::BranchTargets { name, labels } => {
                return self.bind(name, Binding::BranchTargets(labels));
            }
            Statement::CallTargets { name, functions } => return self.declare_call_targets(name, functions),
            Statement::CallPrototype { name, signature } => {
                self.bind(name, Binding::Prototype(signature))?;
                return self.translator.check_prototype(&self.tree.signatures[signature as usize], self.tree);
            }
        }
        Ok(())
    }

    fn form(&mut self, mnemonic: Span) -> Checked<Rc<Form<'src>>> {
        let text = mnemonic.text(self.text);
        if let Some(form) = self.translator.forms.get(text) {
            return Ok(form.clone());
        }
        let form = Rc::new(isa::resolve(text, mnemonic, &self.translator.dialect)?);
        self.translator.forms.insert(text, form.clone());
        Ok(form)
    }

    fn guarded_instruction(&mut self, instruction: Instruction) -> Checked {
        (self.mnemonic, self.pos) = (instruction.mnemonic, self.translator.pos(instruction.mnemonic));
        let form = self.form(instruction.mnemonic)?;
        let operands = instruction.operands.of(&self.tree.operands);
        self.operands = instruction.operands;
        operands.first().map_or(Ok(()), |destination| self.check_sinks(&form, destination))?;
        let Some((name, negated)) = instruction.guard else { return self.instruction(&form, operands) };
        let predicate = self.read_guard(name)?;
        if form.action == Action::Branch {
            let [label] = self.arity(operands)?;
            let target = self.label(label)?;
            let next = self.new_block();
            self.branch(predicate, negated, target, next, next);
            return Ok(());
        } else if form.is_convergent()
            || matches!(form.action, Action::Switch | Action::Return | Action::Exit | Action::Trap)
        {
            let (guarded, next) = (self.new_block(), self.new_block());
            self.branch(predicate, negated, guarded, next, guarded);
            let outcome = self.instruction(&form, operands);
            self.continue_at(next);
            return outcome;
        }
        self.guard = Some(if negated { self.not(predicate) } else { predicate });
        let outcome = self.instruction(&form, operands);
        self.guard = None;
        outcome
    }

    fn instruction(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        use Action::*;
        match form.action {
            Add | Sub | Div | Rem | Min | Max => self.integer_binary(form, operands),
            Abs | Neg => self.integer_unary(form, operands),
            Mul | Mad => self.multiply(form, operands),
            Mul24 => self.multiply_24(form, operands),
            Carry => self.with_carry(form, operands),
            Sad => self.sum_of_differences(form, operands),
            Dot => self.dot_product(form, operands),
            Logic(op) => self.logic(op, form, operands),
            Not | Cnot | Popc | Clz | Bfind | Brev => self.bits_unary(form, operands),
            Shl | Shr | Bmsk | Szext => self.shift(form, operands),
            Lop3 => self.lop3(form, operands),
            Funnel | Fns | Bfe | Prmt => self.bits_ternary(form, operands),
            Bfi => self.insert_bits(form, operands),
            Float(op) => self.float(op, form, operands),
            FloatSub => self.float(ir::FloatOp::Add, form, operands),
            Copysign => self.copy_sign(form, operands),
            Testp => self.test_class(form, operands),
            Setp => self.set_predicate(form, operands),
            Set => self.set_value(form, operands),
            Selp | Slct => self.selection(form, operands),
            Mov => self.move_value(form, operands),
            Cvt => self.convert(form, operands),
            Cvta => self.convert_address(form, operands),
            Isspacep => self.test_space(form, operands),
            Load => self.load(form, operands),
            Store => self.store(form, operands),
            Atomic => self.atomic(form, operands),
            Multimem => self.multimem(form, operands),
            ReplaceInTensorMap => self.replace_in_tensor_map(form, operands),
            PublishTensorMap => self.publish_tensor_map(form, operands),
            Istypep => self.test_handle(form, operands),
            Fence => self.fence(form, operands),
            Barrier => self.barrier(form, operands),
            Shuffle => self.shuffle(form, operands),
            WarpSync | Vote | Match | Redux | ActiveMask => self.warp_collective(form, operands),
            Video => self.video(form, operands),
            VideoMad => self.video_multiply(form, operands),
            VideoSimd(lanes) => self.video_simd(lanes, form, operands),
            Branch => self.jump(operands),
            Switch => self.switch(operands),
            Call => self.call(operands),
            Return | Exit | Trap => {
                let [] = self.arity(operands)?;
                let terminator = match form.action {
                    Return => self.return_terminator(),
                    Exit => Terminator::Exit,
                    _ => Terminator::Trap,
                };
                self.end_path(terminator);
                Ok(())
            }
            ReportingWait(shape) => self.reporting_wait(shape, form, operands),
            Intrinsic(shape, effects) => self.intrinsic(shape, effects, form, operands),
        }
    }

    /// An operand does not suit the current instruction, for the reason in `hint`.
    #[cold]
    fn mismatch(&self, span: Span, hint: impl Into<String>) -> Problem {
        Problem::error(span, format!("Arguments mismatch for instruction '{}'", self.opcode())).hint(hint)
    }

    /// The opcode of the current instruction, for the rules that few operands get as far as.
    #[cold]
    fn opcode(&self) -> &'src str {
        crate::syntax::words_of(self.mnemonic.text(self.text)).next().unwrap_or_default()
    }

    #[cold]
    fn wrong_count(&self, least: usize, most: usize, written: usize) -> Problem {
        let wanted = if least == most { least.to_string() } else { format!("{least} to {most}") };
        let plural = if most == 1 { "" } else { "s" };
        self.mismatch(self.mnemonic, format!("it takes {wanted} operand{plural}, not {written}"))
    }

    fn arity<'o, const COUNT: usize>(&self, operands: &'o [Operand]) -> Checked<&'o [Operand; COUNT]> {
        operands.try_into().map_err(|_| self.wrong_count(COUNT, COUNT, operands.len()))
    }

    /// `COUNT` operands, and exactly when `has_last` one more.
    fn arity_with<'o, const COUNT: usize>(
        &self,
        operands: &'o [Operand],
        has_last: bool,
    ) -> Checked<(&'o [Operand; COUNT], Option<&'o Operand>)> {
        let wanted = COUNT + usize::from(has_last);
        match operands.split_first_chunk() {
            Some((first, rest)) if operands.len() == wanted => Ok((first, rest.first())),
            _ => Err(self.wrong_count(wanted, wanted, operands.len())),
        }
    }
}
