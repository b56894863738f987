//! Where a run's time went: a bar for each step.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::text::{BOLD, escape_controls, paint};
use crate::base::mutex::Locked;
use crate::engine::inventory::Target;

/// The columns of a title, of the bars and of a host's name. With the figures they make 80.
const TITLE: usize = 28;
const BARS: usize = 20;
const HOST: usize = 15;

pub struct Timings {
    began: Instant,
    spans: Mutex<Vec<Span>>,
}

/// One step. Its times are in seconds, and count from the start of the run.
struct Span {
    title: String,
    from: f64,
    to: f64,
    slowest: (String, f64),
}

impl Timings {
    pub fn start() -> Timings {
        Timings {
            began: Instant::now(),
            spans: Mutex::default(),
        }
    }

    /// Adds a step that has just ended.
    pub fn add(&self, title: &str, started: Instant, (target, took): (&Target, Duration)) {
        let from = (started - self.began).as_secs_f64();
        let to = self.began.elapsed().as_secs_f64();
        let title = title.strip_prefix("task ").unwrap_or(title).to_owned();
        self.spans.locked().push(Span {
            title,
            from,
            to,
            slowest: (target.to_string(), took.as_secs_f64()),
        });
    }

    pub fn draw(&self) -> String {
        draw(&mut self.spans.locked(), self.began.elapsed().as_secs_f64())
    }
}

/// Draws a row for each step. A bar stands where its step ran, so steps that overlapped show as
/// such.
fn draw(spans: &mut [Span], total: f64) -> String {
    spans.sort_by(|a, b| a.from.total_cmp(&b.from));
    let heading = format!(
        "{:TITLE$} {total:6.2}s {:BARS$} Slowest host",
        "Timings", ""
    );
    let mut text = paint(BOLD, &heading) + "\n";
    let column = |time: f64| (time / total * BARS as f64).round() as usize;
    for span in spans.iter() {
        let Span {
            title, from, to, ..
        } = span;
        let (host, took) = &span.slowest;
        let start = column(*from).min(BARS - 1);
        let bar = format!(
            "{}{}",
            "·".repeat(start),
            "█".repeat(column(*to).saturating_sub(start).max(1))
        );
        let title = escape_controls(title);
        let host = escape_controls(host);
        text += &format!(
            "{title:TITLE$.TITLE$} {:6.2}s {bar:·<BARS$} {host:.HOST$} {took:.1}s\n",
            to - from
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::Span;

    #[test]
    fn bars_stand_where_their_steps_ran() {
        let span = |title: &str, from, to| Span {
            title: title.into(),
            from,
            to,
            slowest: ("web1".into(), 1.0),
        };
        let drawn = super::draw(
            &mut [
                span("late", 9.99, 10.0),
                span("first", 0.0, 5.0),
                span("beside", 2.5, 7.5),
            ],
            10.0,
        );
        let rows: Vec<String> = drawn
            .lines()
            .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        assert_eq!(rows[1], "first 5.00s ██████████·········· web1 1.0s");
        assert_eq!(rows[2], "beside 5.00s ·····██████████····· web1 1.0s");
        assert_eq!(rows[3], "late 0.01s ···················█ web1 1.0s");
    }
}
