//! A kernel launch with its buffers and expected results, and the JSON file that describes one.

mod compare;
mod element;
mod file;

use std::path::PathBuf;

pub use compare::Comparison;
pub use element::Element;
pub use file::LaunchError;

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub entry: String,
    pub ptx: Option<PathBuf>,
    /// The oldest target that the kernel can be assembled for.
    pub target: Option<sass::Target>,
    /// Whether it is meant for timing, and so has no expected results.
    pub is_benchmark: bool,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    /// The stack that recursion needs, if that is more than the driver gives by default.
    pub stack_bytes: u32,
    pub parameters: Vec<Parameter>,
    pub buffers: Vec<Buffer>,
    /// The lines that the kernel must print, in any order.
    pub prints: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub bytes: Vec<u8>,
    pub pointers: Vec<Pointer>,
}

/// The address of a buffer, plus `offset`, at byte `at` of a parameter.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pointer {
    #[serde(default)]
    pub at: usize,
    pub buffer: usize,
    #[serde(default)]
    pub offset: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Buffer {
    pub initial: Vec<u8>,
    /// `None` if it must stay as it is.
    pub expected: Option<Vec<u8>>,
    pub comparison: Comparison,
    /// How a mismatch is shown.
    pub element: Element,
}

impl Parameter {
    pub fn pointer_to(buffer: usize) -> Self {
        Self { bytes: vec![0; 8], pointers: vec![Pointer { at: 0, buffer, offset: 0 }] }
    }

    /// The bytes to pass, given the address of each buffer.
    pub fn resolved(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for pointer in &self.pointers {
            let address = addresses[pointer.buffer].wrapping_add_signed(pointer.offset);
            bytes[pointer.at..][..8].copy_from_slice(&address.to_le_bytes());
        }
        bytes
    }
}

impl Launch {
    /// Whether a run left and printed what is expected; if not, the first difference.
    pub fn check(&self, outcome: &crate::Outcome) -> Result<(), String> {
        self.check_buffers(&outcome.buffers)?;
        let Some(expected) = &self.prints else { return Ok(()) };
        let mut got: Vec<&str> = outcome.printed.lines().collect();
        let mut want: Vec<&str> = expected.iter().map(String::as_str).collect();
        got.sort_unstable();
        want.sort_unstable();
        if got == want { Ok(()) } else { Err(format!("printed {got:?}, want {want:?}")) }
    }

    pub fn check_buffers(&self, got: &[Vec<u8>]) -> Result<(), String> {
        let want: Vec<_> =
            self.buffers.iter().map(|buffer| buffer.expected.as_ref().unwrap_or(&buffer.initial)).collect();
        self.compare(got, &want)
    }

    /// Compares the buffers of two runs, each by its own rule.
    pub fn compare(&self, got: &[Vec<u8>], want: &[impl AsRef<[u8]>]) -> Result<(), String> {
        for (index, (buffer, (got, want))) in self.buffers.iter().zip(got.iter().zip(want)).enumerate() {
            let verdict = buffer.comparison.compare(got, want.as_ref(), buffer.element);
            verdict.map_err(|difference| format!("buffer {index}: {difference}"))?;
        }
        Ok(())
    }
}
