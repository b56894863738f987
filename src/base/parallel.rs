//! The same work for many items, on several threads.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Builder;

/// The outcomes, in the order of the items. It makes do with fewer than `width` threads. If no thread
/// starts, the calling thread does the work.
pub fn map<T: Sync, U: Send + Sync>(
    items: &[T],
    width: usize,
    thread: fn() -> Builder,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let (next, outcomes) = (
        AtomicUsize::new(0),
        Vec::from_iter(items.iter().map(|_| OnceLock::new())),
    );
    let worker = || {
        for at in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|at| *at < items.len())
        {
            outcomes[at].get_or_init(|| work(&items[at]));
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
