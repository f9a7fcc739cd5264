//! Cache policies, and instructions that act on a cache line.

use ir::{Intrinsic, Space};
use sass::{Mod, Op, Reg};

use crate::selector::{Selector, build};
use crate::word::Word;

/// The high word of a fractional policy; its low word is zero.
const FRACTIONAL: u32 = 0x1000_0000;
const PRIMARY_SHIFT: u32 = 25;
const SECONDARY_EVICTS_FIRST: u32 = 1 << 24;
const SIXTEENTHS_SHIFT: u32 = 20;

impl Selector<'_> {
    /// A policy is a hint, so one with a range or a run-time fraction is taken to cover every access.
    pub(crate) fn create_policy(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        if intrinsic.has("cvt") {
            return self.define_pair(inst.results()[0], self.words(inst.args()[0]));
        }
        let mut priorities = intrinsic.parts().filter_map(|part| part.strip_prefix("L2::evict_"));
        let primary = match priorities.next() {
            Some("first") => 1,
            Some("last") => 2,
            Some("normal") => 3,
            _ => 0,
        };
        let secondary = if priorities.next() == Some("first") { SECONDARY_EVICTS_FIRST } else { 0 };
        let fraction =
            inst.args().first().filter(|_| intrinsic.has("fractional")).and_then(|&arg| self.word(arg).imm());
        let sixteenths = fraction.map_or(15, |bits| ((f32::from_bits(bits) * 15.99) as u32).min(15));
        let high = FRACTIONAL | primary << PRIMARY_SHIFT | secondary | sixteenths << SIXTEENTHS_SHIFT;
        self.define_pair(inst.results()[0], [Word::ZERO, Word::Imm(high)]);
    }

    /// `prefetch`, `applypriority` and `discard`. Local memory is not prefetched.
    pub(crate) fn control_cache(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        if intrinsic.has("valid_addr") {
            // An address that cannot fault is simply read.
            let address = self.address(inst.args()[0], 0, Space::Global);
            let load = build(Op::LDG, &[Mod::E, Mod::U8], &[Reg::RZ.into()], &address)
                .with_src(self.descriptor(None));
            self.emit_under_guard(load, inst);
        } else if self.ty(inst.args()[0]) == ir::Type::B64 {
            let actions = [
                ("discard", Mod::RML2),
                ("applypriority", Mod::DML2),
                ("L2::evict_last", Mod::PML2),
                ("L1", Mod::PF1),
            ];
            let action = actions
                .into_iter()
                .find(|(name, _)| intrinsic.has(name))
                .map_or(Mod::PF2, |(_, action)| action);
            let address = self.address(inst.args()[0], 0, Space::Generic);
            self.emit_under_guard(build(Op::CCTL, &[Mod::E, action], &[], &address), inst);
        }
    }
}
