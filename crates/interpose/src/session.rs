//! Starts a command with the hooks, and serves the processes that call.

use std::ffi::{CStr, CString, OsStr};
use std::fs::Permissions;
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context as _, Result, ensure};

use crate::protocol::{self, Context, Event, Extent, Image, Interest, Request};
use crate::wire::Wire;
use crate::{child, front};

const HOOKS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks.so"));
/// The names by which programs ask for the driver; the first is its own.
const DRIVER_NAMES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];

/// A process that waits at an event.
pub struct Program(BufReader<UnixStream>);

/// Runs `command` to its end. `handle` gets one event at a time.
pub fn run(
    command: &mut Command,
    mut handle: impl FnMut(Event, &mut Program) -> Interest + Send,
) -> Result<ExitStatus> {
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("warpas").permissions(private).tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let root = std::path::absolute(folder.path())?;
    let (mut preload, socket) = (install(&root)?, root.join(protocol::SOCKET));
    preload.splice(..0, std::env::var_os("LD_PRELOAD").filter(|earlier| !earlier.is_empty()));
    command.env("LD_PRELOAD", preload.join(OsStr::new(":")));
    let listener =
        UnixListener::bind(&socket).with_context(|| format!("cannot listen at {}", socket.display()))?;
    let has_ended = AtomicBool::new(false);
    let status = std::thread::scope(|scope| {
        scope.spawn(|| {
            // Once this thread has ended, a process that outlives the command is turned away, not kept waiting.
            let listener = listener;
            for stream in listener.incoming().take_while(|_| !has_ended.load(Ordering::SeqCst)).flatten() {
                let mut program = Program(BufReader::new(stream));
                if let Ok(event) = Event::get(&mut program.0) {
                    let interest = handle(event, &mut program);
                    let _ = Request::Resume(interest).send(program.0.get_ref());
                }
            }
        });
        let status = child::run(command);
        has_ended.store(true, Ordering::SeqCst);
        let _ = UnixStream::connect(&socket);
        status
    });
    status.with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Writes the libraries, and gives those to preload.
fn install(folder: &Path) -> Result<Vec<std::ffi::OsString>> {
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)),
        "LD_PRELOAD cannot name {}; set TMPDIR to a path with no space, colon or dollar sign",
        folder.display()
    );
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.join(name);
        std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        anyhow::Ok(path)
    };
    let (driver, hooks) = (driver_path()?, write("hooks.so", HOOKS)?);
    std::os::unix::fs::symlink(&driver, folder.join(protocol::DRIVER))?;
    let front = |name| Ok(write(name, &front::library(name, &[&hooks, &driver], HOOKS)?)?.into());
    DRIVER_NAMES.into_iter().map(front).collect()
}

/// Where the loader finds the driver.
#[allow(unsafe_code)]
fn driver_path() -> Result<PathBuf> {
    let name = CString::new(DRIVER_NAMES[0])?;
    // SAFETY: loads NVIDIA's library, if there is one, and keeps it loaded, so that its name stays valid.
    unsafe {
        let (driver, mut place) = (libc::dlopen(name.as_ptr(), libc::RTLD_LAZY), std::mem::zeroed());
        let is_found =
            !driver.is_null() && libc::dladdr(libc::dlsym(driver, c"cuInit".as_ptr()), &mut place) != 0;
        ensure!(is_found, "this needs a GPU, and there is no CUDA driver");
        Ok(std::path::absolute(OsStr::from_bytes(CStr::from_ptr(place.dli_fname).to_bytes()))?)
    }
}

/// Each of these is about the launch at which the program waits. An error says in words what went wrong.
impl Program {
    /// What the kernel was loaded from.
    pub fn image(&mut self) -> Result<Image, String> {
        self.ask(Request::Image)
    }

    /// Waits for the work that is ahead of the launch in its stream.
    pub fn synchronize(&mut self) -> Result<Context, String> {
        self.ask(Request::Synchronize)
    }

    /// The bytes of each parameter, given their offsets and sizes.
    pub fn parameters(&mut self, layout: Vec<Extent>) -> Result<Vec<Vec<u8>>, String> {
        self.ask(Request::Parameters(layout))
    }

    /// Where each variable of the kernel's module is, unless its assembler dropped it.
    pub fn variables(&mut self, names: Vec<String>) -> Result<Vec<Option<Extent>>, String> {
        self.ask(Request::Variables(names))
    }

    /// The allocations that hold these ascending addresses, or that end at them.
    pub fn allocations(&mut self, addresses: Vec<u64>) -> Result<Vec<Extent>, String> {
        self.ask(Request::Allocations(addresses))
    }

    pub fn read(&mut self, extent: Extent) -> Result<Vec<u8>, String> {
        self.ask(Request::Read(extent))
    }

    fn ask<T: Wire>(&mut self, request: Request) -> Result<T, String> {
        let answer: io::Result<_> = request.send(self.0.get_ref()).and_then(|()| Wire::get(&mut self.0));
        answer.unwrap_or_else(|_| Err("the program ended meanwhile".into()))
    }
}
