//! The distance that each kind of dependence needs: the sum of the stalls from the earlier instruction up to the
//! later one.
//!
//! A figure is the smallest that ptxas 13.5 leaves on that target (`cargo xtask audit` lists them); where ptxas
//! has no such pair, it is that of the nearest pair that it has.

use std::sync::OnceLock;

use sass::Target;

use crate::Class::{self, *};
use crate::Dependence;

const CLASSES: usize = Class::ALL.len();

pub struct Table {
    /// By dependence, by whether the register is a predicate, by the earlier class and by the later.
    needed: [[[[u8; CLASSES]; CLASSES]; 2]; 3],
    /// The largest figure for an access of this class: by whether it writes, and by whether it is to a predicate.
    reach: [[[u8; CLASSES]; 2]; 2],
}

impl Table {
    pub fn of(target: Target) -> &'static Table {
        static TABLES: [OnceLock<Table>; Target::ALL.len()] = [const { OnceLock::new() }; Target::ALL.len()];
        TABLES[target as usize].get_or_init(|| Table::new(target.sm()))
    }

    fn new(sm: u32) -> Table {
        let mut table = Table { needed: [[[[1; CLASSES]; CLASSES]; 2]; 3], reach: [[[1; CLASSES]; 2]; 2] };
        for (predicate, &earlier) in
            [false, true].into_iter().flat_map(|file| Class::ALL.iter().map(move |class| (file, class)))
        {
            for &later in Class::ALL {
                let figures = [
                    if predicate {
                        predicate_read(sm, earlier, later)
                    } else {
                        register_read(sm, earlier, later)
                    },
                    rewrite(sm, predicate, earlier, later),
                    overwrite(sm, predicate, earlier, later),
                ];
                for (dependence, figure) in figures.into_iter().enumerate() {
                    table.needed[dependence][usize::from(predicate)][earlier as usize][later as usize] =
                        figure;
                    let writes = dependence != Dependence::WriteAfterRead as usize;
                    let reach =
                        &mut table.reach[usize::from(writes)][usize::from(predicate)][earlier as usize];
                    *reach = figure.max(*reach);
                }
            }
        }
        table
    }

    #[inline]
    pub fn needed(&self, dependence: Dependence, predicate: bool, earlier: Class, later: Class) -> u8 {
        self.needed[dependence as usize][usize::from(predicate)][earlier as usize][later as usize]
    }

    #[inline]
    pub fn reach(&self, writes: bool, predicate: bool, class: Class) -> u8 {
        self.reach[usize::from(writes)][usize::from(predicate)][class as usize]
    }
}

fn is_mma(class: Class) -> bool {
    matches!(class, Mma4 | Mma8 | Mma16)
}

fn is_multiplier(class: Class) -> bool {
    matches!(class, Fma | Wide | WideLow | WideAddendLow | WideAddendHigh)
}

/// Those that read their general registers soonest after they issue.
fn reads_soonest(class: Class) -> bool {
    matches!(class, Xu | Service | Control | ToUniform)
}

/// Read after write of a general or a uniform register.
fn register_read(sm: u32, writer: Class, reader: Class) -> u8 {
    match (writer, reader) {
        (SlowMma, _) if sm < 90 => after_double_mma(reader),
        (Xu | Memory | Service | SlowMma | WarpgroupMma | Control, _) => 1,
        (_, SlowMma | SlowMmaAddend) => register_read(sm, writer, Mma8),
        // It is timed like FP64 and takes two cycles more, but has no short cut to or from that.
        (Carryless, Carryless) => register_read(sm, Fp64, Fp64) + 2,
        (Carryless, Fp64 | HalfMma) => register_read(sm, Carryless, Alu),
        (Fp64 | HalfMma, Carryless) => register_read(sm, writer, Alu),
        (Carryless, _) => register_read(sm, Fp64, reader) + 2,
        (_, Carryless) => register_read(sm, writer, Fp64),
        (UniformAlu, UniformAlu) => 4,
        (UniformAlu, UniformMove) => 7,
        (UniformAlu, ConstantIndex) => 12,
        (UniformAlu, Xu | Memory | Service | WarpgroupMma | Control) => 9,
        (UniformAlu, _) => 6,
        (UniformMove, ConstantIndex) => 5,
        (UniformMove, Control) => 3,
        (UniformMove, _) => 2,
        (ToUniform, _) if sm == 90 => 13,
        (ToUniform, _) => 1,
        _ if sm == 75 => turing_read(writer, reader),
        (Alu | Fma | HalfMma, WideAddendHigh) if sm == 90 => ampere_read(sm, writer, WideAddendLow) - 2,
        _ => ampere_read(sm, writer, reader),
    }
}

/// Before sm_90, the scoreboard of a `DMMA` alone is not enough.
fn after_double_mma(reader: Class) -> u8 {
    match reader {
        SlowMmaAddend => 18,
        SlowMma | Mma4 | Mma8 | Mma16 => 26,
        Memory => 24,
        _ if reads_soonest(reader) => 23,
        _ => 25,
    }
}

fn turing_read(writer: Class, reader: Class) -> u8 {
    match (writer, reader) {
        (Half, Half) => 6,
        (Half, _) | (Fp64, Fp64) => 8,
        (Fp64, _) => 9,
        (Mma4, _) => 10,
        (Mma8 | Mma16, _) => 14,
        (Alu, Alu) => 4,
        (Wide | WideLow, Wide | WideAddendLow | WideAddendHigh) => 6,
        (Alu, _) if is_multiplier(reader) => 5,
        (Fma | Wide | WideLow, Alu) => 5,
        (Fma | Wide | WideLow, _) if is_multiplier(reader) => 4,
        (_, Memory | Mma4) => 8,
        _ => 6,
    }
}

fn ampere_read(sm: u32, writer: Class, reader: Class) -> u8 {
    // When the result is there for the arithmetic of another pipe.
    let ready = match writer {
        Clock => 6,
        HalfMma | Fp64 => 10,
        Mma4 => 13,
        Mma8 => 16,
        Mma16 => 24,
        _ => 5,
    };
    match (writer, reader) {
        (_, WarpgroupMma) => ready + 5,
        (Alu, Alu) | (Half, Half) | (HalfCompare, HalfCompare) => 4,
        (WideLow, Wide | HalfWiden) if sm == 90 => 4,
        (Wide | WideLow, Wide) => 6,
        (Wide | WideLow, WideAddendLow | WideAddendHigh) if sm < 90 => 6,
        (WideLow, Alu | ToUniform) if sm == 90 => 3,
        (Fma | Wide | WideLow, _) if is_multiplier(reader) => 4,
        (Fp64, Fp64) if sm == 90 => 8,
        (HalfMma | Fp64, Fp64 | HalfMma) => 6,
        (HalfMma | Fp64, Memory) => 7,
        (HalfMma | Fp64, _) if reads_soonest(reader) => 6,
        (HalfMma | Fp64, _) if is_mma(reader) => 11,
        (Mma4, _) if is_mma(reader) => 14,
        (Mma4 | Mma8 | Mma16, _) if reads_soonest(reader) => ready - 2,
        (Mma4 | Mma8 | Mma16, Memory) => ready - 1,
        (Mma4 | Mma8 | Mma16 | HalfMma | Fp64, _) => ready,
        (_, Mma4 | Mma8 | Mma16) => 7,
        (_, Fp64 | HalfMma) => 6,
        _ if reads_soonest(reader) => 4,
        (_, Memory) => 5,
        _ => ready,
    }
}

/// Read after write of a predicate, general or uniform.
fn predicate_read(sm: u32, writer: Class, reader: Class) -> u8 {
    let is_operand = is_arithmetic(reader);
    // As an operand of arithmetic, and as a guard or an operand that is needed as early.
    let (as_operand, as_guard) = match (writer, reader) {
        (Xu | Memory | Service, _) => (1, 1),
        (ToUniform, _) if sm < 90 => (1, 1),
        (ToUniform, _) => (8, 13),
        (UniformAlu, UniformAlu) => (4, 4),
        (UniformAlu, Control) if sm == 90 => (9, 9),
        (UniformAlu, _) => (6, 11),
        (UniformMove, Alu) => (1, 1),
        (UniformMove, UniformAlu) if sm == 90 => (1, 1),
        (UniformMove, _) => (2, 2),
        (Fp64, Fp64) if sm == 75 => (8, 8),
        (Fp64, Fp64) => (6, 6),
        (Fp64, _) if sm == 75 => (9, 15),
        (Fp64, _) => (6, 14),
        (Half, Half) if sm == 75 => (6, 6),
        (Half, _) if sm == 75 => (8, 14),
        (Alu, Alu) => (4, 4),
        (Fma | Wide, _) if is_multiplier(reader) => (4, 4),
        _ if sm == 75 => (5, 12),
        _ => (5, 13),
    };
    if is_operand { as_operand } else { as_guard }
}

fn is_arithmetic(class: Class) -> bool {
    is_multiplier(class) || matches!(class, Alu | Half | HalfCompare | HalfWiden)
}

/// Write after write. It matters where the first result would arrive last.
fn rewrite(sm: u32, predicate: bool, first: Class, second: Class) -> u8 {
    match (first, second) {
        (Carryless, Carryless) => 1,
        (Carryless, _) => rewrite(sm, predicate, Fp64, second) + 2,
        (Fp64 | HalfMma, Xu | Memory | Service) if !predicate => register_read(sm, first, Alu),
        (Mma4 | Mma8 | Mma16, Xu | Memory | Service) if sm >= 80 => register_read(sm, first, Memory),
        (SlowMma, Xu | Memory | Service) if sm < 90 => 25,
        (SlowMma, _) if sm < 90 && is_arithmetic(second) => 21,
        (Mma16, Fp64) if sm >= 80 => 18,
        (Mma16, Clock | HalfWiden) if sm >= 80 => 19,
        (Mma16, _) if sm >= 80 && !is_mma(second) => 20,
        (Mma8, HalfWiden) if sm >= 80 => 11,
        (Mma8, _) if sm >= 80 && !is_mma(second) => 12,
        (Mma4, HalfWiden) if sm >= 80 => 8,
        (Mma4, _) if sm >= 80 && !is_mma(second) => 9,
        (HalfMma, HalfWiden) => 5,
        (Fp64 | HalfMma, _) if is_arithmetic(second) => 6,
        (UniformAlu, UniformMove | ToUniform | Service) => 7,
        (Alu, Fp64 | HalfCompare) if predicate => 7,
        (_, Xu | Memory) if is_arithmetic(first) => 6,
        _ => 1,
    }
}

/// Write after a read that happens at a fixed time.
fn overwrite(sm: u32, predicate: bool, reader: Class, writer: Class) -> u8 {
    match (reader, writer) {
        (Mma16, _) if sm >= 80 && is_arithmetic(writer) => 7,
        (Mma8, _) if sm == 75 && is_arithmetic(writer) => 5,
        (UniformAlu, UniformMove) => {
            if predicate {
                2
            } else {
                3
            }
        }
        _ => 1,
    }
}
