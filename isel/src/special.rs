//! PTX's special registers.

use ir::{Cond, Sign, Special};
use sass::{ClusterOffsets, Kind, Mod, Op, SpecialReg};

use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

/// More than a few roundings to 24 bits can add to a quotient of 31.
const ESTIMATE_MARGIN: u32 = 1024;

fn nth(first: SpecialReg, index: u8) -> SpecialReg {
    SpecialReg(first.0 + index)
}

fn driver_array(start: u32, index: u8) -> Word {
    Word::driver(start + 4 * u32::from(index))
}

impl Selector<'_> {
    pub(crate) fn special(&mut self, special: Special) -> [Word; 2] {
        let clock = |register| srcs![Kind::Special(register)];
        let word = match special {
            Special::GridId => return Word::driver_pair(self.target.grid_id_offset()),
            Special::Clock64 => {
                return self.compute_pair(Op::CS2R, &[], clock(SpecialReg::CLOCK_LOW)).map(Word::Reg);
            }
            Special::GlobalTimer => {
                return self.compute_pair(Op::CS2R, &[], clock(SpecialReg::GLOBAL_TIMER_LOW)).map(Word::Reg);
            }
            Special::Clock => self.compute(Op::CS2R, &[Mod::B32], clock(SpecialReg::CLOCK_LOW)).into(),
            Special::ClockHigh => self.compute(Op::CS2R, &[Mod::B32], clock(SpecialReg::CLOCK_HIGH)).into(),
            Special::PerformanceCounter(index) => {
                return self
                    .compute_pair(Op::CS2R, &[], clock(nth(SpecialReg::PM0, 2 * index)))
                    .map(Word::Reg);
            }
            Special::CurrentGraph => return Word::driver_pair(self.target.current_graph_offset()),
            Special::ReservedSharedStart
            | Special::ReservedSharedSecond
            | Special::ReservedSharedUsed
            | Special::ReservedSharedEnd => self.reserved_shared(special),
            Special::Tid(axis) => self.read_special(nth(SpecialReg::TID_X, axis)),
            Special::Ctaid(axis) => self.read_special(nth(SpecialReg::CTAID_X, axis)),
            Special::Ntid(axis) => driver_array(self.target.block_size_offset(), axis),
            Special::Nctaid(axis) => driver_array(self.target.grid_size_offset(), axis),
            Special::LaneId => self.read_special(SpecialReg::LANE_ID),
            Special::WarpId => {
                let virtual_id = self.read_special(SpecialReg::VIRT_ID);
                let shifted = self.shift_right(virtual_id, Word::Imm(8), Sign::Unsigned);
                self.mask(shifted, 0x7f)
            }
            Special::NWarpId => Word::Imm(self.target.max_warps_per_sm()),
            Special::SmId => self.read_special(SpecialReg::VIRTUAL_SM_ID),
            Special::NSmId => Word::driver(self.target.sm_count_offset()),
            Special::LaneMaskEq => self.read_special(SpecialReg::EQ_MASK),
            Special::LaneMaskLt => self.read_special(SpecialReg::LT_MASK),
            Special::LaneMaskLe => self.read_special(SpecialReg::LE_MASK),
            Special::LaneMaskGt => self.read_special(SpecialReg::GT_MASK),
            Special::LaneMaskGe => self.read_special(SpecialReg::GE_MASK),
            Special::EnvReg(index) => driver_array(self.target.env_registers_offset(), index),
            Special::DynamicSharedSize => Word::driver(self.target.dynamic_shared_size_offset()),
            Special::TotalSharedSize => {
                let size = self.read_special(SpecialReg::SHARED_SIZE);
                match self.target.reserved_shared_size_offset() {
                    Some(reserved) => self.subtract_words(size, Word::driver(reserved)),
                    None => size,
                }
            }
            Special::AggregateSharedSize => {
                let size = self.read_special(SpecialReg::SHARED_SIZE);
                self.extreme_word(
                    size,
                    Word::driver(self.cluster_offsets().aggregate_shared_limit),
                    Sign::Unsigned,
                    true,
                )
            }
            Special::IsExplicitCluster => self.is_explicit_cluster(),
            Special::ClusterId(axis) => self.cluster_id(axis),
            Special::NClusterId(axis) => driver_array(self.cluster_offsets().count, axis),
            Special::ClusterCtaid(axis) => {
                let (block, cluster) =
                    (self.read_special(nth(SpecialReg::CTAID_X, axis)), self.cluster_id(axis));
                let first =
                    self.multiply_add(cluster, driver_array(self.cluster_offsets().size, axis), Word::ZERO);
                self.subtract_words(block, first)
            }
            Special::ClusterNctaid(axis) => driver_array(self.cluster_offsets().size, axis),
            Special::ClusterCtaRank => self.read_special(SpecialReg::CLUSTER_CTA_ID),
            Special::ClusterNctaRank => Word::driver(self.cluster_offsets().blocks),
        };
        [word, Word::ZERO]
    }

    fn cluster_offsets(&self) -> ClusterOffsets {
        self.target.cluster_offsets().expect("the front end allows clusters only where they exist")
    }

    pub(crate) fn is_explicit_cluster(&mut self) -> Word {
        self.compare_words(Word::driver(self.cluster_offsets().is_explicit), Word::Imm(1), Cond::Eq)
    }

    /// The reserved part precedes the kernel's own if it has a fixed size, and else follows it.
    fn reserved_shared(&mut self, special: Special) -> Word {
        let is_first = self.target.reserved_shared_bytes() > 0;
        let table = self.target.reserved_shared_table_offset();
        let offset = match special {
            Special::ReservedSharedUsed => Word::driver(table),
            Special::ReservedSharedSecond => Word::driver(table + 4),
            Special::ReservedSharedStart if is_first => Word::ZERO,
            Special::ReservedSharedStart => self.special(Special::TotalSharedSize)[0],
            _ if is_first => Word::Imm(self.target.reserved_shared_bytes()),
            _ => self.read_special(SpecialReg::SHARED_SIZE),
        };
        let window = self.shared_window_low();
        self.add_words(window, offset)
    }

    /// The block's index over the cluster's size. Along x it has 31 bits, too many for a float, so a first
    /// estimate that is sure to be low leaves a small remainder for a second.
    fn cluster_id(&mut self, axis: u8) -> Word {
        let block = self.read_special(nth(SpecialReg::CTAID_X, axis));
        let estimate = self.over_cluster_size(block, axis);
        if axis != 0 {
            return estimate;
        }
        let low = self.add_words(estimate, Word::Imm(ESTIMATE_MARGIN.wrapping_neg()));
        let covered = self.multiply_add(low, driver_array(self.cluster_offsets().size, axis), Word::ZERO);
        let rest = self.subtract_words(block, covered);
        let more = self.over_cluster_size(rest, axis);
        self.add_words(low, more)
    }

    /// By the reciprocal that the driver supplies, which is exact for 16 bits.
    fn over_cluster_size(&mut self, block: Word, axis: u8) -> Word {
        let block = self.compute(Op::I2FP, &[Mod::F32, Mod::U32], srcs![block]);
        let quotient = self.compute(
            Op::FMUL,
            &[],
            srcs![block, driver_array(self.cluster_offsets().size_reciprocal, axis)],
        );
        self.compute(Op::F2I, &[Mod::U32, Mod::TRUNC, Mod::NTZ], srcs![quotient]).into()
    }
}
