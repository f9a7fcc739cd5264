//! Tunes the C library's allocator for a short run that frees and allocates the same sizes in every pass.

/// Keeps freed memory for the next pass. Returning it, and faulting it in again, takes 4% of the time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn keep_freed_memory() {
    let settings =
        [(libc::M_TRIM_THRESHOLD, 64 << 20), (libc::M_MMAP_THRESHOLD, 16 << 20), (libc::M_TOP_PAD, 4 << 20)];
    for (parameter, bytes) in settings {
        // SAFETY: takes no pointer, and no other thread runs yet.
        unsafe { libc::mallopt(parameter, bytes) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn keep_freed_memory() {}
