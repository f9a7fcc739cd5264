//! Starts a command with the hooks, and serves the processes that call.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context as _, Result, ensure};

use crate::child;
use crate::protocol::{self, Context, Event, Extent, Image, Request, Role};
use crate::wire::Wire;

const HOOKS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks.so"));

/// A process that waits at an event.
pub struct Program(BufReader<UnixStream>);

/// Runs `command` to its end. Each event is handled on a thread of its own.
pub fn run(
    command: &mut Command,
    role: Role,
    handle: impl Fn(Event, &mut Program) + Sync,
) -> Result<ExitStatus> {
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("warpas").permissions(private).tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let root = std::path::absolute(folder.path())?;
    let (hooks, socket) = (install(&root, role)?, root.join(protocol::SOCKET));
    append(command, "LD_PRELOAD", hooks.as_os_str());
    // AddressSanitizer ends a program in which another library comes first.
    append(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    let listener =
        UnixListener::bind(&socket).with_context(|| format!("cannot listen at {}", socket.display()))?;
    let (has_ended, handle) = (&AtomicBool::new(false), &handle);
    let status = std::thread::scope(|scope| {
        // Once this thread has ended, a process that outlives the command is turned away, not kept waiting.
        scope.spawn(move || {
            for stream in listener.incoming().take_while(|_| !has_ended.load(Ordering::SeqCst)).flatten() {
                scope.spawn(move || {
                    let mut program = Program(BufReader::new(stream));
                    program.receive().map(|event| handle(event, &mut program))
                });
            }
        });
        let status = child::run(command);
        has_ended.store(true, Ordering::SeqCst);
        let _ = UnixStream::connect(&socket);
        status
    });
    status.with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn append(command: &mut Command, variable: &str, value: &OsStr) {
    let earlier = std::env::var_os(variable).filter(|earlier| !earlier.is_empty());
    command
        .env(variable, Vec::from_iter(earlier.as_deref().into_iter().chain([value])).join(OsStr::new(":")));
}

fn install(folder: &Path, role: Role) -> Result<PathBuf> {
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)),
        "LD_PRELOAD cannot name {}; set TMPDIR to a path with no space, colon or dollar sign",
        folder.display()
    );
    let path = folder.join(role.library());
    std::fs::write(&path, HOOKS).with_context(|| format!("cannot write {}", path.display()))?;
    // The loader would only warn, and run the command without the hooks.
    let trial = Command::new(std::env::current_exe()?).arg("--version").env("LD_PRELOAD", &path).output()?;
    ensure!(
        trial.status.success() && trial.stderr.is_empty(),
        "cannot load {}; set TMPDIR to a folder that may hold programs\n{}",
        path.display(),
        String::from_utf8_lossy(&trial.stderr).trim_end()
    );
    Ok(path)
}

impl Program {
    /// A process that has ended meanwhile needs no answer.
    pub fn answer(&mut self, answer: &impl Wire) {
        let _ = answer.send(self.0.get_ref());
    }

    /// `None` if the process has nothing more to say.
    pub fn receive<T: Wire>(&mut self) -> Option<T> {
        T::get(&mut self.0).ok()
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
