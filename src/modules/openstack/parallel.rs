//! Sends several requests at once.

use crate::base::error::{Error, INTERRUPTED, Result};
use crate::base::parallel;

/// How many requests are sent at once.
const WIDTH: usize = 8;

/// Does the work for each item, and returns the values in the order of the items. Every item is
/// tried, and each distinct failure is reported.
pub fn in_parallel<T: Sync, U: Send + Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let outcomes = parallel::map(items, WIDTH, std::thread::Builder::new, work);
    let problems: Vec<&Error> = outcomes.iter().filter_map(|it| it.as_ref().err()).collect();
    if problems.iter().any(|problem| problem.kind == INTERRUPTED) {
        return Err(Error::interrupted());
    }
    Error::among(problems.into_iter().map(Some))?;
    outcomes.into_iter().collect()
}
