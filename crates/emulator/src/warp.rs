//! The state of one warp, and its registers as operands.

use std::collections::VecDeque;

use sass::Flags;

use crate::block::Votes;
use crate::clock::Clock;
use crate::device::Device;
use crate::lanes::{Lanes, Mask, lanes, mask_of, per_lane};
use crate::operand::{Arg, Source, UNIFORM_PREDICATES, UNIFORM_ROWS};
use crate::paths::Paths;
use crate::strict::{Pipeline, Registers};
use crate::wgmma::{PendingMma, SinceArrival};

#[derive(Clone, Copy)]
pub enum Blocked {
    Barrier {
        id: usize,
        generation: u64,
    },
    Cluster,
    /// Until each warp of its warpgroup has committed this many groups of MMAs.
    Warpgroup {
        groups: u64,
    },
}

/// Data on its way to shared memory.
pub struct AsyncCopy {
    pub offset: usize,
    pub size: usize,
    pub bytes: [u8; 16],
}

pub struct Warp {
    /// Its block's place in the cluster.
    pub rank: usize,
    pub first_thread: u32,
    pub rows: Vec<Lanes>,
    /// The general registers that it owns now.
    pub registers: u32,
    pub predicates: [Mask; 16],
    pub return_address: [Lanes; 2],
    pub paths: Paths,
    pub blocked: Option<Blocked>,
    /// What `B2R.RESULT` reads: the votes at the last barrier, and how they are to be combined.
    pub barrier_votes: Votes,
    pub barrier_reduction: sass::Mod,
    /// The generation of the cluster's barrier when this warp last arrived there.
    pub cluster_generation: u64,
    /// The stacks of the lanes, one after the other; empty until one is used.
    pub local: Vec<u8>,
    pub open_copies: Vec<AsyncCopy>,
    pub committed_copies: VecDeque<Vec<AsyncCopy>>,
    /// The scoreboards that count `committed_copies`.
    pub copy_scoreboards: u8,
    pub pending_mmas: VecDeque<PendingMma>,
    /// Only on a target with `wgmma`.
    pub since_arrival: Option<SinceArrival>,
    pub traced_lane: Option<usize>,
    pub clock: Option<Box<Clock>>,
    /// Only in strict mode.
    pub pipeline: Option<Box<Pipeline>>,
}

impl Warp {
    pub fn new(rank: usize, first_thread: u32, live: Mask, device: &mut Device) -> Self {
        let random = &mut device.random;
        let mut row = |index| {
            let (start, stride) = (random.u32(..), random.u32(..));
            let stride = if index < UNIFORM_ROWS { 0 } else { stride };
            per_lane(|lane| start.wrapping_add(stride.wrapping_mul(lane as u32)))
        };
        let mut rows: Vec<_> = (0..UNIFORM_ROWS + device.most_registers as usize).map(&mut row).collect();
        // UR2 decides whether the reset runs, and both ways have to work.
        if device.target.resets_convergence_barriers() && random.bool() {
            rows[2] = [0; 32];
        }
        let predicates = std::array::from_fn(|index| match index < UNIFORM_PREDICATES {
            true => random.u32(..2).wrapping_neg(),
            false => random.u32(..),
        });
        Self {
            rank,
            first_thread,
            rows,
            predicates,
            return_address: [[0; 32]; 2],
            paths: Paths::new(live),
            blocked: None,
            barrier_votes: Votes::default(),
            barrier_reduction: sass::Mod::POPC,
            cluster_generation: u64::MAX,
            local: Vec::new(),
            open_copies: Vec::new(),
            committed_copies: VecDeque::new(),
            copy_scoreboards: 0,
            pending_mmas: VecDeque::new(),
            registers: device.kernel.registers,
            since_arrival: (device.target == sass::Target::Sm90a).then(SinceArrival::default),
            traced_lane: None,
            clock: device.settings.model_cycles.then(|| Box::new(Clock::new(device.target))),
            pipeline: device.settings.strict.then(|| Box::new(Pipeline::new(device.target))),
        }
    }

    #[inline]
    pub fn strict(&mut self) -> Option<(&mut Pipeline, Registers<'_>)> {
        Some((self.pipeline.as_mut()?, Registers { rows: &mut self.rows, predicates: &mut self.predicates }))
    }

    pub fn forget_registers_from(&mut self, first: u32, random: &mut fastrand::Rng) {
        self.rows.iter_mut().skip(UNIFORM_ROWS + first as usize).for_each(|row| *row = [random.u32(..); 32]);
    }

    /// One word of an operand, without its modifiers. Words that it does not have are zero.
    #[inline]
    pub fn word(&self, arg: &Arg, word: usize) -> Lanes {
        match arg.source {
            Source::Rows { first, count } if word < count.into() => self.rows[usize::from(first) + word],
            Source::Value(value) if word < 2 => [(value >> (32 * word)) as u32; 32],
            _ => [0; 32],
        }
    }

    pub fn pair(&self, arg: &Arg) -> Lanes<u64> {
        let (low, high) = (self.word(arg, 0), self.word(arg, 1));
        per_lane(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    #[inline]
    pub fn predicate(&self, arg: &Arg, if_absent: bool) -> Mask {
        let mask = match arg.source {
            Source::Predicate(index) => self.predicates[usize::from(index) & 15],
            Source::True => Mask::MAX,
            Source::Absent => u32::from(if_absent).wrapping_neg(),
            _ => self.signs(arg),
        };
        if arg.flags.contains(Flags::NOT) { !mask } else { mask }
    }

    fn signs(&self, arg: &Arg) -> Mask {
        let values = self.word(arg, 0);
        mask_of(|lane| values[lane] >> 31 != 0)
    }

    /// Writes the lanes of `active`, which is not empty. A uniform register takes the first of them.
    #[inline]
    pub fn set_word(&mut self, arg: &Arg, word: usize, values: &Lanes, active: Mask) {
        let Source::Rows { first, count } = arg.source else { return };
        if word >= count.into() {
            return;
        }
        let row = &mut self.rows[usize::from(first) + word];
        if usize::from(first) < UNIFORM_ROWS {
            *row = [values[active.trailing_zeros() as usize & 31]; 32];
        } else if active == Mask::MAX {
            *row = *values;
        } else {
            lanes(active).for_each(|lane| row[lane] = values[lane]);
        }
    }

    #[inline]
    pub fn set_predicate(&mut self, arg: &Arg, values: Mask, active: Mask) {
        if let Source::Predicate(index) = arg.source {
            self.write_predicate(index.into(), values, active);
        }
    }

    pub fn write_predicate(&mut self, index: usize, values: Mask, active: Mask) {
        let predicate = &mut self.predicates[index];
        *predicate = match index < UNIFORM_PREDICATES {
            true => (values >> active.trailing_zeros() & 1).wrapping_neg(),
            false => *predicate & !active | values & active,
        };
    }
}
