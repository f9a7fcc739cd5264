//! Addresses of symbols, and the windows through which generic addresses reach the other spaces.

use ir::{Cond, Sign, Space, Symbol, Value};
use sass::{File, Inst, Kind, Mod, Op, Operand, ParamWindow, Place, Reference, Reg, SpecialReg};

use crate::lut::{A, B};
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

impl Selector<'_> {
    pub(super) fn in_prologue<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.insts, &mut self.prologue);
        let result = emit(self);
        std::mem::swap(&mut self.insts, &mut self.prologue);
        result
    }

    /// The descriptor of a global or generic access. A cache policy is only a hint, and is dropped unless
    /// it is a constant in a kernel.
    pub(crate) fn descriptor(&mut self, policy: Option<Value>) -> Operand {
        let Some(offset) = self.target.descriptor_offset() else { return Operand::ABSENT };
        let words =
            policy.filter(|_| self.source.kind == ir::FunctionKind::Kernel).map(|policy| self.words(policy));
        let mut policy = words.and_then(|[low, high]| Some([low.imm()?, high.imm()?]));
        let find = |known: &[(_, [Reg; 2])], policy| {
            known.iter().find(|entry| entry.0 == policy).map(|entry| entry.1)
        };
        let limit = self.context.settings.selection.cache_policy_limit;
        if self.once.descriptors.len() > limit && find(&self.once.descriptors, policy).is_none() {
            policy = None;
        }
        if let Some(pair) = find(&self.once.descriptors, policy) {
            return pair.into();
        }
        let pair = [self.fresh(File::Uniform), self.fresh(File::Uniform)];
        self.in_prologue(|this| match policy {
            None => this.op(Op::ULDC, &[Mod::B64], &srcs![pair], srcs![Word::driver(offset)]),
            Some(words) => {
                (0..2).for_each(|half| this.op(Op::UMOV, &[], &srcs![pair[half]], srcs![words[half]]))
            }
        });
        self.once.descriptors.push((policy, pair));
        pair.into()
    }

    /// On some targets a bit tells a policy from the default descriptor.
    pub(crate) fn policy_mod(&self, descriptor: &Operand) -> Option<Mod> {
        let mut policies = self.once.descriptors.iter().filter(|(policy, _)| policy.is_some());
        (self.target.marks_explicit_descriptors()
            && policies.any(|(_, pair)| pair[..] == descriptor.regs[..]))
        .then_some(Mod::EXPLICIT_DESC)
    }

    pub(crate) fn read_special(&mut self, special: SpecialReg) -> Word {
        self.compute(Op::S2R, &[], srcs![Kind::Special(special)]).into()
    }

    /// The address of the block's own shared memory; in a cluster its top byte is the rank.
    pub(crate) fn shared_window_low(&mut self) -> Word {
        if !self.target.has_clusters() {
            return Word::ZERO;
        }
        let low = self.once.shared_window_low.unwrap_or_else(|| {
            self.in_prologue(|this| {
                let rank = this.read_special(SpecialReg::CLUSTER_CTA_ID);
                this.shift_left(rank, Word::Imm(24))
            })
        });
        *self.once.shared_window_low.insert(low)
    }

    pub(crate) fn shared_window_high(&mut self) -> Word {
        self.read_special(SpecialReg::SHARED_WINDOW_HIGH)
    }

    pub(crate) fn symbol_address(&mut self, symbol: Symbol) -> [Word; 2] {
        let place = self.context.placement.places.get(&symbol).copied();
        let linked = |this: &mut Self, reference| {
            let operand = this.out.refer(reference);
            Word::from(this.compute(Op::MOV, &[], [operand]))
        };
        let windowed = match symbol {
            Symbol::Variable(id) => Some((id, self.context.module.variables[id].space))
                .filter(|(_, space)| *space != Space::Global),
            Symbol::Function(_) => None,
        };
        let offset = match (place, windowed) {
            (Some(Place::Slot { bank, offset }), _) => {
                return [0, 4].map(|word| Word::Const { bank, offset: (offset + word) as i32 });
            }
            (Some(Place::Offset(offset)), _) => Word::Imm(offset),
            (None, Some((id, _))) => linked(self, Reference::Offset(id)),
            (None, None) => {
                return [Reference::AddressLow(symbol), Reference::AddressHigh(symbol)]
                    .map(|half| linked(self, half));
            }
        };
        let window =
            if matches!(windowed, Some((_, Space::Shared))) { self.shared_window_low() } else { Word::ZERO };
        [self.add_words(window, offset), Word::ZERO]
    }

    /// The generic address of the start of a space.
    fn window(&mut self, space: Space) -> [Word; 2] {
        match space {
            Space::Generic | Space::Global => [Word::ZERO; 2],
            Space::Shared | Space::SharedCluster => match self.target.shared_window_offset() {
                Some(offset) => Word::driver_pair(offset),
                None => [Word::ZERO, self.shared_window_high()],
            },
            Space::Local => Word::driver_pair(self.target.local_window_offset()),
            Space::Const => Word::driver_pair(self.target.const_window_offset()),
            Space::Param => match self.target.param_window() {
                ParamWindow::OfParams(offset) => Word::driver_pair(offset),
                ParamWindow::OfBank(offset) => {
                    let base = [Word::Imm(self.context.placement.param_base), Word::ZERO];
                    self.sum_of_two(Word::driver_pair(offset), (base, false))
                }
            },
        }
    }

    pub(crate) fn generic_address(&mut self, address: Value, space: Space) -> [Word; 2] {
        let [low, high] = self.words(address);
        let window = self.window(space);
        self.sum_of_two(
            [low, if self.ty(address) == ir::Type::B64 { high } else { Word::ZERO }],
            (window, false),
        )
    }

    pub(crate) fn address_in_space(&mut self, address: Value, space: Space) -> [Word; 2] {
        let ([low, high], [start, _]) = (self.words(address), self.window(space));
        [self.subtract_words(low, start), high]
    }

    pub(crate) fn is_in_space(&mut self, address: Value, space: Space) -> Word {
        let words = self.words(address);
        let query = match space {
            Space::Generic => return Word::TRUE,
            Space::Const | Space::Param => return self.is_in_bank(words, space),
            Space::Global => Mod::G,
            Space::Shared => Mod::S,
            Space::SharedCluster => Mod::D,
            Space::Local => Mod::L,
        };
        let (inside, base) = (self.fresh(File::Predicate), self.tuple(&words));
        self.emit(
            Inst::new(Op::QSPC).with_mods([Mod::E, query]).with_dst(Reg::RZ).with_dst(inside).with_src(base),
        );
        if space != Space::Global {
            return inside.into();
        }
        // The hardware sees the constant window as global memory.
        let constant = self.is_in_bank(words, Space::Const);
        self.combine_predicates(A & !B, [inside.into(), constant, Word::TRUE])
    }

    fn is_in_bank(&mut self, address: [Word; 2], space: Space) -> Word {
        let size = if space == Space::Param {
            self.context.target.param_bank().bytes(&self.source.signature)
        } else {
            let variables =
                self.context.module.variables.iter().filter(|(_, variable)| variable.space == space);
            let end = |(id, variable): (_, &ir::Variable)| match self
                .context
                .placement
                .places
                .get(&Symbol::Variable(id))
            {
                Some(Place::Offset(offset)) => offset.saturating_add(variable.size as u32),
                _ => 1 << 16,
            };
            variables.map(end).max().unwrap_or(0)
        };
        if size == 0 {
            return Word::FALSE;
        }
        let window = self.window(space);
        let offset = self.sum_of_two(address, (window, true));
        self.compare_64(offset, [Word::Imm(size), Word::ZERO], Cond::Lt(Sign::Unsigned))
    }
}
