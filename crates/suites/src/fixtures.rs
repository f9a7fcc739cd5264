//! The fixtures, built into the program.

use std::path::Path;

/// By path within the folder of fixtures.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/fixtures.rs"));

pub fn names() -> impl Iterator<Item = &'static str> {
    FILES.iter().filter_map(|(path, _)| path.strip_suffix(".json"))
}

/// Writes each launch file, as `NAME.json`, and all that it names.
pub fn unpack(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder.join("expected"))?;
    FILES.iter().try_for_each(|(path, contents)| std::fs::write(folder.join(path), contents))
}
