//! Conversions with a floating-point type on at least one side.

use ir::{Conversion, FloatFlags, FloatFormat, FloatMode, FloatOp, Rounding, Scalar, Value};
use sass::{Flags, Mod, Mods, Op, Operand, Reg};

use super::approximate::magnitude;
use super::half::minus_zero_pair;
use super::{ONE, SMALLEST_NORMAL, minus_zero, one_word, rounding_modifier};
use crate::lut;
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

impl Selector<'_> {
    pub(super) fn convert(&mut self, conversion: Conversion, args: &[Value]) -> [Word; 2] {
        let Conversion { to, from, flags, .. } = conversion;
        if is_integer(to) {
            return self.float_to_integer(conversion, args[0]);
        }
        let saturates = flags.contains(FloatFlags::SAT);
        if saturates && (to, from) == (Scalar::F32, Scalar::F32) && !flags.contains(FloatFlags::INTEGRAL) {
            return one_word(self.saturated_single(args[0], flags));
        }
        let result = if is_integer(from) {
            self.integer_to_float(conversion, args[0])
        } else if self.packs(conversion) {
            one_word(self.pack_conversion(conversion, args))
        } else {
            self.float_to_float(conversion, args[0])
        };
        if saturates { self.saturate(to, result) } else { result }
    }

    fn saturate(&mut self, ty: Scalar, value: [Word; 2]) -> [Word; 2] {
        match ty {
            Scalar::F64 => {
                let floored = self.double_extremum(FloatOp::Max, value, [Word::ZERO; 2]);
                self.double_extremum(FloatOp::Min, floored, [Word::ZERO, Word::Imm(0x3ff0_0000)])
            }
            Scalar::F32 => one_word(self.compute(Op::FADD, &[Mod::SAT], srcs![Reg::RZ, value[0]])),
            _ => {
                let half = Word::from(self.reg(value[0])).with(Flags::H0_H0);
                one_word(self.compute(Op::HADD2, &[Mod::SAT], [half, minus_zero_pair()]))
            }
        }
    }

    fn integer_to_float(&mut self, conversion: Conversion, value: Value) -> [Word; 2] {
        let Conversion { to, mut from, rounding, .. } = conversion;
        let rounding_mod = rounding_modifier(rounding);
        let symmetric = matches!(rounding, Rounding::NearestEven | Rounding::Zero);
        // `I2FP` has a fixed latency and four times the throughput of `I2F`.
        if self.target.has_i2fp()
            && to == Scalar::F32
            && matches!(from, Scalar::U32 | Scalar::S32)
            && symmetric
        {
            let mods: Mods = [Mod::F32, type_modifier(from)].into_iter().chain(rounding_mod).collect();
            return one_word(self.compute(Op::I2FP, &mods, srcs![self.word(value)]));
        }
        if matches!(from, Scalar::U32 | Scalar::S32) && to != Scalar::Bf16 && self.is_masked_byte(value) {
            from = Scalar::U8;
        } else if (from, to) == (Scalar::S16, Scalar::F32) && self.is_signed_byte(value) {
            from = Scalar::S8;
        }
        let source = match from {
            Scalar::U64 | Scalar::S64 => self.pair(self.words(value)),
            Scalar::U8 | Scalar::S8 => {
                let field = self.field(value, 1);
                let byte = [Flags::empty(), Flags::B1, Flags::B2, Flags::B1 | Flags::B2][field.byte as usize];
                Word::from(self.reg(self.word(field.value))).with(byte)
            }
            Scalar::U16 | Scalar::S16 => self.reg(self.word(value)).into(),
            _ => self.word(value).into(),
        };
        let types = [(to, Scalar::F32), (from, Scalar::S32)];
        let mods: Mods = unless_default(types).chain(rounding_mod).collect();
        self.convert_to(to, Op::I2F, &mods, source)
    }

    fn is_masked_byte(&self, value: Value) -> bool {
        self.def(value).is_some_and(|def| def.op == ir::Op::And && self.bits(def.args()[1]) == Some(0xff))
    }

    /// Whether the second byte holds the sign of the first.
    fn is_signed_byte(&self, value: Value) -> bool {
        self.def(value).is_some_and(|def| match def.op {
            ir::Op::Permute => {
                self.bits(def.args()[2]).is_some_and(|picks| picks >> 4 & 15 == picks & 15 | 8)
            }
            op => op == ir::Op::SignExtend(8),
        })
    }

    fn float_to_integer(&mut self, conversion: Conversion, value: Value) -> [Word; 2] {
        let Conversion { to, from, rounding, flags } = conversion;
        let wide = is_wide(to) || is_wide(from);
        let flushes = flags.contains(FloatFlags::FTZ) && from == Scalar::F32;
        let mut source = self.conversion_source(value, from, flags);
        if flushes && wide && matches!(rounding, Rounding::Down | Rounding::Up) {
            source = self.flush(source);
        }
        let mut mods: Mods = unless_default([(to, Scalar::S32), (from, Scalar::F32)]).collect();
        // `.NTZ` turns NaN into zero. The 64-bit forms have neither it nor `.FTZ`.
        let options =
            [whole_modifier(rounding), (flushes && !wide).then_some(Mod::FTZ), (!wide).then_some(Mod::NTZ)];
        options.into_iter().flatten().for_each(|modifier| mods.push(modifier));
        let result = self.convert_to(to, Op::F2I, &mods, source);
        let extension: u32 = match (from, to) {
            (Scalar::F64, Scalar::S8) => 0x8880,
            (Scalar::F64, Scalar::U8) => 0x7770,
            (Scalar::F64, Scalar::S16) => 0x9910,
            (Scalar::F64, Scalar::U16) => 0x7710,
            _ => return result,
        };
        one_word(self.compute(Op::PRMT, &[], srcs![result[0], extension, Reg::RZ]))
    }

    fn float_to_float(&mut self, conversion: Conversion, value: Value) -> [Word; 2] {
        let Conversion { to, from, rounding, flags } = conversion;
        let flushes = flags.contains(FloatFlags::FTZ);
        let flush = flushes.then_some(Mod::FTZ);
        if flags.contains(FloatFlags::INTEGRAL) {
            let source = self.conversion_source(value, from, flags);
            let mods: Mods =
                unless_default([(to, Scalar::F32)]).chain(flush).chain(whole_modifier(rounding)).collect();
            return self.convert_to(to, Op::FRND, &mods, source);
        }
        match (to, from) {
            (Scalar::Tf32, _) => one_word(self.round_away_to_tf32(self.word(value), flags)),
            (Scalar::F32, Scalar::F32) if flushes => {
                let source = self.conversion_source(value, from, flags);
                one_word(self.compute(Op::FADD, &[Mod::FTZ], [source, minus_zero()]))
            }
            (Scalar::F32, Scalar::F32) | (Scalar::F64, Scalar::F64) => self.words(value),
            (Scalar::F16, Scalar::F16) | (Scalar::Bf16, Scalar::Bf16) => {
                let mode = FloatMode::plain(format_of(from));
                let source = self.float_source(value, mode);
                one_word(self.half_identity(source, mode))
            }
            (Scalar::F32, Scalar::F16) => {
                let mut source = self.float_source(value, FloatMode::plain(FloatFormat::F16));
                if let Some(bits) = source.imm() {
                    source = Word::from(self.reg(Word::Imm(bits))).with(Flags::H0_H0);
                }
                let sources = if self.target.widens_first_half_source() {
                    [source, minus_zero_pair()]
                } else {
                    [minus_zero(), source]
                };
                one_word(self.compute(Op::HADD2, &[Mod::F32], sources))
            }
            (Scalar::F32, Scalar::Bf16) if !flushes => {
                let field = self.field(value, 2);
                let word = self.word(field.value);
                one_word(match field.byte {
                    0 => self.shift_left(word, Word::Imm(16)),
                    _ => self.logic(lut::A & lut::B, [word, Word::Imm(0xffff_0000), Word::ZERO]),
                })
            }
            _ => {
                let mut source = self.conversion_source(value, from, flags);
                if flushes && to == Scalar::F64 {
                    source = self.flush(source);
                }
                let narrows = to != Scalar::F64 && (to != Scalar::F32 || from == Scalar::F64);
                let mods: Mods = (flush.filter(|_| to == Scalar::Bf16 || from == Scalar::Bf16).into_iter())
                    .chain([type_modifier(to), type_modifier(from)])
                    .chain(rounding_modifier(rounding).filter(|_| narrows))
                    .collect();
                let result = self.convert_to(to, Op::F2F, &mods, source);
                if flushes && (to, from) == (Scalar::F32, Scalar::F64) {
                    return one_word(self.flush_narrowed(result[0], self.words(value), rounding));
                }
                result
            }
        }
    }

    /// Flushes an `f32` made from an `f64` that would be subnormal if it were rounded to 24 bits.
    fn flush_narrowed(&mut self, narrowed: Word, wide: [Word; 2], rounding: Rounding) -> Reg {
        const NORMAL: [u32; 2] = [0, 0x3810_0000];
        const ROUNDS_TO_NORMAL: [u32; 2] = [0xf000_0000, 0x380f_ffff];
        const GROWS_TO_NORMAL: [u32; 2] = [0xe000_0001, 0x380f_ffff];
        let bound = match rounding {
            Rounding::NearestEven | Rounding::NearestAway => ROUNDS_TO_NORMAL.map(Word::Imm),
            Rounding::Zero => NORMAL.map(Word::Imm),
            Rounding::Down | Rounding::Up => {
                let grows = if rounding == Rounding::Down { Mod::LT } else { Mod::GE };
                let grows = self.test(Op::ISETP, &[grows, Mod::AND], srcs![wide[1], Reg::RZ, Reg::PT]);
                [0, 1].map(|word| {
                    self.compute(Op::SEL, &[], srcs![GROWS_TO_NORMAL[word], NORMAL[word], grows]).into()
                })
            }
        };
        let sources = [magnitude(&self.tuple(&wide)), self.double_operand(bound), Reg::PT.into()];
        let tiny = self.test(Op::DSETP, &[Mod::LT, Mod::AND], sources);
        self.scale_if(tiny.into(), narrowed.into(), SMALLEST_NORMAL, &[])
    }

    /// `cvt.rna.tf32`, in integers: add half of the last kept bit, and cut.
    fn round_away_to_tf32(&mut self, value: Word, flags: FloatFlags) -> Reg {
        const LAST_BIT: u32 = 0x2000;
        let infinity = f32::INFINITY.to_bits();
        let value = self.virtual_reg(value);
        let finite = self.compare_single(Mod::LT, magnitude(&value.into()), infinity);
        let raised = self.replace_if(finite, value, Op::IADD3, &[], srcs![value, LAST_BIT / 2, Reg::RZ]);
        let cut =
            self.logic(lut::A & lut::B, [raised.into(), Word::Imm(LAST_BIT.wrapping_neg()), Word::ZERO]);
        let cut = self.virtual_reg(cut);
        if !flags.contains(FloatFlags::SAT_FINITE) {
            return cut;
        }
        let beyond = self.compare_single(Mod::GEU, magnitude(&cut.into()), infinity);
        self.replace_if(beyond, cut, Op::IADD3, &[], srcs![cut, LAST_BIT.wrapping_neg(), Reg::RZ])
    }

    /// Whether `F2FP` does the conversion, `.sat` apart.
    pub(super) fn packs(&self, conversion: Conversion) -> bool {
        let Conversion { to, from, rounding, flags } = conversion;
        let available = self.target.has_packing_conversion()
            && matches!(rounding, Rounding::NearestEven | Rounding::Zero);
        available
            && match (to, from) {
                (Scalar::Bf16, Scalar::F32) => !flags.contains(FloatFlags::FTZ),
                (Scalar::F16 | Scalar::F16x2 | Scalar::Bf16x2 | Scalar::Tf32, Scalar::F32) => true,
                (Scalar::E4m3x2 | Scalar::E5m2x2, _) | (_, Scalar::E4m3x2 | Scalar::E5m2x2) => true,
                _ => false,
            }
    }

    fn pack_conversion(&mut self, conversion: Conversion, args: &[Value]) -> Reg {
        let first = self.word(args[0]);
        let clamps = conversion.flags.intersects(FloatFlags::RELU | FloatFlags::SAT_FINITE);
        let (layout, sources): (_, &[Operand]) = match (conversion.to, conversion.from) {
            (Scalar::E4m3x2 | Scalar::E5m2x2, _) => {
                return self.narrow_to_bytes(conversion, args, Word::ZERO);
            }
            (_, Scalar::E4m3x2 | Scalar::E5m2x2) => {
                let pair = self.field(args[0], 2);
                let half = if pair.byte == 2 { Flags::H1 } else { Flags::empty() };
                let source = Operand::from(self.reg(self.word(pair.value))).toggled(half);
                (Mod::UNPACK_B, &[Operand::ABSENT, source])
            }
            (Scalar::Tf32, _) => (Mod::PACK_B, &[Operand::ABSENT, first.into()]),
            (Scalar::F16x2 | Scalar::Bf16x2, _) => (Mod::PACK_AB, &srcs![first, self.word(args[1])]),
            _ if clamps => (Mod::MERGE_C, &[Operand::ABSENT, first.into(), Reg::RZ.into()]),
            _ => (Mod::PACK_AB, &srcs![Reg::RZ, first]),
        };
        self.compute(Op::F2FP, &pack_modifiers(conversion, layout), sources)
    }

    /// Two 8-bit floats, below the low half of `merged`.
    pub(super) fn narrow_to_bytes(&mut self, conversion: Conversion, args: &[Value], merged: Word) -> Reg {
        let (layout, sources) = match *args {
            [high, low] => (Mod::PACK_AB_MERGE_C, srcs![self.word(high), self.word(low), merged]),
            _ => {
                (Mod::UNPACK_B_MERGE_C, [Operand::ABSENT, self.reg(self.word(args[0])).into(), merged.into()])
            }
        };
        self.compute(Op::F2FP, &pack_modifiers(conversion, layout), sources)
    }

    /// A source of `F2F`, `F2I` or `FRND`.
    fn conversion_source(&mut self, value: Value, from: Scalar, flags: FloatFlags) -> Operand {
        if !matches!(from, Scalar::F32 | Scalar::F64) {
            return self.reg(self.word(value)).into();
        }
        if value.is_constant() {
            let words = self.all_words(&[value]);
            return self.tuple(&words);
        }
        // Not every conversion honours its `.ftz`, so a sign change that flushes is not folded.
        let mode = FloatMode { flags: flags - FloatFlags::FTZ, ..FloatMode::plain(format_of(from)) };
        self.float_source(value, mode)
    }

    fn flush(&mut self, source: Operand) -> Operand {
        self.compute(Op::FMUL, &[Mod::FTZ], [source, ONE.into()]).into()
    }

    fn convert_to(&mut self, to: Scalar, op: Op, mods: &[Mod], source: Operand) -> [Word; 2] {
        if is_wide(to) {
            self.compute_pair(op, mods, [source]).map(Word::from)
        } else {
            one_word(self.compute(op, mods, [source]))
        }
    }
}

pub(super) fn pack_modifiers(conversion: Conversion, layout: Mod) -> Mods {
    let clamps = [(FloatFlags::SAT_FINITE, Mod::SATFINITE), (FloatFlags::RELU, Mod::RELU)];
    (clamps.into_iter().filter(|&(flag, _)| conversion.flags.contains(flag)).map(|(_, modifier)| modifier))
        .chain([type_modifier(conversion.to), type_modifier(conversion.from), layout])
        .chain(rounding_modifier(conversion.rounding))
        .collect()
}

fn is_integer(ty: Scalar) -> bool {
    use Scalar::*;
    matches!(ty, U8 | S8 | U16 | S16 | U32 | S32 | U64 | S64)
}

fn is_wide(ty: Scalar) -> bool {
    matches!(ty, Scalar::U64 | Scalar::S64 | Scalar::F64)
}

fn format_of(ty: Scalar) -> FloatFormat {
    match ty {
        Scalar::F16 => FloatFormat::F16,
        Scalar::Bf16 => FloatFormat::Bf16,
        Scalar::F64 => FloatFormat::F64,
        _ => FloatFormat::F32,
    }
}

/// The modifiers of those types that differ from the instruction's default beside them.
fn unless_default<const N: usize>(types: [(Scalar, Scalar); N]) -> impl Iterator<Item = Mod> {
    types.into_iter().filter(|(ty, default)| ty != default).map(|(ty, _)| type_modifier(ty))
}

fn type_modifier(ty: Scalar) -> Mod {
    match ty {
        Scalar::U8 => Mod::U8,
        Scalar::S8 => Mod::S8,
        Scalar::U16 => Mod::U16,
        Scalar::S16 => Mod::S16,
        Scalar::U32 => Mod::U32,
        Scalar::S32 => Mod::S32,
        Scalar::U64 => Mod::U64,
        Scalar::S64 => Mod::S64,
        Scalar::F16 | Scalar::F16x2 => Mod::F16,
        Scalar::Bf16 | Scalar::Bf16x2 => Mod::BF16,
        Scalar::Tf32 => Mod::TF32,
        Scalar::F32 => Mod::F32,
        Scalar::F64 => Mod::F64,
        Scalar::E4m3x2 => Mod::E4M3,
        Scalar::E5m2x2 => Mod::E5M2,
    }
}

fn whole_modifier(rounding: Rounding) -> Option<Mod> {
    match rounding {
        Rounding::NearestEven | Rounding::NearestAway => None,
        Rounding::Zero => Some(Mod::TRUNC),
        Rounding::Down => Some(Mod::FLOOR),
        Rounding::Up => Some(Mod::CEIL),
    }
}
