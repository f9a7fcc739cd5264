//! Barriers in shared memory, and the bulk copies that report to them.
//!
//! The layouts are read off the code with which ptxas initialises and tests a barrier. Counts are stored
//! negated, so that arrivals add, and the top bit is the parity of the phase.

use sass::{Mod, Op};

use super::Context;
use super::access::Space;
use super::asynchronous::land_copies;
use crate::fault::Exec;
use crate::lanes::{lanes, per_lane};
use crate::memory::WINDOW_BYTES;

/// What one thread does to a barrier.
#[derive(Clone, Copy, Default)]
struct Change {
    arrivals: u32,
    /// Arrivals that later phases no longer wait for.
    drops: u32,
    /// Further bytes to wait for; negative for those that have come.
    transactions: u32,
}

const ARRIVAL: Change = Change { arrivals: 1, drops: 0, transactions: 0 };

/// On sm_90: the layout in bit 0, 20 bits of expected arrivals from bit 1, 21 of transactions from 21,
/// 20 of pending arrivals from 43.
fn changed_on_hopper(state: u64, change: Change) -> u64 {
    let field =
        |start: u32, bits: u32, addend: u32| (state >> start).wrapping_add(addend.into()) & ((1 << bits) - 1);
    let (expected, transactions) =
        (field(1, 20, change.drops), field(21, 21, change.transactions.wrapping_neg()));
    let (mut pending, mut phase) = (field(43, 20, change.arrivals), state >> 63);
    if pending == 0 && transactions == 0 {
        (pending, phase) = (expected, phase ^ 1);
    }
    phase << 63 | pending << 43 | transactions << 21 | expected << 1 | state & 1
}

/// Before sm_90: 30 bits of expected arrivals in the low word, 31 of pending arrivals in the high one.
fn changed_on_ampere(state: u64, change: Change) -> u64 {
    let (expected, mut pending) = (state as u32, ((state >> 32) as u32).wrapping_add(change.arrivals));
    if pending << 1 == 0 {
        pending |= 1 << 30 | expected & 0x3fff_ffff;
    }
    u64::from(pending) << 32 | u64::from(expected)
}

impl Context<'_, '_> {
    /// Returns the state before.
    fn update_barrier(&mut self, address: u64, lane: usize, update: impl Fn(u64) -> u64) -> Exec<u64> {
        let bytes = self.bytes(Space::Cluster, address, 8, lane, true)?;
        let old = bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        bytes.copy_from_slice(&update(old).to_le_bytes());
        Ok(old)
    }

    pub(super) fn report_bytes(&mut self, barrier: u64, lane: usize, bytes: u32) -> Exec {
        self.change_barrier(barrier, lane, completion(bytes)).map(drop)
    }

    /// Where a copy puts its data and finds its barrier: with `.MULTICAST`, in each block of `ranks`.
    pub(super) fn destinations(&self, data: u64, barrier: u64, ranks: u32) -> Vec<[u64; 2]> {
        let in_block =
            |rank: usize| [data, barrier].map(|address| rank as u64 * WINDOW_BYTES + address % WINDOW_BYTES);
        if self.has(Mod::MULTICAST) { lanes(ranks).map(in_block).collect() } else { vec![[data, barrier]] }
    }

    fn change_barrier(&mut self, address: u64, lane: usize, change: Change) -> Exec<u64> {
        let changed = if self.device.target.sm() >= 90 { changed_on_hopper } else { changed_on_ampere };
        self.update_barrier(address, lane, |state| changed(state, change))
    }
}

fn completion(bytes: u32) -> Change {
    Change { transactions: bytes.wrapping_neg(), ..Change::default() }
}

pub fn arrive(cx: &mut Context) -> Exec {
    let addresses = match cx.step.inst.op {
        Op::ATOM => cx.addresses(0, Space::Generic)?.map(|address| cx.resolve(address).1),
        _ => cx.addresses(0, Space::Cluster)?,
    };
    let (counts, mut states) = (cx.raw(3), [0; 32]);
    for lane in lanes(cx.active) {
        let (arrivals, transactions) =
            match cx.step.first_of(&[Mod::A1T0, Mod::ARRIVE, Mod::A0T1, Mod::A0TR, Mod::A0TX, Mod::ART0]) {
                Some(Mod::A1T0 | Mod::ARRIVE) => (1, 0),
                Some(Mod::A0T1) => (0, 1),
                Some(Mod::A0TR) => (0, counts[lane]),
                Some(Mod::A0TX) => (0, counts[lane].wrapping_neg()),
                Some(_) => (counts[lane], 0),
                None => (1, counts[lane]),
            };
        let drops = if cx.has(Mod::OPTOUT) { arrivals } else { 0 };
        states[lane] = cx.change_barrier(addresses[lane], lane, Change { arrivals, drops, transactions })?;
    }
    if cx.has(Mod::TMASK) {
        // The lanes at one barrier all get its first state, and their own mask in place of its low word.
        let peers = |lane: usize| lanes(cx.active).filter(move |&other| addresses[other] == addresses[lane]);
        states = per_lane(|lane| {
            peers(lane)
                .fold(peers(lane).next().map_or(0, |first| states[first] >> 32 << 32), |state, peer| {
                    state | 1 << peer
                })
        });
    }
    cx.produce_pair(&states)
}

/// The thread's copies land, and then it arrives.
pub fn arrive_after_copies(cx: &mut Context) -> Exec {
    let open = std::mem::take(&mut cx.warp.open_copies);
    cx.warp.committed_copies.push_back(open);
    land_copies(cx, 0);
    let (addresses, change) =
        (cx.addresses(0, Space::Cluster)?, if cx.has(Mod::TRANSCNT) { completion(1) } else { ARRIVAL });
    lanes(cx.active).try_for_each(|lane| cx.change_barrier(addresses[lane], lane, change).map(drop))
}

pub fn check_phase(cx: &mut Context) -> Exec {
    let (addresses, tokens, mut passed) = (cx.addresses(0, Space::Shared)?, cx.raw(3), 0);
    for lane in lanes(cx.active) {
        let state = cx.update_barrier(addresses[lane], lane, |state| state)?;
        passed |= ((state >> 63) as u32 ^ tokens[lane] >> 31) << lane;
    }
    cx.set_predicate(0, passed);
    if passed != cx.active && cx.has(Mod::TRYWAIT) { super::control::give_way(cx) } else { Ok(()) }
}

pub fn load(cx: &mut Context) -> Exec {
    let (addresses, mut states) = (cx.addresses(0, Space::Shared)?, [0; 32]);
    for lane in lanes(cx.active) {
        states[lane] = cx.update_barrier(addresses[lane], lane, |state| state)?;
    }
    cx.produce_pair(&states)
}

pub fn exchange(cx: &mut Context) -> Exec {
    let (lane, new) = (cx.first_lane(), cx.raw_pair(3)[0]);
    let old = cx.update_barrier(cx.addresses(0, Space::Shared)?[lane], lane, |_| new)?;
    cx.produce_pair(&[old; 32])
}

/// The low half of the size word counts 16-byte pieces, and its high half is the mask of `.MULTICAST`.
pub fn bulk_copy(cx: &mut Context) -> Exec {
    let (lane, target, source, size_word) =
        (cx.first_lane(), cx.raw_pair(0)[0], cx.raw_pair(1)[0], cx.scalar(2));
    let spaces: Vec<_> = cx.step.among(&[Mod::S, Mod::G]).map(|space| space == Mod::S).collect();
    let place = |is_shared: bool, address: u64| match is_shared {
        true => (Space::Cluster, address & 0xffff_ffff),
        false => (Space::Global, address),
    };
    let (to_shared, barrier) = (spaces.first() == Some(&true), target >> 32);
    let ((target_space, target), (source_space, source)) =
        (place(to_shared, target), place(spaces.last() == Some(&true), source));

    let size = 16 * (size_word & 0xffff);
    for [target, barrier] in cx.destinations(target, barrier, size_word >> 16) {
        for offset in (0..u64::from(size)).step_by(16) {
            let piece = cx.bytes(source_space, source.wrapping_add(offset), 16, lane, false)?.to_vec();
            cx.bytes(target_space, target.wrapping_add(offset), 16, lane, true)?.copy_from_slice(&piece);
        }
        if to_shared {
            cx.report_bytes(barrier, lane, size)?;
        }
    }
    Ok(())
}

/// The two words of the base are the address of the data, and that of its barrier.
pub fn store_and_report(cx: &mut Context) -> Exec {
    let (addresses, size) = (cx.addresses(0, Space::Cluster)?, cx.width().bytes);
    let barriers = cx.warp.word(&cx.step.srcs[0], 1);
    for lane in lanes(cx.active) {
        let data = [0, 1, 2, 3].map(|word| cx.warp.word(&cx.step.srcs[3], word)[lane].to_le_bytes());
        cx.bytes(Space::Cluster, addresses[lane], size, lane, true)?
            .copy_from_slice(&data.as_flattened()[..size]);
        cx.report_bytes(barriers[lane].into(), lane, size as u32)?;
    }
    Ok(())
}
