//! Decides from the workers' readings how many of them there should be.

use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::value::Value;

/// The key of the tag that says when the cluster was last scaled.
pub const SCALED: &str = "scaled";

/// Seconds since 1970.
pub fn now() -> usize {
    time::OffsetDateTime::now_utc()
        .unix_timestamp()
        .try_into()
        .unwrap_or(0)
}

/// The parameters of the plan `openstack::scale`.
#[derive(Deserialize)]
pub struct Policy {
    pub metric: String,
    above: Option<f64>,
    below: Option<f64>,
    step: usize,
    min_workers: usize,
    max_workers: usize,
    cooldown_time: usize,
}

impl Policy {
    pub fn read(parameters: &Value) -> Result<Policy> {
        let policy: Policy = parameters.decode().map_err(Error::call)?;
        let flaws = [
            (
                policy.above.or(policy.below).is_none(),
                "a metric needs a threshold: give above, below or both",
            ),
            (
                policy
                    .below
                    .zip(policy.above)
                    .is_some_and(|(low, high)| low >= high),
                "below should be less than above",
            ),
            (
                policy.min_workers > policy.max_workers,
                "min_workers should not be more than max_workers",
            ),
        ];
        Error::all(
            flaws
                .into_iter()
                .filter(|(found, _)| *found)
                .map(|(_, why)| Error::call(why)),
        )
        .map(|()| policy)
    }

    /// The seconds of the cool-down that are left.
    pub fn cooling(&self, scaled: Option<usize>, now: usize) -> usize {
        scaled.map_or(0, |then| {
            self.cooldown_time.saturating_sub(now.saturating_sub(then))
        })
    }

    /// The metric's mean over the hosts of `monitoring::top`. Each must have it: a part would mislead.
    pub fn mean(&self, readings: &Value, workers: &[String]) -> Result<Option<f64>> {
        let reading = |name: &String| {
            let host = readings.get("hosts").get(name);
            // A process's name may hold dots of its own.
            let process = self
                .metric
                .strip_prefix("processes.")
                .and_then(|rest| rest.rsplit_once('.'));
            let value = process.map_or(host.get(&self.metric), |(name, field)| {
                host.get("processes").get(name).get(field)
            });
            value.as_number().ok_or_else(|| {
                let known = metrics(host);
                let problem = Error::new(
                    "openstack/no-metric",
                    format!("{name} has no reading of '{}'", self.metric),
                );
                if known.is_empty() {
                    problem
                } else {
                    problem
                        .hint(format!("it has {}", known.join(", ")))
                        .suggest(&self.metric, known)
                }
            })
        };
        let sum = workers.iter().map(reading).sum::<Result<f64>>()?;
        Ok((!workers.is_empty()).then(|| sum / workers.len() as f64))
    }

    /// How many workers there should be, and why.
    pub fn judge(&self, mean: Option<f64>, count: usize) -> (usize, String) {
        let Some(mean) = mean.filter(|_| count >= self.min_workers) else {
            return (
                count.max(self.min_workers),
                format!("min_workers is {}", self.min_workers),
            );
        };
        let reading = format!("{} averages {mean:.2}", self.metric);
        match (
            self.above.filter(|high| mean > *high),
            self.below.filter(|low| mean < *low),
        ) {
            (Some(high), _) if count >= self.max_workers => (
                count,
                format!(
                    "{reading}, above {high}, but max_workers is {}",
                    self.max_workers
                ),
            ),
            (Some(high), _) => (
                count.saturating_add(self.step).min(self.max_workers),
                format!("{reading}, above {high}"),
            ),
            (_, Some(low)) if count == self.min_workers => (
                count,
                format!(
                    "{reading}, below {low}, but min_workers is {}",
                    self.min_workers
                ),
            ),
            (_, Some(low)) => (
                count.saturating_sub(self.step).max(self.min_workers),
                format!("{reading}, below {low}"),
            ),
            _ => (count, format!("{reading}, which is within the thresholds")),
        }
    }
}

fn metrics(host: &Value) -> Vec<String> {
    let own = host
        .entries()
        .filter(|(_, value)| value.as_number().is_some())
        .map(|(name, _)| name.clone());
    let processes = host.get("processes").entries();
    own.chain(processes.flat_map(|(name, it)| {
        it.entries()
            .map(move |(field, _)| format!("processes.{name}.{field}"))
    }))
    .collect()
}
