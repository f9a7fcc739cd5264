//! Merges an instruction into its only user, where one instruction can do the work of both.
//!
//! Works within blocks, in one pass from the top, so that a merged instruction can be merged again.

use ir::settings::Selection;
use ir::ssa::{SsaValue, use_counts};
use sass::{Flags, Function, Guard, Inst, Kind, Mod, Op, Operand, OperandRef, Reg, Src};
use smallvec::SmallVec;

use crate::lut;
use crate::operands::{build, exchange, is_special, place_one, separate_negations};
use crate::uniform::Facts;

const NOWHERE: u32 = u32::MAX;
/// The position of a parameter of any block.
const PARAMETER: u32 = NOWHERE - 1;

struct Combiner<'a> {
    facts: &'a Facts,
    settings: &'a Selection,
    uses: Vec<u32>,
    /// How many of those the current block has made so far.
    passed_uses: Vec<u32>,
    /// Where in the current block each register is defined.
    positions: Vec<u32>,
    merged: Vec<bool>,
    /// The instruction that is being merged into.
    position: usize,
}

/// The new instruction, and the position of the one that it takes in.
type Merge = Option<(Inst, usize)>;

pub(crate) fn combine(function: &mut Function, facts: &Facts, settings: &Selection) {
    let count = function.virtuals.count();
    let uses = use_counts(&function.body, count);
    let (passed_uses, positions) = (vec![0; count], vec![NOWHERE; count]);
    let mut combiner =
        Combiner { facts, settings, uses, passed_uses, positions, merged: Vec::new(), position: 0 };
    let params = function.body.blocks.values().flat_map(|data| &data.params);
    params.filter_map(|param| param.index()).for_each(|param| combiner.positions[param] = PARAMETER);
    for data in function.body.blocks.values_mut() {
        combiner.combine_block(&mut data.insts);
    }
}

fn is_zero(operand: OperandRef<'_>) -> bool {
    operand.reg() == Some(Reg::RZ)
}

fn is_plain_sum(inst: &Inst) -> bool {
    inst.op == Op::IADD3 && inst.mods.is_empty() && inst.dst_count() == 1
}

impl Combiner<'_> {
    fn combine_block(&mut self, insts: &mut Vec<Inst>) {
        self.merged.clear();
        self.merged.resize(insts.len(), false);
        for position in 0..insts.len() {
            self.position = position;
            while let Some((inst, inner)) = self.merge(insts, &insts[position]) {
                let indices = |inst: &Inst| {
                    inst.uses().iter().filter_map(|reg| reg.index()).collect::<SmallVec<[_; 6]>>()
                };
                indices(&insts[position]).into_iter().for_each(|reg| self.uses[reg] -= 1);
                indices(&inst).into_iter().for_each(|reg| self.uses[reg] += 1);
                insts[position] = inst.at(insts[position].pos);
                if insts[inner].defs()[0].index().is_some_and(|result| self.uses[result] == 0) {
                    self.merged[inner] = true;
                    for reg in indices(&insts[inner]) {
                        self.uses[reg] -= 1;
                        self.passed_uses[reg] -= 1;
                    }
                }
            }
            insts[position]
                .uses()
                .iter()
                .filter_map(|reg| reg.index())
                .for_each(|reg| self.passed_uses[reg] += 1);
            insts[position]
                .defs()
                .iter()
                .filter_map(|reg| reg.index())
                .for_each(|reg| self.positions[reg] = position as u32);
        }
        insts
            .iter()
            .flat_map(Inst::defs)
            .filter_map(|reg| reg.index())
            .for_each(|reg| self.positions[reg] = NOWHERE);
        insts
            .iter()
            .flat_map(Inst::uses)
            .filter_map(|reg| reg.index())
            .for_each(|reg| self.passed_uses[reg] = 0);
        let mut merged = self.merged.iter();
        insts.retain(|_| merged.next() == Some(&false));
    }

    /// The unguarded instruction of this block whose one result is used only by this operand.
    fn feeder<'a>(&self, insts: &'a [Inst], operand: OperandRef<'_>) -> Option<(&'a Inst, usize)> {
        self.shared_feeder(insts, operand, 1)
    }

    /// The same, if the result has at most so many uses.
    fn shared_feeder<'a>(
        &self,
        insts: &'a [Inst],
        operand: OperandRef<'_>,
        most: u32,
    ) -> Option<(&'a Inst, usize)> {
        let reg = operand.reg()?;
        let position = self.positions[reg.index().filter(|&index| self.uses[index] <= most)?] as usize;
        let inst = insts.get(position)?;
        let is_only_result =
            inst.defs()[0] == reg && inst.defs()[1..].iter().all(|other| other.is_constant());
        (is_only_result && inst.guard().is_none()).then_some((inst, position))
    }

    fn merge(&self, insts: &[Inst], inst: &Inst) -> Merge {
        match inst.op {
            _ if inst.guard().is_some() => None,
            Op::IADD3 => self.merge_increment(insts, inst).or_else(|| self.merge_sums(insts, inst)),
            Op::LOP3 => self.merge_logic(insts, inst, Reg::RZ),
            Op::PLOP3 => {
                self.merge_comparison(insts, inst).or_else(|| self.merge_logic(insts, inst, Reg::PT))
            }
            Op::VIMNMX => self.merge_floor(insts, inst).or_else(|| self.merge_extremes(insts, inst)),
            // Uniform instructions take no guard.
            Op::SEL | Op::FSEL if !self.facts.is_uniform(inst.defs()[0]) => self.merge_selection(insts, inst),
            _ => None,
        }
    }

    /// `a + (p ? b : 0)` becomes a guarded sum, if that can overwrite `a` where it is.
    fn merge_increment(&self, insts: &[Inst], outer: &Inst) -> Merge {
        let is_plain = outer.mods.is_empty() && outer.dst_count() == 1 && is_zero(outer.src(Src::C));
        if !is_plain || self.facts.is_uniform(outer.defs()[0]) {
            return None;
        }
        (0..2).find_map(|index| {
            let (term, total) = (outer.src(index), outer.src(1 - index));
            let (inner, position) = self.feeder(insts, term).filter(|(inner, _)| inner.op == Op::SEL)?;
            let old = total.reg().filter(|reg| reg.file() == sass::File::General)?;
            let skipped = (0..2).find(|&side| is_zero(inner.src(side)))?;
            // The predicate now has to last until here.
            let is_near = self.position - position <= self.settings.guard_distance;
            if self.uses[old.index()?] != 1 || !is_near || !(term.flags | total.flags).is_empty() {
                return None;
            }
            let terms = [total.owned(), inner.src(1 - skipped).owned(), Reg::RZ.into()];
            let mut sum = build(Op::IADD3, &[], &[outer.dst(0).owned()], &terms);
            let negated = inner.src(Src::Condition).flags.contains(Flags::NOT) != (skipped == 0);
            sum.set_guard(Some(Guard { predicate: inner.src(Src::Condition).reg()?, negated }));
            sum.set_kept(&[old]);
            Some((sum, position))
        })
    }

    /// `(a + b) + c`.
    fn merge_sums(&self, insts: &[Inst], outer: &Inst) -> Merge {
        if !is_plain_sum(outer) || !outer.srcs().any(is_zero) {
            return None;
        }
        (0..3).find_map(|index| {
            let (inner, position) =
                self.feeder(insts, outer.src(index)).filter(|(inner, _)| is_plain_sum(inner))?;
            let sign = outer.src(index).flags;
            let others = outer.srcs().enumerate().filter(|&(other, _)| other != index).map(|(_, term)| term);
            let mut terms: SmallVec<[Operand; 5]> = SmallVec::new();
            let mut constant = 0u32;
            for term in
                inner.srcs().map(|term| term.toggled(sign)).chain(others).filter(|&term| !is_zero(term))
            {
                match term.imm() {
                    Some(bits) if term.flags == Flags::NEG => constant = constant.wrapping_sub(bits),
                    Some(bits) => constant = constant.wrapping_add(bits),
                    None => terms.push(term.owned()),
                }
            }
            terms.extend((constant != 0).then(|| constant.into()));
            let count = |test: fn(&Operand) -> bool| terms.iter().filter(|term| test(term)).count();
            if terms.len() > 3
                || count(|term| is_special(term.borrowed())) > 1
                || count(|term| !term.flags.is_empty()) > 1
            {
                return None;
            }
            terms.resize(3, Reg::RZ.into());
            let mut sum = build(Op::IADD3, &[], &[outer.dst(0).owned()], &terms);
            place_one(&mut sum);
            separate_negations(&mut sum);
            Some((sum, position))
        })
    }

    /// `max(x, 0)` is a modifier of any signed minimum or maximum `x`.
    fn merge_floor(&self, insts: &[Inst], outer: &Inst) -> Merge {
        let is_signed = matches!(outer.mods[..], [] | [Mod::S16x2]);
        let value = (0..2).find(|&index| is_zero(outer.src(1 - index)))?;
        let (inner, position) = self.feeder(insts, outer.src(value))?;
        let is_extreme =
            matches!(inner.op, Op::VIMNMX | Op::VIMNMX3 | Op::VIADDMNMX) && inner.mods == outer.mods;
        (is_extreme && is_signed && outer.src(Src::Condition).flags.contains(Flags::NOT)).then(|| {
            let mut floored = inner.clone().with_mods([Mod::RELU]);
            floored.defs_mut()[0] = outer.defs()[0];
            (floored, position)
        })
    }

    /// `min(min(a, b), c)` and `min(a + b, c)`, and the same with `max`.
    fn merge_extremes(&self, insts: &[Inst], outer: &Inst) -> Merge {
        let direction = Some(outer.src(Src::Condition)).filter(|_| !outer.has(Mod::RELU))?;
        let on_halves = outer.has(Mod::S16x2) || outer.has(Mod::U16x2);
        (0..2).find_map(|index| {
            let (inner, position) = self.feeder(insts, outer.src(index))?;
            let is_sum = if on_halves { inner.op == Op::VIADD } else { is_plain_sum(inner) };
            let is_alike =
                inner.op == Op::VIMNMX && inner.src(Src::Condition) == direction && inner.mods == outer.mods;
            let (op, mut sources): (_, SmallVec<[_; 4]>) = match () {
                _ if is_alike => (Op::VIMNMX3, inner.srcs().take(2).collect()),
                // A uniform sum is better left to the uniform registers.
                _ if is_sum && !self.facts.is_uniform(inner.defs()[0]) => {
                    (Op::VIADDMNMX, inner.srcs().filter(|&term| !is_zero(term)).collect())
                }
                _ => return None,
            };
            // Two registers now have to last until here, in place of one.
            let is_near = self.position - position <= self.settings.extreme_distance;
            if sources.len() != 2 || !(is_near || sources.iter().any(|source| source.imm().is_some())) {
                return None;
            }
            sources.push(outer.src(1 - index));
            // Only the second place takes a negation or an immediate, but for the bound of a sum.
            let is_odd = |source: OperandRef<'_>| is_special(source) || !source.flags.is_empty();
            if let Some(odd) = (0..2 + usize::from(is_alike)).find(|&place| is_odd(sources[place])) {
                sources.swap(odd, 1);
            }
            let fits = !is_odd(sources[0])
                && (!is_odd(sources[2]) || (is_sum && !is_odd(sources[1])))
                && sources.iter().all(|source| matches!(source.kind, Kind::Reg | Kind::Imm(_)));
            let sources: SmallVec<[_; 4]> =
                sources.iter().chain([&direction]).map(|source| source.owned()).collect();
            fits.then(|| (build(op, &outer.mods, &[outer.dst(0).owned()], &sources), position))
        })
    }

    /// Two logic functions that have at most three inputs between them.
    fn merge_logic(&self, insts: &[Inst], outer: &Inst, constant: Reg) -> Merge {
        let table_of = |inst: &Inst| inst.immediate(Src::Table) as u8;
        (0..3).find_map(|index| {
            let (inner, position) =
                self.feeder(insts, outer.src(index)).filter(|(inner, _)| inner.op == outer.op)?;
            let mut leaves: SmallVec<[Operand; 3]> = SmallVec::new();
            let mut leaf = |operand: OperandRef<'_>| {
                if operand.reg() == Some(constant) {
                    return Some(if constant == Reg::PT { 0xff } else { 0 });
                }
                let is_complement = |leaf: &Operand| {
                    operand.imm().is_some_and(|bits| leaf.borrowed() == Operand::from(!bits).borrowed())
                };
                if let Some(known) =
                    leaves.iter().position(is_complement).filter(|_| operand.flags.is_empty())
                {
                    return lut::INPUTS.get(known).map(|input| !input);
                }
                let known = leaves.iter().position(|leaf| leaf.borrowed() == operand).unwrap_or_else(|| {
                    leaves.push(operand.owned());
                    leaves.len() - 1
                });
                lut::INPUTS.get(known).copied()
            };
            let inner_inputs = [leaf(inner.src(Src::A))?, leaf(inner.src(Src::B))?, leaf(inner.src(Src::C))?];
            let mut inputs = [lut::compose(table_of(inner), inner_inputs); 3];
            for other in (0..3).filter(|&other| other != index) {
                inputs[other] = leaf(outer.src(other))?;
            }
            if leaves.iter().filter(|leaf| is_special(leaf.borrowed())).count() > 1 {
                return None;
            }
            leaves.resize(3, constant.into());
            leaves.push(u32::from(lut::compose(table_of(outer), inputs)).into());
            let mut merged = outer.clone();
            leaves.iter().enumerate().for_each(|(index, leaf)| merged.set_src(index, leaf.borrowed()));
            place_one(&mut merged);
            Some((merged, position))
        })
    }

    /// A comparison can combine its outcome with one other predicate.
    fn merge_comparison(&self, insts: &[Inst], outer: &Inst) -> Merge {
        let inputs: SmallVec<[usize; 3]> =
            (0..3).filter(|&index| outer.src(index).reg() != Some(Reg::PT)).collect();
        let &[first, second] = inputs.as_slice() else { return None };
        let is_free_comparison = |inst: &Inst| {
            matches!(inst.op, Op::ISETP | Op::FSETP | Op::DSETP)
                && inst.has(Mod::AND)
                && !inst.has(Mod::MIN)
                && !inst.has(Mod::MAX)
                && inst.src(Src::Combined) == Operand::from(Reg::PT).borrowed()
        };
        let candidates = [(first, second), (second, first)].into_iter().filter_map(|(own, other)| {
            let (inner, position) = self
                .shared_feeder(insts, outer.src(own), 2)
                .filter(|(inner, _)| is_free_comparison(inner))?;
            // Comparing again costs no more than the logic, and may leave the first comparison to its other reader.
            let is_only_reader = self.feeder(insts, outer.src(own)).is_some();
            if !is_only_reader
                && (inner.op == Op::DSETP || self.position - position > self.settings.extreme_distance)
            {
                return None;
            }
            let mut roles = [0xff; 3];
            (roles[own], roles[other]) = (lut::A, lut::B);
            let (join, invert_own, invert_other) =
                as_join(lut::compose(outer.immediate(Src::Table) as u8, roles))?;
            let mut merged = inner.clone();
            merged.defs_mut()[0] = outer.defs()[0];
            merged
                .mods
                .iter_mut()
                .filter(|modifier| **modifier == Mod::AND)
                .for_each(|modifier| *modifier = join);
            merged.set_src(
                Src::Combined,
                outer.src(other).toggled(if invert_other { Flags::NOT } else { Flags::empty() }),
            );
            if invert_own {
                invert_comparison(&mut merged);
            }
            Some((is_only_reader, (merged, position)))
        });
        candidates
            .max_by_key(|&(is_only_reader, (_, position))| (is_only_reader, position))
            .map(|(_, merge)| merge)
    }

    /// `p ? f(..) : old` becomes a guarded `f`, if that can overwrite `old` where it is.
    fn merge_selection(&self, insts: &[Inst], outer: &Inst) -> Merge {
        use Op::*;
        (0..2).find_map(|index| {
            let (chosen, other) = (outer.src(index), outer.src(1 - index));
            let (inner, position) = self.feeder(insts, chosen)?;
            let old = other.reg().filter(|reg| reg.file() == sass::File::General)?;
            let own_uses = inner.uses().iter().filter(|&&reg| reg == old).count() as u32;
            let is_simple = matches!(
                inner.op,
                IADD3 | IMAD | LEA | LOP3 | SHF | PRMT | FADD | FMUL | FFMA | IMNMX | VIMNMX | FMNMX
            ) || matches!(inner.op, VIMNMX3 | VIADDMNMX)
                || (inner.op == SEL && inner.srcs().take(2).all(|arm| arm.imm().is_some() || is_zero(arm)));
            // An old value from another block may be needed again in the next iteration, though a parameter seldom is.
            let dies_here = self.uses[old.index()?] == self.passed_uses[old.index()?] + 1
                && (own_uses > 0 || self.positions[old.index()?] != NOWHERE);
            if !is_simple
                || !dies_here
                || inner.defs().len() > 1
                || !(chosen.flags | other.flags).is_empty()
                || outer.has(Mod::FTZ)
            {
                return None;
            }
            let negated = outer.src(Src::Condition).flags.contains(Flags::NOT) != (index == 1);
            let mut guarded = inner.clone();
            guarded.defs_mut()[0] = outer.defs()[0];
            guarded.set_guard(Some(Guard { predicate: outer.src(Src::Condition).reg()?, negated }));
            guarded.set_kept(&[old]);
            Some((guarded, position))
        })
    }
}

/// A function of `A` and `B` as AND, OR or XOR, and whether each of the two is complemented first.
fn as_join(table: u8) -> Option<(Mod, bool, bool)> {
    [(false, false), (false, true), (true, false), (true, true)].into_iter().find_map(
        |(invert_a, invert_b)| {
            let (a, b) = (if invert_a { !lut::A } else { lut::A }, if invert_b { !lut::B } else { lut::B });
            let (join, _) = [(Mod::AND, a & b), (Mod::OR, a | b), (Mod::XOR, a ^ b)]
                .into_iter()
                .find(|join| join.1 == table)?;
            Some((join, invert_a, invert_b))
        },
    )
}

fn invert_comparison(inst: &mut Inst) {
    use Mod::*;
    let opposites: &[(Mod, Mod)] = match inst.op {
        Op::ISETP => &[(LT, GE), (LE, GT), (EQ, NE), (F, T)],
        _ => &[(LT, GEU), (LE, GTU), (GT, LEU), (GE, LTU), (EQ, NEU), (NE, EQU), (NUM, NAN), (F, T)],
    };
    inst.mods.iter_mut().for_each(|modifier| *modifier = exchange(*modifier, opposites));
    if inst.has(EX) {
        *inst.src_flags_mut(Src::LowResult) ^= Flags::NOT;
    }
}
