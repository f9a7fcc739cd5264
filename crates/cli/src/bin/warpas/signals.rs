//! Keeps an interrupt from cutting a file short.

/// Runs `work` to its end. A signal that asks the program to stop meanwhile takes effect afterwards.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn held<T>(work: impl FnOnce() -> T) -> T {
    use std::sync::atomic::{AtomicI32, Ordering};

    static PENDING: AtomicI32 = AtomicI32::new(0);
    extern "C" fn postpone(signal: libc::c_int) {
        PENDING.store(signal, Ordering::SeqCst);
    }

    // A handler and not a mask, since the signal may go to a worker thread that has yet to end.
    let postpone = postpone as extern "C" fn(libc::c_int) as libc::sighandler_t;
    let stops = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT].map(|signal| (signal, postpone));
    // Ignored, the limit on the size of files makes the write fail like a full disk.
    let handlers = stops.into_iter().chain([(libc::SIGXFSZ, libc::SIG_IGN)]);
    // SAFETY: each handler is a constant of the C library, one that was there before, or `postpone`, which
    // only stores to an atomic.
    let swap = |(signal, handler)| (signal, unsafe { libc::signal(signal, handler) });
    let earlier: Vec<_> = handlers.map(swap).collect();
    let outcome = work();
    for handler in earlier {
        swap(handler);
    }
    if let signal @ 1.. = PENDING.swap(0, Ordering::SeqCst) {
        // SAFETY: takes no pointer.
        unsafe { libc::raise(signal) };
    }
    outcome
}

#[cfg(not(unix))]
pub fn held<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    /// The test runs itself again, as the process that is interrupted.
    #[test]
    fn an_interrupt_waits_for_the_work_and_then_ends_the_program() {
        if let Some(path) = std::env::var_os("INTERRUPTED_WRITE") {
            return super::held(|| {
                Command::new("sh").args(["-c", "kill -TERM $PPID"]).status().unwrap();
                std::fs::write(path, "whole").unwrap();
            });
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut itself = Command::new(std::env::current_exe().unwrap());
        let ended = itself.arg("an_interrupt_waits").env("INTERRUPTED_WRITE", file.path()).output().unwrap();
        assert_eq!(ended.status.signal(), Some(libc::SIGTERM));
        assert_eq!(std::fs::read(file.path()).unwrap(), b"whole");
    }
}
