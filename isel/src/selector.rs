//! The state of selection: where each IR value is, and the instructions of the current block.
//!
//! Blocks are visited in dominance order. A rule reads its arguments with [`Selector::word`] and the
//! like, emits instructions with operands of any kind, and says with [`Selector::define`] where the
//! result is. It may look through the definition of an argument; what that leaves unused is removed later.

use ir::ssa::{Instruction, SsaValue};
use ir::{Block, Pos, Type, Unsupported, Value};
use sass::{File, Guard, Inst, Mod, Op, Operand, Reg, Regs, Target};

use crate::Context;
use crate::convergence::{Convergence, Lanes};
use crate::operands::{build, legalize, srcs};
use crate::word::Word;

pub(crate) type Selected = Result<(), Unsupported>;

#[derive(Clone, Copy)]
struct ValueInfo<'a> {
    words: [Word; 2],
    def: Option<&'a ir::Inst>,
    block: Block,
    uses: u32,
}

/// Values that a function computes once, at its entry, where the warp is known to be converged.
#[derive(Default)]
pub(crate) struct ComputedOnce {
    /// By cache policy; `None` is the default descriptor.
    pub descriptors: Vec<(Option<[u32; 2]>, [Reg; 2])>,
    pub shared_window_low: Option<Word>,
}

pub(crate) struct Selector<'a> {
    pub context: &'a Context<'a>,
    pub source: &'a ir::Function,
    pub convergence: &'a Convergence,
    pub target: Target,
    pub out: sass::Function,
    /// The IR block being selected; it has the same number in `out`.
    pub block: Block,
    /// The block of `out` that is being filled: `block`, or a later piece of it.
    pub piece: Block,
    /// How the warp runs at the current instruction.
    pub lanes: Lanes,
    pub lanes_of_pieces: Vec<Lanes>,
    pub pos: Pos,
    pub insts: Vec<Inst>,
    /// Goes in front of the entry block.
    pub prologue: Vec<Inst>,
    pub once: ComputedOnce,
    pub slot_offsets: Vec<u32>,
    /// The last mask that this block waited for; lanes do not part within a block.
    pub synced_mask: Option<Word>,
    /// The piece whose last access to memory was an `mbarrier.init`, behind a fence that serves the next one too.
    pub fenced_piece: Option<Block>,
    /// The last election, and its piece.
    pub elected: Option<(Block, Reg)>,
    /// Whether the function has both kinds of copy group, once that is known.
    pub commits_both_kinds: Option<bool>,
    values: Vec<ValueInfo<'a>>,
}

impl<'a> Selector<'a> {
    pub fn new(context: &'a Context<'a>, source: &'a ir::Function, convergence: &'a Convergence) -> Self {
        let unknown = ValueInfo { words: [Word::ZERO; 2], def: None, block: Block::ENTRY, uses: 0 };
        let mut values = vec![unknown; source.values.count()];
        for &block in convergence.order() {
            let data = &source.body[block];
            for inst in &data.insts {
                for index in inst.results().iter().filter_map(|result| result.index()) {
                    (values[index].def, values[index].block) = (Some(inst), block);
                }
            }
            let uses = data.insts.iter().flat_map(Instruction::uses).chain(data.terminator.uses());
            uses.filter_map(|value| value.index()).for_each(|index| values[index].uses += 1);
        }
        let mut out = sass::Function::new(source.name.clone(), context.target, source.kind);
        (out.pos, out.signature, out.calls) = (source.pos, source.signature.clone(), source.calls.clone());
        let slot_offsets = source.slots.values().map(|slot| {
            let offset = out.frame_bytes.next_multiple_of(slot.align.max(1));
            out.frame_bytes = offset.saturating_add(slot.size).min(i32::MAX as u32);
            out.frame_align = out.frame_align.max(slot.align);
            offset
        });
        Self {
            slot_offsets: slot_offsets.collect(),
            context,
            source,
            convergence,
            target: context.target,
            out,
            block: Block::ENTRY,
            piece: Block::ENTRY,
            lanes: Lanes::Diverged,
            lanes_of_pieces: Vec::new(),
            pos: source.pos,
            insts: Vec::new(),
            prologue: Vec::new(),
            once: Default::default(),
            synced_mask: None,
            fenced_piece: None,
            elected: None,
            commits_both_kinds: None,
            values,
        }
    }

    pub fn unsupported(&self, what: impl std::fmt::Display) -> Unsupported {
        Unsupported::new(self.pos, format!("{what} is not supported for {}", self.target))
    }

    pub fn ty(&self, value: Value) -> Type {
        self.source.values.ty(value)
    }

    /// The bits of a constant.
    pub fn bits(&self, value: Value) -> Option<u64> {
        self.source.values.bits(value)
    }

    /// An operand that PTX only allows to be a constant.
    #[track_caller]
    pub fn immediate(&self, value: Value) -> u32 {
        self.bits(value).expect("the front end checked that the operand is a constant") as u32
    }

    /// The unguarded instruction that defines `value`. At `-O0` nothing is looked through.
    pub fn def(&self, value: Value) -> Option<&'a ir::Inst> {
        let def = self.values[value.index()?].def?;
        (def.guard().is_none() && self.context.settings.opt_level > 0).then_some(def)
    }

    /// The same, if it is in this block and nothing else uses the value: fusing it saves an instruction.
    pub fn fusable_def(&self, value: Value) -> Option<&'a ir::Inst> {
        let uses = self.values[value.index()?].uses;
        self.local_def(value).filter(|_| uses == 1)
    }

    /// The same, if it is in this block, whatever else uses the value.
    pub fn local_def(&self, value: Value) -> Option<&'a ir::Inst> {
        self.def(value).filter(|_| value.index().is_some_and(|index| self.values[index].block == self.block))
    }

    /// By register, whether it holds a word of a value that is the same in all lanes.
    pub fn uniform_registers(&self) -> Vec<bool> {
        let mut uniform = vec![false; self.out.virtuals.count()];
        for (index, info) in self.values.iter().enumerate() {
            for word in info.words {
                if let (Word::Reg(reg), true) = (word, self.convergence.is_uniform(Value::from_index(index)))
                    && let Some(number) =
                        reg.index().filter(|_| info.def.is_none_or(|def| def.op != ir::Op::Undefined))
                {
                    uniform[number] = true;
                }
            }
        }
        uniform
    }

    pub fn is_used(&self, value: Value) -> bool {
        value.index().is_some_and(|index| self.values[index].uses > 0)
    }

    /// The low and the high word; the second means nothing unless the value is a `B64`.
    #[inline]
    pub fn words(&self, value: Value) -> [Word; 2] {
        match (value.index(), self.bits(value)) {
            (Some(index), _) => self.values[index].words,
            (_, Some(1)) if self.ty(value) == Type::Pred => [Word::TRUE; 2],
            _ if self.ty(value) == Type::Pred => [Word::FALSE; 2],
            (_, Some(bits)) => [0, 32].map(|shift| Word::Imm((bits >> shift) as u32)),
            (None, None) => unreachable!("a value without an index is a constant"),
        }
    }

    /// A predicate, a `B32`, or the low word of a `B64`.
    #[inline]
    pub fn word(&self, value: Value) -> Word {
        self.words(value)[0]
    }

    /// Every word of `values`, in order.
    pub fn all_words(&self, values: &[Value]) -> smallvec::SmallVec<[Word; 4]> {
        let count = |value: Value| if self.ty(value) == Type::B64 { 2 } else { 1 };
        values.iter().flat_map(|&value| self.words(value).into_iter().take(count(value))).collect()
    }

    /// A 64-bit operand: a constant if the words are one, else registers.
    pub fn pair(&mut self, words: [Word; 2]) -> Operand {
        match words {
            [Word::ZERO, Word::ZERO] => Reg::RZ.into(),
            [Word::Const { bank, offset }, high]
                if offset % 8 == 0 && high == (Word::Const { bank, offset: offset + 4 }) =>
            {
                words[0].into()
            }
            _ => self.tuple(&words),
        }
    }

    /// The words in virtual registers, as one operand.
    pub fn tuple(&mut self, words: &[Word]) -> Operand {
        match *words {
            [word] => self.virtual_reg(word).into(),
            [low, high] if words.iter().all(|word| !matches!(word, Word::Reg(_))) => {
                self.compute_pair(Op::MOV, &[], srcs![low, high]).into()
            }
            _ => words.iter().map(|&word| self.own_reg(word)).collect::<Regs>().as_slice().into(),
        }
    }

    /// The word in a virtual register. A constant gets one that nothing else shares, so that the
    /// allocator can put it where it is needed.
    pub fn own_reg(&mut self, word: Word) -> Reg {
        match word {
            Word::Imm(_) | Word::Const { .. } => self.compute(Op::COPY, &[], srcs![word]),
            _ => self.virtual_reg(word),
        }
    }

    /// The word in a register, which may be RZ or PT.
    pub fn reg(&mut self, word: Word) -> Reg {
        match word {
            Word::Reg(reg) => reg,
            Word::ZERO => Reg::RZ,
            _ => self.virtual_reg(word),
        }
    }

    pub fn virtual_reg(&mut self, word: Word) -> Reg {
        match word {
            Word::Reg(reg) if reg.is_virtual() => reg,
            Word::Reg(reg) | Word::Not(reg) if reg.file().is_predicate() => {
                self.predicate_logic(crate::lut::A, [word, Word::TRUE, Word::TRUE])
            }
            _ => self.compute(Op::MOV, &[], srcs![word]),
        }
    }

    #[inline]
    pub fn define(&mut self, value: Value, word: impl Into<Word>) {
        self.define_pair(value, [word.into(), Word::ZERO]);
    }

    #[inline]
    pub fn define_pair(&mut self, value: Value, words: [impl Into<Word>; 2]) {
        if let Some(index) = value.index() {
            self.values[index].words = words.map(Into::into);
        }
    }

    /// Gives each of `values` fresh registers, and returns them all in order.
    pub fn define_fresh(&mut self, values: &[Value]) -> Regs {
        let mut regs = Regs::new();
        for &value in values {
            let ty = self.ty(value);
            let low = self.fresh(if ty == Type::Pred { File::Predicate } else { File::General });
            let high = (ty == Type::B64).then(|| self.fresh(File::General));
            self.define_pair(value, [low, high.unwrap_or(Reg::RZ)]);
            regs.push(low);
            regs.extend(high);
        }
        regs
    }

    #[inline]
    pub fn fresh(&mut self, file: File) -> Reg {
        self.out.virtuals.fresh(file)
    }

    /// Appends an instruction, after moving into registers the sources that cannot stay as they are.
    pub fn emit(&mut self, mut inst: Inst) {
        inst.pos = self.pos;
        if !matches!(inst.op, Op::MOV | Op::COPY) {
            legalize(&mut inst, &mut self.out.virtuals, &mut self.insts);
        }
        self.insts.push(inst);
    }

    /// Emits `inst` under the guard of `original`. If that has results, `inst` writes their words first.
    pub fn emit_guarded(&mut self, mut inst: Inst, original: &ir::Inst) {
        let Some(predicate) = original.guard() else { return self.emit(inst) };
        let mut kept = Regs::new();
        for fallback in original.fallbacks() {
            let undefined = self.def(*fallback).is_some_and(|def| def.op == ir::Op::Undefined);
            for word in self.all_words(&[*fallback]) {
                kept.push(if undefined { Reg::RZ } else { self.own_reg(word) });
            }
        }
        inst.set_guard(Some(guard_of(self.word(predicate))));
        kept.resize(inst.defs().len(), Reg::RZ);
        if kept.iter().any(|reg| reg.is_virtual()) {
            inst.set_kept(&kept);
        }
        self.emit(inst);
    }

    /// Emits an instruction with the given destinations.
    #[inline]
    pub fn op(&mut self, op: Op, mods: &[Mod], dsts: &[Operand], srcs: impl AsRef<[Operand]>) {
        self.emit(build(op, mods, dsts, srcs.as_ref()));
    }

    /// Emits an instruction whose first destination is one fresh general register.
    #[inline]
    pub fn compute(&mut self, op: Op, mods: &[Mod], srcs: impl AsRef<[Operand]>) -> Reg {
        let result = self.fresh(File::General);
        self.op(op, mods, &srcs![result], srcs);
        result
    }

    /// Emits an instruction whose first destination is a fresh pair.
    pub fn compute_pair(&mut self, op: Op, mods: &[Mod], srcs: impl AsRef<[Operand]>) -> [Reg; 2] {
        let result = [self.fresh(File::General), self.fresh(File::General)];
        self.op(op, mods, &srcs![result], srcs);
        result
    }

    /// Emits an instruction of the `SETP` kind, or `PLOP3`: one fresh predicate, the second discarded.
    pub fn test(&mut self, op: Op, mods: &[Mod], srcs: impl AsRef<[Operand]>) -> Reg {
        let result = self.fresh(File::Predicate);
        self.op(op, mods, &srcs![result, Reg::PT], srcs);
        result
    }
}

pub(crate) fn guard_of(predicate: Word) -> Guard {
    match predicate {
        Word::Reg(predicate) => Guard { predicate, negated: false },
        Word::Not(predicate) => Guard { predicate, negated: true },
        other => Guard { predicate: Reg::PT, negated: other == Word::ZERO },
    }
}
