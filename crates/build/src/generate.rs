//! The Rust file that a crate includes.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::{Artifact, Error};

const PRELUDE: &str = include_str!("prelude.rs");

/// `soft-max.ptx` gives `SOFT_MAX`.
pub(crate) fn constant_names(files: &[PathBuf]) -> Result<Vec<String>, Error> {
    let mut names: Vec<String> = Vec::new();
    for file in files {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy().to_ascii_uppercase();
        let mut name = stem.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            name.insert_str(0, "FILE_");
        }
        if let Some(earlier) = names.iter().position(|known| *known == name) {
            let (first, second) = (files[earlier].display(), file.display());
            return Err(Error::new(format!(
                "{first} and {second} would both be the constant {name}; rename one"
            )));
        }
        names.push(name);
    }
    Ok(names)
}

/// Writes the file beside `directory`. Each module has one artifact for each target, oldest first.
pub(crate) fn write<'a>(
    directory: &Path,
    modules: impl Iterator<Item = (&'a String, &'a [Artifact])>,
) -> Result<PathBuf, Error> {
    let save = |path: PathBuf, text: &str| save(&path, text.as_bytes()).map(|()| path);
    let mut code = PRELUDE.to_owned();
    for (name, artifacts) in modules {
        // The PTX for the oldest target suits the most devices.
        let ptx = save(directory.join(name.to_lowercase() + ".ptx"), &for_driver(&artifacts[0].ptx))?;
        let _ = writeln!(
            code,
            "\n/// A module of kernels.\n#[allow(dead_code)]\npub static {name}: Module = Module {{"
        );
        let _ =
            writeln!(code, "    ptx: concat!(include_str!({:?}), \"\\0\"),\n    cubins: &[", unicode(&ptx)?);
        for Artifact { target, cubin, .. } in artifacts.iter().rev() {
            let (major, _) = target.compute_capability();
            let minors: Vec<_> = (0..10).filter(|&minor| target.runs_on(major, minor)).collect();
            let _ = writeln!(
                code,
                "        Cubin {{ major: {major}, minors: &{minors:?}, bytes: &Aligned(*include_bytes!({:?})) }},",
                unicode(cubin)?
            );
        }
        code += "    ],\n};\n";
    }
    save(directory.with_added_extension("rs"), &code)
}

/// The file appears whole or not at all. `tempfile` would add seven crates to every user's first build.
pub(crate) fn save(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let draft = path.with_added_extension(format!("{}.part", std::process::id()));
    std::fs::write(&draft, bytes).and_then(|()| std::fs::rename(&draft, path)).map_err(|error| {
        let _ = std::fs::remove_file(&draft);
        Error::io("write", path, &error)
    })
}

/// The driver, unlike warpas, takes only ASCII, and only up to the first NUL.
fn for_driver(ptx: &str) -> String {
    let ptx = ptx.trim_start_matches('\u{feff}').trim_end_matches('\0');
    ptx.replace(|letter: char| !letter.is_ascii() || letter == '\0', "?")
}

fn unicode(path: &Path) -> Result<&str, Error> {
    path.to_str().ok_or_else(|| {
        Error::new(format!("Rust cannot include {}, whose path is not Unicode", path.display()))
    })
}
