//! Reading the inputs and writing the cubin.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::messages::Fatal;

/// Positions in the text are 32 bits wide. This also ends the reading of a device that never does.
const MOST_INPUT_BYTES: u64 = 1 << 31;

/// Bytes that are not UTF-8, as in a comment from another locale, become U+FFFD.
pub fn read_input(path: &Path) -> Result<String, Fatal> {
    let bytes = read_limited(path).map_err(|error| {
        Fatal::new(format!("Input file '{}' could not be opened", path.display())).hint(error.to_string())
    })?;
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("an input must be smaller than {MOST_INPUT_BYTES} bytes"));
    let mut bytes = Vec::new();
    if path == "-" {
        io::stdin().take(MOST_INPUT_BYTES).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        if size >= MOST_INPUT_BYTES {
            return Err(too_large());
        }
        bytes.reserve_exact(size as usize + 1);
        file.take(MOST_INPUT_BYTES).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 >= MOST_INPUT_BYTES { Err(too_large()) } else { Ok(bytes) }
}

/// Writes in place rather than renaming a temporary file over `path`: it may be a device, and callers
/// read the result through a handle that they opened beforehand.
pub fn write_output(path: &Path, bytes: &[u8]) -> Result<(), Fatal> {
    let failure = |what: &str, error: io::Error| {
        Fatal::new(format!("Output file '{}' could not be {what}", path.display())).hint(error.to_string())
    };
    let before = fs::metadata(path).ok();
    let opened = File::options().write(true).create(true).truncate(false).open(path);
    let mut file = opened.map_err(|error| failure("opened", error))?;
    let written = match &before {
        Some(metadata) if metadata.is_file() => replace(&mut file, metadata.len(), bytes),
        _ => file.write_all(bytes),
    };
    written.map_err(|error| {
        if before.is_none() {
            let _ = fs::remove_file(path);
        }
        failure("written", error)
    })
}

/// Writes the part that needs new space first, so that a full disk leaves the old contents as they were.
fn replace(file: &mut File, old_length: u64, bytes: &[u8]) -> io::Result<()> {
    let (overlap, growth) = bytes.split_at(old_length.min(bytes.len() as u64) as usize);
    file.seek(SeekFrom::Start(old_length))?;
    file.write_all(growth).inspect_err(|_| drop(file.set_len(old_length)))?;
    if !overlap.is_empty() {
        file.rewind()?;
        file.write_all(overlap)?;
        file.set_len(bytes.len() as u64)?;
    }
    Ok(())
}
