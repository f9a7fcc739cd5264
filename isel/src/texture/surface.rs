//! `suld`, `sust` and `sured`.

use ir::{Intrinsic, Value};
use sass::{File, Mod, Mods, Op, Operand, Reg};

use super::Geometry;
use crate::selector::{Selector, build};
use crate::word::Word;

impl Selector<'_> {
    pub(super) fn surface(
        &mut self,
        inst: &ir::Inst,
        intrinsic: &Intrinsic,
        groups: &[&[Value]],
    ) -> Option<()> {
        let geometry = Geometry::of(intrinsic)?;
        let (layer, written) = groups.get(1)?.split_at_checked(geometry.layered.into())?;
        let coordinates = self.all_words(&[written.get(..geometry.dimensions)?, layer].concat());
        let coordinates = self.coordinate_tuple(&coordinates, inst);
        let surface = *groups[0].first()?;
        let handle =
            self.general_handle(surface).map_or(Operand::ABSENT, |word| self.virtual_reg(word).into());
        let op = match intrinsic.parts().next() {
            Some("suld") => Op::SULD,
            Some("sust") => Op::SUST,
            _ => Op::SURED,
        };
        let ty = intrinsic.parts().find(|part| matches!(part.get(1..), Some("8" | "16" | "32" | "64")))?;
        let element_bytes = ty[1..].parse::<u32>().ok()? / 8;
        let elements = if intrinsic.has("v4") { 4 } else { 1 + u32::from(intrinsic.has("v2")) };
        let mods = self.surface_modifiers(op, intrinsic, geometry, ty, element_bytes * elements)?;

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
        let mut data = self.all_words(groups.get(2)?).to_vec();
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

    fn surface_modifiers(
        &self,
        op: Op,
        intrinsic: &Intrinsic,
        geometry: Geometry,
        ty: &str,
        bytes: u32,
    ) -> Option<Mods> {
        let formatted = intrinsic.has("p");
        let access: &[Mod] = match (formatted, op) {
            (false, _) => &[Mod::D, Mod::BA],
            (true, Op::SURED) => &[Mod::D],
            (true, _) => &[Mod::P],
        };
        let shape = match geometry.modifier {
            Mod::ARRAY_1D => Mod::Array1,
            Mod::ARRAY_2D => Mod::Array2,
            plain => plain,
        };
        // A formatted minimum or maximum takes its signedness from the surface.
        let orders = formatted && (intrinsic.has("min") || intrinsic.has("max"));
        let size = match (op, bytes) {
            (_, 32) => return None,
            (Op::SURED, _) if orders => Some(if bytes == 8 { Mod::SD64 } else { Mod::SD32 }),
            (Op::SURED, 8) => Some(if ty == "s64" { Mod::S64 } else { Mod::U64 }),
            (Op::SURED, _) => (ty == "s32").then_some(Mod::S32),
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
        let scope = match self.target.sm() {
            _ if op == Op::SURED || ["cg", "cv", "wt"].into_iter().any(|cache| intrinsic.has(cache)) => {
                Mod::SYS
            }
            75 => Mod::CTA,
            _ => Mod::SM,
        };
        let named = intrinsic.parts().filter_map(|part| match part {
            "add" => Some(Mod::ADD),
            "min" => Some(Mod::MIN),
            "max" => Some(Mod::MAX),
            "and" => Some(Mod::AND),
            "or" => Some(Mod::OR),
            "cs" => Some(Mod::EF),
            "zero" => Some(Mod::IGN),
            "trap" => Some(Mod::TRAP),
            _ => None,
        });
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
