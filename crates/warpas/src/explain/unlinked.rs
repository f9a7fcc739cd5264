//! The text of an instruction before linking: an operand that is still open shows as zero, with a comment.

use ir::{Module, Symbol};
use sass::{Inst, Kind, Operand, Reference, Role};
use sass_encoders::print;

use super::Details;

pub(super) fn text(inst: &Inst, offset: u32, details: &Details, module: &Module) -> String {
    let (mut shown, mut comment) = (inst.clone(), String::new());
    for (index, source) in inst.srcs().enumerate() {
        let Kind::Reference(number) = source.kind else { continue };
        let is_place = inst.op.info().srcs.get(index) == Some(&Role::L);
        shown.set_src(index, Operand::from(if is_place { Kind::Code(0) } else { Kind::Imm(0) }).borrowed());
        if let Some(&reference) = details.code.references.get(number as usize) {
            comment = format!("  // {}", meaning(reference, module));
        }
    }
    print(details.target, &shown, offset) + &comment
}

fn meaning(reference: Reference, module: &Module) -> &str {
    use Reference::*;
    match reference {
        Entry(id) | AddressLow(Symbol::Function(id)) | AddressHigh(Symbol::Function(id)) => {
            &module.functions[id].name
        }
        Offset(id) | AddressLow(Symbol::Variable(id)) | AddressHigh(Symbol::Variable(id)) => {
            &module.variables[id].name
        }
        SectionStart => "the start of the kernel",
        ReturnOffset | ReturnDistance | ReturnAddressLow | ReturnAddressHigh => "the return address",
        JumpTable(_) => "a table of branch targets",
        Literal(_) => "a constant",
    }
}
