//! How an operation is written: its name in snake case, then its fields, joined by dots.

use std::iter::Peekable;
use std::str::Split;

use cranelift_entity::EntityRef;

use crate::*;

pub(super) type Words<'a> = Peekable<Split<'a, char>>;

pub(super) trait Spelled: Sized {
    fn write(&self, out: &mut Vec<String>);
    /// Takes nothing if the first word is not one of this type's.
    fn read(words: &mut Words) -> Option<Self>;

    fn spelling(&self) -> String {
        let mut words = Vec::new();
        self.write(&mut words);
        words.join(".")
    }

    fn from_spelling(text: &str) -> Option<Self> {
        let mut words = text.split('.').peekable();
        Self::read(&mut words).filter(|_| words.next().is_none())
    }
}

fn snake_case(name: &str) -> String {
    let mut word = String::new();
    for (place, letter) in name.char_indices() {
        if letter.is_ascii_uppercase() && place > 0 {
            word.push('_');
        }
        word.push(letter.to_ascii_lowercase());
    }
    word
}

fn take(words: &mut Words, word: &str) -> bool {
    words.next_if_eq(&word).is_some()
}

fn take_number<T: std::str::FromStr>(words: &mut Words, prefix: &str) -> Option<T> {
    let number = words.peek()?.strip_prefix(prefix)?.parse().ok()?;
    words.next();
    Some(number)
}

/// Each variant is listed as a pattern that names its fields.
macro_rules! spelled_enums {
    ($($name:ident: $($variant:ident $(($($field:ident),+))? $({$($named:ident),+})?),+;)+) => {$(
        impl Spelled for $name {
            fn write(&self, out: &mut Vec<String>) {
                match self {$(
                    Self::$variant $(($($field),+))? $({$($named),+})? => {
                        out.push(snake_case(stringify!($variant)));
                        $($($field.write(out);)+)?
                        $($($named.write(out);)+)?
                    }
                )+}
            }

            fn read(words: &mut Words) -> Option<Self> {
                $(if take(words, &snake_case(stringify!($variant))) {
                    $($(let $field = Spelled::read(words)?;)+)?
                    $($(let $named = Spelled::read(words)?;)+)?
                    return Some(Self::$variant $(($($field),+))? $({$($named),+})?);
                })+
                None
            }
        }
    )+};
}

spelled_enums! {
    Type: Pred, B32, B64;
    Sign: Unsigned, Signed;
    Cond: Eq, Ne, Lt(sign), Le(sign), Gt(sign), Ge(sign);
    Space: Generic, Global, Shared, SharedCluster, Local, Const, Param;
    Order: Weak, Volatile, Mmio, Relaxed, Acquire, Release, AcqRel, SeqCst;
    Scope: Cta, Cluster, Gpu, System;
    CacheOp: Default, Ca, Cg, Cs, Lu, Cv, Wb, Wt;
    Eviction: Normal, First, Last, Unchanged, NoAllocate;
    AtomicOp: Add, Min(sign), Max(sign), Inc, Dec, And, Or, Xor, Exchange, CompareSwap, FloatAdd(format),
        UnflushedAdd, FloatMin(format), FloatMax(format);
    FloatFormat: F16, F16x2, Bf16, Bf16x2, F32, F64;
    Rounding: NearestEven, NearestAway, Zero, Down, Up;
    FloatOp: Add, Mul, Fma, Neg, Abs, Min, Max, Div, DivApprox, DivFull, Rcp, RcpApprox, Sqrt, SqrtApprox,
        RsqrtApprox, Sin, Cos, SinOfTurns, CosOfTurns, Log2, Exp2, Tanh;
    Scalar: U8, S8, U16, S16, U32, S32, U64, S64, F16, F16x2, Bf16, Bf16x2, Tf32, F32, F64, E4m3x2, E5m2x2;
    Special: Tid(axis), Ntid(axis), Ctaid(axis), Nctaid(axis), LaneId, WarpId, NWarpId, SmId, NSmId, GridId,
        LaneMaskEq, LaneMaskLt, LaneMaskLe, LaneMaskGt, LaneMaskGe, Clock, ClockHigh, Clock64, GlobalTimer,
        PerformanceCounter(number), EnvReg(number), DynamicSharedSize, TotalSharedSize, AggregateSharedSize,
        IsExplicitCluster, ClusterId(axis), NClusterId(axis), ClusterCtaid(axis), ClusterNctaid(axis),
        ClusterCtaRank, ClusterNctaRank, ReservedSharedStart, ReservedSharedSecond, ReservedSharedUsed,
        ReservedSharedEnd, CurrentGraph;
    BarrierOp: Sync, Arrive, PopCount, And, Or;
    ShuffleMode: Index, Up, Down, Butterfly;
    VoteMode: All, Any, Uniform, Ballot;
    ReduceOp: Add(sign), Min(sign), Max(sign), And, Or, Xor;
    Symbol: Function(id), Variable(id);
    Op: Copy, Undefined, Add, Sub, Mul, MulHigh(sign), MulWide(sign), Div(sign), Rem(sign), Min(sign),
        Max(sign), Abs, AddCarry, Dot4(left, right), Dot2 { a, b, high }, AddHalves, MinHalves(sign),
        MaxHalves(sign), ByteDifferences { sign, sums }, And, Or, Xor, Logic3(table), Shl,
        Shr(sign), Funnel { left, wrap }, Permute, ExtractBits(sign), InsertBits, PopCount, FindHighBit(sign),
        ShiftToTop(sign),
        ReverseBits, SignExtend(bits), Widen(sign), Low, High, Pack, Compare(cond), Select, Float(op, mode),
        FloatCompare(cond, mode), Convert(conversion), Address(symbol), SlotAddress(slot), ToGeneric(space),
        FromGeneric(space), IsSpace(space), Load(access), Store(access), Atomic(op, access),
        Fence(order, scope), Special(special), Barrier { op, aligned, counted }, WarpSync, Shuffle(mode),
        Vote(mode), Match { all }, Reduce(op), ActiveMask, Peers, Call(site), Intrinsic(id, effects);
}

macro_rules! spelled_literals {
    ($($name:ty),+) => {$(
        impl Spelled for $name {
            fn write(&self, out: &mut Vec<String>) {
                out.push(self.to_string());
            }

            fn read(words: &mut Words) -> Option<Self> {
                take_number(words, "")
            }
        }
    )+};
}
spelled_literals!(u8, bool);

macro_rules! spelled_ids {
    ($($name:ident $prefix:literal),+) => {$(
        impl Spelled for $name {
            fn write(&self, out: &mut Vec<String>) {
                out.push(self.to_string());
            }

            fn read(words: &mut Words) -> Option<Self> {
                take_number::<u16>(words, $prefix).map(|index| Self::new(index.into()))
            }
        }
    )+};
}
spelled_ids!(Block "b", FunctionId "f", VariableId "g", SlotId "slot", CallSiteId "call", IntrinsicId "intrinsic");

macro_rules! spelled_flags {
    ($($name:ident),+) => {$(
        impl Spelled for $name {
            fn write(&self, out: &mut Vec<String>) {
                out.extend(self.iter_names().map(|(name, _)| name.to_ascii_lowercase()));
            }

            fn read(words: &mut Words) -> Option<Self> {
                let mut flags = Self::empty();
                while let Some(flag) = words.peek().and_then(|word| Self::from_name(&word.to_ascii_uppercase())) {
                    flags |= flag;
                    words.next();
                }
                Some(flags)
            }
        }
    )+};
}
spelled_flags!(FloatFlags, FloatCond, Effects);

fn write_unless<T: Spelled + PartialEq>(field: T, usual: T, out: &mut Vec<String>) {
    if field != usual {
        field.write(out);
    }
}

impl Spelled for FloatMode {
    fn write(&self, out: &mut Vec<String>) {
        self.format.write(out);
        write_unless(self.rounding, Rounding::NearestEven, out);
        self.flags.write(out);
    }

    fn read(words: &mut Words) -> Option<Self> {
        Some(Self {
            format: Spelled::read(words)?,
            rounding: Spelled::read(words).unwrap_or(Rounding::NearestEven),
            flags: Spelled::read(words)?,
        })
    }
}

impl Spelled for Conversion {
    fn write(&self, out: &mut Vec<String>) {
        self.to.write(out);
        self.from.write(out);
        write_unless(self.rounding, Rounding::NearestEven, out);
        self.flags.write(out);
    }

    fn read(words: &mut Words) -> Option<Self> {
        Some(Self {
            to: Spelled::read(words)?,
            from: Spelled::read(words)?,
            rounding: Spelled::read(words).unwrap_or(Rounding::NearestEven),
            flags: Spelled::read(words)?,
        })
    }
}

impl Spelled for Access {
    fn write(&self, out: &mut Vec<String>) {
        let plain = Self::plain(self.space, self.size, 0);
        self.space.write(out);
        self.size.write(out);
        write_unless(self.order, plain.order, out);
        write_unless(self.scope, plain.scope, out);
        write_unless(self.cache, plain.cache, out);
        write_unless(self.eviction, plain.eviction, out);
        let switches = [
            (self.signed, "signed"),
            (self.invariant, "invariant"),
            (self.has_policy, "policy"),
            (self.aggregates, "aggregates"),
        ];
        out.extend(switches.iter().filter(|(set, _)| *set).map(|(_, word)| word.to_string()));
        out.extend((self.prefetch != 0).then(|| format!("prefetch={}", self.prefetch)));
        out.extend((self.offset != 0).then(|| format!("offset={}", self.offset)));
    }

    fn read(words: &mut Words) -> Option<Self> {
        let plain = Self::plain(Spelled::read(words)?, Spelled::read(words)?, 0);
        Some(Self {
            order: Spelled::read(words).unwrap_or(plain.order),
            scope: Spelled::read(words).unwrap_or(plain.scope),
            cache: Spelled::read(words).unwrap_or(plain.cache),
            eviction: Spelled::read(words).unwrap_or(plain.eviction),
            signed: take(words, "signed"),
            invariant: take(words, "invariant"),
            has_policy: take(words, "policy"),
            aggregates: take(words, "aggregates"),
            prefetch: take_number(words, "prefetch=").unwrap_or(0),
            offset: take_number(words, "offset=").unwrap_or(0),
            ..plain
        })
    }
}
