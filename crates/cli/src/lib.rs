//! Internal to warpas, with no stable interface: what the two programs share.

pub mod table;

use std::io::{self, ErrorKind, Write};

/// The variable that names the log of what warpas assembled and what an overlay passed on.
pub const LOG_VARIABLE: &str = "WARPAS_LOG";
/// The variable that names a profile, where no option does.
pub const PROFILE_VARIABLE: &str = "WARPAS_PROFILE";

/// A stream for people. A reader that has seen enough, such as `head`, stops neither the work nor the exit
/// code that tells how it went; any other failure to write is an error.
pub struct Stream<W>(W);

pub fn stdout() -> Stream<io::StdoutLock<'static>> {
    Stream(io::stdout().lock())
}

pub fn stderr() -> Stream<io::StderrLock<'static>> {
    Stream(io::stderr().lock())
}

impl<W: Write> Stream<W> {
    /// Writes and flushes.
    pub fn put(mut self, text: &str) -> io::Result<()> {
        self.write_all(text.as_bytes())?;
        self.flush()
    }
}

fn unless_reader_left<T>(outcome: io::Result<T>, instead: T) -> io::Result<T> {
    outcome.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(instead) } else { Err(error) })
}

impl<W: Write> Write for Stream<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_reader_left(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_reader_left(self.0.flush(), ())
    }
}
