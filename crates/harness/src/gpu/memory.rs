//! The buffers of a launch in the GPU's memory.

use anyhow::{Context, Result};
use cudarc::driver::{result, sys};
use emulator::Launch;

/// Launch files promise their buffers this alignment.
const ALIGNMENT: usize = 1024;

pub(super) struct Allocation(sys::CUdeviceptr);

/// Room for each buffer of a launch.
pub(super) struct Memory {
    _allocations: Vec<Allocation>,
    pub addresses: Vec<u64>,
}

impl Allocation {
    pub fn new(size: usize) -> Result<Self> {
        // SAFETY: nothing reads the memory before it is written.
        let start = unsafe { result::malloc_sync(size + ALIGNMENT) };
        start.map(Self).with_context(|| format!("cannot allocate {size} bytes on the GPU"))
    }

    pub fn address(&self) -> u64 {
        self.0.next_multiple_of(ALIGNMENT as u64)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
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
