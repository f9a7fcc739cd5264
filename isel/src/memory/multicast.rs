//! `multimem.ld_reduce`: a load that combines the copies of an address on several GPUs.

use ir::{FloatFormat, Intrinsic, Order, Scope, Space};
use sass::{Mod, Mods, Op, Reg};

use super::atomic::float_type;
use crate::selector::{Selector, build, srcs};

impl Selector<'_> {
    pub(crate) fn reducing_load(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        let data = self.define_fresh(inst.results());
        let float = |format| float_type(format, 4 * data.len() as u8).into_iter().chain([Mod::RN]).collect();
        let named = intrinsic.parts().flat_map(|part| match part {
            "add" if intrinsic.has("acc::f32") => vec![Mod::F32ADD],
            "add" => vec![Mod::ADD],
            "min" => vec![Mod::MIN],
            "max" => vec![Mod::MAX],
            "and" => vec![Mod::AND],
            "or" => vec![Mod::OR],
            "xor" => vec![Mod::XOR],
            "b32" | "u32" => vec![Mod::B32],
            "b64" | "u64" => vec![Mod::B64],
            "s32" => vec![Mod::S32],
            "s64" => vec![Mod::S64],
            "f16" | "f16x2" => float(FloatFormat::F16),
            "bf16" | "bf16x2" => float(FloatFormat::Bf16),
            "f32" => float(FloatFormat::F32),
            "f64" => float(FloatFormat::F64),
            _ => Vec::new(),
        });
        let mods: Mods = [Mod::E].into_iter().chain(named).chain([Mod::STRONG, Mod::SYS]).collect();
        let [base, _, offset] = self.address(inst.args()[0], 0, Space::Global);
        self.emit_guarded(
            build(Op::LDGMC, &mods, &[data.as_slice().into()], &srcs![base, Reg::URZ, offset]),
            inst,
        );
        if intrinsic.has("acquire") {
            self.acquire(inst, Order::Acquire, Scope::System);
        }
    }
}
