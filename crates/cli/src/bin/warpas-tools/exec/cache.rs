//! Cubins on disk, each under the digest of all that it depends on.
//!
//! Any number of processes may share the folder without locks: an entry appears whole, by a rename, and starts with
//! the digest of its cubin, so a damaged one counts as absent. A cache that cannot be written only costs time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

/// The number is the version of the format.
const FOLDER: &str = "warpas/cubins-1";
const DIGEST_LETTERS: usize = 64;
/// The folder is measured at the first write, and again whenever this part of the limit has been written.
const TRIM_EVERY: u64 = 16;

pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
    written: AtomicU64,
}

/// In hexadecimal.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let add =
        |sum: Sha256, part: &[u8]| sum.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    format!("{:x}", parts.into_iter().fold(Sha256::new(), add).finalize())
}

pub fn user_caches() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

impl Cache {
    pub fn open(limit: u64) -> Self {
        let folder = user_caches().filter(|_| limit > 0).map(|caches| caches.join(FOLDER));
        Self { folder, limit, written: 0.into() }
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.folder.as_ref()?.join(key);
        let entry = fs::read(&path).ok()?;
        let (sum, cubin) = entry.split_at_checked(DIGEST_LETTERS)?;
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        (sum == digest([cubin]).as_bytes()).then(|| cubin.into())
    }

    pub fn put(&self, key: &str, cubin: &[u8]) {
        let Some(folder) = &self.folder else { return };
        let write = || -> io::Result<()> {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&[digest([cubin]).as_bytes(), cubin].concat())?;
            file.persist(folder.join(key))?;
            let (step, size) = ((self.limit / TRIM_EVERY).max(1), cubin.len() as u64);
            let before = self.written.fetch_add(size, Ordering::Relaxed);
            if before == 0 || before / step != (before + size) / step {
                trim(folder, self.limit - step)?;
            }
            Ok(())
        };
        let _ = write();
    }
}

/// Removes the entries that were used longest ago.
fn trim(folder: &Path, limit: u64) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let (entry, metadata) =
            entry.and_then(|entry| entry.metadata().map(|metadata| (entry, metadata))).ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut entries: Vec<_> = folder.read_dir()?.filter_map(describe).collect();
    entries.sort();
    let mut kept = 0;
    for (_, size, path) in entries.into_iter().rev() {
        kept += size;
        if kept > limit {
            // Another process may have been quicker.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
