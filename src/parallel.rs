//! The same work for many items, on several threads.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Builder;

/// The outcomes, in the order of the items. It makes do with fewer than `width` threads, and fails only with none.
pub fn map<T: Sync, U: Send + Sync>(
    items: &[T],
    width: usize,
    thread: fn() -> Builder,
    work: impl Fn(&T) -> U + Sync,
) -> std::io::Result<Vec<U>> {
    let (next, outcomes) = (AtomicUsize::new(0), Vec::from_iter(items.iter().map(|_| OnceLock::new())));
    let worker = || {
        for at in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < items.len()) {
            outcomes[at].get_or_init(|| work(&items[at]));
        }
    };
    std::thread::scope(|scope| {
        let starts = (0..width.min(items.len())).map(|_| thread().spawn_scoped(scope, worker).map(drop));
        starts.reduce(Result::or).unwrap_or(Ok(()))
    })?;
    Ok(outcomes.into_iter().filter_map(OnceLock::into_inner).collect())
}
