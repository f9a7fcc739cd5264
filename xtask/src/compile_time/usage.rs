//! The CPU time and peak memory of one run of a program.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub seconds: f64,
    pub megabytes: f64,
}

/// The least of several runs, which is the one that others disturbed least.
pub fn least_of(runs: u32, command: &mut Command) -> Result<Usage> {
    let mut least = measure(command)?;
    for _ in 1..runs {
        let next = measure(command)?;
        least = Usage {
            seconds: least.seconds.min(next.seconds),
            megabytes: least.megabytes.min(next.megabytes),
        };
    }
    Ok(least)
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn measure(command: &mut Command) -> Result<Usage> {
    let child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot run {command:?}"))?;
    let (mut status, mut usage) = (0, std::mem::MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: both pointers are valid for writes, and all zeros is a valid `rusage`.
    let (waited, usage) =
        unsafe { (libc::wait4(child.id() as i32, &mut status, 0, usage.as_mut_ptr()), usage.assume_init()) };
    ensure!(waited > 0 && status == 0, "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Usage {
        seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        megabytes: usage.ru_maxrss as f64 / 1024.0,
    })
}

#[cfg(not(target_os = "linux"))]
fn measure(_: &mut Command) -> Result<Usage> {
    anyhow::bail!("compile time is only measured on Linux")
}
