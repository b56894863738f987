//! The record of each run, and `history show`. A record is the run's events, one line of JSON each.

use std::fs::File;
use std::io::BufWriter;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Instant;

use indexmap::IndexMap;

use super::Ending;
use super::app::App;
use super::grammar::{self, Command, Run};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::random;
use crate::base::text::list;
use crate::base::user;
use crate::base::value::{Map, Value, map};
use crate::engine::executor::StepOptions;
use crate::engine::report::text::{escape_controls, table};

const FORMAT: i128 = 1;
/// Older records are deleted.
const KEPT: usize = 200;

impl App {
    /// Where this machine keeps what it makes for the project. Git ignores it.
    pub fn own_folder(&self) -> Result<PathBuf> {
        let (folder, ignore) = (
            self.project.root.join(".keelbolt"),
            self.project.root.join(".keelbolt/.gitignore"),
        );
        if ignore.exists() {
            Ok(folder)
        } else {
            files::write(&ignore, b"*\n", 0o644).map(|()| folder)
        }
    }

    fn records(&self) -> PathBuf {
        if self.is_in_project() {
            self.project.root.join(".keelbolt/runs")
        } else {
            files::home().join(".local/state/keelbolt/runs")
        }
    }

    /// Nothing for a command that runs nothing on hosts. A record that cannot be kept stops no run.
    pub fn begin_record(&self, command: &Command) -> Option<Instant> {
        let (action, object, words): (_, _, &[String]) = match command {
            Command::Run(Run::Command { command }) => ("command", command, &[]),
            Command::Run(Run::Script { script, .. }) => ("script", script, &[]),
            Command::Run(Run::Task(call)) => ("task", &call.name, &call.parameters),
            Command::Run(Run::Plan(call)) => ("plan", &call.name, &call.parameters),
            Command::File(grammar::File::Upload { source, .. }) => ("upload", source, &[]),
            Command::File(grammar::File::Download { source, .. }) => ("download", source, &[]),
            _ => return None,
        };
        let (now, journal) = (time::OffsetDateTime::now_utc(), &self.reporter.journal);
        let time = user::timestamp(now);
        let digits: String = time
            .chars()
            .filter(|c| c.is_ascii_digit() || *c == 'T')
            .collect();
        let id = format!("{digits}-{:03}{}", now.millisecond(), random::hex::<1>());
        if self.project.setting("save-history").as_bool() != Some(false) {
            match self.open_record(&id) {
                Ok(file) => *journal.record.locked() = Some(BufWriter::new(file)),
                Err(error) => log::warn!("this run is not recorded: {error}"),
            }
        }
        let names: Value = words
            .iter()
            .filter_map(|word| Some(word.split_once('=')?.0))
            .collect();
        // The data has not been read yet, so the secrets that a command's own text may quote are not known.
        let what = if action == "command" {
            action.into()
        } else {
            StepOptions::default().title_of((action, object))
        };
        let opening = map! {
            "format" => Value::Int(FORMAT), "id" => id, "time" => time, "user" => user::name(), "machine" => user::machine(),
            "project" => self.project.root.as_path(), "run" => what, "parameters" => names, "noop" => self.flags.run.noop,
        };
        journal.note("run_started", opening, Map::new());
        Some(Instant::now())
    }

    fn open_record(&self, id: &str) -> Result<File> {
        if self.is_in_project() {
            self.own_folder()?;
        }
        let (folder, names) = (self.records(), self.record_ids());
        for old in &names[..names.len().saturating_sub(KEPT - 1)] {
            let _ = std::fs::remove_file(folder.join(format!("{old}.jsonl")));
        }
        let create = || {
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(folder.join(format!("{id}.jsonl")))
        };
        std::fs::create_dir_all(&folder)
            .and_then(|()| create())
            .map_err(|error| Error::file(&folder, error))
    }

    pub fn end_record(&self, started: Instant, status: u8) {
        let closing =
            map! { "exit_code" => u16::from(status), "seconds" => started.elapsed().as_secs_f64() };
        self.reporter.journal.note("run_ended", closing, Map::new());
    }

    /// Oldest first.
    fn record_ids(&self) -> Vec<String> {
        files::children(&self.records())
            .iter()
            .filter_map(|name| name.strip_suffix(".jsonl"))
            .map(str::to_owned)
            .collect()
    }

    /// A run that was killed may have left half a line.
    fn read_record(&self, id: &str) -> Result<Vec<Value>> {
        let path = self.records().join(format!("{id}.jsonl"));
        let events: Vec<Value> = files::read_text(&path)?
            .lines()
            .map_while(|line| Value::from_json(line).ok())
            .collect();
        match events
            .first()
            .and_then(|first| first.get("format").as_int())
        {
            Some(FORMAT) => Ok(events),
            Some(other) => Err(Error::file(
                path,
                format!("it is in format {other}, which a newer keelbolt wrote"),
            )),
            None => Err(Error::file(path, "it is not the record of a run")),
        }
    }

    pub fn show_history(&self, id: Option<&str>) -> Result<Ending> {
        let ids = self.record_ids();
        let Some(id) = id else {
            let read = |id: &String| {
                self.read_record(id)
                    .inspect_err(|error| log::warn!("{error}"))
                    .ok()
            };
            let runs: Vec<Value> = ids
                .iter()
                .filter_map(read)
                .map(|events| summary(&events))
                .collect();
            let row = |run: &Value| {
                let title = format!(
                    "{:.40}{}",
                    run.get("run").to_string(),
                    if run.get("noop").is_true() {
                        " (no-op)"
                    } else {
                        ""
                    }
                );
                vec![
                    run.get("id").to_string(),
                    run.get("user").to_string(),
                    run.get("status").to_string(),
                    title,
                ]
            };
            self.print(map! { "runs" => runs.clone() }, |_| {
                table(&["ID", "USER", "STATUS", "RUN"], runs.iter().map(row))
            });
            return Ok(Ending::Success);
        };
        let unknown = || {
            Error::usage(format!("no run is recorded as '{id}'"))
                .hint("`keelbolt history show` lists them")
        };
        let found = if id == "last" {
            ids.last()
        } else {
            ids.iter().find(|known| *known == id)
        };
        let events = self.read_record(found.ok_or_else(|| unknown().suggest(id, &ids))?)?;
        self.print(
            map! { "run" => summary(&events), "events" => events.clone() },
            |_| describe(&events),
        );
        Ok(Ending::Success)
    }
}

fn summary(events: &[Value]) -> Value {
    let last = events
        .last()
        .filter(|last| last.get("event").as_str() == Some("run_ended"))
        .cloned()
        .unwrap_or_default();
    let status = match last.get("exit_code").as_int() {
        Some(0 | 2) => "succeeded",
        Some(130) => "interrupted",
        Some(_) => "failed",
        None => "unfinished",
    };
    let mut run: Map = events
        .iter()
        .take(1)
        .chain([&last])
        .flat_map(Value::entries)
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect();
    run.shift_remove("event");
    if let Some(step) = events
        .iter()
        .find(|event| !event.get("step").is_null())
        .filter(|_| run["run"] == "command".into())
    {
        run.insert("run".into(), step.get("step").clone());
    }
    run.insert("status".into(), status.into());
    run.into()
}

fn describe(events: &[Value]) -> String {
    let run = summary(events);
    let field = |name: &str| run.get(name).to_string();
    let took = run
        .get("seconds")
        .as_number()
        .map(|seconds| format!(" in {seconds:.1} s"))
        .unwrap_or_default();
    let mode = if run.get("noop").is_true() {
        " (no-op)"
    } else {
        ""
    };
    let mut text = format!("{}{mode}: {}{took}\n", field("run"), field("status"));
    text += &format!(
        "Run by {} on {} at {}, in {}\n",
        field("user"),
        field("machine"),
        field("time"),
        field("project")
    );
    let mut steps: IndexMap<String, IndexMap<String, Vec<&Value>>> = IndexMap::new();
    for event in events
        .iter()
        .filter(|event| event.get("event").as_str() == Some("target_finished"))
    {
        let cause = event
            .get("error")
            .get("msg")
            .as_str()
            .map(|msg| format!(" ({msg})"))
            .unwrap_or_default();
        let outcomes = steps.entry(event.get("step").to_string()).or_default();
        outcomes
            .entry(format!("{}{cause}", event.get("outcome")))
            .or_default()
            .push(event.get("target"));
    }
    for (step, outcomes) in steps {
        text += &format!("  {step}\n");
        text.extend(
            outcomes
                .iter()
                .map(|(outcome, targets)| format!("    {}: {outcome}\n", list(targets))),
        );
    }
    escape_controls(&text)
}
