//! Spreads functions over threads. Results come back in the order of the input, whatever the thread count.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use rayon::iter::{ParallelBridge, ParallelIterator};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// A thread is worth starting for about this many instructions.
const INSTRUCTIONS_PER_THREAD: usize = 1_000;
const STACK_BYTES: usize = 8 << 20;

/// Has a pool of its own, so that the library keeps no global state and obeys the caller's limit.
pub(crate) struct Workers(Option<ThreadPool>);

impl Workers {
    /// Starts no more threads than functions of these sizes can keep busy, and none for one function.
    pub fn new(limit: Option<NonZeroUsize>, sizes: impl Iterator<Item = usize> + Clone) -> Self {
        let (total, largest) = (sizes.clone().sum::<usize>(), sizes.max().unwrap_or(0));
        let useful = total.div_ceil(largest.max(1)).min(1 + (total - largest) / INSTRUCTIONS_PER_THREAD);
        let available = || limit.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
        let threads = if useful > 1 { useful.min(available()) } else { 1 };
        // Where no thread can be started, the caller's does all the work.
        let start = || ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build().ok();
        Self((threads > 1).then(start).flatten())
    }

    /// Starts on the largest items, so that none of them is left to run alone at the end.
    pub fn map<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        size: impl Fn(&T) -> usize,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let Some(pool) = self.0.as_ref().filter(|_| items.len() > 1) else {
            return items.into_iter().map(work).collect();
        };
        let mut items: Vec<_> = items.into_iter().enumerate().collect();
        items.sort_by_key(|(_, item)| Reverse(size(item)));
        let mut results: Vec<_> = pool
            .install(|| items.into_iter().par_bridge().map(|(index, item)| (index, work(item))).collect());
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
