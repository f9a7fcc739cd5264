//! Runs jobs on as many threads as cargo can spare.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

#[allow(unsafe_code)]
static JOB_SERVER: LazyLock<Option<jobserver::Client>> = LazyLock::new(|| {
    // SAFETY: the descriptors that cargo names in the environment are inherited for this purpose, and the
    // client checks that they are pipes before it takes copies of them.
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
});

/// Gives each job a number of threads that it may use itself. The results are in the order of `jobs`.
pub(crate) fn map<T: Sync, R: Send>(jobs: &[T], work: impl Fn(&T, NonZeroUsize) -> R + Sync) -> Vec<R> {
    let limit = std::env::var("NUM_JOBS").ok().and_then(|text| text.parse().ok()).unwrap_or(1usize).max(1);
    // The script owns one token already; the others are held until all jobs are done.
    let tokens: Option<Vec<_>> =
        JOB_SERVER.as_ref().map(|server| (1..limit).map_while(|_| server.try_acquire().ok()?).collect());
    let threads = tokens.as_ref().map_or(limit, |tokens| 1 + tokens.len());
    let workers = threads.min(jobs.len()).max(1);
    let threads_per_job = NonZeroUsize::new(threads / workers).unwrap_or(NonZeroUsize::MIN);

    let next = AtomicUsize::new(0);
    let drain = || -> Vec<(usize, R)> {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(jobs.get(index)?, threads_per_job)))).collect()
    };
    let mut results = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..workers).map(|_| scope.spawn(drain)).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
