//! Files that all runs of a build add to: the log, and nvcc's time trace.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use warpas::Target;

use crate::messages::Fatal;

/// Adds a line to the log, if there is one. The overlay's script writes the same form.
pub fn log(verdict: &str, target: Target) -> Result<(), Fatal> {
    let Some(path) = std::env::var_os(warpas_cli::LOG_VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let line = format!("{verdict}\t{target}\t{}\n", words.join(" ").replace(['\t', '\n'], " "));
    // One write in append mode, so that the lines of a parallel build stay whole.
    let file = File::options().append(true).create(true).open(&path);
    file.and_then(|mut file| file.write_all(line.as_bytes())).map_err(|error| {
        Fatal::unwritten(&format!("The log '{}' of {}", path.display(), warpas_cli::LOG_VARIABLE), &error)
    })
}

/// A file of events in Chrome's format, which the earlier stages of nvcc have begun.
pub struct TimeTrace {
    pub path: PathBuf,
    /// The row of the chart.
    pub process: u32,
    /// The event at whose end ours starts.
    pub after: Option<String>,
}

impl TimeTrace {
    pub fn add(&self, time: Duration) -> Result<(), Fatal> {
        edit_json(&self.path, |trace| {
            let events = trace.get_mut("traceEvents")?.as_array_mut()?;
            let earlier = events.iter().filter(|event| event["name"].as_str() == self.after.as_deref());
            let ends = earlier.filter_map(|event| event["ts"].as_u64()?.checked_add(event["dur"].as_u64()?));
            let (start, length) = (ends.max().unwrap_or(0), time.as_micros() as u64);
            events.push(
                json!({"name": "warpas", "ph": "X", "pid": self.process, "tid": 0, "ts": start, "dur": length}),
            );
            Some(())
        })
        .map_err(|error| Fatal::unwritten(&format!("The time trace '{}'", self.path.display()), &error))
    }
}

/// An absent or empty file counts as a trace with no events.
fn edit_json(path: &Path, edit: impl FnOnce(&mut Value) -> Option<()>) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    // nvcc may assemble one PTX file for several targets at once. Some file systems have no locks.
    let _ = file.lock();
    let (mut text, length) = (Vec::new(), file.metadata()?.len());
    (&file).take(length).read_to_end(&mut text)?;
    let mut trace = if text.is_empty() { json!({"traceEvents": []}) } else { serde_json::from_slice(&text)? };
    edit(&mut trace).ok_or_else(|| io::Error::other("it has no list of traceEvents"))?;
    let text = trace.to_string();
    file.rewind()?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}
