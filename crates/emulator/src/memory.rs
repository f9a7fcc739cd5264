//! The generic address space, the global memory in it, and the constant banks.
//!
//! Each allocation has a slice of the address space to itself, so that a stray access hits nothing, and lies
//! across a 4 GiB boundary, so that a lost carry shows.

/// The windows onto shared and local memory, and where the code is.
pub const SHARED_WINDOW: u64 = 0x0000_0002_0000_0000;
pub const LOCAL_WINDOW: u64 = 0x0000_0003_7e00_0000;
pub const CODE_BASE: u64 = 0x0000_0001_5550_0000;
/// The driver's functions lie here, one instruction apart, and within reach of a direct call.
pub const SYSTEM_CALL_BASE: u64 = CODE_BASE + 0x7aa0_0000;
pub const SYSTEM_CALLS: &[&str] = &["vprintf", "malloc", "free", "__assertfail"];
pub const WINDOW_BYTES: u64 = 1 << 24;
/// The first value of the stack pointer.
pub const STACK_TOP: u32 = 0x00ff_fdc0;
/// What a global access must name as its descriptor, unless it has a cache policy.
pub const DESCRIPTOR: u64 = 0x0be1_0000_0de5_c000;

const SLICE_BITS: u32 = 34;
const FIRST_SLICE: u64 = 0x1000;
const ALIGNMENT: u64 = 1024;

struct Allocation {
    name: String,
    base: u64,
    bytes: Vec<u8>,
    writable: bool,
}

#[derive(Default)]
pub struct GlobalMemory {
    allocations: Vec<Allocation>,
}

impl GlobalMemory {
    /// The address of a new allocation that holds `bytes`, which are fewer than 4 GiB.
    pub fn allocate(&mut self, name: String, bytes: Vec<u8>, writable: bool) -> u64 {
        let boundary = ((FIRST_SLICE + self.allocations.len() as u64) << SLICE_BITS) + (1 << 32);
        let base = boundary - bytes.len() as u64 / 2 / ALIGNMENT * ALIGNMENT;
        self.allocations.push(Allocation { name, base, bytes, writable });
        base
    }

    /// All of the allocation that starts at `base`, even a read-only one.
    pub fn contents(&mut self, base: u64) -> Option<&mut Vec<u8>> {
        let allocation = self.allocations.get_mut(slice_of(base))?;
        (allocation.base == base).then_some(&mut allocation.bytes)
    }

    #[inline]
    pub fn bytes(&mut self, address: u64, size: usize, write: bool) -> Result<&mut [u8], String> {
        let Some(allocation) = self.allocations.get_mut(slice_of(address)) else {
            return Err(format!("global address {address:#x} is in no allocation"));
        };
        let start = address.wrapping_sub(allocation.base) as usize;
        let length = allocation.bytes.len();
        if start > length || size > length - start {
            return Err(out_of_range(allocation, start as i64, size));
        }
        if write && !allocation.writable {
            return Err(format!("{} is read-only", allocation.name));
        }
        Ok(&mut allocation.bytes[start..start + size])
    }
}

#[inline]
fn slice_of(address: u64) -> usize {
    (address >> SLICE_BITS).wrapping_sub(FIRST_SLICE) as usize
}

#[cold]
fn out_of_range(allocation: &Allocation, start: i64, size: usize) -> String {
    let Allocation { name, bytes, .. } = allocation;
    format!("{size} bytes at offset {start} are outside {name}, which has {} bytes", bytes.len())
}

/// The constant banks, by number.
pub struct Banks(pub [Vec<u8>; 5]);

impl Banks {
    /// Up to 8 bytes. The last word of a bank may be incomplete.
    pub fn read(&self, bank: u8, offset: u32, size: usize) -> Result<u64, String> {
        let bytes = self.0.get(usize::from(bank)).map_or(&[][..], Vec::as_slice);
        let start = offset as usize;
        if start + size > bytes.len().next_multiple_of(4) || start >= bytes.len() {
            return Err(format!("c[{bank:#x}][{offset:#x}] is outside its bank of {:#x} bytes", bytes.len()));
        } else if !start.is_multiple_of(size) {
            return Err(format!("c[{bank:#x}][{offset:#x}] is not aligned to {size} bytes"));
        }
        Ok(bytes[start..].iter().take(size).rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }
}

pub fn garbage(size: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = vec![0; size];
    random.fill(&mut bytes);
    bytes
}
