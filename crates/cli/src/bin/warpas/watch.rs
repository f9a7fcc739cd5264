//! What is shown while a compile runs: progress on a terminal, dumps, and the time of each pass.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::messages::Fatal;

/// A compile that is quicker than this shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
const SOURCE_EXTENSIONS: [&str; 12] =
    ["cu", "cuh", "h", "hpp", "hxx", "inl", "c", "cc", "cpp", "py", "rs", "jl"];
const LARGEST_SOURCE: u64 = 16 << 20;
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(Default)]
pub struct Watcher {
    done: AtomicUsize,
    total: AtomicUsize,
    /// In the order in which the passes first ran.
    times: Mutex<Vec<(&'static str, Duration)>>,
    failed_dump: OnceLock<Fatal>,
}

impl warpas::internal::Observer for Watcher {
    fn progress(&self, done: usize, total: usize) {
        self.done.fetch_max(done, Ordering::Relaxed);
        self.total.store(total, Ordering::Relaxed);
    }

    fn dump(&self, pass: &str, text: &str) {
        if let Err(fatal) = crate::files::print(&format!("// after {pass}\n{text}\n")) {
            self.failed_dump.get_or_init(|| fatal);
        }
    }

    /// PTX may come from anywhere, so it can only bring source code into the page.
    fn source(&self, path: &str) -> Option<String> {
        let (path, metadata) = (Path::new(path), std::fs::metadata(path).ok()?);
        let is_source = SOURCE_EXTENSIONS.contains(&path.extension()?.to_str()?);
        let bytes = (is_source && metadata.is_file() && metadata.len() <= LARGEST_SOURCE)
            .then(|| std::fs::read(path));
        Some(encoding_rs::UTF_8.decode(&bytes?.ok()?).0.into_owned())
    }

    fn timed(&self, pass: &'static str, time: Duration) {
        let Ok(mut times) = self.times.lock() else { return };
        match times.iter_mut().find(|(known, _)| *known == pass) {
            Some((_, total)) => *total += time,
            None => times.push((pass, time)),
        }
    }
}

impl Watcher {
    /// Runs `work`, with a line of progress if it is slow and someone is looking.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        if !std::io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
            return work();
        }
        let (working, finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || self.show_progress(&finished));
            let _working = working;
            work()
        })
    }

    fn show_progress(&self, finished: &mpsc::Receiver<()>) {
        let (start, mut wait) = (Instant::now(), PATIENCE);
        while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            let stage = match (self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed)) {
                (_, 0) => "reading and optimising".to_owned(),
                (done, total) => format!("{done} of {total} functions done"),
            };
            let _ = write!(
                std::io::stderr(),
                "{CLEAR_LINE}warpas: {stage}, {:.1} s",
                start.elapsed().as_secs_f32()
            );
            wait = REFRESH;
        }
        if wait == REFRESH {
            let _ = write!(std::io::stderr(), "{CLEAR_LINE}");
        }
    }

    /// Prints the times, summed over the threads, and fails if they or a dump were lost.
    pub fn finish(self) -> Result<(), Fatal> {
        let mut times = self.times.into_inner().unwrap_or_default();
        let total: Duration = times.iter().map(|(_, time)| *time).sum();
        times.extend((!times.is_empty()).then_some(("total", total)));
        for (pass, time) in times {
            let (milliseconds, share) = (time.as_secs_f64() * 1e3, time.div_duration_f64(total) * 100.0);
            writeln!(warpas_cli::stderr(), "{milliseconds:10.3} ms {share:5.1}%  {pass}")
                .map_err(|error| Fatal::unwritten("Standard error", &error))?;
        }
        self.failed_dump.into_inner().map_or(Ok(()), Err)
    }
}
