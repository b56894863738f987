//! Decides from the workers' readings how many workers there should be.

use serde::Deserialize;

use super::errors;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

/// The parameters of the plan `openstack::scale`.
#[derive(Deserialize)]
pub struct Policy {
    metric: String,
    above: Option<f64>,
    below: Option<f64>,
    step: usize,
    min_workers: usize,
    max_workers: usize,
    cooldown_time: usize,
}

/// How many workers there should be, and why.
pub struct Verdict {
    pub workers: usize,
    pub reason: String,
}

impl Policy {
    pub fn read(parameters: &Value) -> Result<Policy> {
        let policy: Policy = parameters.decode().map_err(Error::call)?;
        let mut problems = Vec::new();
        match (policy.below, policy.above) {
            (None, None) => problems.push("a metric needs a threshold: give above, below or both"),
            (Some(low), Some(high)) if low >= high => {
                problems.push("below should be less than above");
            }
            _ => {}
        }
        if policy.min_workers > policy.max_workers {
            problems.push("min_workers should not be more than max_workers");
        }
        Error::all(problems.into_iter().map(Error::call))?;
        Ok(policy)
    }

    /// The seconds of the cool-down that are left, given the time of the last scaling.
    pub fn cooldown_left(&self, scaled: Option<usize>, now: usize) -> usize {
        match scaled {
            Some(then) => self.cooldown_time.saturating_sub(now.saturating_sub(then)),
            None => 0,
        }
    }

    /// The metric's mean over the workers, in the readings of `monitoring::top`. `None` if there is
    /// no worker. Every worker must have the metric, since the mean of only some would mislead.
    pub fn mean(&self, readings: &Value, workers: &[String]) -> Result<Option<f64>> {
        if workers.is_empty() {
            return Ok(None);
        }
        let mut sum = 0.0;
        for name in workers {
            sum += self.reading(name, readings.get("hosts").get(name))?;
        }
        Ok(Some(sum / workers.len() as f64))
    }

    /// The metric's value among one host's figures.
    fn reading(&self, host: &str, figures: &Value) -> Result<f64> {
        let metric = &self.metric;
        // The field follows the last dot, because a process's name may have dots of its own.
        let value = if let Some(rest) = metric.strip_prefix("processes.")
            && let Some((process, field)) = rest.rsplit_once('.')
        {
            figures.get("processes").get(process).get(field)
        } else {
            figures.get(metric)
        };
        if let Some(number) = value.as_number() {
            return Ok(number);
        }
        let why = format!("{host} has no reading of '{metric}'");
        let mut problem = Error::new(errors::NO_METRIC, why);
        let known = metric_names(figures);
        if !known.is_empty() {
            problem = problem.hint(format!("it has {}", known.join(", ")));
            problem = problem.suggest(metric, known);
        }
        Err(problem)
    }

    /// Decides on a number of workers, given the metric's mean and the `count` that there are.
    pub fn judge(&self, mean: Option<f64>, count: usize) -> Verdict {
        let verdict = |workers: usize, reason: String| Verdict { workers, reason };
        let min = self.min_workers;
        let max = self.max_workers;
        let mean = match mean {
            Some(mean) if count >= min => mean,
            _ => return verdict(count.max(min), format!("min_workers is {min}")),
        };
        let reading = format!("{} averages {mean:.2}", self.metric);
        if let Some(high) = self.above
            && mean > high
        {
            let reason = format!("{reading}, above {high}");
            if count >= max {
                return verdict(count, format!("{reason}, but max_workers is {max}"));
            }
            return verdict(count.saturating_add(self.step).min(max), reason);
        }
        if let Some(low) = self.below
            && mean < low
        {
            let reason = format!("{reading}, below {low}");
            if count == min {
                return verdict(count, format!("{reason}, but min_workers is {min}"));
            }
            return verdict(count.saturating_sub(self.step).max(min), reason);
        }
        verdict(count, format!("{reading}, which is within the thresholds"))
    }
}

/// The names of all the metrics among one host's figures.
fn metric_names(figures: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for (name, value) in figures.entries() {
        if value.as_number().is_some() {
            names.push(name.clone());
        }
    }
    for (process, fields) in figures.get("processes").entries() {
        for (field, _) in fields.entries() {
            names.push(format!("processes.{process}.{field}"));
        }
    }
    names
}
