//! Two forms of move exist only during selection, for the sake of value numbering and invariant motion:
//! a `MOV` of a pair, which is shared or moved as a whole, and a `COPY` of a constant, which is neither.

use sass::abi::JUMP_TABLE_BANK;
use sass::{Function, Inst, Kind, Op, Operand, OperandRef, Reference, Reg};

/// Replaces both forms by plain moves.
pub(crate) fn make_real(function: &mut Function) {
    for data in function.body.blocks.values_mut() {
        let is_pair = |inst: &Inst| inst.op == Op::MOV && inst.src_count() == 2;
        let pairs = data.insts.iter().filter(|inst| is_pair(inst)).count();
        if pairs > 0 {
            let mut insts = Vec::with_capacity(data.insts.len() + pairs);
            for inst in data.insts.drain(..) {
                if is_pair(&inst) {
                    insts.extend((0..2).map(|half| {
                        let word = literal_word(&function.references, inst.src(half));
                        plain_move(inst.defs()[half], word.borrowed()).at(inst.pos)
                    }));
                } else {
                    insts.push(inst);
                }
            }
            data.insts = insts;
        }
        for inst in &mut data.insts {
            let source = inst.src(0);
            if (inst.op == Op::COPY && source.file() != Some(inst.defs()[0].file()))
                || (inst.op == Op::MOV && source.imm() == Some(0))
            {
                let guard = inst.guard();
                if guard.is_none() {
                    *inst = plain_move(inst.defs()[0], source).at(inst.pos);
                }
            }
        }
    }
}

/// A move takes any immediate, which unlike a literal in the bank cannot miss the cache.
fn literal_word(references: &[Reference], source: OperandRef<'_>) -> Operand {
    if let Kind::Const { bank: JUMP_TABLE_BANK, offset } = source.kind
        && let Some((bits, byte)) = Reference::literal_at(references, offset)
    {
        return ((bits >> (byte * 8)) as u32).into();
    }
    source.owned()
}

fn plain_move(to: Reg, from: OperandRef<'_>) -> Inst {
    let from: Operand = if from.imm() == Some(0) { Reg::RZ.into() } else { from.owned() };
    Inst::new(Op::MOV).with_dst(to).with_src(from)
}
