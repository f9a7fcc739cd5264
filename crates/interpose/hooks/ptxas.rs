//! Takes over a process that is NVIDIA's ptxas before its `main`, whoever started it and by whatever path.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::protocol::{Event, Invocation, Outcome, Role, Route, StandIn};
use crate::tool::{self, Tool};

/// What ptxas returns for every failure.
const FAILURE: c_int = 255;

unsafe extern "C" {
    safe fn _exit(code: c_int) -> !;
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: unsafe extern "C" fn(c_int, *const *const c_char) = at_start;

/// If this returns, the program runs as it would have.
unsafe extern "C" fn at_start(count: c_int, words: *const *const c_char) {
    let (Role::Assemble, Ok(program)) = (tool::role(), std::env::current_exe()) else { return };
    // SAFETY: the C library passes the arguments of `main`.
    let arguments =
        (1..count as usize).map(|at| unsafe { CStr::from_ptr(*words.add(at)) }.to_bytes().to_vec());
    let name = program.file_name().unwrap_or_default().as_bytes();
    if name == b"sccache" {
        bypass_compiler_cache(&Vec::from_iter(arguments));
    } else if name == b"ptxas" || name.starts_with(b"ptxas-") {
        match stand_in(program, arguments.collect()) {
            Ok(Some(code)) => _exit(code as c_int),
            Ok(None) => {}
            Err(_) => _exit(FAILURE),
        }
    }
}

fn command(words: &[Vec<u8>]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(OsStr::from_bytes(program));
    command.args(arguments.iter().map(|word| OsStr::from_bytes(word)));
    Some(command)
}

/// The exit code.
fn stand_in(program: PathBuf, arguments: Vec<Vec<u8>>) -> Route<u32> {
    let event = Event::Ptxas(Invocation { program: program.as_os_str().as_bytes().into(), arguments });
    let Some((StandIn { words, trailer }, mut tool)) = Tool::ask(&event)? else { return Ok(None) };
    let Some(mut warpas) = command(&words) else { return Ok(None) };
    let (code, messages) = match warpas.stdin(Stdio::inherit()).stdout(Stdio::inherit()).output() {
        Ok(output) => (output.status.code().unwrap_or(FAILURE), output.stderr),
        Err(error) => (FAILURE, error.to_string().into()),
    };
    let code = tool.follow_up(&Outcome { code: code as u32, messages: messages.clone() })?;
    if code.is_some() {
        let _ = io::stderr().write_all(&messages);
        let _ = io::stdout().write_all(trailer.as_bytes());
    }
    Ok(code)
}

/// sccache's server would start ptxas without the hooks, and its keys do not tell the two assemblers apart.
fn bypass_compiler_cache(words: &[Vec<u8>]) {
    let is_cuda = |word: &Vec<u8>| {
        word.starts_with(b"--cuda-gpu-arch")
            || word.starts_with(b"--offload-arch=sm_")
            || word.ends_with(b".cu")
    };
    if words.first().is_some_and(|compiler| compiler.ends_with(b"nvcc")) || words.iter().any(is_cuda) {
        // If the compiler cannot be started, sccache says so.
        let _ = command(words).map(|mut compiler| compiler.exec());
    }
}
