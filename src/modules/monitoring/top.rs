//! Measures hosts, and draws the result.

use std::collections::HashMap;
use std::time::Duration;

use super::sample;
use super::settings::{Settings, kernel_name, process_flaws};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::Action;
use crate::engine::executor::limits::Limits;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::report::text::table;
use crate::modules::support;

/// How long a host may take beyond the interval.
const GRACE: Duration = Duration::from_secs(60);
const BAR: usize = 10;

/// A host that does not answer is listed under `failed`: the others' figures matter most when one is down.
pub fn measure(
    context: &Context,
    targets: &[Target],
    seconds: f64,
    given: &Value,
) -> Result<Value> {
    if targets.is_empty() {
        return Err(Error::call("there are no targets"));
    }
    let split = |names: &Value| {
        names
            .to_string()
            .split(',')
            .map(|name| name.trim().to_owned())
            .collect::<Vec<_>>()
    };
    let given: Option<Vec<String>> = (!given.is_null()).then(|| {
        given
            .flatten()
            .iter()
            .flat_map(split)
            .filter(|name| !name.is_empty())
            .collect()
    });
    let flaws = process_flaws(given.as_deref().unwrap_or_default());
    Error::all(
        flaws
            .into_iter()
            .map(|why| Error::call(format!("processes: {why}"))),
    )?;

    let read = context.session.with_data(targets, |_, view| {
        support::settings::reader::read::<Settings>(view)
    })?;
    // One that could not be asked for the facts that its data needs fails again below, and is listed.
    let names = read.into_iter().map(|answer| match answer {
        Err(error) if !support::problems::is_unreachable(&error) => Err(error),
        answer => Ok(given
            .clone()
            .or(answer.ok().map(|(settings, _)| settings.processes))
            .unwrap_or_default()),
    });
    let names: HashMap<&String, Vec<String>> = targets
        .iter()
        .map(|target| &target.name)
        .zip(support::problems::all(targets, names.collect())?)
        .collect();

    let input = |target: &Target| {
        let patterns: Vec<String> = names[&target.name]
            .iter()
            .map(|name| format!("({})", kernel_name(name)))
            .collect();
        map! { "interval" => seconds.to_string(), "names" => patterns.join("\n") }
    };
    let task = context.session.bundled_task("monitoring::sample")?;
    let action = Action::task(&task, &input);
    let limits = Limits::within(Duration::from_secs_f64(seconds) + GRACE);
    let options = context.step_options().for_query(limits);
    let results = context.perform(&action, targets, &options);
    context.proceed()?;

    let (mut hosts, mut problems) = (Map::new(), Vec::new());
    for result in results.iter() {
        let rates = sample::rates(
            result.value.get("_output").as_str().unwrap_or_default(),
            &names[&result.target.name],
        );
        let unreadable = || {
            Error::new(
                "monitoring/bad-sample",
                "its counters in /proc cannot be read",
            )
        };
        match result
            .error()
            .map_or_else(|| rates.ok_or_else(unreadable), Err)
        {
            Ok(rates) => drop(hosts.insert(result.target.to_string(), rates.into())),
            Err(error) => problems.push((result.target.to_string(), error)),
        }
    }
    Error::all(
        problems
            .iter()
            .filter(|_| hosts.is_empty())
            .map(|(name, error)| error.clone().within(name)),
    )?;
    problems
        .iter()
        .for_each(|(name, error)| log::warn!("{name} is left out: {error}"));
    let failed: Map = problems
        .into_iter()
        .map(|(name, error)| (name, error.msg.as_str().into()))
        .collect();
    Ok(map! { "_output" => draw(&hosts), "hosts" => hosts, "failed" => failed }.into())
}

fn number(figures: &Value, name: &str) -> f64 {
    figures.get(name).as_number().unwrap_or_default()
}

fn gauge(percent: f64) -> String {
    let full = ((percent / 100.0 * BAR as f64).round() as usize).min(BAR);
    format!(
        "[{}{}] {percent:3.0}%",
        "#".repeat(full),
        ".".repeat(BAR - full)
    )
}

fn size(bytes: f64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    let unit = units
        .into_iter()
        .find(|(_, size)| bytes >= f64::from(*size));
    unit.map_or(format!("{bytes} B"), |(name, size)| {
        format!("{:.1} {name}", bytes / f64::from(size))
    })
}

fn draw(hosts: &Map) -> String {
    let host = |(name, figures): (&String, &Value)| {
        let loads = ["load1", "load5", "load15"]
            .map(|load| format!("{:.2}", number(figures, load)))
            .join(" ");
        let gauges = ["cpu_percent", "memory_percent"].map(|it| gauge(number(figures, it)));
        let rates = [
            "disk_read",
            "disk_write",
            "network_received",
            "network_sent",
        ]
        .map(|it| size(number(figures, &format!("{it}_bytes_per_second"))));
        [name.clone()]
            .into_iter()
            .chain(gauges)
            .chain([loads])
            .chain(rates)
            .collect()
    };
    let mut processes = Vec::new();
    for (host, figures) in hosts {
        processes.extend(figures.get("processes").entries().map(|(name, it)| {
            let (cpu, memory) = (
                gauge(number(it, "cpu_percent")),
                size(number(it, "memory_bytes")),
            );
            vec![
                host.clone(),
                name.clone(),
                it.get("count").to_string(),
                cpu,
                memory,
            ]
        }));
    }
    let header = [
        "HOST",
        "CPU",
        "MEMORY",
        "LOAD",
        "READ/S",
        "WRITTEN/S",
        "RECEIVED/S",
        "SENT/S",
    ];
    let second = (!processes.is_empty())
        .then(|| table(&["HOST", "PROCESS", "COUNT", "CPU", "MEMORY"], processes));
    [table(&header, hosts.iter().map(host))]
        .into_iter()
        .chain(second)
        .collect::<Vec<_>>()
        .join("\n")
}
