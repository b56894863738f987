//! Turns two readings of a host's counters into rates.
//!
//! The task `monitoring::sample` prints the readings. Each line starts with the name of its source,
//! and goes on as the kernel wrote it.

use std::collections::HashMap;

use super::settings::kernel_name;
use crate::base::value::{Map, map};

/// The bytes in a sector of `/proc/diskstats`, whatever the disk's own size of sector.
const SECTOR: f64 = 512.0;

// The columns of `/proc/stat`. The guests' time, in later columns, is already part of the users'.
const CPU_COLUMNS: usize = 8;
const CPU_IDLE: usize = 3;
const CPU_IO_WAIT: usize = 4;

// The columns of `/proc/diskstats`.
const DISK_NAME: usize = 2;
const SECTORS_READ: usize = 5;
const SECTORS_WRITTEN: usize = 9;

// The columns of `/proc/net/dev`.
const LINK_NAME: usize = 0;
const BYTES_RECEIVED: usize = 1;
const BYTES_SENT: usize = 9;

// The columns of `/proc/PID/stat`, counted from the one after the name.
const USER_TICKS: usize = 11;
const SYSTEM_TICKS: usize = 12;
const START_TIME: usize = 19;
const RESIDENT_PAGES: usize = 21;

/// A host's figures, with those of the named processes. `None` unless the text has two whole
/// readings.
pub fn rates(text: &str, names: &[String]) -> Option<Map> {
    let sample = Sample::parse(text)?;
    let after = sample.after;
    let memory = after.number("MemTotal:", 0)?;
    let available = after.number("MemAvailable:", 0)?;
    let units = Units {
        ticks_per_second: after.number("units", 0)?,
        page_bytes: after.number("units", 1)?,
    };
    let mut processes = Map::new();
    for name in names {
        processes.insert(name.clone(), sample.process_figures(name, &units).into());
    }
    Some(map! {
        "cpu_percent" => sample.cpu_percent()?,
        "memory_percent" => percent(memory - available, memory),
        "load1" => after.number("load", 0)?,
        "load5" => after.number("load", 1)?,
        "load15" => after.number("load", 2)?,
        "disk_read_bytes_per_second" => sample.disk_rate(SECTORS_READ),
        "disk_write_bytes_per_second" => sample.disk_rate(SECTORS_WRITTEN),
        "network_received_bytes_per_second" => sample.network_rate(BYTES_RECEIVED),
        "network_sent_bytes_per_second" => sample.network_rate(BYTES_SENT),
        "processes" => processes,
    })
}

struct Units {
    ticks_per_second: f64,
    page_bytes: f64,
}

struct Process {
    ticks: f64,
    pages: f64,
}

/// Two readings, and the time between them.
struct Sample<'a> {
    before: Reading<'a>,
    after: Reading<'a>,
    seconds: f64,
}

impl Sample<'_> {
    fn parse(text: &str) -> Option<Sample<'_>> {
        let (before, after) = text.split_at(text.rfind("\nsample ")?);
        let before = Reading(before);
        let after = Reading(after);
        let seconds = after.number("sample", 0)? - before.number("sample", 0)?;
        if seconds <= 0.0 {
            return None;
        }
        Some(Sample {
            before,
            after,
            seconds,
        })
    }

    fn cpu_ticks(&self, column: usize) -> Option<f64> {
        Some(self.after.number("cpu", column)? - self.before.number("cpu", column)?)
    }

    fn cpu_percent(&self) -> Option<f64> {
        let total: f64 = (0..CPU_COLUMNS).filter_map(|it| self.cpu_ticks(it)).sum();
        let idle = self.cpu_ticks(CPU_IDLE)? + self.cpu_ticks(CPU_IO_WAIT)?;
        Some(percent(total - idle, total).min(100.0))
    }

    /// Bytes a second on the physical disks. Partitions and mapped devices would count the same
    /// bytes again.
    fn disk_rate(&self, column: usize) -> u64 {
        let is_counted = |name: &str| self.after.is_hardware("block", &name.replace('/', "!"));
        let sectors = self.growth("disk", DISK_NAME, column, is_counted);
        (sectors * SECTOR / self.seconds).round() as u64
    }

    /// Bytes a second on the network cards. Bridges and tunnels would count the same bytes again.
    /// On a host with no card, every interface but the loopback counts.
    fn network_rate(&self, column: usize) -> u64 {
        let mut hardware = self.after.lines("hardware");
        let has_card = hardware.any(|path| path.starts_with("/sys/class/net/"));
        let is_counted = |name: &str| {
            if has_card {
                self.after.is_hardware("class/net", name)
            } else {
                name != "lo"
            }
        };
        let bytes = self.growth("link", LINK_NAME, column, is_counted);
        (bytes / self.seconds).round() as u64
    }

    /// How much one column has grown, summed over the counted devices that both readings have.
    fn growth(
        &self,
        source: &str,
        name_column: usize,
        column: usize,
        is_counted: impl Fn(&str) -> bool,
    ) -> f64 {
        let before = self.before.counters(source, name_column, column);
        let mut total = 0.0;
        for (device, count) in self.after.counters(source, name_column, column) {
            if is_counted(device)
                && let Some(earlier) = before.get(device)
            {
                total += (count - earlier).max(0.0);
            }
        }
        total
    }

    /// The figures of all processes of one name together.
    fn process_figures(&self, name: &str, units: &Units) -> Map {
        let before = self.before.processes(kernel_name(name));
        let after = self.after.processes(kernel_name(name));
        let mut ticks = 0.0;
        let mut pages = 0.0;
        for (id, process) in &after {
            ticks += process.ticks - before.get(id).map_or(0.0, |earlier| earlier.ticks);
            pages += process.pages;
        }
        map! {
            "count" => after.len(),
            "cpu_percent" => percent(ticks, units.ticks_per_second * self.seconds),
            "memory_bytes" => (pages * units.page_bytes) as u64,
        }
    }
}

/// The lines of one reading.
#[derive(Clone, Copy)]
struct Reading<'a>(&'a str);

impl<'a> Reading<'a> {
    /// The lines of one source, without its name.
    fn lines(self, source: &str) -> impl Iterator<Item = &'a str> {
        let lines = self.0.lines();
        lines.filter_map(move |line| line.strip_prefix(source)?.strip_prefix(' '))
    }

    /// A number in a source's first line.
    fn number(self, source: &str, column: usize) -> Option<f64> {
        numbers(self.lines(source).next()?).get(column).copied()
    }

    /// One column of a source's lines, by the name of each line's device.
    fn counters(self, source: &str, name_column: usize, column: usize) -> HashMap<&'a str, f64> {
        let mut counters = HashMap::new();
        for line in self.lines(source) {
            if let Some(device) = line.split_whitespace().nth(name_column)
                && let Some(count) = numbers(line).get(column)
            {
                counters.insert(device, *count);
            }
        }
        counters
    }

    fn is_hardware(self, folder: &str, name: &str) -> bool {
        let wanted = format!("/sys/{folder}/{name}/device");
        self.lines("hardware").any(|path| path == wanted)
    }

    /// The live processes of one name, by their id and start time. The kernel reuses ids.
    fn processes(self, name: &str) -> HashMap<String, Process> {
        let parse = |line: &str| {
            let (id, rest) = line.split_once(" (")?;
            let (own_name, columns) = rest.rsplit_once(") ")?;
            let is_zombie = columns.starts_with('Z');
            if own_name != name || is_zombie {
                return None;
            }
            let columns = numbers(columns);
            let key = format!("{id} {}", columns.get(START_TIME)?);
            let process = Process {
                ticks: columns[USER_TICKS] + columns[SYSTEM_TICKS],
                pages: *columns.get(RESIDENT_PAGES)?,
            };
            Some((key, process))
        };
        self.lines("process").filter_map(parse).collect()
    }
}

/// A line's words as numbers. Any other word counts as 0, so that the columns keep their places.
fn numbers(line: &str) -> Vec<f64> {
    let number = |word: &str| match word.parse::<f64>() {
        Ok(number) if number.is_finite() => number,
        _ => 0.0,
    };
    line.split_whitespace().map(number).collect()
}

/// Rounded to one decimal place.
fn percent(part: f64, whole: f64) -> f64 {
    if part > 0.0 && whole > 0.0 {
        (part / whole * 1000.0).round() / 10.0
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::value::Value;

    fn process(id: u32, name: &str, state: char, ticks: u32, start: u32) -> String {
        format!(
            "process {id} ({name}) {state} 1 1 1 0 -1 0 0 0 0 0 {ticks} {ticks} \
             9 9 20 0 1 0 {start} 999 10 0\n"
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
        let rest = "load 1.5 0.25 0.1 1/9 9\nunits 100 4096\n\
                    MemTotal: 800 kB\nMemAvailable: 600 kB\n\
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
        let expected = r#"{"cpu_percent":30.0,"memory_percent":25.0,
            "load1":1.5,"load5":0.25,"load15":0.1,
            "disk_read_bytes_per_second":1024,"disk_write_bytes_per_second":2048,
            "network_received_bytes_per_second":50,"network_sent_bytes_per_second":300,
            "processes":{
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
