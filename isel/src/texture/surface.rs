//! `suld`, `sust` and `sured`.

use ir::intrinsic::{DataType, Geometry, OutOfRange, Reduction, Surface, SurfaceOp};
use ir::{CacheOp, Scope, Value};
use sass::{File, Mod, Mods, Op, Operand, Reg};

use super::geometry_mod;
use crate::memory::reduction_mod;
use crate::operands::build;
use crate::selector::Selector;
use crate::word::Word;

impl Selector<'_> {
    pub(super) fn surface(&mut self, inst: &ir::Inst, form: Surface, groups: &[&[Value]]) -> Option<()> {
        let [handle, written, data @ ..] = groups else { return None };
        let (layer, written) = written.split_at_checked(form.geometry.is_layered().into())?;
        let coordinates = self.all_words(&[written.get(..form.geometry.dimensions())?, layer].concat());
        let coordinates = self.coordinate_tuple(&coordinates, inst);
        let surface = *handle.first()?;
        let handle =
            self.general_handle(surface).map_or(Operand::ABSENT, |word| self.virtual_reg(word).into());
        let op = match form.op {
            SurfaceOp::Load => Op::SULD,
            SurfaceOp::Store => Op::SUST,
            SurfaceOp::Reduce(_) => Op::SURED,
        };
        let (element_bytes, elements) = (form.ty.bytes(), form.elements);
        let mods = self.surface_modifiers(op, form)?;

        if op == Op::SULD {
            let words = (element_bytes * elements).div_ceil(4);
            let regs: Vec<Reg> = (0..words).map(|_| self.fresh(File::General)).collect();
            self.emit_with_handle(
                build(op, &mods, &[regs.as_slice().into()], &[coordinates, handle]),
                surface,
            );
            self.define_elements(inst.results(), &regs, element_bytes);
            return Some(());
        }
        let mut data = self.all_words(data.first()?).to_vec();
        for (_, selector) in
            [(1, 0x0040), (2, 0x5410)].into_iter().filter(|&(bytes, _)| element_bytes <= bytes)
        {
            let join = |pair: &[Word]| match *pair {
                [low, high] => self.permute(low, Word::Imm(selector), high),
                _ => pair[0],
            };
            data = data.chunks(2).map(join).collect();
        }
        let data = self.tuple(&data);
        self.emit_with_handle(build(op, &mods, &[], &[coordinates, handle, Operand::ABSENT, data]), surface);
        Some(())
    }

    fn surface_modifiers(&self, op: Op, form: Surface) -> Option<Mods> {
        let (formatted, ty, bytes) = (form.is_formatted, form.ty, form.ty.bytes() * form.elements);
        let access: &[Mod] = match (formatted, op) {
            (false, _) => &[Mod::D, Mod::BA],
            (true, Op::SURED) => &[Mod::D],
            (true, _) => &[Mod::P],
        };
        let shape = match form.geometry {
            Geometry::LineArray => Mod::Array1,
            Geometry::PlaneArray => Mod::Array2,
            plain => geometry_mod(plain),
        };
        // A formatted minimum or maximum takes its signedness from the surface.
        let orders = formatted && matches!(form.op, SurfaceOp::Reduce(Reduction::Min | Reduction::Max));
        let size = match (op, bytes) {
            (_, 32) => return None,
            (Op::SURED, _) if orders => Some(if bytes == 8 { Mod::SD64 } else { Mod::SD32 }),
            (Op::SURED, 8) => Some(if ty == DataType::S64 { Mod::S64 } else { Mod::U64 }),
            (Op::SURED, _) => (ty == DataType::S32).then_some(Mod::S32),
            _ if formatted => [(4, Mod::R), (8, Mod::RG)]
                .into_iter()
                .find(|&(size, _)| size == bytes)
                .map(|(_, channels)| channels),
            (_, 1) => Some(Mod::U8),
            (_, 2) => Some(Mod::U16),
            (_, 4) => None,
            (_, 8) => Some(Mod::B64),
            _ => Some(Mod::B128),
        };
        let is_uncached = op == Op::SURED || matches!(form.cache, CacheOp::Cg | CacheOp::Cv | CacheOp::Wt);
        let scope = self.scope_mod(if is_uncached { Scope::System } else { Scope::Cta });
        let reduction =
            if let SurfaceOp::Reduce(reduction) = form.op { Some(reduction_mod(reduction)) } else { None };
        let out_of_range = match form.out_of_range {
            OutOfRange::Trap => Some(Mod::TRAP),
            OutOfRange::Zero => Some(Mod::IGN),
            OutOfRange::Clamp => None,
        };
        let named =
            [reduction, (form.cache == CacheOp::Cs).then_some(Mod::EF), out_of_range].into_iter().flatten();
        Some(
            access
                .iter()
                .copied()
                .chain([shape])
                .chain(size)
                .chain([Mod::STRONG, scope])
                .chain(named)
                .collect(),
        )
    }
}
