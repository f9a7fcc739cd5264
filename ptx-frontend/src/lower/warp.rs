//! Barriers, and the instructions that the lanes of a warp run together.

use super::emit::Output;
use super::{Lowerer, Values};
use crate::diagnostic::{Checked, Problem};
use crate::isa::{Action, Form, Type};
use crate::syntax::tree::Operand;
use ir::Type::B32;
use ir::{BarrierOp, Op, ReduceOp, ShuffleMode, Value, VoteMode};

impl Lowerer<'_, '_> {
    pub(super) fn barrier(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let kinds = [
            ("arrive", BarrierOp::Arrive),
            ("popc", BarrierOp::PopCount),
            ("and", BarrierOp::And),
            ("or", BarrierOp::Or),
        ];
        let op = form.pick(&kinds).unwrap_or(BarrierOp::Sync);
        let reduces = usize::from(form.has("red"));
        let most = 2 + 2 * reduces;
        let least = most - usize::from(op != BarrierOp::Arrive);
        if !(least..=most).contains(&operands.len()) {
            return Err(self.wrong_count(least, most, operands.len()));
        }
        let numbers = &operands[reduces..operands.len() - reduces];
        if self.literal(&numbers[0]).is_ok_and(|id| !(0..16).contains(&id)) {
            return Err(Problem::error(numbers[0].span, "Barrier number out of range")
                .hint("a block has barriers 0 to 15"));
        } else if numbers.len() == 2 && self.literal(&numbers[1]).is_ok_and(|count| count % 32 != 0) {
            return Err(Problem::error(
                numbers[1].span,
                "Number of threads at a barrier must be a multiple of the warp size",
            ));
        } else if op == BarrierOp::Arrive && self.literal(&numbers[1]).is_ok_and(|count| count == 0) {
            return Err(self.mismatch(numbers[1].span, "the number of threads that arrive cannot be zero"));
        }
        let mut args =
            numbers.iter().map(|number| self.read(number, Type::U32)).collect::<Checked<Values>>()?;
        let mut output = None;
        if reduces == 1 {
            args.push(self.read(&operands[operands.len() - 1], Type::Pred)?);
            output = Some(self.output(&operands[0], form.ty())?);
        }
        let aligned = form.opcode() == "bar" || form.has("aligned");
        self.emit_into(Op::Barrier { op, aligned, counted: numbers.len() == 2 }, output.as_slice(), &args);
        Ok(())
    }

    /// Before sm_70, `shfl` and `vote` had no `.sync`, and took the lanes that happened to be running.
    fn member_mask(&mut self, form: &Form, written: Option<&Operand>) -> Checked<Value> {
        match written {
            Some(mask) => self.read(mask, Type::B32),
            None if self.translator.dialect.sm < 70 || self.translator.dialect.isa < 64 => {
                Ok(self.emit(Op::ActiveMask, B32, &[]))
            }
            None => {
                let message = format!(
                    "Instruction '{}' without '.sync' is not supported on .target sm_70 and higher",
                    form.opcode()
                );
                Err(Problem::error(self.mnemonic, message)
                    .hint("add `.sync`, and the mask of lanes as a last operand"))
            }
        }
    }

    /// Whether there is one decides where ptxas's lanes wait, so it stays even if unused.
    fn optional_predicate(&mut self, operand: Option<&Operand>) -> Checked<Option<Output>> {
        operand.map(|operand| self.output(operand, Type::Pred)).transpose()
    }

    pub(super) fn shuffle(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destinations, value, lane, clamp], mask) = self.arity_with(operands, form.has("sync"))?;
        let args = [
            self.read(value, Type::B32)?,
            self.read(lane, Type::B32)?,
            self.read(clamp, Type::B32)?,
            self.member_mask(form, mask)?,
        ];
        let (result, in_range) = self.split_pair(destinations);
        let outputs: super::emit::Outputs =
            [self.output(result, Type::B32)?].into_iter().chain(self.optional_predicate(in_range)?).collect();
        let modes = [("up", ShuffleMode::Up), ("down", ShuffleMode::Down), ("bfly", ShuffleMode::Butterfly)];
        self.emit_into(Op::Shuffle(form.pick(&modes).unwrap_or(ShuffleMode::Index)), &outputs, &args);
        Ok(())
    }

    pub(super) fn warp_collective(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        if matches!(form.action, Action::WarpSync | Action::ActiveMask) {
            let [only] = self.arity(operands)?;
            match form.action {
                Action::WarpSync => {
                    self.read(only, Type::B32).map(|mask| self.emit_into(Op::WarpSync, &[], &[mask]))?
                }
                _ => self
                    .output(only, Type::B32)
                    .map(|output| self.emit_into(Op::ActiveMask, &[output], &[]))?,
            };
            return Ok(());
        }
        let ([mut destination, source], mask) =
            self.arity_with(operands, form.has("sync")).map(|(first, mask)| (first.each_ref(), mask))?;
        let (ty, mut all_equal) = (form.ty(), None);
        let (op, source_type, result_type) = match form.action {
            Action::Vote => {
                let modes = [("all", VoteMode::All), ("any", VoteMode::Any), ("uni", VoteMode::Uniform)];
                (Op::Vote(form.pick(&modes).unwrap_or(VoteMode::Ballot)), Type::Pred, ty)
            }
            Action::Match => (Op::Match { all: form.has("all") }, ty, Type::B32),
            _ => {
                use ReduceOp::*;
                let kinds = [
                    ("min", Min(ty.sign())),
                    ("max", Max(ty.sign())),
                    ("and", And),
                    ("or", Or),
                    ("xor", Xor),
                ];
                (Op::Reduce(form.pick(&kinds).unwrap_or(Add(ty.sign()))), ty, ty)
            }
        };
        let args = [self.read(source, source_type)?, self.member_mask(form, mask)?];
        if op == (Op::Match { all: true }) {
            let (lanes, predicate) = self.split_pair(destination);
            (destination, all_equal) = (lanes, self.optional_predicate(predicate)?);
        }
        let outputs: super::emit::Outputs =
            [self.output(destination, result_type)?].into_iter().chain(all_equal).collect();
        self.emit_into(op, &outputs, &args);
        Ok(())
    }
}
