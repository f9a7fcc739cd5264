//! Packs the homes of predicates into the bits of one register.
//!
//! The stores on a path of dominators form a chain, in which each doubles the word and adds its predicate as the
//! carry. A store and a reload stay one instruction each. A home that an edge passes on keeps its own register.

use ir::ssa::{Cfg, Dominators};
use sass::{File, Function, Inst, Op, Reg, Src};

use crate::emit;
use crate::operands::{index, values};

/// A word as one store left it.
#[derive(Clone, Copy)]
struct Version {
    name: Reg,
    length: u32,
    /// The place of the word's first version.
    word: usize,
    /// The last version of the word that was full before this one began.
    earlier_word: Option<usize>,
}

struct Packer {
    versions: Vec<Version>,
    /// By home: the version that its store made.
    stores: Vec<Option<usize>>,
}

impl Packer {
    /// Returns the new version.
    fn store(&mut self, inst: &mut Inst, predicate: Reg, name: Reg, latest: Option<usize>) -> usize {
        let place = self.versions.len();
        let empty = Version { name: Reg::RZ, length: 0, word: place, earlier_word: latest };
        let before = latest.map(|at| self.versions[at]).filter(|it| it.length < u32::BITS).unwrap_or(empty);
        self.versions.push(Version { name, length: before.length + 1, ..before });
        self.stores[index(inst.defs()[0])] = Some(place);
        *inst = emit::shift_in(name, before.name, predicate).at(inst.pos);
        place
    }

    fn reload(&self, inst: &Inst, latest: Option<usize>) -> Option<Inst> {
        let home = values(inst.uses()).next().filter(|_| inst.op == Op::ISETP)?;
        let stored = self.versions[(*self.stores.get(index(home))?)?];
        let words = std::iter::successors(latest, |&at| self.versions[at].earlier_word);
        let word = words.map(|at| self.versions[at]).find(|it| it.word == stored.word).unwrap_or(stored);
        Some(emit::test_bit(inst.defs()[0], word.name, word.length - stored.length).at(inst.pos))
    }
}

pub fn pack(function: &mut Function, mut homes: Vec<bool>) {
    for data in function.body.blocks.values() {
        let passed = data.terminator.edges().iter().flat_map(|edge| values(&edge.args));
        passed.chain(values(&data.params)).for_each(|value| homes[index(value)] = false);
    }
    if homes.iter().filter(|&&is_home| is_home).nth(1).is_none() {
        return;
    }
    let cfg = Cfg::new(&function.body);
    let (dominators, mut latest_on_exit) = (Dominators::new(&cfg), vec![None; cfg.block_count()]);
    let mut packer = Packer { versions: Vec::new(), stores: vec![None; homes.len()] };
    for &block in cfg.order() {
        let mut latest = dominators.parent(block).and_then(|parent| latest_on_exit[parent.as_u32() as usize]);
        for inst in &mut function.body[block].insts {
            let is_store = inst.op == Op::SEL && values(inst.defs()).any(|def| homes[index(def)]);
            if is_store && let Some(predicate) = inst.src(Src::Condition).reg() {
                latest = Some(packer.store(inst, predicate, function.virtuals.fresh(File::General), latest));
            } else if let Some(test) = packer.reload(inst, latest) {
                *inst = test;
            }
        }
        latest_on_exit[block.as_u32() as usize] = latest;
    }
}
