//! The buffers of a launch in the GPU's memory.

use std::sync::Mutex;

use anyhow::{Context, Result};
use cudarc::driver::{result, sys};
use emulator::Launch;

/// Launch files promise their buffers this alignment.
const ALIGNMENT: usize = 1024;

/// Small allocations all get this size and are used again, since the driver takes long over each.
const SMALL_BYTES: usize = 1 << 20;
static SPARE: Mutex<Vec<sys::CUdeviceptr>> = Mutex::new(Vec::new());

/// With whether it is small.
pub(super) struct Allocation(sys::CUdeviceptr, bool);

/// Room for each buffer of a launch.
pub(super) struct Memory {
    _allocations: Vec<Allocation>,
    pub addresses: Vec<u64>,
}

impl Allocation {
    pub fn new(size: usize) -> Result<Self> {
        let is_small = size <= SMALL_BYTES;
        let spare = is_small.then(|| SPARE.lock().ok()?.pop()).flatten();
        // SAFETY: nothing reads the memory before it is written.
        let start =
            spare.map_or_else(|| unsafe { result::malloc_sync(size.max(SMALL_BYTES) + ALIGNMENT) }, Ok);
        start
            .map(|start| Self(start, is_small))
            .with_context(|| format!("cannot allocate {size} bytes on the GPU"))
    }

    pub fn address(&self) -> u64 {
        self.0.next_multiple_of(ALIGNMENT as u64)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let (true, Ok(mut spare)) = (self.1, SPARE.lock()) {
            return spare.push(self.0);
        }
        // SAFETY: nothing uses the address afterwards.
        let _ = unsafe { result::free_sync(self.0) };
    }
}

impl Memory {
    pub fn new(launch: &Launch) -> Result<Self> {
        let (mut allocations, mut addresses) = (Vec::new(), Vec::new());
        for buffers in launch.allocations() {
            let sizes = buffers.iter().map(|buffer| buffer.initial.len());
            let allocation = Allocation::new(sizes.clone().sum())?;
            let mut address = allocation.address();
            for size in sizes {
                addresses.push(address);
                address += size as u64;
            }
            allocations.push(allocation);
        }
        Ok(Self { _allocations: allocations, addresses })
    }
}

/// Gives the buffers at `addresses` their initial contents.
pub(super) fn fill(launch: &Launch, addresses: &[u64]) -> Result<()> {
    fill_copy(launch, addresses, addresses)
}

/// Writes to `places` what the buffers at `addresses` start with.
pub(super) fn fill_copy(launch: &Launch, addresses: &[u64], places: &[u64]) -> Result<()> {
    for (buffer, &place) in launch.buffers.iter().zip(places) {
        // SAFETY: each place was made for its buffer.
        unsafe { result::memcpy_htod_sync(place, &buffer.resolved(addresses))? };
    }
    Ok(())
}

/// Reuses the storage of `results`.
pub(super) fn read(launch: &Launch, addresses: &[u64], results: &mut Vec<Vec<u8>>) -> Result<()> {
    results.resize_with(launch.buffers.len(), Vec::new);
    for ((buffer, &address), bytes) in launch.buffers.iter().zip(addresses).zip(results) {
        bytes.resize(buffer.initial.len(), 0);
        // SAFETY: each address was made for its buffer.
        unsafe { result::memcpy_dtoh_sync(bytes, address)? };
        buffer.unresolve(bytes, addresses);
    }
    Ok(())
}
