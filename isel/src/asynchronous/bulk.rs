//! Bulk and tensor copies. Their operands are runs of uniform registers.

use ir::{Intrinsic, Sign, Space, Value};
use sass::{Inst, Mod, Mods, Op, Operand};

use super::each_lane::{Effect, Wanted};
use crate::selector::{Selector, build};
use crate::word::Word;

const DIMENSIONS: [Mod; 5] = [Mod::Dim1, Mod::Dim2, Mod::Dim3, Mod::Dim4, Mod::Dim5];
/// Sizes are given to the hardware in units of 16 bytes.
const SIZE_SHIFT: u32 = 4;
/// The `PRMT` selector that joins the low halves of two words.
const LOW_HALVES: u32 = 0x5410;

pub(super) fn reduction_mod(intrinsic: &Intrinsic) -> Option<Mod> {
    use Mod::*;
    [ADD, MIN, MAX, INC, DEC, AND, OR, XOR].into_iter().find(|op| intrinsic.has(&op.name().to_lowercase()))
}

fn element_mods(intrinsic: &Intrinsic) -> &'static [Mod] {
    let types: [(&str, &[Mod]); 8] = [
        ("s32", &[Mod::S32]),
        ("u64", &[Mod::U64]),
        ("b64", &[Mod::U64]),
        ("s64", &[Mod::S64]),
        ("f16", &[Mod::F16, Mod::RN]),
        ("bf16", &[Mod::BF16, Mod::RN]),
        ("f32", &[Mod::F32, Mod::RN]),
        ("f64", &[Mod::F64, Mod::RN]),
    ];
    types.into_iter().find(|(name, _)| intrinsic.has(name)).map_or(&[], |(_, mods)| mods)
}

/// The written sources, each with its values.
fn groups<'a>(inst: &'a ir::Inst, intrinsic: &Intrinsic) -> Vec<&'a [Value]> {
    let mut rest = inst.args();
    intrinsic.arg_groups.iter().filter_map(|&count| rest.split_off(..usize::from(count))).collect()
}

struct Copy {
    op: Op,
    mods: Mods,
    operands: Vec<Vec<Wanted>>,
}

impl Selector<'_> {
    pub(super) fn bulk_copy(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        let mut groups = groups(inst, intrinsic);
        let policy = groups.pop_if(|_| intrinsic.has("L2::cache_hint")).map(|policy| policy[0]);
        let receivers = groups.pop_if(|_| intrinsic.has("multicast::cluster")).map(|mask| mask[0]);
        // The bytes to ignore lie in the same 16 as bytes that exist, so they are copied with the rest.
        if intrinsic.has("ignore_oob") {
            groups.drain(3..5);
        }
        let mut copy = if intrinsic.has("tensor") {
            self.tensor_copy(intrinsic, &groups)
        } else {
            self.linear_copy(intrinsic, &groups)
        };
        if let (Some(mask), Some(extra)) = (receivers, copy.operands.last_mut()) {
            copy.mods.push(Mod::MULTICAST);
            let low = extra.pop().unwrap_or(Wanted { word: Word::ZERO, is_uniform: true });
            let word = self.permute(low.word, Word::Imm(LOW_HALVES), self.word(mask));
            extra.push(Wanted { word, is_uniform: low.is_uniform && self.convergence.is_uniform(mask) });
        }
        if intrinsic.has("relaxed") {
            [Mod::STRONG, self.scope_mod(super::scope_of(intrinsic))]
                .into_iter()
                .for_each(|order| copy.mods.push(order));
        }
        copy.operands.push(self.wanted_words(policy.as_slice()));
        let repeats = intrinsic.has("reduce") || intrinsic.has("mbarrier::complete_tx::bytes");
        let operands: Vec<&[Wanted]> = copy.operands.iter().map(Vec::as_slice).collect();
        let effect = if repeats { Effect::Counted } else { Effect::Idempotent };
        self.for_each_lane(inst, effect, &operands, |operands| {
            vec![build(copy.op, &copy.mods, &[], &operands)]
        });
    }

    fn linear_copy(&mut self, intrinsic: &Intrinsic, groups: &[&[Value]]) -> Copy {
        let args = groups.concat();
        let mut size = |bytes: Value| {
            let units = self.shift_right(self.word(bytes), Word::Imm(SIZE_SHIFT), Sign::Unsigned);
            let units = self.mask(units, 0xffff);
            vec![self.wanted(units, &[bytes])]
        };
        if let [from, bytes] = args[..] {
            let size = size(bytes);
            return Copy {
                op: Op::UBLKPF,
                mods: [Mod::L2].into_iter().collect(),
                operands: vec![self.wanted_words(&[from]), size],
            };
        }
        let size = size(args[2]);
        let space = |address: Value| if self.ty(address) == ir::Type::B64 { Mod::G } else { Mod::S };
        let mut mods: Mods = [space(args[0]), space(args[1])].into_iter().collect();
        let reduction = reduction_mod(intrinsic);
        reduction.iter().chain(element_mods(intrinsic)).for_each(|&modifier| mods.push(modifier));
        let to = self.wanted_words(&[&args[..1], &args[3..]].concat());
        let op = if reduction.is_some() { Op::UBLKRED } else { Op::UBLKCP };
        Copy { op, mods, operands: vec![to, self.wanted_words(&args[1..2]), size] }
    }

    fn tensor_copy(&mut self, intrinsic: &Intrinsic, groups: &[&[Value]]) -> Copy {
        let (op, shared, map, coordinates, offsets) = match *groups {
            [map, coordinates, ref offsets @ ..] if intrinsic.has("prefetch") => {
                (Op::UTMAPF, vec![], map, coordinates, offsets)
            }
            [map, coordinates, from] if intrinsic.has("reduce") => {
                (Op::UTMAREDG, from.to_vec(), map, coordinates, &[][..])
            }
            [map, coordinates, from] => (Op::UTMASTG, from.to_vec(), map, coordinates, &[][..]),
            _ => (Op::UTMALDG, [groups[0], groups[3]].concat(), groups[1], groups[2], &groups[4..]),
        };
        let mods = (intrinsic.has("prefetch").then_some(Mod::L2).into_iter())
            .chain(DIMENSIONS.get(coordinates.len().wrapping_sub(1)).copied())
            .chain(intrinsic.parts().any(|part| part.starts_with("im2col")).then_some(Mod::IM2COL))
            .chain(reduction_mod(intrinsic));
        let extra = offsets.iter().map(|offsets| self.im2col_offsets(offsets)).collect();
        let operands =
            vec![self.wanted_words(&[&shared, coordinates].concat()), self.wanted_words(map), extra];
        Copy { op, mods: mods.collect(), operands }
    }

    /// The offsets of `im2col` share 16 bits evenly.
    fn im2col_offsets(&mut self, offsets: &[Value]) -> Wanted {
        let width = 16 / offsets.len().max(1) as u32;
        let packed = offsets.iter().zip(0..).fold(Word::ZERO, |packed, (&offset, place)| {
            let field = self.mask(self.word(offset), (1 << width) - 1);
            let field = self.shift_left(field, Word::Imm(place * width));
            self.add_words(packed, field)
        });
        self.wanted(packed, offsets)
    }

    /// Fetches a tensor map into the copy unit's cache, or drops it from there. A flush tells when it is gone.
    pub(super) fn tensor_map_cache(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic, action: Mod) {
        let named = [("const", Space::Const), ("param", Space::Param)]
            .into_iter()
            .find(|(name, _)| intrinsic.has(name));
        let address = self.generic_address(inst.args()[0], named.map_or(Space::Generic, |(_, space)| space));
        let address = address.map(|word| self.wanted(word, &inst.args()[..1]));
        self.for_each_lane(inst, Effect::Idempotent, &[&address], |operands: Vec<Operand>| {
            let flush = (action == Mod::IV).then(|| Inst::new(Op::UTMACMDFLUSH));
            [build(Op::UTMACCTL, &[action], &[], &operands)].into_iter().chain(flush).collect()
        });
    }
}
