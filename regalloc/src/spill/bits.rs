//! Packs the homes of predicates into the bits of one register.
//!
//! The stores of one block form a chain, in which each doubles the word and adds its predicate as the carry. A
//! store and a reload stay one instruction each. A home that an edge passes on keeps its own register.

use sass::{File, Function, Inst, Op, Reg};

use crate::emit;
use crate::operands::{index, values};

#[derive(Clone, Copy)]
struct Word {
    /// As the latest store left it.
    name: Reg,
    length: u32,
}

#[derive(Default)]
struct Packed {
    words: Vec<Word>,
    /// By home: its word, and how many stores came before its own.
    places: Vec<Option<(usize, u32)>>,
}

impl Packed {
    fn rewrite_reload(&self, inst: &mut Inst) {
        let place = |&home: &Reg| *self.places.get(index(home))?;
        if inst.op == Op::ISETP
            && let Some((word, earlier)) =
                inst.uses().first().filter(|home| home.is_virtual()).and_then(place)
        {
            let Word { name, length } = self.words[word];
            *inst = emit::test_bit(inst.defs()[0], name, length - 1 - earlier).at(inst.pos);
        }
    }
}

pub fn pack(function: &mut Function, mut homes: Vec<bool>) {
    for data in function.body.blocks.values() {
        let passed = data.terminator.edges().iter().flat_map(|edge| values(&edge.args));
        passed.for_each(|value| homes[index(value)] = false);
    }
    let is_store = |inst: &Inst| inst.op == Op::SEL && values(inst.defs()).any(|def| homes[index(def)]);
    let mut packed = Packed { words: Vec::new(), places: vec![None; homes.len()] };
    for data in function.body.blocks.values_mut() {
        if data.insts.iter().filter(|inst| is_store(inst)).nth(1).is_none() {
            continue;
        }
        let first_word = packed.words.len();
        for inst in &mut data.insts {
            let Some(predicate) = is_store(inst).then(|| inst.src(2).reg()).flatten() else {
                packed.rewrite_reload(inst);
                continue;
            };
            if packed.words[first_word..].last().is_none_or(|word| word.length == u32::BITS) {
                packed.words.push(Word { name: Reg::RZ, length: 0 });
            }
            let (last, name) = (packed.words.len() - 1, function.virtuals.fresh(File::General));
            let before = packed.words[last];
            packed.places[index(inst.defs()[0])] = Some((last, before.length));
            packed.words[last] = Word { name, length: before.length + 1 };
            *inst = emit::shift_in(name, before.name, predicate).at(inst.pos);
        }
    }
    // A reload in another block comes after all the stores of its word.
    let insts = function.body.blocks.values_mut().flat_map(|data| &mut data.insts);
    insts.take_while(|_| !packed.words.is_empty()).for_each(|inst| packed.rewrite_reload(inst));
}
