//! Machine code as text, for `--dump-after`.

use std::fmt::Write;

use ir::ssa::{Edge, Terminator};
use sass::{Function, Inst, Reg, Target};
use sass_encoders::{INSTRUCTION_BYTES, describe, print_with_control};

/// A function that is still a graph of blocks.
pub(crate) fn function(function: &Function) -> String {
    blocks(function, function.body.blocks.keys())
}

pub(crate) fn blocks(function: &Function, order: impl Iterator<Item = ir::Block>) -> String {
    let mut text = format!("{} (frame {}):\n", function.name, function.frame_bytes);
    for (index, reference) in function.references.iter().enumerate() {
        let _ = writeln!(text, "  // reference {index}: {reference:?}");
    }
    for block in order {
        let data = &function.body[block];
        let _ =
            writeln!(text, "{block}{}:{}", registers(&data.params), if data.cold { " // cold" } else { "" });
        for inst in &data.insts {
            let _ = writeln!(text, "  {}", describe(inst));
        }
        let _ = writeln!(text, "  {}", terminator(&data.terminator));
    }
    text
}

pub(crate) fn code(name: &str, target: Target, insts: &[Inst]) -> String {
    let mut text = format!("{name}:\n");
    for (inst, offset) in insts.iter().zip((0..).step_by(INSTRUCTION_BYTES as usize)) {
        let _ = writeln!(text, "  /*{offset:04x}*/ {}", print_with_control(target, inst, offset));
    }
    text
}

fn terminator(terminator: &Terminator<Reg>) -> String {
    let name = match terminator {
        Terminator::Jump(_) => "jump",
        Terminator::Branch(..) => "branch",
        Terminator::Switch(..) => "switch",
        Terminator::Return(_) => "return",
        Terminator::Exit => "exit",
        Terminator::Trap => "trap",
        Terminator::Unreachable => "unreachable",
    };
    let edge = |edge: &Edge<Reg>| format!(" {}{}", edge.target, registers(&edge.args));
    format!(
        "{name}{}{}",
        registers(terminator.operands()),
        terminator.edges().iter().map(edge).collect::<String>()
    )
}

fn registers(regs: &[Reg]) -> String {
    let names: Vec<_> = regs.iter().map(Reg::to_string).collect();
    if names.is_empty() { String::new() } else { format!("({})", names.join(", ")) }
}
