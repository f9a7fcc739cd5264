//! Moving the tiles of a `wmma` fragment between memory and registers.

use ir::intrinsic::Element;
use ir::{Access, Effects, IntrinsicOp, Op, Sign, Space, Type, Value};

use super::Expander;

/// The order of a fragment's tiles: block by block, and in a block down the rows first.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    /// The matrix's extents, across and along the rows of its tiles.
    pub across: u32,
    pub along: u32,
    /// The elements in a row of one tile.
    pub tile_length: u32,
    pub block_rows: u32,
}

impl Tiling {
    /// The first row and the first element of each tile.
    fn origins(self) -> impl Iterator<Item = (u32, u32)> {
        let block_rows = self.block_rows.min(self.across);
        (0..self.across).step_by(block_rows as usize).flat_map(move |block| {
            let starts = (0..self.along).step_by(self.tile_length as usize);
            starts.flat_map(move |start| (block..block + block_rows).step_by(8).map(move |row| (row, start)))
        })
    }

    pub fn index_of(self, row: u32, start: u32) -> usize {
        self.origins().take_while(|&origin| origin != (row, start)).count()
    }

    /// The indices of the tiles in a part of the matrix.
    pub fn within(self, row: u32, rows: u32, start: u32, length: u32) -> impl Iterator<Item = usize> {
        let is_within = move |origin: (u32, u32)| {
            (row..row + rows).contains(&origin.0) && (start..start + length).contains(&origin.1)
        };
        self.origins().enumerate().filter(move |&(_, origin)| is_within(origin)).map(|(index, _)| index)
    }
}

/// A matrix in memory, as *lines* of consecutive elements.
pub(super) struct Memory {
    pub space: Space,
    pub base: Value,
    /// The elements from one line to the next.
    pub stride: Value,
    pub element: Element,
    /// Whether the lines are the rows of the tiles.
    pub is_contiguous: bool,
}

impl Memory {
    /// The line, and the byte in it, of an element given in the terms of the tiles.
    fn place(&self, (row, start): (u32, u32)) -> (u32, u32) {
        let (line, index) = if self.is_contiguous { (row, start) } else { (start, row) };
        (line, index * self.element.bits() / 8)
    }

    fn access(&self, size: u32, offset: u32) -> Access {
        Access::plain(self.space, size as u8, offset as i32)
    }
}

impl Expander<'_, '_> {
    pub(super) fn load_factors(&mut self, memory: &Memory, tiling: Tiling) -> Vec<Value> {
        let bits = memory.element.bits();
        if bits == 16 && memory.space == Space::Shared {
            return self.load_shared_halves(memory, tiling);
        }
        let (size, ty) = (bits.max(32) / 8, memory.element.value_type());
        // A tile of halves is loaded as it lies, and transposed afterwards.
        let is_loaded_whole = memory.is_contiguous || bits == 16;
        let lane = self.lane_address(memory, is_loaded_whole, 8 * size / bits);
        let load = |origin| {
            let (line, byte) = memory.place(origin);
            if is_loaded_whole || bits >= 32 {
                let address = self.lines_later(memory, lane, line);
                let tile = self.builder.op(Op::Load(memory.access(size, byte)), ty, &[address]);
                return if bits == 16 && !memory.is_contiguous { self.transpose(tile) } else { tile };
            }
            let bytes = [0, 1, 2, 3].map(|index| {
                let address = self.lines_later(memory, lane, line + index);
                self.word_op(Op::Load(memory.access(1, byte)), &[address])
            });
            let [low, high] = [0, 2].map(|first| self.permute(bytes[first], bytes[first + 1], 0x1140));
            self.permute(low, high, 0x5410)
        };
        tiling.origins().map(load).collect()
    }

    /// `ldmatrix` takes the address of each line of up to four tiles from a lane of its own.
    fn load_shared_halves(&mut self, memory: &Memory, tiling: Tiling) -> Vec<Value> {
        let places: Vec<(u32, u32)> = tiling.origins().map(|origin| memory.place(origin)).collect();
        let count = places.len().min(4);
        let (mut line, mut byte) = (self.lane_bits(0, 7), self.builder.word(0));
        // Each bit of a tile's index moves it by a fixed distance.
        for bit in 0..count.ilog2() {
            let (is_set, (lines, bytes)) = (self.lane_bits(3 + bit, 1), places[1 << bit]);
            let (lines, bytes) = (self.with(Op::Mul, is_set, lines), self.with(Op::Mul, is_set, bytes));
            (line, byte) = (self.word_op(Op::Add, &[line, lines]), self.word_op(Op::Add, &[byte, bytes]));
        }
        let lane = self.offset_address(memory, line, byte);
        let name = format!(
            "ldmatrix.sync.aligned.x{count}{}.shared.b16",
            if memory.is_contiguous { "" } else { ".trans" }
        );
        let op = IntrinsicOp::MatrixTransfer {
            space: Space::Shared,
            transposes: !memory.is_contiguous,
            widens_nibbles: false,
        };
        let load = |&(line, byte): &(u32, u32)| {
            let address = self.lines_later(memory, lane, line);
            let address = self.with(Op::Add, address, byte);
            let effects = Effects::READS_SHARED | Effects::MAY_FAULT;
            self.intrinsic((op, name.clone()), effects, &vec![Type::B32; count], &[&[address]])
        };
        places.iter().step_by(count).flat_map(load).collect()
    }

    /// Stores an accumulator, or loads one. Each lane has two neighbours of a tile's row.
    pub(super) fn transfer_sums(
        &mut self,
        memory: &Memory,
        tiling: Tiling,
        stored: Option<&[Value]>,
    ) -> Vec<Value> {
        let (size, ty) = (memory.element.bits() / 8, memory.element.value_type());
        let is_half = memory.element == Element::F16;
        let is_paired = memory.is_contiguous || is_half;
        let needs_transposing = is_half && !memory.is_contiguous;
        let lane = self.lane_address(memory, is_paired, 2);
        let (accesses, size) = if is_paired { (1, 2 * size) } else { (2, size) };
        let types = vec![ty; if is_paired && !is_half { 2 } else { 1 }];
        let mut stored = stored.map(|values| values.chunks(types.len()));
        let mut loaded = Vec::new();
        for (line, byte) in tiling.origins().map(|origin| memory.place(origin)) {
            for line in line..line + accesses {
                let (address, access) = (self.lines_later(memory, lane, line), memory.access(size, byte));
                let Some(data) = stored.as_mut().and_then(Iterator::next) else {
                    let data = self.builder.op_with_results(Op::Load(access), &types, &[address]);
                    loaded.extend(if needs_transposing { vec![self.transpose(data[0])] } else { data });
                    continue;
                };
                let data = if needs_transposing { &[self.transpose(data[0])] } else { data };
                self.builder.op_with_results(Op::Store(access), &[], &[&[address], data].concat());
            }
        }
        loaded
    }

    fn transpose(&mut self, tile: Value) -> Value {
        self.intrinsic(
            (IntrinsicOp::Movmatrix, "movmatrix.sync.aligned.m8n8.trans.b16".into()),
            Effects::empty(),
            &[Type::B32],
            &[&[tile]],
        )[0]
    }

    /// Where this lane's `elements` of the first tile start, if the tile's rows are lines or if they are not.
    fn lane_address(&mut self, memory: &Memory, rows_are_lines: bool, elements: u32) -> Value {
        let (row, part) = (self.lane_bits(2, 7), self.lane_bits(0, 3));
        let bits = memory.element.bits();
        let (line, byte) = match rows_are_lines {
            true => (row, self.with(Op::Mul, part, elements * bits / 8)),
            false => (self.with(Op::Mul, part, elements), self.with(Op::Mul, row, bits / 8)),
        };
        self.offset_address(memory, line, byte)
    }

    fn offset_address(&mut self, memory: &Memory, line: Value, byte: Value) -> Value {
        let ty = self.builder.ty(memory.base);
        let line = self.line_offset(memory, line);
        let byte =
            if ty == Type::B64 { self.builder.op(Op::Widen(Sign::Unsigned), ty, &[byte]) } else { byte };
        // The base is added last, since it alone tends to change in a loop.
        let offset = self.builder.op(Op::Add, ty, &[line, byte]);
        self.builder.op(Op::Add, ty, &[memory.base, offset])
    }

    fn lines_later(&mut self, memory: &Memory, address: Value, lines: u32) -> Value {
        let lines = self.builder.word(lines);
        let offset = self.line_offset(memory, lines);
        self.builder.op(Op::Add, self.builder.ty(address), &[address, offset])
    }

    fn line_offset(&mut self, memory: &Memory, lines: Value) -> Value {
        let bits = memory.element.bits();
        let stride = self.with(Op::Shr(Sign::Unsigned), memory.stride, (8 / bits).max(1).ilog2());
        let scaled_lines = self.with(Op::Mul, lines, bits.div_ceil(8));
        match self.builder.ty(memory.base) {
            Type::B64 => self.builder.op(Op::MulWide(Sign::Unsigned), Type::B64, &[stride, scaled_lines]),
            _ => self.word_op(Op::Mul, &[stride, scaled_lines]),
        }
    }
}
