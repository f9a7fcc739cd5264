//! Addresses, loads and stores.

use sass::{Flags, Kind, Mod, Op};

use super::Context;
use crate::fault::{Exec, stop, stop_lane};
use crate::lanes::{Lanes, Mask, lanes, mask_of, per_lane};
use crate::memory::{DESCRIPTOR, LOCAL_WINDOW, SHARED_WINDOW, STACK_TOP, WINDOW_BYTES, garbage};
use crate::operand::Source;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    /// The block's own shared memory.
    Shared,
    /// That of any block of the cluster, whose rank is the top byte of the address.
    Cluster,
    Local,
    Generic,
}

/// How many bytes an access moves, and whether a narrow load extends the sign.
#[derive(Clone, Copy)]
pub struct Width {
    pub bytes: usize,
    signed: bool,
}

impl Width {
    fn extend(self, word: u32) -> u32 {
        let unused = 32 - 8 * self.bytes.min(4) as u32;
        if self.signed { ((word << unused) as i32 >> unused) as u32 } else { word }
    }
}

impl Context<'_, '_> {
    pub(super) fn space(&self) -> Space {
        match self.step.inst.op {
            Op::LDG | Op::STG | Op::ATOMG | Op::RED => Space::Global,
            Op::LDS | Op::STS | Op::ATOMS => Space::Shared,
            Op::LDL | Op::STL => Space::Local,
            _ => Space::Generic,
        }
    }

    pub(super) fn width(&self) -> Width {
        let size = self.step.first_of(&[Mod::B64, Mod::B128, Mod::U8, Mod::S8, Mod::U16, Mod::S16]);
        let bytes = match size {
            Some(Mod::U8 | Mod::S8) => 1,
            Some(Mod::U16 | Mod::S16) => 2,
            Some(Mod::B64) => 8,
            Some(_) => 16,
            None => 4,
        };
        Width { bytes, signed: matches!(size, Some(Mod::S8 | Mod::S16)) }
    }

    /// The address that starts at source `first`. A wide one is followed by its descriptor.
    pub(super) fn addresses(&self, first: usize, space: Space) -> Exec<Lanes<u64>> {
        let [base, uniform, offset, descriptor] = [0, 1, 2, 3].map(|part| &self.step.srcs[first + part]);
        let fixed = self.warp.pair(uniform)[0].wrapping_add(offset.value() as i32 as u64);
        if matches!(space, Space::Global | Space::Generic) {
            let described = self.warp.pair(descriptor)[0];
            let is_cache_policy = described >> 60 == 1 || self.has(Mod::EXPLICIT_DESC);
            if !descriptor.is_absent() && described != DESCRIPTOR && !is_cache_policy {
                return stop("the descriptor registers do not hold the descriptor");
            }
            let bases = self.warp.pair(base);
            return Ok(per_lane(|lane| bases[lane].wrapping_add(fixed)));
        }
        let scales = [(Flags::X4, 2), (Flags::X8, 3), (Flags::X16, 4)];
        let shift = scales.iter().find(|(flag, _)| base.flags.contains(*flag)).map_or(0, |scale| scale.1);
        let bases = self.warp.word(base, 0);
        Ok(per_lane(|lane| (bases[lane] << shift).wrapping_add(fixed as u32).into()))
    }

    /// The space that a generic address is in, and the address there.
    pub(super) fn resolve(&self, address: u64) -> (Space, u64) {
        let shared_span = if self.device.target.sm() >= 90 { 1 << 32 } else { WINDOW_BYTES };
        match (address.wrapping_sub(SHARED_WINDOW), address.wrapping_sub(LOCAL_WINDOW)) {
            (offset, _) if offset < shared_span => (Space::Cluster, offset),
            (_, offset) if offset < WINDOW_BYTES => (Space::Local, offset),
            _ => (Space::Global, address),
        }
    }

    /// The memory that one lane's access touches. `size` is a power of two.
    #[inline]
    pub(super) fn bytes(
        &mut self,
        space: Space,
        address: u64,
        size: usize,
        lane: usize,
        write: bool,
    ) -> Exec<&mut [u8]> {
        if address & (size as u64 - 1) != 0 {
            return stop_lane(lane, format!("address {address:#x} is not aligned to {size} bytes"));
        }
        let (space, address) = if space == Space::Generic { self.resolve(address) } else { (space, address) };
        match space {
            Space::Shared | Space::Cluster => self.shared_bytes(space, address, size, lane, write),
            Space::Local => self.local_bytes(address, size, lane),
            _ => self.device.memory.bytes(address, size, write).or_else(|message| stop_lane(lane, message)),
        }
    }

    #[inline]
    fn shared_bytes(
        &mut self,
        space: Space,
        address: u64,
        size: usize,
        lane: usize,
        write: bool,
    ) -> Exec<&mut [u8]> {
        let (rank, start) = ((address / WINDOW_BYTES) as usize, (address % WINDOW_BYTES) as usize);
        let reserved = self.device.shared_start as usize;
        // ptxas reads three words with one load of four, even if they are the last three.
        let needed = if size == 16 && !write { 12 } else { size };
        let reachable = start >= reserved
            && start + needed <= self.device.shared_bytes as usize
            && (space == Space::Cluster || rank == self.warp.rank);
        let block = self.cluster.blocks.get_mut(rank).filter(|_| reachable);
        match block.and_then(|block| block.shared.get_mut(start..start + size)) {
            Some(bytes) => Ok(bytes),
            None => {
                let own = self.warp.rank << 24;
                let (low, high) = (own + reserved, own + self.device.shared_bytes as usize);
                stop_lane(
                    lane,
                    format!("{size} bytes at shared address {address:#x} are outside {low:#x}..{high:#x}"),
                )
            }
        }
    }

    fn local_bytes(&mut self, address: u64, size: usize, lane: usize) -> Exec<&mut [u8]> {
        let stack = self.device.stack_bytes as usize;
        let depth = u64::from(STACK_TOP).wrapping_sub(address) as usize;
        if !(size..=stack).contains(&depth) {
            let message = format!(
                "local address {address:#x} is outside the {stack} bytes of stack below {STACK_TOP:#x}"
            );
            return stop_lane(lane, message);
        }
        if self.warp.local.is_empty() {
            self.warp.local = garbage(32 * stack, &mut self.device.random);
        }
        Ok(&mut self.warp.local[(lane + 1) * stack - depth..][..size])
    }

    /// Adds one execution to the instruction's count of transactions.
    pub(super) fn measure(&mut self, space: Space, addresses: &Lanes<u64>, size: usize, active: Mask) {
        if !self.device.settings.measure_accesses {
            return;
        }
        let touched = |group: Mask, unit: u64| {
            let spans = lanes(group).flat_map(|lane| {
                addresses[lane] / unit..=(addresses[lane].saturating_add(size as u64 - 1)) / unit
            });
            let mut units: Vec<u64> = spans.collect();
            units.sort_unstable();
            units.dedup();
            units
        };
        let is_global = |lane: usize| self.resolve(addresses[lane]).0 == Space::Global;
        let is_global = space == Space::Global || (space == Space::Generic && lanes(active).all(is_global));
        let cost = &mut self.device.access_costs[self.path.at as usize];
        if is_global {
            cost.actual += touched(active, 32).len() as u64;
            cost.ideal += touched(active, 1).len().div_ceil(32) as u64;
        } else if space == Space::Shared {
            // The banks serve 128 bytes at a time, so wide accesses go by half or quarter warps.
            let group_size = 128 / size.max(4);
            for first in (0..32).step_by(group_size) {
                let mut depths = [0; 32];
                let group = active & (Mask::MAX >> (32 - group_size)) << first;
                touched(group, 4).iter().for_each(|word| depths[(word % 32) as usize] += 1);
                cost.actual += depths.into_iter().max().unwrap_or(0);
                cost.ideal += u64::from(group != 0);
            }
        }
    }
}

#[inline(always)]
fn word_of(bytes: &[u8]) -> u32 {
    match *bytes {
        [byte] => byte.into(),
        [low, high] => u16::from_le_bytes([low, high]).into(),
        _ => bytes.first_chunk().map_or(0, |word| u32::from_le_bytes(*word)),
    }
}

pub fn load(cx: &mut Context) -> Exec {
    let (space, width) = (cx.space(), cx.width());
    let addresses = cx.addresses(0, space)?;
    let reading = cx.active & cx.predicate(4, true);
    let (mut words, count) = ([[0; 32]; 4], width.bytes.div_ceil(4));
    for lane in lanes(reading) {
        let bytes = cx.bytes(space, addresses[lane], width.bytes, lane, false)?;
        for (index, values) in words.iter_mut().enumerate().take(count) {
            values[lane] = width.extend(word_of(&bytes[4 * index..]));
        }
    }
    cx.measure(space, &addresses, width.bytes, reading);
    words.iter().take(count).enumerate().for_each(|(index, values)| cx.set_word(index, values));
    cx.set_predicate(1, 0);
    Ok(())
}

pub fn store(cx: &mut Context) -> Exec {
    let (space, size) = (cx.space(), cx.width().bytes);
    let addresses = cx.addresses(0, space)?;
    let data = cx.step.srcs[if matches!(space, Space::Shared | Space::Local) { 3 } else { 4 }];
    let words = [0, 1, 2, 3].map(|word| cx.warp.word(&data, word));
    // Of several lanes that store to one address, the lowest wins.
    for lane in lanes(cx.active.reverse_bits()).map(|reversed| 31 - reversed) {
        let bytes = cx.bytes(space, addresses[lane], size, lane, true)?;
        match bytes.as_chunks_mut::<4>() {
            ([], narrow) => narrow.copy_from_slice(&words[0][lane].to_le_bytes()[..size]),
            (whole, _) => {
                whole.iter_mut().zip(&words).for_each(|(word, values)| *word = values[lane].to_le_bytes())
            }
        }
    }
    cx.measure(space, &addresses, size, cx.active);
    Ok(())
}

pub fn load_constant(cx: &mut Context) -> Exec {
    let Kind::Const { bank, offset } = cx.step.inst.src(0).kind else {
        return stop("the source is not a constant");
    };
    let (width, indices, banks) = (cx.width(), cx.raw(0), &cx.program.banks);
    let read =
        |lane: usize| match banks.read(bank, indices[lane].wrapping_add_signed(offset), width.bytes.min(8)) {
            Ok(value) => Ok(value >> 32 << 32 | u64::from(width.extend(value as u32))),
            Err(message) => stop_lane(lane, message),
        };
    let mut values = [read(cx.first_lane())?; 32];
    if matches!(cx.step.srcs[0].source, Source::Rows { .. }) {
        for lane in lanes(cx.active) {
            values[lane] = read(lane)?;
        }
    }
    cx.produce_pair(&values)
}

/// `ULDC` from global memory.
pub fn load_read_only(cx: &mut Context) -> Exec {
    if cx.predicate(5, false) != 0 {
        return stop("ptxas gives this load no predicate but !UPT, so the meaning of another is unknown");
    }
    let (width, lane, mut value) = (cx.width(), cx.first_lane(), [0; 8]);
    let address = cx.addresses(1, Space::Global)?[lane];
    value[..width.bytes].copy_from_slice(cx.bytes(Space::Global, address, width.bytes, lane, false)?);
    let value = u64::from_le_bytes(value);
    cx.produce_pair(&[value >> 32 << 32 | u64::from(width.extend(value as u32)); 32])
}

pub fn query_space(cx: &mut Context) -> Exec {
    let addresses = cx.addresses(0, Space::Generic)?;
    let inside = mask_of(|lane| match cx.resolve(addresses[lane]) {
        (Space::Cluster, address) => {
            cx.has(Mod::D) || (cx.has(Mod::S) && address / WINDOW_BYTES == cx.warp.rank as u64)
        }
        (Space::Local, _) => cx.has(Mod::L),
        _ => cx.has(Mod::G),
    });
    cx.set_predicate(1, inside);
    cx.produce(|lane| (inside >> lane & 1).wrapping_neg())
}
