//! The record of each run: its events, one line of JSON each.

use std::fs::File;
use std::io::BufWriter;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Instant;

use super::app::App;
use super::grammar::{self, Command, Run};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::random;
use crate::base::user;
use crate::base::value::{Map, Value, map};
use crate::engine::executor::StepOptions;

const FORMAT: i128 = 1;
/// Older records than these are deleted.
const MAX_RECORDS: usize = 200;

impl App {
    /// Returns the project's `.keelbolt` folder, and makes it if need be. Git ignores it.
    pub fn state_folder(&self) -> Result<PathBuf> {
        let folder = self.project.root.join(".keelbolt");
        let gitignore = folder.join(".gitignore");
        if !gitignore.exists() {
            files::write(&gitignore, b"*\n", 0o644)?;
        }
        Ok(folder)
    }

    fn records_folder(&self) -> PathBuf {
        if self.is_in_project() {
            self.project.root.join(".keelbolt/runs")
        } else {
            files::home().join(".local/state/keelbolt/runs")
        }
    }

    fn record_file(&self, id: &str) -> PathBuf {
        self.records_folder().join(format!("{id}.jsonl"))
    }

    /// Opens the run's record and returns the time of its start, or nothing for a command that
    /// runs nothing on hosts. A record that cannot be written stops no run.
    pub fn begin_record(&self, command: &Command) -> Option<Instant> {
        let (action, object, words): (_, _, &[String]) = match command {
            Command::Run(Run::Command { command }) => ("command", command, &[]),
            Command::Run(Run::Script { script, .. }) => ("script", script, &[]),
            Command::Run(Run::Task(call)) => ("task", &call.name, &call.parameters),
            Command::Run(Run::Plan(call)) => ("plan", &call.name, &call.parameters),
            Command::Apply(apply) => (
                "apply",
                apply.manifest.as_ref().or(apply.execute.as_ref())?,
                &[],
            ),
            Command::File(grammar::File::Upload { source, .. }) => ("upload", source, &[]),
            Command::File(grammar::File::Download { source, .. }) => ("download", source, &[]),
            _ => return None,
        };
        let journal = &self.reporter.journal;
        let now = time::OffsetDateTime::now_utc();
        let time = user::timestamp(now);
        let digits = time.replace(|c: char| !c.is_ascii_digit() && c != 'T', "");
        let id = format!("{digits}-{:03}{}", now.millisecond(), random::hex::<1>());
        if self.project.setting("save-history").as_bool() != Some(false) {
            match self.open_record(&id) {
                Ok(file) => *journal.record.locked() = Some(BufWriter::new(file)),
                Err(error) => log::warn!("this run is not recorded: {error}"),
            }
        }
        let parameter_names: Value = words
            .iter()
            .filter_map(|word| word.split_once('='))
            .map(|(name, _)| name)
            .collect();
        // A command's text is left out. It may quote secrets, and those are not known until the
        // data has been read.
        let title = if action == "command" {
            action.into()
        } else {
            StepOptions::default().title_of((action, object))
        };
        let opening = map! {
            "format" => Value::Int(FORMAT),
            "id" => id,
            "time" => time,
            "user" => user::name(),
            "machine" => user::machine(),
            "project" => self.project.root.as_path(),
            "run" => title,
            "parameters" => parameter_names,
            "noop" => self.flags.run.noop,
        };
        journal.note("run_started", opening, Map::new());
        Some(Instant::now())
    }

    /// Creates a record's file, after deleting the oldest to make room.
    fn open_record(&self, id: &str) -> Result<File> {
        if self.is_in_project() {
            self.state_folder()?;
        }
        let ids = self.record_ids();
        let surplus = ids.len().saturating_sub(MAX_RECORDS - 1);
        for old in &ids[..surplus] {
            let _ = std::fs::remove_file(self.record_file(old));
        }
        let folder = self.records_folder();
        let failed = |error: std::io::Error| Error::file(&folder, error);
        std::fs::create_dir_all(&folder).map_err(failed)?;
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.record_file(id))
            .map_err(failed)
    }

    pub fn end_record(&self, started: Instant, status: u8) {
        let closing = map! {
            "exit_code" => u16::from(status),
            "seconds" => started.elapsed().as_secs_f64(),
        };
        self.reporter.journal.note("run_ended", closing, Map::new());
    }

    /// The ids of the records, oldest first.
    pub fn record_ids(&self) -> Vec<String> {
        files::children(&self.records_folder())
            .iter()
            .filter_map(|name| name.strip_suffix(".jsonl"))
            .map(str::to_owned)
            .collect()
    }

    /// Reads a record's events up to the first broken line, which a killed run may have left.
    pub fn read_record(&self, id: &str) -> Result<Vec<Value>> {
        let path = self.record_file(id);
        let events: Vec<Value> = files::read_text(&path)?
            .lines()
            .map_while(|line| Value::from_json(line).ok())
            .collect();
        let format = events
            .first()
            .and_then(|first| first.get("format").as_int());
        match format {
            Some(FORMAT) => Ok(events),
            Some(other) => Err(Error::file(
                path,
                format!("it is in format {other}, which a newer keelbolt wrote"),
            )),
            None => Err(Error::file(path, "it is not the record of a run")),
        }
    }
}
