//! Measures hosts with the task `monitoring::sample`.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use super::draw::draw;
use super::sample;
use super::settings::{Settings, kernel_name, why_not_process_names};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::Action;
use crate::engine::executor::limits::Limits;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::{ResultSet, TargetResult};
use crate::modules::support::input::TaskInput;
use crate::modules::support::problems;
use crate::modules::support::settings::per_host;

/// How long a host may take beyond the interval.
const GRACE: Duration = Duration::from_secs(60);

/// The names of the processes to measure, by the target's name.
type Processes = HashMap<String, Vec<String>>;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Input {
    /// The seconds between the two readings.
    interval: String,
    /// One line for each process: its name in parentheses, as `/proc/PID/stat` has it.
    names: String,
}

impl TaskInput for Input {
    const TASK: &str = "monitoring::sample";
}

/// Measures the targets, and the processes that `given` or else their data names. A host that does
/// not answer is listed under `failed`, since the others' figures matter most when one is down.
pub fn measure(
    context: &Context,
    targets: &[Target],
    seconds: f64,
    given: &Value,
) -> Result<Value> {
    if targets.is_empty() {
        return Err(Error::call("there are no targets"));
    }
    let processes = choose_processes(context, targets, given_processes(given)?)?;
    let results = take_samples(context, targets, seconds, &processes)?;

    let mut hosts = Map::new();
    let mut failures = Vec::new();
    for result in results.iter() {
        let name = result.target.to_string();
        match figures(result, &processes[&result.target.name]) {
            Ok(figures) => {
                hosts.insert(name, figures.into());
            }
            Err(error) => failures.push((name, error)),
        }
    }
    if hosts.is_empty() {
        let named = |(name, error): &(String, Error)| error.clone().within(name);
        Error::all(failures.iter().map(named))?;
    }
    let mut failed = Map::new();
    for (name, error) in failures {
        log::warn!("{name} is left out: {error}");
        failed.insert(name, error.msg.as_str().into());
    }
    Ok(map! { "_output" => draw(&hosts), "hosts" => hosts, "failed" => failed }.into())
}

/// The names in the argument `processes`: a list, or text with commas between the names.
fn given_processes(given: &Value) -> Result<Option<Vec<String>>> {
    if given.is_null() {
        return Ok(None);
    }
    let mut names = Vec::new();
    for item in given.flatten() {
        for name in item.to_string().split(',').map(str::trim) {
            if !name.is_empty() {
                names.push(name.to_owned());
            }
        }
    }
    let reasons = why_not_process_names(&names).into_iter();
    Error::all(reasons.map(|why| Error::call(format!("processes: {why}"))))?;
    Ok(Some(names))
}

/// The given names for every target, or else each target's own. Bad data fails in either case.
fn choose_processes(
    context: &Context,
    targets: &[Target],
    given: Option<Vec<String>>,
) -> Result<Processes> {
    let read = context
        .session
        .with_data(targets, |_, view| per_host::read::<Settings>(view))?;
    let mut in_data = Vec::new();
    for answer in read {
        in_data.push(match answer {
            Ok((settings, _)) => Ok(settings.processes),
            // The data needs facts that the host cannot be asked for. The host fails again when it
            // is sampled, and is listed then.
            Err(error) if problems::is_unreachable(&error) => Ok(Vec::new()),
            Err(error) => Err(error),
        });
    }
    let mut processes = Processes::new();
    for (target, own) in targets.iter().zip(problems::all(targets, in_data)?) {
        processes.insert(target.name.clone(), given.clone().unwrap_or(own));
    }
    Ok(processes)
}

fn take_samples(
    context: &Context,
    targets: &[Target],
    seconds: f64,
    processes: &Processes,
) -> Result<ResultSet> {
    let input = |target: &Target| {
        let pattern = |name: &String| format!("({})", kernel_name(name));
        let patterns: Vec<String> = processes[&target.name].iter().map(pattern).collect();
        let input = Input {
            interval: seconds.to_string(),
            names: patterns.join("\n"),
        };
        input.to_map()
    };
    let task = context.session.bundled_task(Input::TASK)?;
    let action = Action::task(&task, &input);
    let limits = Limits::within(Duration::from_secs_f64(seconds) + GRACE);
    let options = context.step_options().for_query(limits);
    let results = context.perform(&action, targets, &options);
    context.proceed()?;
    Ok(results)
}

/// One host's figures, from its answer to the task.
fn figures(result: &TargetResult, processes: &[String]) -> Result<Map> {
    if let Some(error) = result.error() {
        return Err(error);
    }
    let output = result.value.get("_output").as_str().unwrap_or_default();
    sample::rates(output, processes).ok_or_else(|| {
        Error::new(
            "monitoring/bad-sample",
            "its counters in /proc cannot be read",
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_script_reads_its_input() {
        crate::testing::scripts::assert_reads_its_input::<super::Input>();
    }
}
