//! A step's limits: its timeout, how many targets run at once, and how many may fail.

use std::str::FromStr;
use std::time::Duration;

/// A number of targets, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    /// The number of targets out of `total`. A percentage is rounded down.
    pub fn of(self, total: usize) -> usize {
        match self {
            Amount::Count(count) => count,
            Amount::Percent(percent) => total * percent / 100,
        }
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Amount, String> {
        let amount = match text.strip_suffix('%') {
            Some(digits) => match digits.parse() {
                Ok(percent @ 0..=100) => Some(Amount::Percent(percent)),
                _ => None,
            },
            None => text.parse().ok().map(Amount::Count),
        };
        amount
            .ok_or_else(|| format!("'{text}' is neither a count such as 5 nor a share such as 25%"))
    }
}

/// Parses the size of a batch. Zero is refused, because such a step would never finish.
pub fn batch_size(text: &str) -> Result<Amount, String> {
    let amount: Amount = text.parse()?;
    if amount.of(100) == 0 {
        return Err("a batch cannot be empty".into());
    }
    Ok(amount)
}

#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// How long each target may take, counted from when it is connected.
    pub timeout: Option<Duration>,
    pub concurrency: Option<usize>,
    /// Each batch ends before the next begins.
    pub batch: Option<Amount>,
    /// No further target starts once more than this many have failed. With batches, the default is
    /// zero.
    pub max_failures: Option<Amount>,
}

impl Limits {
    pub fn within(timeout: Duration) -> Limits {
        Limits {
            timeout: Some(timeout),
            ..Limits::default()
        }
    }

    pub fn or(self, other: Limits) -> Limits {
        Limits {
            timeout: self.timeout.or(other.timeout),
            concurrency: self.concurrency.or(other.concurrency),
            batch: self.batch.or(other.batch),
            max_failures: self.max_failures.or(other.max_failures),
        }
    }
}

pub fn seconds(number: f64) -> Result<Duration, String> {
    const YEAR: f64 = 365.0 * 86400.0;
    match Duration::try_from_secs_f64(number) {
        Ok(duration) if number <= YEAR => Ok(duration),
        _ => Err(format!(
            "{number} is not a number of seconds from 0 to a year"
        )),
    }
}
