//! The same work for many items, on several threads.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Builder;

/// Runs `work` for each item on up to `width` threads, and returns the outcomes in the order of
/// the items. If no thread starts, the calling thread does the work.
pub fn map<T: Sync, U: Send + Sync>(
    items: &[T],
    width: usize,
    thread: fn() -> Builder,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let outcomes: Vec<OnceLock<U>> = items.iter().map(|_| OnceLock::new()).collect();
    let worker = || {
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(at) else { break };
            outcomes[at].get_or_init(|| work(item));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..width.min(items.len()) {
            if thread().spawn_scoped(scope, worker).is_err() {
                break;
            }
        }
    });
    worker();
    outcomes
        .into_iter()
        .filter_map(OnceLock::into_inner)
        .collect()
}
