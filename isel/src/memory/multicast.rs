//! `multimem.ld_reduce`: a load that combines the copies of an address on several GPUs.

use ir::intrinsic::{DataType, Reduction};
use ir::{Order, Scope, Space};
use sass::{Mod, Mods, Op, Reg};

use super::atomic::float_type;
use super::reduction_mod;
use crate::operands::{build, srcs};
use crate::selector::Selector;

impl Selector<'_> {
    pub(crate) fn reducing_load(
        &mut self,
        inst: &ir::Inst,
        reduction: Reduction,
        ty: DataType,
        sums_in_f32: bool,
        acquires: bool,
    ) {
        let data = self.define_fresh(inst.results());
        let op = if sums_in_f32 { Mod::F32ADD } else { reduction_mod(reduction) };
        let ty = match (ty, ty.float_format()) {
            (_, Some(format)) => {
                float_type(format, 4 * data.len() as u8).into_iter().chain([Mod::RN]).collect()
            }
            (DataType::B32 | DataType::U32, _) => vec![Mod::B32],
            (DataType::B64 | DataType::U64, _) => vec![Mod::B64],
            (DataType::S32, _) => vec![Mod::S32],
            (DataType::S64, _) => vec![Mod::S64],
            _ => unreachable!("a reducing load of {ty:?}"),
        };
        let mods: Mods = [Mod::E, op].into_iter().chain(ty).chain([Mod::STRONG, Mod::SYS]).collect();
        let [base, _, offset] = self.address(inst.args()[0], 0, Space::Global);
        self.emit_guarded(
            build(Op::LDGMC, &mods, &[data.as_slice().into()], &srcs![base, Reg::URZ, offset]),
            inst,
        );
        if acquires {
            self.acquire(inst, Order::Acquire, Scope::System);
        }
    }
}
