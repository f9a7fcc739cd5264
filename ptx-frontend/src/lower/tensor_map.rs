//! `tensormap.replace` and `tensormap.cp_fenceproxy`, which are ordinary accesses to the 128 bytes of a map.
//!
//! NVIDIA does not document the layout. It is read off the stores that ptxas makes for each field.

use super::Lowerer;
use super::emit::Output;
use crate::diagnostic::Checked;
use crate::isa::Form;
use crate::syntax::tree::Operand;
use ir::Type::B32;
use ir::{Access, AtomicOp, Op, Order, Scope, Sign, Space, Special, Value};

/// Byte offsets in a map.
const FORMAT: i32 = 8;
const STRIDES: i32 = 12;
const STRIDES_HIGH: i32 = 28;
const SIZES: i32 = 32;
const STEPS: i32 = 52;
const BOX_SIZES: i32 = 55;
/// Bits of the format word.
const ROUNDS_TO_TF32: u32 = 16;
/// `.alloc_large`, which describes the allocation that the address lies in.
const LARGE_ALLOCATION: u32 = 21;
const WIDE_SWIZZLE_ATOM: u32 = 22;

/// The fields that take a constant: the name, the first bit in the format word, the width and the largest value.
const CHOICES: [(&str, (u32, u32, i64)); 4] = [
    ("elemtype", (7, 4, 12)),
    ("interleave_layout", (11, 2, 2)),
    ("swizzle_mode", (13, 2, 3)),
    ("fill_mode", (15, 1, 1)),
];

#[derive(Clone, Copy)]
struct Map {
    space: Space,
    address: Value,
}

impl Lowerer<'_, '_> {
    pub(super) fn replace_in_tensor_map(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        if form.types.is_empty() {
            let [map] = self.arity(operands)?;
            return self.map_at(map, form.access.space).map(|map| self.describe_allocation(form, map));
        }
        let has_axis =
            ["box_dim", "global_dim", "global_stride", "element_stride"].iter().any(|name| form.has(name));
        let ([map, second], third) = self.arity_with(operands, has_axis)?;
        let (axis, new) = match third {
            Some(new) => (self.literal_up_to(second, 4)? as i32, new),
            None => (0, second),
        };
        let map = self.map_at(map, form.access.space)?;
        if let Some((start, width, most)) = form.pick(&CHOICES) {
            let choice = self.literal_up_to(new, most)?;
            // The two types of TF32 are those of f32, with rounding.
            let is_tf32 = form.has("elemtype") && choice > 10;
            let bits = self.word(if is_tf32 { choice - 4 } else { choice });
            self.replace_bits(map, FORMAT, start, width, bits);
            if is_tf32 || form.has("swizzle_mode") {
                let flag = self.word(is_tf32.into());
                self.replace_bits(
                    map,
                    FORMAT,
                    if is_tf32 { ROUNDS_TO_TF32 } else { WIDE_SWIZZLE_ATOM },
                    1,
                    flag,
                );
            }
            return Ok(());
        }
        let new = self.read(new, form.last_type())?;
        if form.has("global_address") {
            self.emit_into(Op::Store(Access::plain(map.space, 8, 0)), &[], &[map.address, new]);
            self.describe_allocation(form, map);
        } else if form.has("rank") {
            self.replace_bits(map, FORMAT, 4, 3, new);
        } else if form.has("global_stride") {
            // Five dimensions have four strides, each 36 bits in units of 16 bytes.
            if axis < 4 {
                let shift = if self.takes_strides_in_bytes() { 4 } else { 0 };
                let units = self.binary_with(Op::Shr(Sign::Unsigned), new, shift);
                let halves = self.regroup(&[units], B32);
                self.store_word(map, STRIDES + 4 * axis, halves[0]);
                self.replace_bits(map, STRIDES_HIGH, 4 * axis as u32, 4, halves[1]);
            }
        } else {
            let less_one = self.binary_with(Op::Add, new, -1);
            if form.has("global_dim") {
                self.store_word(map, SIZES + 4 * axis, less_one);
            } else if form.has("box_dim") {
                let byte = BOX_SIZES + axis;
                self.replace_bits(map, byte & !3, 8 * (byte as u32 % 4), 8, less_one);
            } else {
                self.replace_bits(map, STEPS, 3 * axis as u32, 3, less_one);
            }
        }
        Ok(())
    }

    /// A new address is taken to lie in a small allocation, unless the instruction says otherwise.
    fn describe_allocation(&mut self, form: &Form, map: Map) {
        if !form.has("alloc_same") {
            let is_large = self.word(form.has("alloc_large").into());
            self.replace_bits(map, FORMAT, LARGE_ALLOCATION, 1, is_large);
        }
    }

    /// Before CUDA 12.5, whose ISA is 8.5, ptxas took a stride in the map's own units. No PTX of a later
    /// ISA can have been written for such a ptxas.
    fn takes_strides_in_bytes(&self) -> bool {
        self.translator.options.claimed_isa >= (8, 5) || self.translator.dialect.isa >= 85
    }

    /// Each lane takes one word. An exchange goes past the L1 cache, and tells when it has arrived.
    /// The host's memory may take no atomics, so the system's scope gets a store and a fence.
    pub(super) fn publish_tensor_map(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let [to, from, size] = self.arity(operands)?;
        self.check_constant("128", size)?;
        let (to, from) = (self.map_at(to, Space::Global)?, self.map_at(from, Space::Shared)?);
        let all_lanes = self.word(u32::MAX);
        self.emit_into(Op::WarpSync, &[], &[all_lanes]);
        let lane = self.emit(Op::Special(Special::LaneId), B32, &[]);
        let offset = self.binary_with(Op::Shl, lane, 2);
        let [to, from] = [to, from].map(|map| {
            let offset = self.resize(offset, map.space.address_type(), Sign::Unsigned);
            Map { address: self.binary(Op::Add, map.address, offset), ..map }
        });
        let word = self.load_word(from, 0);
        if form.access.scope == Scope::System {
            self.store_word(to, 0, word);
            self.emit_into(Op::Fence(Order::Release, Scope::System), &[], &[]);
            return Ok(());
        }
        let access =
            Access { order: Order::Acquire, scope: Scope::Gpu, ..Access::plain(Space::Global, 4, 0) };
        self.emit_into(
            Op::Atomic(AtomicOp::Exchange, access),
            &[Output::temporary(B32)],
            &[to.address, word],
        );
        Ok(())
    }

    fn literal_up_to(&mut self, operand: &Operand, most: i64) -> Checked<u32> {
        self.check_constant(&format!("0..{most}"), operand)?;
        Ok(self.literal(operand)? as u32)
    }

    fn map_at(&mut self, operand: &Operand, space: Space) -> Checked<Map> {
        let address = self.address(operand, space)?;
        Ok(Map { space, address: self.address_value(address, space) })
    }

    fn load_word(&mut self, map: Map, offset: i32) -> Value {
        let load = Op::Load(Access::plain(map.space, 4, offset));
        self.emit_into(load, &[Output::temporary(B32)], &[map.address])[0]
    }

    fn store_word(&mut self, map: Map, offset: i32, word: Value) {
        self.emit_into(Op::Store(Access::plain(map.space, 4, offset)), &[], &[map.address, word]);
    }

    fn replace_bits(&mut self, map: Map, offset: i32, start: u32, width: u32, bits: Value) {
        let args = [bits, self.load_word(map, offset), self.word(start), self.word(width)];
        let word = self.emit(Op::InsertBits, B32, &args);
        self.store_word(map, offset, word);
    }
}
