//! Shifts, masks, extensions and permutations that only move whole bytes are composed into one.

use super::{Args, Simplifier};
use crate::{Op, Sign, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Zero,
    /// A byte of the value, as a selector of `prmt`: 0 to 3, plus 8 for eight copies of its sign.
    Of(Value, u8),
}

type Bytes = [Byte; 4];

impl Byte {
    fn sign(self) -> Self {
        match self {
            Self::Zero => self,
            Self::Of(value, selector) => Self::Of(value, selector | 8),
        }
    }
}

impl Simplifier<'_> {
    fn own_bytes(&self, value: Value) -> Bytes {
        let possible = self.facts(value).possible();
        [0, 1, 2, 3].map(|place| {
            if possible >> (8 * place) & 0xff == 0 { Byte::Zero } else { Byte::Of(value, place) }
        })
    }

    /// The bytes of an operation's result, given those of its first two operands.
    fn moved_bytes(&self, op: Op, args: Args, bytes_of: impl Fn(usize) -> Bytes) -> Option<Bytes> {
        let whole_bytes = || self.bits(args[1]).filter(|bits| bits % 8 == 0).map(|bits| bits as usize / 8);
        let places = [0usize, 1, 2, 3];
        Some(match op {
            Op::Shl => {
                let (shift, source) = (whole_bytes()?, bytes_of(0));
                places.map(|place| place.checked_sub(shift).map_or(Byte::Zero, |from| source[from]))
            }
            Op::Shr(sign) => {
                let (shift, source) = (whole_bytes()?, bytes_of(0));
                let fill = if sign == Sign::Signed { source[3].sign() } else { Byte::Zero };
                places.map(|place| source.get(place + shift).copied().unwrap_or(fill))
            }
            Op::And => {
                let mask = self.bits(args[1]).filter(|mask| (mask & 0x0101_0101) * 0xff == *mask)?;
                let source = bytes_of(0);
                places.map(|place| if mask >> (8 * place) & 1 != 0 { source[place] } else { Byte::Zero })
            }
            Op::SignExtend(bits) => {
                let (top, source) = (usize::from(bits) / 8 - 1, bytes_of(0));
                places.map(|place| if place <= top { source[place] } else { source[top].sign() })
            }
            Op::Permute => {
                let [_, _, selector] = args;
                let (selector, sources) = (self.bits(selector)? as usize, [bytes_of(0), bytes_of(1)]);
                places.map(|place| {
                    let nibble = selector >> (4 * place);
                    let byte = sources[nibble >> 2 & 1][nibble & 3];
                    if nibble & 8 == 0 { byte } else { byte.sign() }
                })
            }
            Op::Or if !args[1].is_constant() => {
                let (left, right) = (self.own_bytes(args[0]), self.own_bytes(args[1]));
                if left.iter().zip(right).any(|(&left, right)| left != Byte::Zero && right != Byte::Zero) {
                    return None;
                }
                let sources = [bytes_of(0), bytes_of(1)];
                places.map(|place| match (left[place], right[place]) {
                    (Byte::Zero, Byte::Zero) => Byte::Zero,
                    (byte, _) => sources[usize::from(byte == Byte::Zero)][place],
                })
            }
            _ => return None,
        })
    }

    pub(super) fn move_bytes(&mut self, op: Op, args: Args) -> Option<Value> {
        let shallow = self.moved_bytes(op, args, |operand| self.own_bytes(args[operand]))?;
        let traced = [args[0], args[1]].map(|arg| {
            let (inner, inner_args) = self.def(arg);
            self.moved_bytes(inner, inner_args, |operand| self.own_bytes(inner_args[operand]))
        });
        for through in [[true, true], [true, false], [false, true]] {
            let bytes = self.moved_bytes(op, args, |operand| {
                traced[operand].filter(|_| through[operand]).unwrap_or_else(|| self.own_bytes(args[operand]))
            })?;
            if bytes != shallow
                && let Some(value) = self.assemble(bytes)
            {
                return Some(value);
            }
        }
        if op == Op::Permute { self.as_simple_move(shallow) } else { None }
    }

    /// A shift, mask or extension that gives these bytes. Later stages fuse those better than a permutation.
    fn as_simple_move(&mut self, bytes: Bytes) -> Option<Value> {
        let (place, source, selector) = bytes.iter().enumerate().find_map(|(place, byte)| match *byte {
            Byte::Of(source, selector) => Some((place as u64, source, u64::from(selector))),
            Byte::Zero => None,
        })?;
        let own = self.own_bytes(source);
        if own == bytes {
            return Some(source);
        }
        let kept = (0..4).filter(|&place| bytes[place] != Byte::Zero).map(|place| 0xff << (8 * place)).sum();
        let distance = 8 * place.abs_diff(selector);
        let candidates = [
            (Op::And, kept),
            (Op::Shl, distance),
            (Op::Shr(Sign::Unsigned), distance),
            (Op::Shr(Sign::Signed), distance),
            (Op::SignExtend(8), 0),
            (Op::SignExtend(16), 0),
        ];
        candidates.into_iter().find_map(|(op, bits)| {
            let args = [source, self.constant(Type::B32, bits), self.padding];
            let count = if matches!(op, Op::SignExtend(_)) { 1 } else { 2 };
            (self.moved_bytes(op, args, |_| own) == Some(bytes))
                .then(|| self.build(op, Type::B32, &args[..count]))
        })
    }

    /// One instruction that gives these bytes, if they come from at most two values.
    fn assemble(&mut self, bytes: Bytes) -> Option<Value> {
        if let Some(simple) = self.as_simple_move(bytes) {
            return Some(simple);
        }
        let zero = self.constant(Type::B32, 0);
        let mut sources = [None; 2];
        let mut selectors = [0; 4];
        // Zeros go last, so that they can come from a value that is needed anyway.
        for wants_zero in [false, true] {
            for (byte, slot) in
                bytes.iter().zip(&mut selectors).filter(|(byte, _)| (**byte == Byte::Zero) == wants_zero)
            {
                let known_zero = |source: &Option<Value>| {
                    let place = self.own_bytes((*source)?).iter().position(|&byte| byte == Byte::Zero)?;
                    Some(((*source)?, place as u8))
                };
                let (source, selector) = match *byte {
                    Byte::Of(source, selector) => (source, selector),
                    Byte::Zero => sources.iter().find_map(known_zero).unwrap_or((zero, 0)),
                };
                let side = sources.iter().position(|held| held.is_none_or(|held| held == source))?;
                sources[side] = Some(source);
                *slot = u64::from(selector) + 4 * side as u64;
            }
        }
        let selector =
            self.constant(Type::B32, selectors.iter().rev().fold(0, |all, nibble| all << 4 | nibble));
        Some(self.build(Op::Permute, Type::B32, &[sources[0]?, sources[1].unwrap_or(zero), selector]))
    }
}
