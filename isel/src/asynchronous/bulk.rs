//! Bulk and tensor copies. Their operands are runs of uniform registers.

use ir::intrinsic::{BulkCopy, DataType, TensorMode};
use ir::{Sign, Space, Value};
use sass::{Inst, Mod, Mods, Op, Operand};

use super::each_lane::{Effect, UniformWord};
use crate::memory::reduction_mod;
use crate::operands::build;
use crate::selector::Selector;
use crate::word::Word;

const DIMENSIONS: [Mod; 5] = [Mod::Dim1, Mod::Dim2, Mod::Dim3, Mod::Dim4, Mod::Dim5];
/// Sizes are given to the hardware in units of 16 bytes.
const SIZE_SHIFT: u32 = 4;
/// The `PRMT` selector that joins the low halves of two words.
const LOW_HALVES: u32 = 0x5410;

fn element_mods(ty: DataType) -> &'static [Mod] {
    match ty {
        DataType::B32 | DataType::U32 => &[],
        DataType::S32 => &[Mod::S32],
        DataType::B64 | DataType::U64 => &[Mod::U64],
        DataType::S64 => &[Mod::S64],
        DataType::F16 => &[Mod::F16, Mod::RN],
        DataType::Bf16 => &[Mod::BF16, Mod::RN],
        DataType::F32 => &[Mod::F32, Mod::RN],
        DataType::F64 => &[Mod::F64, Mod::RN],
        DataType::B8 | DataType::B16 | DataType::F16x2 | DataType::Bf16x2 => {
            unreachable!("a bulk reduction of {ty:?}")
        }
    }
}

struct Copy {
    op: Op,
    mods: Mods,
    operands: Vec<Vec<UniformWord>>,
}

impl Selector<'_> {
    pub(crate) fn bulk_copy(&mut self, inst: &ir::Inst, groups: &[&[Value]], bulk: BulkCopy) {
        let mut groups = groups.to_vec();
        let policy = groups.pop_if(|_| bulk.has_policy).map(|policy| policy[0]);
        let receivers = groups.pop_if(|_| bulk.is_multicast).map(|mask| mask[0]);
        let mut copy = match bulk.tensor {
            Some(mode) => self.tensor_copy(bulk, mode, &groups),
            None => self.linear_copy(bulk, &groups.concat()),
        };
        if let (Some(mask), Some(extra)) = (receivers, copy.operands.last_mut()) {
            copy.mods.push(Mod::MULTICAST);
            let low = extra.pop().unwrap_or(UniformWord { word: Word::ZERO, is_uniform: true });
            let word = self.permute(low.word, Word::Imm(LOW_HALVES), self.word(mask));
            extra.push(UniformWord { word, is_uniform: low.is_uniform && self.convergence.is_uniform(mask) });
        }
        if let Some(scope) = bulk.scope {
            [Mod::STRONG, self.scope_mod(scope)].into_iter().for_each(|order| copy.mods.push(order));
        }
        copy.operands.push(self.uniform_words(policy.as_slice()));
        let repeats = bulk.reduction.is_some() || bulk.signals_mbarrier;
        let operands: Vec<&[UniformWord]> = copy.operands.iter().map(Vec::as_slice).collect();
        let effect = if repeats { Effect::Counted } else { Effect::Idempotent };
        self.for_each_lane(inst, effect, &operands, |operands| {
            vec![build(copy.op, &copy.mods, &[], &operands)]
        });
    }

    fn linear_copy(&mut self, bulk: BulkCopy, args: &[Value]) -> Copy {
        let mut size = |bytes: Value| {
            let units = self.shift_right(self.word(bytes), Word::Imm(SIZE_SHIFT), Sign::Unsigned);
            let units = self.mask(units, 0xffff);
            vec![self.uniform_word(units, &[bytes])]
        };
        let (to, from, bytes, barrier) = match *args {
            [from, bytes] if bulk.is_prefetch => {
                let size = size(bytes);
                let operands = vec![self.uniform_words(&[from]), size];
                return Copy { op: Op::UBLKPF, mods: [Mod::L2].into_iter().collect(), operands };
            }
            // The bytes to ignore lie in the same 16 as bytes that exist, so they are copied with the rest.
            [to, from, bytes, _, _, barrier] if bulk.ignores_out_of_bounds => {
                (to, from, bytes, Some(barrier))
            }
            [to, from, bytes, barrier] => (to, from, bytes, Some(barrier)),
            [to, from, bytes] => (to, from, bytes, None),
            _ => unreachable!("a bulk copy with {} operands", args.len()),
        };
        let size = size(bytes);
        let space = |address: Value| if self.ty(address) == ir::Type::B64 { Mod::G } else { Mod::S };
        let mods = ([space(to), space(from)].into_iter())
            .chain(bulk.reduction.map(reduction_mod))
            .chain(bulk.ty.into_iter().flat_map(element_mods).copied())
            .collect();
        let to = self.uniform_words(&[&[to], barrier.as_slice()].concat());
        let op = if bulk.reduction.is_some() { Op::UBLKRED } else { Op::UBLKCP };
        Copy { op, mods, operands: vec![to, self.uniform_words(&[from]), size] }
    }

    fn tensor_copy(&mut self, bulk: BulkCopy, mode: TensorMode, groups: &[&[Value]]) -> Copy {
        let (op, shared, map, coordinates, offsets) = match *groups {
            [map, coordinates, ref offsets @ ..] if bulk.is_prefetch => {
                (Op::UTMAPF, vec![], map, coordinates, offsets)
            }
            [map, coordinates, from] => {
                let op = if bulk.reduction.is_some() { Op::UTMAREDG } else { Op::UTMASTG };
                (op, from.to_vec(), map, coordinates, &[][..])
            }
            [to, map, coordinates, barrier, ref offsets @ ..] => {
                (Op::UTMALDG, [to, barrier].concat(), map, coordinates, offsets)
            }
            _ => unreachable!("a tensor copy with {} operands", groups.len()),
        };
        let mods = (bulk.is_prefetch.then_some(Mod::L2).into_iter())
            .chain(DIMENSIONS.get(coordinates.len().wrapping_sub(1)).copied())
            .chain((mode == TensorMode::Im2col).then_some(Mod::IM2COL))
            .chain(bulk.reduction.map(reduction_mod));
        let extra = offsets.iter().map(|offsets| self.im2col_offsets(offsets)).collect();
        let operands =
            vec![self.uniform_words(&[&shared, coordinates].concat()), self.uniform_words(map), extra];
        Copy { op, mods: mods.collect(), operands }
    }

    /// The offsets of `im2col` share 16 bits evenly.
    fn im2col_offsets(&mut self, offsets: &[Value]) -> UniformWord {
        let width = 16 / offsets.len().max(1) as u32;
        let packed = offsets.iter().zip(0..).fold(Word::ZERO, |packed, (&offset, place)| {
            let field = self.mask(self.word(offset), (1 << width) - 1);
            let field = self.shift_left(field, Word::Imm(place * width));
            self.add_words(packed, field)
        });
        self.uniform_word(packed, offsets)
    }

    /// Fetches a tensor map into the copy unit's cache, or drops it from there. A flush tells when it is gone.
    pub(crate) fn tensor_map_cache(&mut self, inst: &ir::Inst, space: Space, action: Mod) {
        let address = self.generic_address(inst.args()[0], space);
        let address = address.map(|word| self.uniform_word(word, &inst.args()[..1]));
        self.for_each_lane(inst, Effect::Idempotent, &[&address], |operands: Vec<Operand>| {
            let flush = (action == Mod::IV).then(|| Inst::new(Op::UTMACMDFLUSH));
            [build(Op::UTMACCTL, &[action], &[], &operands)].into_iter().chain(flush).collect()
        });
    }
}
