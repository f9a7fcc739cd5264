//! `-jobserver`: threads beyond the first take job slots from GNU make.

use std::num::NonZeroUsize;

/// Takes the slots that are free now, lowers `threads` to match, and holds the slots until the result is dropped.
/// Outside make it changes nothing.
#[allow(unsafe_code)]
pub fn borrow_slots(threads: &mut Option<NonZeroUsize>) -> Vec<jobserver::Acquired> {
    // SAFETY: the program has no file open at this point, so the descriptors that make names are inherited
    // or closed, and the client checks that they are pipes.
    let Ok(server) = unsafe { jobserver::Client::from_env_ext(true) }.client else { return Vec::new() };
    let wanted = threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
    let slots: Vec<_> = (1..wanted).map_while(|_| server.try_acquire().ok()?).collect();
    *threads = NonZeroUsize::new(1 + slots.len());
    slots
}
