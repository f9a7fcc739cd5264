//! Modules and functions as text.

use std::fmt::{Display, Formatter, Result};

use super::spelling::Spelled;
use crate::ssa::{Edge, Terminator, USUAL_TRIPS};
use crate::{Callee, Function, FunctionKind, Module, Op, Param, Signature, Type, Value};

impl Display for Op {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        out.write_str(&self.spelling())
    }
}

impl Display for Module {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        for (id, variable) in self.variables.iter() {
            let (name, space) = (&variable.name, variable.space.spelling());
            writeln!(out, "variable {id} {name} {space} size={} align={}", variable.size, variable.align)?;
        }
        self.functions.iter().try_for_each(|(id, function)| write!(out, "{id}: {function}"))
    }
}

impl Display for Signature {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let param = |param: &Param| match param.aggregate {
            true => format!("{}/{}", param.size, param.align),
            false => param.size.to_string(),
        };
        write!(out, "({})", list(&self.params, param))?;
        if self.results.is_empty() { Ok(()) } else { write!(out, " -> ({})", list(&self.results, param)) }
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let kind = if self.kind == FunctionKind::Kernel { "kernel" } else { "function" };
        writeln!(out, "{kind} {}{}{} {{", self.name, self.signature, word_if(self.no_inline, " no_inline"))?;
        for (id, slot) in self.slots.iter() {
            writeln!(out, "  {id} size={} align={}", slot.size, slot.align)?;
        }
        for (id, site) in self.calls.iter() {
            let slow_path = word_if(site.is_slow_path, " slow_path");
            match site.callee {
                Callee::Direct(callee) => writeln!(out, "  {id} {callee}{}{slow_path}", site.signature)?,
                Callee::Indirect => writeln!(out, "  {id} indirect{}", site.signature)?,
            }
        }
        for (id, intrinsic) in self.intrinsics.iter() {
            let groups = |groups| list(groups, u8::to_string);
            let (args, results) = (groups(&intrinsic.arg_groups), groups(&intrinsic.result_groups));
            writeln!(out, "  {id} {}({args}) -> ({results})", intrinsic.name)?;
        }
        let operands = |values: &[Value]| list(values, |&value| operand(self, value));
        let defs = |values: &[Value]| {
            list(values, |&value| format!("{value:?}:{}", self.values.ty(value).spelling()))
        };
        let edge = |edge: &Edge<Value>| format!("{}{}", edge.target, in_parentheses(operands(&edge.args)));
        for (block, data) in self.body.blocks.iter() {
            let (cold, no_unroll) = (word_if(data.cold, " cold"), word_if(data.no_unroll, " no_unroll"));
            let light = word_if(data.light, " light");
            let trips =
                if data.trips == USUAL_TRIPS { String::new() } else { format!(" trips {}", data.trips) };
            writeln!(out, "{block}{}:{cold}{no_unroll}{light}{trips}", in_parentheses(defs(&data.params)))?;
            for inst in &data.insts {
                let assign = word_if(!inst.results().is_empty(), " = ");
                let mut line =
                    format!("{}{assign}{} {}", defs(inst.results()), inst.op, operands(inst.args()));
                if let Some(guard) = inst.guard() {
                    let otherwise = word_if(!inst.results().is_empty(), "else");
                    let (guard, fallbacks) = (operand(self, guard), operands(inst.fallbacks()));
                    line = format!("{} if {guard} {otherwise} {fallbacks}", line.trim_end());
                }
                writeln!(out, "  {}", line.trim_end())?;
            }
            let (tested, edges) = (operands(data.terminator.operands()), list(data.terminator.edges(), edge));
            let line = match data.terminator {
                Terminator::Jump(_) => format!("jump {edges}"),
                Terminator::Branch(..) => format!("branch {tested}, {edges}"),
                Terminator::Switch(..) => format!("switch {tested}, {edges}"),
                Terminator::Return(_) => format!("return {tested}"),
                Terminator::Exit => "exit".into(),
                Terminator::Trap => "trap".into(),
                Terminator::Unreachable => "unreachable".into(),
            };
            writeln!(out, "  {}", line.trim_end())?;
        }
        writeln!(out, "}}")
    }
}

fn operand(function: &Function, value: Value) -> String {
    let ty = function.values.ty(value);
    let Some(bits) = function.values.bits(value) else { return format!("{value:?}") };
    match (ty, ty.signed(bits)) {
        (Type::Pred, _) => (bits != 0).to_string(),
        (_, small @ -0xffff..0xffff) => format!("{small}:{}", ty.spelling()),
        _ => format!("{bits:#x}:{}", ty.spelling()),
    }
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

fn in_parentheses(text: String) -> String {
    if text.is_empty() { text } else { format!("({text})") }
}

fn word_if(condition: bool, word: &str) -> &str {
    if condition { word } else { "" }
}
