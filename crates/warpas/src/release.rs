//! The release of CUDA whose ptxas warpas stands in for.

use std::fmt;
use std::str::FromStr;

/// A release of the CUDA toolkit, from 12.0 on.
///
/// ```
/// let release: warpas::CudaRelease = "12.8.93".parse()?;
/// assert_eq!((release.number(), release.ptx_isa()), ((12, 8), (8, 7)));
/// assert!("11.8".parse::<warpas::CudaRelease>().is_err());
/// # Ok::<(), warpas::UnknownRelease>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaRelease {
    major: u32,
    minor: u32,
    build: u32,
}

impl CudaRelease {
    /// The newest that warpas knows, and the default. Parsing gives this one for any later release.
    pub const NEWEST: Self = Self { major: 13, minor: 5, build: 37 };

    /// Reads what `nvcc --version` or `ptxas --version` prints.
    ///
    /// # Errors
    ///
    /// If the text names no release, or one before 12.0.
    pub fn from_version_text(text: &str) -> Result<Self, UnknownRelease> {
        let after = text.split_once(" release ").and_then(|(_, rest)| rest.split_once(", V"));
        after.and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or(text.trim()).parse()
    }

    /// The major and minor number.
    pub fn number(self) -> (u32, u32) {
        (self.major, self.minor)
    }

    /// The major and minor number of the newest PTX ISA that its ptxas takes.
    pub fn ptx_isa(self) -> (u32, u32) {
        match self.number() {
            (12, minor @ ..=5) => (8, minor),
            (12, minor) => (8, minor - 1),
            (_, minor) => (9, minor),
        }
    }
}

/// As `13.5.37`.
impl fmt::Display for CudaRelease {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}.{}", self.major, self.minor, self.build)
    }
}

/// From `12.8` or `12.8.93`.
impl FromStr for CudaRelease {
    type Err = UnknownRelease;

    fn from_str(text: &str) -> Result<Self, UnknownRelease> {
        let numbers: Option<Vec<u32>> = text.split('.').map(|number| number.parse().ok()).collect();
        let release = match numbers.as_deref() {
            Some(&[major @ (12..), minor @ ..=9]) => Self { major, minor, build: 0 },
            Some(&[major @ (12..), minor @ ..=9, build]) => Self { major, minor, build },
            _ => return Err(UnknownRelease(text.into())),
        };
        Ok(if release.number() > Self::NEWEST.number() { Self::NEWEST } else { release })
    }
}

/// The error of parsing a [`CudaRelease`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a release of CUDA from 12.0 on")]
pub struct UnknownRelease(String);
