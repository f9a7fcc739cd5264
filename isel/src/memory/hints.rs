//! Cache policies, and instructions that act on a cache line.

use ir::Space;
use ir::intrinsic::{CacheControl, Priority};
use sass::{Mod, Op, Reg};

use crate::operands::build;
use crate::selector::Selector;
use crate::word::Word;

/// The high word of a fractional policy; its low word is zero.
const FRACTIONAL: u32 = 0x1000_0000;
const PRIMARY_SHIFT: u32 = 25;
const SECONDARY_EVICTS_FIRST: u32 = 1 << 24;
const SIXTEENTHS_SHIFT: u32 = 20;

impl Selector<'_> {
    /// A policy is a hint, so one with a range or a run-time fraction is taken to cover every access.
    pub(crate) fn create_policy(
        &mut self,
        inst: &ir::Inst,
        fractional: bool,
        primary: Priority,
        secondary: Priority,
    ) {
        let primary = match primary {
            Priority::Unchanged => 0,
            Priority::First => 1,
            Priority::Last => 2,
            Priority::Normal => 3,
        };
        let secondary = if secondary == Priority::First { SECONDARY_EVICTS_FIRST } else { 0 };
        let fraction = inst.args().first().filter(|_| fractional).and_then(|&arg| self.word(arg).imm());
        let sixteenths = fraction.map_or(15, |bits| ((f32::from_bits(bits) * 15.99) as u32).min(15));
        let high = FRACTIONAL | primary << PRIMARY_SHIFT | secondary | sixteenths << SIXTEENTHS_SHIFT;
        self.define_pair(inst.results()[0], [Word::ZERO, Word::Imm(high)]);
    }

    /// An address that cannot fault is simply read.
    pub(crate) fn prefetch_valid(&mut self, inst: &ir::Inst) {
        let address = self.address(inst.args()[0], 0, Space::Global);
        let load =
            build(Op::LDG, &[Mod::E, Mod::U8], &[Reg::RZ.into()], &address).with_src(self.descriptor(None));
        self.emit_under_guard(load, inst);
    }

    /// Local memory is not prefetched.
    pub(crate) fn control_cache(&mut self, inst: &ir::Inst, action: CacheControl) {
        if self.ty(inst.args()[0]) == ir::Type::B64 {
            let action = match action {
                CacheControl::Discard => Mod::RML2,
                CacheControl::ApplyPriority => Mod::DML2,
                CacheControl::PrefetchEvictLast => Mod::PML2,
                CacheControl::PrefetchL1 => Mod::PF1,
                CacheControl::PrefetchL2 => Mod::PF2,
            };
            let address = self.address(inst.args()[0], 0, Space::Generic);
            self.emit_under_guard(build(Op::CCTL, &[Mod::E, action], &[], &address), inst);
        }
    }
}
