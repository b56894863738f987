//! The line that says, at a terminal, how a running step stands.

use std::time::Duration;

use super::text::escape_controls;
use crate::base::text::list;
use crate::engine::executor::event::Count;
use crate::engine::inventory::Target;

/// After this many seconds, hosts are named even if none has finished.
const SLOW_SECONDS: u64 = 10;

/// The status line of a step. The figures always fit, and the title and the slow hosts share what
/// is left of `width`.
pub fn line(
    title: &str,
    running: &[Target],
    count: Count,
    elapsed: Duration,
    width: usize,
) -> String {
    let Count { all, ended, failed } = count;
    let failures = if failed > 0 {
        format!(", {failed} failed")
    } else {
        String::new()
    };
    let figures = format!(
        ": {ended}/{all} done, {} running{failures}, {} s",
        running.len(),
        elapsed.as_secs()
    );
    let are_slow = !running.is_empty() && (ended * 2 >= all || elapsed.as_secs() >= SLOW_SECONDS);
    let slow = if are_slow {
        format!("; slow: {}", list(running))
    } else {
        String::new()
    };
    let room = width.saturating_sub(figures.len() + 1);
    let for_title = room - slow.len().min(room / 2);
    let flat = |text: &str| escape_controls(text).replace(['\n', '\t'], " ");
    let whole = format!("{:.for_title$}{figures}{}", flat(title), flat(&slow));
    whole.chars().take(width.saturating_sub(1)).collect()
}
