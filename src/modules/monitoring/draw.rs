//! Draws the hosts' figures as tables.

use crate::base::value::{Map, Value};
use crate::engine::report::text::table;

/// The width of a gauge's bar, in characters.
const BAR: usize = 10;

const HOST_HEADER: [&str; 8] = [
    "HOST",
    "CPU",
    "MEMORY",
    "LOAD",
    "READ/S",
    "WRITTEN/S",
    "RECEIVED/S",
    "SENT/S",
];
const PROCESS_HEADER: [&str; 5] = ["HOST", "PROCESS", "COUNT", "CPU", "MEMORY"];

/// A table of the hosts, and one of their processes if any were measured.
pub fn draw(hosts: &Map) -> String {
    let mut host_rows = Vec::new();
    let mut process_rows = Vec::new();
    for (host, figures) in hosts {
        host_rows.push(host_row(host, figures));
        for (name, figures) in figures.get("processes").entries() {
            process_rows.push(process_row(host, name, figures));
        }
    }
    let mut tables = vec![table(&HOST_HEADER, host_rows)];
    if !process_rows.is_empty() {
        tables.push(table(&PROCESS_HEADER, process_rows));
    }
    tables.join("\n")
}

fn host_row(host: &str, figures: &Value) -> Vec<String> {
    let figure = |name: &str| number(figures, name);
    let loads = ["load1", "load5", "load15"].map(|name| format!("{:.2}", figure(name)));
    vec![
        host.to_owned(),
        gauge(figure("cpu_percent")),
        gauge(figure("memory_percent")),
        loads.join(" "),
        size(figure("disk_read_bytes_per_second")),
        size(figure("disk_write_bytes_per_second")),
        size(figure("network_received_bytes_per_second")),
        size(figure("network_sent_bytes_per_second")),
    ]
}

fn process_row(host: &str, name: &str, figures: &Value) -> Vec<String> {
    vec![
        host.to_owned(),
        name.to_owned(),
        figures.get("count").to_string(),
        gauge(number(figures, "cpu_percent")),
        size(number(figures, "memory_bytes")),
    ]
}

fn number(figures: &Value, name: &str) -> f64 {
    figures.get(name).as_number().unwrap_or_default()
}

fn gauge(percent: f64) -> String {
    let filled = ((percent / 100.0 * BAR as f64).round() as usize).min(BAR);
    let bar = "#".repeat(filled) + ".".repeat(BAR - filled).as_str();
    format!("[{bar}] {percent:3.0}%")
}

fn size(bytes: f64) -> String {
    for (name, unit) in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)] {
        let unit = f64::from(unit);
        if bytes >= unit {
            return format!("{:.1} {name}", bytes / unit);
        }
    }
    format!("{bytes} B")
}
