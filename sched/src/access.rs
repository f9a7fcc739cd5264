//! The physical registers that an instruction reads and writes, as indices into one dense table.

use sass::latency::Read;
use sass::{File, Inst, Op, Reg, Src};

/// A physical register of any file, or one of the pieces of state that are tracked as if they were one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell(u16);

const STARTS: [u16; 5] = [0, 256, 264, 328, 336];

impl Cell {
    /// Written by a load that may acquire; read by the `CCTL` or `NOP` that stands for its completion.
    pub const ACQUIRED: Self = Self(352);
    /// Written by a proxy fence and the like; read by each later memory operation.
    pub const FENCED: Self = Self(353);
    /// The same for `mbarrier.init`, except that the next of those does not wait.
    pub const INITIALISED: Self = Self(354);
    /// Stands for the uniform registers that a bulk operation has yet to read, which `EXIT` gives up.
    pub const HANDED_OVER: Self = Self(355);
    /// The same for `mbarrier` operations too, where another path could overwrite them once this one pauses.
    pub const EXPOSED: Self = Self(356);
    pub const COUNT: usize = 384;

    #[inline]
    pub fn of(reg: Reg) -> Option<Self> {
        (!reg.is_constant()).then(|| Self(STARTS[reg.file() as usize] + reg.number() as u16))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub fn file(self) -> File {
        match self.0 {
            0..256 => File::General,
            256..264 => File::Predicate,
            264..328 => File::Uniform,
            328..336 => File::UniformPredicate,
            _ => File::Barrier,
        }
    }
}

/// The predicates that `P2R` and `R2P` name.
fn mask_of(inst: &Inst) -> u32 {
    let mask = inst.src(Src::Mask).imm().unwrap_or(u32::MAX);
    mask | mask >> 8 | mask >> 16 | mask >> 24
}

#[inline]
fn predicates(file: File, mask: u32) -> impl Iterator<Item = Cell> {
    let bits = 0..(u32::BITS - (mask & 0x7f).leading_zeros()) as u16;
    bits.filter(move |bit| mask >> bit & 1 == 1).map(move |bit| Cell(STARTS[file as usize] + bit))
}

#[inline]
pub fn masked_reads(inst: &Inst) -> impl Iterator<Item = Cell> {
    match inst.op {
        Op::P2R => predicates(File::Predicate, mask_of(inst)),
        Op::UP2UR => predicates(File::UniformPredicate, mask_of(inst)),
        // It writes all seven, and those outside its mask with the values that it has read.
        Op::R2P => predicates(File::Predicate, !mask_of(inst)),
        _ => predicates(File::Predicate, 0),
    }
}

#[inline]
pub fn masked_writes(inst: &Inst) -> impl Iterator<Item = Cell> {
    match inst.op {
        Op::R2P => predicates(File::Predicate, mask_of(inst)),
        Op::UR2UP => predicates(File::UniformPredicate, mask_of(inst)),
        _ => predicates(File::Predicate, 0),
    }
}

#[inline]
pub fn for_each_read(inst: &Inst, mut visit: impl FnMut(Cell, Read)) {
    let uses = inst.uses();
    let guard = inst.guard();
    let operands = &uses[..uses.len() - inst.kept().len() - usize::from(guard.is_some())];
    let read = if inst.op == Op::ULDC { Read::Early } else { Read::Operand };
    operands.iter().filter_map(|&reg| Cell::of(reg)).for_each(|cell| visit(cell, read));
    if let Some(cell) = guard.and_then(|guard| Cell::of(guard.predicate)) {
        visit(cell, Read::Early);
    }
    masked_reads(inst).for_each(|cell| visit(cell, Read::Operand));
}

#[inline]
pub fn for_each_write(inst: &Inst, visit: impl FnMut(Cell)) {
    inst.defs().iter().filter_map(|&reg| Cell::of(reg)).chain(masked_writes(inst)).for_each(visit);
}

/// The cells of a run of instructions, listed once for all the passes that ask.
#[derive(Default)]
pub struct Accesses {
    cells: Vec<Cell>,
    /// For each instruction, where its writes, its operands and its early reads start, and where they end.
    bounds: Vec<[u32; 4]>,
}

impl Accesses {
    pub fn new(insts: &[Inst]) -> Self {
        let mut cells = Vec::with_capacity(insts.len() * 4);
        let mut early = Vec::new();
        let bounds = insts.iter().map(|inst| {
            let start = cells.len() as u32;
            for_each_write(inst, |cell| cells.push(cell));
            let operands = cells.len() as u32;
            for_each_read(inst, |cell, read| match read {
                Read::Operand => cells.push(cell),
                Read::Early => early.push(cell),
            });
            let guards = cells.len() as u32;
            cells.append(&mut early);
            [start, operands, guards, cells.len() as u32]
        });
        Self { bounds: bounds.collect(), cells }
    }

    #[inline]
    fn span(&self, inst: usize, from: usize, to: usize) -> &[Cell] {
        &self.cells[self.bounds[inst][from] as usize..self.bounds[inst][to] as usize]
    }

    #[inline]
    pub fn writes(&self, inst: usize) -> &[Cell] {
        self.span(inst, 0, 1)
    }

    #[inline]
    pub fn operands(&self, inst: usize) -> &[Cell] {
        self.span(inst, 1, 2)
    }

    #[inline]
    pub fn early_reads(&self, inst: usize) -> &[Cell] {
        self.span(inst, 2, 3)
    }

    /// The operands and the early reads.
    #[inline]
    pub fn reads(&self, inst: usize) -> &[Cell] {
        self.span(inst, 1, 3)
    }

    /// The operands that a decoupled instruction reads after it has issued.
    #[inline]
    pub fn late_reads(&self, inst: usize) -> impl Iterator<Item = Cell> {
        self.operands(inst).iter().copied().filter(|cell| !cell.file().is_predicate())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CellSet([u64; Cell::COUNT / 64]);

impl CellSet {
    pub const ALL: Self = Self([u64::MAX; Cell::COUNT / 64]);

    #[inline]
    pub fn insert(&mut self, cell: Cell) {
        self.0[cell.index() / 64] |= 1 << (cell.index() % 64);
    }

    #[inline]
    pub fn contains(&self, cell: Cell) -> bool {
        self.0[cell.index() / 64] >> (cell.index() % 64) & 1 == 1
    }

    #[inline]
    pub fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }
}
