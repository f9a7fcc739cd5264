//! Recognises chains of shifts, masks and merges that only move whole bytes, and makes one `PRMT` of each.

use ir::intrinsic::PackedType;
use ir::{Op, Sign, Value};

use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

const MAX_DEPTH: u32 = 4;
const SIGN_SELECTOR: u32 = 8;

/// A byte of a word, by its `PRMT` selector: 0 to 3, plus 8 for the byte's sign in every bit.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Byte {
    of: Word,
    selector: u32,
}

const ZERO: Byte = Byte { of: Word::ZERO, selector: 0 };

impl Byte {
    fn sign(self) -> Self {
        if self == ZERO { self } else { Self { selector: self.selector | SIGN_SELECTOR, ..self } }
    }
}

/// The bytes of a value, lowest first, and how many instructions make them now.
type Bytes = ([Byte; 4], u32);

impl Selector<'_> {
    /// `cvt.pack`.
    pub(crate) fn saturate_and_pack(&mut self, inst: &ir::Inst, ty: PackedType) {
        use sass::Mod::*;
        let ty = match ty {
            PackedType::U2 => U2,
            PackedType::S2 => S2,
            PackedType::U4 => U4,
            PackedType::S4 => S4,
            PackedType::U8 => U8,
            PackedType::S8 => S8,
            PackedType::U16 => U16,
            PackedType::S16 => S16,
        };
        let [high, low, rest @ ..] = inst.args() else { unreachable!("`cvt.pack` packs two values") };
        let rest = rest.first().map_or(Word::ZERO, |&rest| self.word(rest));
        let (high, low) = (self.word(*high), self.word(*low));
        let packed = self.compute(sass::Op::I2IP, &[ty, S32, SAT], srcs![high, low, rest]);
        inst.results().iter().for_each(|&result| self.define(result, packed));
    }

    pub(crate) fn permute(&mut self, low: Word, selector: Word, high: Word) -> Word {
        self.compute(sass::Op::PRMT, &[], srcs![low, selector, high]).into()
    }

    pub(super) fn as_byte_permutation(&mut self, inst: &ir::Inst) -> Option<Word> {
        (1..=MAX_DEPTH).rev().step_by(2).chain([1]).find_map(|depth| {
            let Some((bytes, _)) =
                self.bytes_of_inst(inst, depth).filter(|&(_, cost)| cost > 1 || inst.op == Op::Permute)
            else {
                return Some(None);
            };
            self.gather(bytes).map(Some)
        })?
    }

    fn gather(&mut self, bytes: [Byte; 4]) -> Option<Word> {
        let first = bytes.iter().find(|byte| matches!(byte.of, Word::Reg(_))).unwrap_or(&bytes[0]).of;
        let second = bytes.iter().map(|byte| byte.of).find(|&word| word != first).unwrap_or(Word::ZERO);
        let mut selector = 0;
        for (place, byte) in bytes.iter().enumerate() {
            let source = [first, second].iter().position(|&word| word == byte.of)? as u32;
            selector |= (byte.selector | source << 2) << (4 * place);
        }
        Some(if selector == 0x3210 { first } else { self.permute(first, Word::Imm(selector), second) })
    }

    fn bytes_of(&self, value: Value, depth: u32) -> Bytes {
        let of = self.word(value);
        let whole = std::array::from_fn(|place| match of.imm() {
            Some(bits) if bits.to_le_bytes()[place] == 0 => ZERO,
            _ => Byte { of, selector: place as u32 },
        });
        let through = |def: &ir::Inst| match def.op {
            Op::Load(access) if access.size < 4 && !access.signed => Some((
                std::array::from_fn(|place| if place < access.size.into() { whole[place] } else { ZERO }),
                0,
            )),
            _ if depth == 0 => None,
            _ if self.fusable_def(value).is_some() => self.bytes_of_inst(def, depth - 1),
            _ => None,
        };
        self.def(value).and_then(through).unwrap_or((whole, 0))
    }

    fn bytes_of_inst(&self, inst: &ir::Inst, depth: u32) -> Option<Bytes> {
        let args = inst.args();
        let constant = |index: usize| self.bits(args[index]).map(|bits| bits as u32);
        let in_bytes = |index: usize| {
            constant(index).filter(|bits| bits % 8 == 0 && *bits <= 32).map(|bits| bits as usize / 8)
        };
        let field = |start: usize, length: usize, sign: Sign| {
            let (bytes, cost) = self.bytes_of(args[0], depth);
            let top = *bytes[..(start + length).min(4)].last().filter(|_| length > 0)?;
            let fill = if sign == Sign::Signed { top.sign() } else { ZERO };
            let byte = |place: usize| *bytes.get(start + place).filter(|_| place < length).unwrap_or(&fill);
            Some((std::array::from_fn(byte), cost + 1))
        };
        match inst.op {
            Op::Shr(sign) => field(in_bytes(1)?, 4, sign),
            Op::SignExtend(width) => field(0, usize::from(width / 8), Sign::Signed),
            Op::ExtractBits(sign) => {
                field(in_bytes(1)?, in_bytes(2)?, sign).map(|(bytes, cost)| (bytes, cost + 1))
            }
            Op::Shl => {
                let (distance, (bytes, cost)) = (in_bytes(1)?, self.bytes_of(args[0], depth));
                Some((
                    std::array::from_fn(|place| place.checked_sub(distance).map_or(ZERO, |from| bytes[from])),
                    cost + 1,
                ))
            }
            Op::And => {
                let mask = Some(constant(1)?.to_le_bytes())
                    .filter(|mask| mask.iter().all(|byte| matches!(byte, 0 | 0xff)))?;
                let (bytes, cost) = self.bytes_of(args[0], depth);
                Some((
                    std::array::from_fn(|place| if mask[place] == 0 { ZERO } else { bytes[place] }),
                    cost + 1,
                ))
            }
            Op::Or => {
                let ((a, a_cost), (b, b_cost)) =
                    (self.bytes_of(args[0], depth), self.bytes_of(args[1], depth));
                let merged = std::array::from_fn(|place| if a[place] == ZERO { b[place] } else { a[place] });
                (0..4)
                    .all(|place| a[place] == ZERO || b[place] == ZERO)
                    .then_some((merged, a_cost + b_cost + 1))
            }
            Op::InsertBits => {
                let (start, length) = (in_bytes(2)?, in_bytes(3)?);
                let ((field, a_cost), (base, b_cost)) =
                    (self.bytes_of(args[0], depth), self.bytes_of(args[1], depth));
                let byte = |place: usize| {
                    if (start..start + length).contains(&place) { field[place - start] } else { base[place] }
                };
                Some((std::array::from_fn(byte), a_cost + b_cost + 2))
            }
            Op::Permute => {
                let selector = constant(2)? as usize;
                let sources = [self.bytes_of(args[0], depth), self.bytes_of(args[1], depth)];
                let byte = |place: usize| {
                    let nibble = selector >> (4 * place);
                    let byte = sources[nibble >> 2 & 1].0[nibble & 3];
                    if nibble & 8 != 0 { byte.sign() } else { byte }
                };
                Some((std::array::from_fn(byte), sources[0].1 + sources[1].1 + 1))
            }
            _ => None,
        }
    }
}
