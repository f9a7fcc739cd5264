//! A kernel launch with its buffers and expected results, and the JSON file that describes one.

mod compare;
mod element;
mod file;

use std::borrow::Cow;
use std::path::PathBuf;

use sass::Target;

pub use compare::Comparison;
pub use element::Element;
pub use file::{LaunchError, MAX_BUFFER_BYTES, VERSION};

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub entry: String,
    pub ptx: Option<PathBuf>,
    /// The oldest target that the kernel can be assembled for.
    pub target: Option<Target>,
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
    /// The `-maxrregcount` that the program was built with.
    pub max_registers: Option<u32>,
    /// Whether it was built with `--fmad=false`.
    pub is_unfused: bool,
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

/// The address of a buffer, plus `offset`, at byte `at` of a parameter or of a buffer.
#[derive(Clone, Copy, Debug, serde::Deserialize, serde::Serialize)]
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
    /// The `.global` or `.const` variable that it is, instead of an allocation.
    pub variable: Option<String>,
    /// Whether it starts where the buffer before it ends.
    pub adjoins: bool,
    pub pointers: Vec<Pointer>,
}

impl Pointer {
    fn resolved(&self, addresses: &[u64]) -> [u8; 8] {
        addresses[self.buffer].wrapping_add_signed(self.offset).to_le_bytes()
    }
}

fn with_pointers(bytes: &[u8], pointers: &[Pointer], addresses: &[u64]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for pointer in pointers {
        bytes[pointer.at..][..8].copy_from_slice(&pointer.resolved(addresses));
    }
    bytes
}

impl Buffer {
    /// Its contents before the launch, given the address of each buffer.
    pub fn resolved(&self, addresses: &[u64]) -> Cow<'_, [u8]> {
        match self.pointers.is_empty() {
            true => Cow::Borrowed(&self.initial),
            false => with_pointers(&self.initial, &self.pointers, addresses).into(),
        }
    }

    /// Takes the pointers that a launch left alone out of its results, since addresses differ between runs.
    pub fn unresolve(&self, results: &mut [u8], addresses: &[u64]) {
        for pointer in &self.pointers {
            let place = pointer.at..pointer.at + 8;
            if results.get(place.clone()) == Some(&pointer.resolved(addresses)) {
                results[place.clone()].copy_from_slice(&self.initial[place]);
            }
        }
    }

    /// Whether two results are the same by its rule; if not, the first difference.
    pub fn compare(&self, got: &[u8], want: &[u8]) -> Result<(), String> {
        self.comparison.compare(got, want, self.element)
    }
}

impl Parameter {
    pub fn pointer_to(buffer: usize) -> Self {
        Self { bytes: vec![0; 8], pointers: vec![Pointer { at: 0, buffer, offset: 0 }] }
    }

    /// The bytes to pass, given the address of each buffer.
    pub fn resolved(&self, addresses: &[u64]) -> Vec<u8> {
        with_pointers(&self.bytes, &self.pointers, addresses)
    }
}

impl Launch {
    /// The buffers of each allocation: one, and those that adjoin it.
    pub fn allocations(&self) -> impl Iterator<Item = &[Buffer]> {
        self.buffers.chunk_by(|_, next| next.adjoins)
    }

    /// What to assemble it for, if a GPU whose newest target is `newest` can take it.
    pub fn target_on(&self, newest: Target) -> Option<Target> {
        match self.target {
            Some(own) if own.is_arch_specific() => (own.sm() == newest.sm()).then_some(own),
            Some(oldest) if oldest > newest => None,
            _ => Some(newest),
        }
    }

    /// What either assembler is to be given.
    pub fn assembler_options(&self) -> Vec<String> {
        let limit = self.max_registers.map(|count| format!("-maxrregcount={count}"));
        limit.into_iter().chain(self.is_unfused.then(|| "--fmad=false".into())).collect()
    }

    /// Whether a run left and printed what is expected; if not, the first difference.
    pub fn check(&self, outcome: &crate::Outcome) -> Result<(), String> {
        let buffers = self.check_buffers(&outcome.buffers);
        match (&outcome.stale, buffers) {
            (Some(stale), Ok(())) => return Err(format!("the buffers match by chance: {stale}")),
            (Some(stale), Err(difference)) => return Err(format!("{difference}, after {stale}")),
            (None, buffers) => buffers?,
        }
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
            let verdict = buffer.compare(got, want.as_ref());
            verdict.map_err(|difference| format!("buffer {index}: {difference}"))?;
        }
        Ok(())
    }
}
