//! Reading the inputs and writing the cubin.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::messages::Fatal;
use crate::signals;

/// Positions in the text are 32 bits wide. This also ends the reading of a device that never does.
const MOST_INPUT_BYTES: u64 = 1 << 31;

pub fn read_input(path: &Path) -> Result<Vec<u8>, Fatal> {
    read_limited(path).map_err(|error| {
        Fatal::new(format!("Input file '{}' could not be opened", path.display())).hint(error.to_string())
    })
}

pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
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

pub fn print(text: &str) -> Result<(), Fatal> {
    warpas_cli::stdout().put(text).map_err(|error| Fatal::unwritten("Standard output", &error))
}

/// A new file appears whole or not at all. An existing one is written in place: it may be a device, and
/// callers read the result through a handle that they opened beforehand.
pub fn write_output(path: &Path, bytes: &[u8]) -> Result<(), Fatal> {
    let name = format!("Output file '{}'", path.display());
    let unopened =
        |error: io::Error| Fatal::new(format!("{name} could not be opened")).hint(error.to_string());
    let unwritten = |error| Fatal::unwritten(&name, &error);
    match File::options().write(true).open(path) {
        Ok(mut file) => match file.metadata().map_err(unopened)? {
            old if old.is_file() => signals::held(|| replace(&mut file, old.len(), bytes)),
            // A pipe may block for ever, so an interrupt must get through.
            _ => file.write_all(bytes),
        }
        .map_err(unwritten),
        Err(error) if error.kind() == io::ErrorKind::NotFound => signals::held(|| {
            let path = end_of_links(path);
            let create = |path: &Path| File::create_new(path);
            let folder = path.parent().unwrap_or(Path::new(""));
            let mut file = tempfile::Builder::new().make_in(folder, create).map_err(unopened)?;
            file.as_file_mut().write_all(bytes).map_err(unwritten)?;
            file.persist(&path).map(drop).map_err(|failure| unwritten(failure.error))
        }),
        Err(error) => Err(unopened(error)),
    }
}

/// The file that a dangling link stands for.
fn end_of_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 64;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).last().unwrap_or_default()
}

/// Writes the part that needs new space first, so that a full disk leaves the old contents as they were. The
/// magic number goes last, so that nothing takes the remains of a killed run for a cubin.
fn replace(file: &mut File, old_length: u64, bytes: &[u8]) -> io::Result<()> {
    const MAGIC_BYTES: usize = 4;
    let (magic, rest) = bytes.split_at(MAGIC_BYTES.min(bytes.len()));
    let spoilt = [&[0; MAGIC_BYTES][..magic.len()], rest].concat();
    let (overlap, growth) = spoilt.split_at(old_length.min(bytes.len() as u64) as usize);
    file.seek(SeekFrom::Start(old_length))?;
    file.write_all(growth).inspect_err(|_| drop(file.set_len(old_length)))?;
    file.rewind()?;
    file.write_all(overlap)?;
    file.set_len(bytes.len() as u64)?;
    file.rewind()?;
    file.write_all(magic)
}
