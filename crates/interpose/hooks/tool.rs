//! The connection to the tool that started the program.

use std::ffi::OsStr;
use std::io::{self, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::OnceLock;

use crate::protocol::{Event, Role, Route, SOCKET};
use crate::wire::Wire;

/// Each event has a connection of its own, which threads and forks cannot confuse.
pub struct Tool(pub BufReader<UnixStream>);

/// The path of this library tells all, since the program may have cleared its environment.
fn own_path() -> &'static Path {
    let file = crate::loader::file_at(own_path as *const () as usize).unwrap_or_default();
    Path::new(OsStr::from_bytes(file.to_bytes()))
}

pub fn role() -> Role {
    static ROLE: OnceLock<Role> = OnceLock::new();
    *ROLE.get_or_init(|| {
        if own_path().ends_with(Role::Record.library()) { Role::Record } else { Role::Assemble }
    })
}

impl Tool {
    pub fn tell(event: &Event) -> io::Result<Self> {
        let stream = UnixStream::connect(own_path().with_file_name(SOCKET))?;
        event.send(&stream)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// If the tool has gone, NVIDIA's tools do the work.
    pub fn ask<T: Wire>(event: &Event) -> Route<(T, Self)> {
        let Ok(mut tool) = Self::tell(event) else { return Ok(None) };
        Ok(tool.route()?.map(|answer| (answer, tool)))
    }

    pub fn follow_up<T: Wire>(&mut self, outcome: &impl Wire) -> Route<T> {
        let _ = outcome.send(self.0.get_ref());
        self.route()
    }

    fn route<T: Wire>(&mut self) -> Route<T> {
        let route: Route<T> = Wire::get(&mut self.0).unwrap_or(Ok(None));
        route.inspect_err(|refusal| drop(writeln!(io::stderr(), "{refusal}")))
    }
}
