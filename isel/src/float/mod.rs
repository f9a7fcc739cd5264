//! Floating-point arithmetic, comparisons and conversions.
//!
//! Correctly rounded division and roots never arrive here: they have been replaced by PTX routines.

mod approximate;
mod convert;
mod fuse;
mod half;
mod range;
mod source;

use ir::{FloatCond, FloatFlags, FloatFormat, FloatMode, FloatOp, Rounding, Value};
use sass::{File, Flags, Mod, Mods, Op, Operand, Reg};

use crate::lut;
use crate::operands::srcs;
use crate::selector::{Selected, Selector};
use crate::word::Word;

const ONE: u32 = 1f32.to_bits();
const SMALLEST_NORMAL: u32 = f32::MIN_POSITIVE.to_bits();
/// In the high word of an `f64`.
const QUIET_BIT: u32 = 1 << 19;

impl Selector<'_> {
    /// Selects an `Op::Float`, `Op::FloatCompare` or `Op::Convert`.
    pub(crate) fn float(&mut self, inst: &ir::Inst) -> Selected {
        let args = inst.args();
        let words = match inst.op {
            ir::Op::Float(op, mode) => match mode.format {
                FloatFormat::F32 => self.single(op, mode, args).map(one_word),
                FloatFormat::F64 => self.double(op, mode, args),
                _ => self.half(op, mode, args).map(one_word),
            },
            ir::Op::Convert(conversion) => Some(self.convert(conversion, args)),
            ir::Op::FloatCompare(cond, mode) => {
                self.float_compare(cond, mode, inst);
                return Ok(());
            }
            _ => None,
        };
        let words = words.ok_or_else(|| self.unsupported(format_args!("{:?}", inst.op)))?;
        self.define_pair(inst.results()[0], words);
        Ok(())
    }

    pub(crate) fn check_division(&mut self, inst: &ir::Inst) {
        let mode = FloatMode::plain(FloatFormat::F32);
        let sources = inst.operands::<2>().map(|value| self.float_source(value, mode));
        let out_of_range = self.fresh(File::Predicate);
        self.op(Op::FCHK, &[], &srcs![out_of_range], sources);
        self.define(inst.results()[0], out_of_range);
    }

    fn single(&mut self, op: FloatOp, mode: FloatMode, args: &[Value]) -> Option<Reg> {
        if let Some(result) = self.fused_single(op, mode, args) {
            return Some(result);
        }
        Some(match op {
            FloatOp::Add | FloatOp::Mul | FloatOp::Fma => {
                let sources = self.float_sources(args, mode);
                self.compute(arithmetic_op(op, mode.format), &modifiers(mode), sources)
            }
            FloatOp::Neg | FloatOp::Abs => {
                let source = self.signed_source(op, args[0], mode);
                self.compute(Op::FADD, &modifiers(mode), [source, minus_zero()])
            }
            FloatOp::Min | FloatOp::Max => self.extremum(Op::FMNMX, op, mode, args),
            _ => return self.approximate(op, mode, args),
        })
    }

    fn double(&mut self, op: FloatOp, mode: FloatMode, args: &[Value]) -> Option<[Word; 2]> {
        let rounding = rounding_modifier(mode.rounding);
        let result = match op {
            FloatOp::Add | FloatOp::Mul | FloatOp::Fma => {
                let sources = self.float_sources(args, mode);
                self.compute_pair(arithmetic_op(op, mode.format), rounding.as_slice(), sources)
            }
            FloatOp::Neg | FloatOp::Abs => {
                let source = self.signed_source(op, args[0], mode);
                self.compute_pair(Op::DADD, &[], [minus_zero(), source])
            }
            FloatOp::Min | FloatOp::Max => {
                return Some(self.double_extremum(op, self.words(args[0]), self.words(args[1])));
            }
            FloatOp::RcpApprox | FloatOp::RsqrtApprox if mode.flags.contains(FloatFlags::FTZ) => {
                let function = if op == FloatOp::RcpApprox { Mod::RCP64H } else { Mod::RSQ64H };
                let high = self.reg(self.words(args[0])[1]);
                return Some([Word::ZERO, self.compute(Op::MUFU, &[function], srcs![high]).into()]);
            }
            _ => return None,
        };
        Some(result.map(Word::from))
    }

    /// `FMNMX` or `HMNMX2`.
    fn extremum(&mut self, machine_op: Op, op: FloatOp, mode: FloatMode, args: &[Value]) -> Reg {
        let mut sources = self.float_sources(args, mode);
        if mode.flags.contains(FloatFlags::XOR_SIGN) {
            // The signs are read before the modifiers apply, so none may be folded.
            for (source, &arg) in sources.iter_mut().zip(args) {
                let lanes = if half::is_scalar(mode.format) { Flags::H0_H0 } else { Flags::empty() };
                *source = Operand::from(self.virtual_reg(self.word(arg))).toggled(Flags::ABS | lanes);
            }
        }
        sources.push(if op == FloatOp::Min { Word::TRUE } else { Word::FALSE }.into());
        self.compute(machine_op, &modifiers(mode), sources)
    }

    /// `DSETP.MIN` and `.MAX` say whether the first operand wins, and whether both are NaN.
    fn double_extremum(&mut self, op: FloatOp, first: [Word; 2], second: [Word; 2]) -> [Word; 2] {
        let is_number = |[low, high]: [Word; 2]| {
            low.imm().is_some() && high.imm().is_some_and(|high| high << 1 < 0x7ff << 21)
        };
        let (first, second) = if is_number(first) { (second, first) } else { (first, second) };
        let first_wins = self.fresh(File::Predicate);
        let both_nan = if is_number(second) { Reg::PT } else { self.fresh(File::Predicate) };
        // In registers, so that the operands are never exchanged.
        let sources = [self.tuple(&first), self.double_operand(second), Reg::PT.into()];
        let which = if op == FloatOp::Min { Mod::MIN } else { Mod::MAX };
        self.op(Op::DSETP, &[which, Mod::AND], &srcs![first_wins, both_nan], sources);

        let low = self.compute(Op::SEL, &[], srcs![first[0], second[0], first_wins]);
        let mut high = self.compute(Op::SEL, &[], srcs![first[1], second[1], first_wins]);
        if both_nan != Reg::PT {
            let quieted = srcs![second[1], QUIET_BIT, Reg::RZ, u32::from(lut::A | lut::B), Word::FALSE];
            high = self.replace_if(both_nan.into(), high, Op::LOP3, &[Mod::LUT], quieted);
        }
        [low.into(), high.into()]
    }

    fn float_compare(&mut self, cond: FloatCond, mode: FloatMode, inst: &ir::Inst) {
        if cond.is_empty() || cond.is_all() {
            let constant = if cond.is_all() { Word::TRUE } else { Word::FALSE };
            return inst.results().iter().for_each(|&result| self.define(result, constant));
        }
        let op = match mode.format {
            FloatFormat::F32 => Op::FSETP,
            FloatFormat::F64 => Op::DSETP,
            _ => Op::HSETP2,
        };
        let mut sources = self.float_sources(inst.args(), mode);
        sources.push(Reg::PT.into());
        let results = self.define_fresh(inst.results());
        let second = results.get(1).copied().unwrap_or(Reg::PT);
        self.op(op, &comparison_modifiers(cond, mode), &srcs![results[0], second], sources);
    }

    /// The result of the instruction where `predicate` holds, and `kept` elsewhere.
    fn replace_if(
        &mut self,
        predicate: Word,
        kept: Reg,
        op: Op,
        mods: &[Mod],
        sources: impl AsRef<[Operand]>,
    ) -> Reg {
        let result = self.fresh(File::General);
        let mut inst = crate::operands::build(op, mods, &srcs![result], sources.as_ref());
        inst.set_guard(Some(crate::selector::guard_of(predicate)));
        inst.set_kept(&[kept]);
        self.emit(inst);
        result
    }
}

fn one_word(word: impl Into<Word>) -> [Word; 2] {
    [word.into(), Word::ZERO]
}

/// Adding it changes no number, not even a zero.
fn minus_zero() -> Operand {
    Operand::from(Reg::RZ).toggled(Flags::NEG)
}

fn arithmetic_op(op: FloatOp, format: FloatFormat) -> Op {
    let [add, multiply, fused] = match format {
        FloatFormat::F32 => [Op::FADD, Op::FMUL, Op::FFMA],
        FloatFormat::F64 => [Op::DADD, Op::DMUL, Op::DFMA],
        _ => [Op::HADD2, Op::HMUL2, Op::HFMA2],
    };
    match op {
        FloatOp::Add => add,
        FloatOp::Mul => multiply,
        _ => fused,
    }
}

fn rounding_modifier(rounding: Rounding) -> Option<Mod> {
    match rounding {
        Rounding::NearestEven | Rounding::NearestAway => None,
        Rounding::Zero => Some(Mod::RZ),
        Rounding::Down => Some(Mod::RM),
        Rounding::Up => Some(Mod::RP),
    }
}

fn modifiers(mode: FloatMode) -> Mods {
    const FLAGS: [(FloatFlags, Mod); 5] = [
        (FloatFlags::FTZ, Mod::FTZ),
        (FloatFlags::SAT, Mod::SAT),
        (FloatFlags::RELU, Mod::RELU),
        (FloatFlags::NAN, Mod::NAN),
        (FloatFlags::XOR_SIGN, Mod::XORSIGN),
    ];
    let format = half::is_bfloat(mode.format).then_some(Mod::BF16_V2);
    let flags =
        FLAGS.into_iter().filter(|&(flag, _)| mode.flags.contains(flag)).map(|(_, modifier)| modifier);
    format.into_iter().chain(flags).chain(rounding_modifier(mode.rounding)).collect()
}

fn comparison_modifiers(cond: FloatCond, mode: FloatMode) -> Mods {
    use Mod::*;
    // The hardware numbers its comparisons by the same four bits.
    const BY_OUTCOMES: [Mod; 16] = [F, LT, EQ, LE, GT, NE, GE, NUM, NAN, LTU, EQU, LEU, GTU, NEU, GEU, T];
    let mut mods =
        modifiers(FloatMode { flags: mode.flags & FloatFlags::FTZ, ..FloatMode::plain(mode.format) });
    mods.push(BY_OUTCOMES[usize::from(cond.bits() & 15)]);
    mods.push(AND);
    mods
}
