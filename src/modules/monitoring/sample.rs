//! Turns two readings of a host's counters, as the task `monitoring::sample` prints them, into rates.

use std::collections::HashMap;

use super::settings::kernel_name;
use crate::base::value::{Map, map};

/// `/proc/diskstats` counts in these, whatever the disk's own size of sector.
const SECTOR: f64 = 512.0;

/// The rest of each line that starts with this word.
fn lines<'a>(text: &'a str, source: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .filter_map(move |line| line.strip_prefix(source)?.strip_prefix(' '))
}

/// Anything else counts as 0, so that the positions hold.
fn numbers(line: &str) -> Vec<f64> {
    line.split_whitespace()
        .map(|word| {
            word.parse::<f64>()
                .ok()
                .filter(|it| it.is_finite())
                .unwrap_or(0.0)
        })
        .collect()
}

fn first(text: &str, source: &str, at: usize) -> Option<f64> {
    numbers(lines(text, source).next()?).get(at).copied()
}

/// One column of counters, by the device's name in another.
fn counters<'a>(text: &'a str, source: &'a str, name: usize, at: usize) -> HashMap<&'a str, f64> {
    let counter =
        |line: &'a str| Some((line.split_whitespace().nth(name)?, *numbers(line).get(at)?));
    lines(text, source).filter_map(counter).collect()
}

/// The CPU ticks and the resident pages of each live process of this name, by its id and its start.
fn processes(text: &str, name: &str) -> HashMap<String, (f64, f64)> {
    let process = |line: &str| {
        let (id, rest) = line.split_once(" (")?;
        let (_, rest) = rest
            .rsplit_once(") ")
            .filter(|(own, rest)| *own == name && !rest.starts_with('Z'))?;
        let fields = numbers(rest);
        Some((
            format!("{id} {}", fields.get(19)?),
            (fields[11] + fields[12], *fields.get(21)?),
        ))
    };
    lines(text, "process").filter_map(process).collect()
}

fn percent(part: f64, whole: f64) -> f64 {
    if part > 0.0 && whole > 0.0 {
        (part / whole * 1000.0).round() / 10.0
    } else {
        0.0
    }
}

/// Nothing if the text is not two whole readings.
pub fn rates(text: &str, names: &[String]) -> Option<Map> {
    let (before, after) = text.split_at(text.rfind("\nsample ")?);
    let seconds = Some(first(after, "sample", 0)? - first(before, "sample", 0)?)
        .filter(|seconds| *seconds > 0.0)?;
    let spent = |at: usize| Some(first(after, "cpu", at)? - first(before, "cpu", at)?);
    // The guests' time, in later columns, is already part of the users'.
    let (total, idle) = ((0..8).filter_map(spent).sum::<f64>(), spent(3)? + spent(4)?);
    let (memory, available) = (
        first(after, "MemTotal:", 0)?,
        first(after, "MemAvailable:", 0)?,
    );

    // Partitions, mapped devices, bridges and tunnels would count the same bytes again.
    let is_hardware = |folder: &str, name: &str| {
        lines(after, "hardware").any(|it| it == format!("/sys/{folder}/{name}/device"))
    };
    let has_card = lines(after, "hardware").any(|path| path.starts_with("/sys/class/net/"));
    let rate = |source: &str, name: usize, at: usize, unit: f64, counts: &dyn Fn(&str) -> bool| {
        let (old, new) = (
            counters(before, source, name, at),
            counters(after, source, name, at),
        );
        let grown = new
            .iter()
            .filter(|(device, _)| counts(device))
            .filter_map(|(it, count)| Some((count - old.get(it)?).max(0.0)));
        (grown.sum::<f64>() * unit / seconds).round() as u64
    };
    let disks = |at: usize| {
        rate("disk", 2, at, SECTOR, &|name| {
            is_hardware("block", &name.replace('/', "!"))
        })
    };
    let links = |at: usize| {
        rate("link", 0, at, 1.0, &|name| {
            if has_card {
                is_hardware("class/net", name)
            } else {
                name != "lo"
            }
        })
    };

    let (ticks, page) = (first(after, "units", 0)?, first(after, "units", 1)?);
    let group = |name: &String| {
        let (old, new) = (
            processes(before, kernel_name(name)),
            processes(after, kernel_name(name)),
        );
        let used = new
            .iter()
            .map(|(id, (ticks, _))| ticks - old.get(id).map_or(0.0, |it| it.0))
            .sum();
        let bytes = (new.values().map(|(_, pages)| pages).sum::<f64>() * page) as u64;
        (
            name.clone(),
            map! { "count" => new.len(), "cpu_percent" => percent(used, ticks * seconds), "memory_bytes" => bytes }
                .into(),
        )
    };
    Some(map! {
        "cpu_percent" => percent(total - idle, total).min(100.0), "memory_percent" => percent(memory - available, memory),
        "load1" => first(after, "load", 0)?, "load5" => first(after, "load", 1)?, "load15" => first(after, "load", 2)?,
        "disk_read_bytes_per_second" => disks(5), "disk_write_bytes_per_second" => disks(9),
        "network_received_bytes_per_second" => links(1), "network_sent_bytes_per_second" => links(9),
        "processes" => names.iter().map(group).collect::<Map>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::value::Value;

    fn process(id: u32, name: &str, state: char, ticks: u32, start: u32) -> String {
        format!(
            "process {id} ({name}) {state} 1 1 1 0 -1 0 0 0 0 0 {ticks} {ticks} 9 9 20 0 1 0 {start} 999 10 0\n"
        )
    }

    fn readings() -> String {
        let reading = |n: u32| {
            let disk = |name: &str| format!("disk 8 0 {name} 1 0 {} 0 1 0 {} 0\n", 4 * n, 8 * n);
            let link =
                |name: &str| format!("link  {name} {} 0 0 0 0 0 0 0 {} 0\n", 100 * n, 600 * n);
            let devices = [
                disk("sda"),
                disk("sda1"),
                disk("dm-0"),
                link("lo"),
                link("eth0"),
                link("cni0"),
            ]
            .concat();
            format!(
                "sample {}.50 1\ncpu  {} 0 {n}0 {}0 {n}0 0 0 0 {n}0 0\n{devices}",
                2 * n,
                20 * n,
                6 * n
            )
        };
        let name = "kube-controller";
        let before = [process(7, name, 'S', 100, 5), process(8, name, 'S', 900, 5)].concat();
        // 8 has ended, and another process has its id.
        let after = [
            process(7, name, 'R', 150, 5),
            process(8, name, 'S', 25, 6),
            process(9, name, 'Z', 50, 6),
        ]
        .concat();
        let rest = "load 1.5 0.25 0.1 1/9 9\nunits 100 4096\nMemTotal: 800 kB\nMemAvailable: 600 kB\n\
                    hardware /sys/block/sda/device\nhardware /sys/class/net/eth0/device\n";
        [
            reading(1),
            before,
            reading(2),
            after,
            process(10, "x) S (kube-controller", 'S', 9, 6),
            rest.into(),
        ]
        .concat()
    }

    #[test]
    fn each_byte_and_tick_counts_once() {
        let expected = r#"{"cpu_percent":30.0,"memory_percent":25.0,"load1":1.5,"load5":0.25,"load15":0.1,
            "disk_read_bytes_per_second":1024,"disk_write_bytes_per_second":2048,
            "network_received_bytes_per_second":50,"network_sent_bytes_per_second":300,"processes":{
            "kube-controller-manager":{"count":2,"cpu_percent":75.0,"memory_bytes":81920},
            "absent":{"count":0,"cpu_percent":0.0,"memory_bytes":0}}}"#;
        let found = rates(
            &readings(),
            &["kube-controller-manager".into(), "absent".into()],
        )
        .unwrap();
        assert_eq!(
            Value::from(found).to_json(),
            Value::from_json(expected).unwrap().to_json()
        );
    }

    #[test]
    fn a_reading_that_is_cut_short_gives_nothing() {
        let text = readings();
        for end in 0..text.find("MemAvailable").unwrap() {
            assert!(
                rates(&text[..end], &["kube-controller".into()]).is_none(),
                "{end}"
            );
        }
    }
}
