//! Why a run stopped, and where.

use std::fmt;

#[derive(Clone, Debug)]
pub struct Fault {
    pub message: String,
    /// Empty for a launch that could not start; one for each stuck path of a deadlock.
    pub locations: Vec<Location>,
    /// What the kernel had printed by then.
    pub printed: String,
}

#[derive(Clone, Debug)]
pub struct Location {
    /// Bytes from the start of the kernel.
    pub offset: u32,
    pub instruction: String,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// The lanes that were running together with the thread.
    pub lanes: u32,
}

pub(crate) const LOST_TRACE: &str = "the trace could not be written";

impl Fault {
    /// False if the launch could not start, or the emulator itself could not go on.
    pub fn is_in_kernel(&self) -> bool {
        !self.locations.is_empty() && !self.message.starts_with(LOST_TRACE)
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { message, locations: Vec::new(), printed: String::new() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        for Location { offset, instruction, block, thread, lanes } in &self.locations {
            write!(
                out,
                "\n  at /*{offset:04x}*/ {instruction}  block {block:?} thread {thread:?} lanes {lanes:#010x}"
            )?;
        }
        Ok(())
    }
}

impl std::error::Error for Fault {}

/// A fault inside an instruction, before it is given its place.
#[derive(Clone, Debug)]
pub(crate) struct Stop {
    pub message: String,
    pub lane: Option<usize>,
}

pub(crate) type Exec<T = ()> = Result<T, Box<Stop>>;

#[cold]
pub(crate) fn stop<T>(message: impl Into<String>) -> Exec<T> {
    Err(Box::new(Stop { message: message.into(), lane: None }))
}

#[cold]
pub(crate) fn stop_lane<T>(lane: usize, message: impl Into<String>) -> Exec<T> {
    Err(Box::new(Stop { message: message.into(), lane: Some(lane) }))
}
