//! The overlay's folder: where it may lie, and which of its entries are ours to change.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::toolkit::{MARKER, Toolkit};
use super::{name, note};

/// How the names of CUDA's programs start.
const CUDA_PROGRAMS: [&str; 12] = [
    "nv",
    "__nv",
    "cuda",
    "cuobjdump",
    "cu++filt",
    "crt",
    "bin2c",
    "fatbinary",
    "tileiras",
    "compute-sanitizer",
    "ncu",
    "nsys",
];

pub struct Folder {
    pub root: PathBuf,
}

impl Folder {
    /// Makes the folder and its links, or brings those of an earlier overlay up to date.
    pub fn link(directory: &Path, toolkit: &Toolkit) -> Result<Self> {
        let folder = Self { root: checked_place(directory, &toolkit.root)? };
        let (root, bin) = (&folder.root, folder.root.join("bin"));
        fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
        match Toolkit::under(root)? {
            Some(earlier) => folder.clear(&earlier, toolkit)?,
            None => ensure!(
                fs::read_dir(root)?.next().is_none(),
                "{} is neither empty nor an overlay; it was left as it is",
                root.display()
            ),
        }
        replace(&root.join(MARKER), serde_json::to_string_pretty(toolkit)?.as_bytes(), 0o666)?;
        fs::create_dir_all(&bin).with_context(|| format!("cannot create {}", bin.display()))?;
        link_entries(&toolkit.root, root, |entry| entry != "bin" && entry != "conda-meta")?;
        // conda keeps everything in one `bin`, and its python must not come first on PATH with us.
        let is_shared = toolkit.root.join("conda-meta").is_dir();
        link_entries(&toolkit.root.join("bin"), &bin, |entry| {
            let is_cuda =
                CUDA_PROGRAMS.iter().any(|start| entry.as_encoded_bytes().starts_with(start.as_bytes()));
            !name::ALL.iter().any(|ours| entry == *ours) && (is_cuda || !is_shared)
        })?;
        if let Some(nvcc) = toolkit.nvcc.as_ref().filter(|_| !folder.in_bin(name::THEIR_NVCC).is_symlink()) {
            make_link(&nvcc.program, &folder.in_bin(name::THEIR_NVCC))?;
        }
        Ok(folder)
    }

    /// Removes the links that we made and that no longer hold. Those that do stay, for a build that is running.
    fn clear(&self, earlier: &Toolkit, next: &Toolkit) -> Result<()> {
        let is_ours =
            |part: &Path| fs::read_link(self.root.join(part)).is_ok_and(|to| to == earlier.root.join(part));
        let written = name::ALL.into_iter().filter(|&name| name != name::THEIR_NVCC);
        for part in ["bin".into()].into_iter().chain(written.map(|name| Path::new("bin").join(name))) {
            let path = self.root.join(&part);
            if path.is_symlink() && (path == self.root.join("bin") || !is_ours(&part)) {
                bail!("{} is a link of yours, where the overlay needs a file; move it away", path.display());
            }
        }
        for folder in ["", "bin"].map(Path::new).into_iter().filter(|folder| self.root.join(folder).is_dir())
        {
            for entry in fs::read_dir(self.root.join(folder))? {
                let (entry, part) = entry.map(|entry| (entry.path(), folder.join(entry.file_name())))?;
                let is_stale = if entry == self.in_bin(name::THEIR_NVCC) {
                    fs::read_link(&entry).ok().as_ref() != next.nvcc.as_ref().map(|nvcc| &nvcc.program)
                } else if earlier.version == 1 {
                    // That form linked more, and kept its copy of warpas under the program's own name.
                    is_ours(&part) || (entry == self.in_bin("warpas") && !entry.is_symlink())
                } else {
                    is_ours(&part) && (earlier.root != next.root || !entry.exists())
                };
                if is_stale {
                    fs::remove_file(&entry).with_context(|| format!("cannot remove {}", entry.display()))?;
                }
            }
        }
        Ok(())
    }

    pub fn in_bin(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        replace(
            &self.in_bin(name),
            contents,
            if [name::PROFILE, name::STAMP, name::TUNING].contains(&name) { 0o666 } else { 0o777 },
        )
    }

    pub fn write_or_remove(&self, name: &str, contents: Option<impl AsRef<[u8]>>) -> Result<()> {
        match contents {
            Some(contents) => self.write(name, contents.as_ref()),
            None if self.in_bin(name).exists() => Ok(fs::remove_file(self.in_bin(name))?),
            None => Ok(()),
        }
    }
}

/// Where `directory` leads once its missing parts are made.
fn checked_place(directory: &Path, toolkit: &Path) -> Result<PathBuf> {
    let mut place = PathBuf::new();
    for part in std::path::absolute(directory)?.components() {
        if part == Component::ParentDir {
            place.pop();
        } else {
            place.push(part);
            place = place.canonicalize().unwrap_or(place);
        }
    }
    let shown = place.display();
    let is_inside =
        [toolkit.to_owned(), toolkit.join("bin").canonicalize()?].iter().any(|it| place.starts_with(it));
    ensure!(!is_inside, "the overlay must lie outside the toolkit, and {shown} does not");
    let text = place.to_str().with_context(|| format!("the path {shown} is not Unicode"))?;
    ensure!(!text.contains(':'), "the path {shown} has a ':', which would split it in PATH");
    // nvcc hands its own path to a shell, between double quotes.
    if let Some(letter) = text.chars().find(|&letter| "\"$`\\".contains(letter) || letter.is_control()) {
        bail!("the path {shown} has a {letter:?}, which nvcc would take for shell syntax");
    }
    Ok(place)
}

fn link_entries(from: &Path, into: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> Result<()> {
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let name = entry?.file_name();
        let (original, link) = (from.join(&name), into.join(&name));
        if !is_wanted(&name) || fs::read_link(&link).is_ok_and(|to| to == original) {
            continue;
        }
        if link.symlink_metadata().is_ok() {
            note(&format!("{} is yours, and stays in place of {}", link.display(), original.display()))?;
        } else {
            make_link(&original, &link)?;
        }
    }
    Ok(())
}

fn make_link(original: &Path, link: &Path) -> Result<()> {
    symlink(original, link).with_context(|| format!("cannot create {}", link.display()))
}

/// In one step, so that neither an interrupt nor a running build meets half a program.
fn replace(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    let write = || -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        let mut file =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(mode)).tempfile_in(folder)?;
        file.write_all(contents)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
