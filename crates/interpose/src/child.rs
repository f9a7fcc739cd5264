//! Runs a command in this process's place: a signal ends the command, and this process goes on to clean up.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

static CHILD: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: libc::c_int) {
    // A terminal sends the other two to the command itself.
    if let (child @ 1.., libc::SIGTERM | libc::SIGHUP) = (CHILD.load(Ordering::SeqCst), signal) {
        // SAFETY: takes no pointer, and may be called in a handler.
        unsafe { libc::kill(child, signal) };
    }
}

pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    CHILD.store(child.id() as i32, Ordering::SeqCst);
    // SAFETY: each handler is `pass_on`, or the one that was there before.
    let swap = |(signal, handler)| (signal, unsafe { libc::signal(signal, handler) });
    let pass_on = pass_on as extern "C" fn(libc::c_int) as libc::sighandler_t;
    let earlier =
        [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP].map(|signal| swap((signal, pass_on)));
    let status = child.wait();
    for handler in earlier {
        swap(handler);
    }
    status
}

/// As a shell reports it, also for a signal.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}
