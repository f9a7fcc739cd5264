//! A checked mnemonic, with the modifiers that common instructions need decoded once.

use super::{Action, Type};
use ir::{Access, CacheOp, Cond, Eviction, FloatCond, FloatFlags, Op, Order, Rounding, Scope, Sign, Space};
use smallvec::SmallVec;

pub(crate) struct Form<'src> {
    pub action: Action,
    /// The opcode, then the modifiers.
    pub words: SmallVec<[&'src str; 8]>,
    pub types: SmallVec<[Type; 4]>,
    pub spaces: SmallVec<[Space; 2]>,
    /// The 4 of `.v4`; 1 for a scalar.
    pub lanes: u32,
    pub rounding: Option<Rounding>,
    /// `.sat` is among them for integer instructions too.
    pub flags: FloatFlags,
    /// The outcomes for which the comparison holds.
    pub compare: Option<FloatCond>,
    /// `.and`, `.or` or `.xor`.
    pub logic: Option<Op>,
    /// All but the size and the offset.
    pub access: Access,
}

/// Gives an instruction that has two spellings the one that selection knows.
fn respell(words: &mut SmallVec<[&str; 8]>) {
    // The address alone sends a bulk copy to every GPU. A reduction has to be atomic among them.
    if words[0] == "multimem" && words.contains(&"cp") {
        words.retain(|word| *word != "cp");
        words[0] = "cp";
        if words.contains(&"reduce") && !words.contains(&"relaxed") {
            words.extend(["relaxed", "sys"]);
        }
    }
    if let Some(word) = words.iter_mut().find(|word| **word == "multicast::cluster::16b") {
        *word = "multicast::cluster";
    }
}

impl<'src> Form<'src> {
    pub(super) fn new(action: Action, mut words: SmallVec<[&'src str; 8]>) -> Self {
        respell(&mut words);
        let mut form = Form {
            action,
            words: words.clone(),
            types: SmallVec::new(),
            spaces: SmallVec::new(),
            lanes: 1,
            rounding: None,
            flags: FloatFlags::empty(),
            compare: None,
            logic: None,
            access: Access::plain(Space::Generic, 0, 0),
        };
        for word in words.into_iter().skip(1) {
            form.decode_arithmetic(word);
            form.decode_memory(word);
        }
        form.access.space = form.spaces.first().copied().unwrap_or(Space::Generic);
        if form.has("mmio") {
            form.access.order = Order::Mmio;
        }
        if action == Action::Multimem {
            form.access.space = Space::Global;
            if !["cta", "cluster", "gpu"].iter().any(|scope| form.has(scope)) {
                form.access.scope = Scope::System;
            }
        }
        form
    }

    fn decode_arithmetic(&mut self, word: &str) {
        const LESS: FloatCond = FloatCond::LESS;
        const EQUAL: FloatCond = FloatCond::EQUAL;
        const GREATER: FloatCond = FloatCond::GREATER;
        self.types.extend(Type::named(word));
        self.rounding = match word {
            "rn" | "rni" => Some(Rounding::NearestEven),
            "rz" | "rzi" => Some(Rounding::Zero),
            "rm" | "rmi" => Some(Rounding::Down),
            "rp" | "rpi" => Some(Rounding::Up),
            "rna" => Some(Rounding::NearestAway),
            _ => self.rounding,
        };
        self.flags |= match word {
            "rni" | "rzi" | "rmi" | "rpi" => FloatFlags::INTEGRAL,
            "ftz" => FloatFlags::FTZ,
            "sat" => FloatFlags::SAT,
            "relu" => FloatFlags::RELU,
            "NaN" => FloatFlags::NAN,
            "xorsign" => FloatFlags::XOR_SIGN,
            "satfinite" => FloatFlags::SAT_FINITE,
            _ => FloatFlags::empty(),
        };
        self.compare = match word {
            "eq" => Some(EQUAL),
            "ne" => Some(LESS | GREATER),
            "lt" | "lo" => Some(LESS),
            "le" | "ls" => Some(LESS | EQUAL),
            "gt" | "hi" => Some(GREATER),
            "ge" | "hs" => Some(GREATER | EQUAL),
            "num" => Some(LESS | EQUAL | GREATER),
            "equ" => Some(!(LESS | GREATER)),
            "neu" => Some(!EQUAL),
            "ltu" => Some(!(GREATER | EQUAL)),
            "leu" => Some(!GREATER),
            "gtu" => Some(!(LESS | EQUAL)),
            "geu" => Some(!LESS),
            "nan" => Some(FloatCond::UNORDERED),
            _ => self.compare,
        };
        self.logic = match word {
            "and" => Some(Op::And),
            "or" => Some(Op::Or),
            "xor" => Some(Op::Xor),
            _ => self.logic,
        };
    }

    fn decode_memory(&mut self, word: &str) {
        let access = &mut self.access;
        match word {
            "v2" => self.lanes = 2,
            "v4" => self.lanes = 4,
            "v8" => self.lanes = 8,
            "global" => self.spaces.push(Space::Global),
            "shared" | "shared::cta" => self.spaces.push(Space::Shared),
            "shared::cluster" => self.spaces.push(Space::SharedCluster),
            "local" => self.spaces.push(Space::Local),
            "const" => self.spaces.push(Space::Const),
            "param" | "param::entry" | "param::func" => self.spaces.push(Space::Param),
            "volatile" => access.order = Order::Volatile,
            "relaxed" => access.order = Order::Relaxed,
            "acquire" => access.order = Order::Acquire,
            "release" => access.order = Order::Release,
            "acq_rel" => access.order = Order::AcqRel,
            "sc" => access.order = Order::SeqCst,
            "cta" => access.scope = Scope::Cta,
            "cluster" => access.scope = Scope::Cluster,
            "sys" => access.scope = Scope::System,
            "ca" => access.cache = CacheOp::Ca,
            "cg" => access.cache = CacheOp::Cg,
            "cs" => access.cache = CacheOp::Cs,
            "lu" => access.cache = CacheOp::Lu,
            "cv" => access.cache = CacheOp::Cv,
            "wb" => access.cache = CacheOp::Wb,
            "wt" => access.cache = CacheOp::Wt,
            "L1::evict_first" => access.eviction = Eviction::First,
            "L1::evict_last" => access.eviction = Eviction::Last,
            "L1::evict_unchanged" => access.eviction = Eviction::Unchanged,
            "L1::no_allocate" => access.eviction = Eviction::NoAllocate,
            "nc" => access.invariant = true,
            "L2::64B" => access.prefetch = 1,
            "L2::128B" => access.prefetch = 2,
            "L2::256B" => access.prefetch = 4,
            "L2::cache_hint" => access.has_policy = true,
            _ => {}
        }
    }

    pub fn opcode(&self) -> &'src str {
        self.words[0]
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.words[1..].contains(&modifier)
    }

    /// The value paired with the first of these modifiers that is written.
    pub fn pick<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(modifier, _)| self.has(modifier)).map(|&(_, value)| value)
    }

    /// The first type.
    pub fn ty(&self) -> Type {
        self.types.first().copied().unwrap_or(Type::B32)
    }

    pub fn last_type(&self) -> Type {
        self.types.last().copied().unwrap_or(Type::B32)
    }

    pub fn saturates(&self) -> bool {
        self.flags.contains(FloatFlags::SAT)
    }

    pub fn integer_condition(&self, sign: Sign) -> Cond {
        let holds = |outcome| self.compare.is_some_and(|compare| compare.contains(outcome));
        match (holds(FloatCond::LESS), holds(FloatCond::EQUAL), holds(FloatCond::GREATER)) {
            (true, false, false) => Cond::Lt(sign),
            (true, true, false) => Cond::Le(sign),
            (false, false, true) => Cond::Gt(sign),
            (false, true, true) => Cond::Ge(sign),
            (true, _, true) => Cond::Ne,
            (false, _, false) => Cond::Eq,
        }
    }

    pub fn is_fetch_by_gradients(&self) -> bool {
        self.opcode() == "tex" && self.has("grad")
    }

    /// Whether the lanes of a warp have to run it together.
    pub fn is_convergent(&self) -> bool {
        use Action::*;
        match self.action {
            // A fetch by gradients may become a call.
            Intrinsic(_, effects) => {
                effects.contains(ir::Effects::CONVERGENT) || self.is_fetch_by_gradients()
            }
            action => {
                matches!(
                    action,
                    Barrier
                        | WarpSync
                        | Shuffle
                        | Vote
                        | Match
                        | Redux
                        | ActiveMask
                        | Call
                        | PublishTensorMap
                )
            }
        }
    }
}
