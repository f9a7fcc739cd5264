//! The distances that need no precedent.

use sass::latency::{Class, Latencies, Read};
use sass::{File, Target};

/// A scoreboard guards the pair anyway, and no result comes sooner. ptxas leaves up to this for the rate of a queue.
const AFTER_QUEUED_WRITE: u32 = 8;
const AFTER_QUEUED_READ: u32 = 4;
/// What ptxas leaves where both instructions need the same unit.
const AFTER_READ: u32 = 2;

/// The distance after a write or a read that needs no precedent. For a result, it is what the most demanding
/// reader needs.
pub fn safe_distance(target: Target, earlier: Class, file: File, writes: bool) -> u32 {
    let (latencies, is_decoupled) = (Latencies::new(target), earlier.is_decoupled(target));
    let before = |reader, read| latencies.read_after_write(earlier, file, reader, read);
    let fixed = || match file {
        File::General => before(Class::Mma24, Read::Operand).max(before(Class::Global, Read::Operand)),
        File::Uniform => before(Class::Global, Read::Operand),
        _ => before(Class::Alu, Read::Early),
    };
    match (writes, is_decoupled) {
        (true, true) => fixed().max(AFTER_QUEUED_WRITE),
        (true, false) => fixed(),
        (false, true) if file == File::General => AFTER_QUEUED_READ,
        (false, _) => AFTER_READ,
    }
}
