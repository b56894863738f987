//! The record of the last run's targets, for `--rerun`.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use rustix::fs::Access;

use super::app::App;
use super::flags::switch;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::value::{Value, map};
use crate::engine::task::ResultSet;

/// Whether an error is about the record's file.
pub fn is_about_record(error: &Error) -> bool {
    let path = error.details.get("path");
    path.is_some_and(|path| path.to_string().ends_with("rerun.json"))
}

impl App {
    fn saves_rerun(&self) -> bool {
        let run = &self.flags.run;
        let configured = self.project.setting("save-rerun").as_bool();
        switch(run.save_rerun, run.no_save_rerun)
            .or(configured)
            .unwrap_or(true)
    }

    fn rerun_file(&self) -> PathBuf {
        if self.is_in_project() {
            self.project.path("rerunfile", ".rerun.json")
        } else {
            files::home().join(".puppetlabs/bolt/.rerun.json")
        }
    }

    /// The names of the last run's targets whose status is `wanted`, or of `all`.
    pub fn last_targets(&self, wanted: &str) -> Result<Vec<String>> {
        let file = self.rerun_file();
        let record = files::read_json(&file).map_err(|error| {
            error.hint("--rerun needs an earlier run in this project that came to its end")
        })?;
        if let Some(folder) = file.parent()
            && rustix::fs::access(folder, Access::WRITE_OK).is_err()
        {
            let problem = Error::file(
                file,
                "its folder cannot be written, so it may be of an older run",
            );
            return Err(problem.hint("name the targets with --targets"));
        }
        let is_entry = |entry: &Value| {
            entry.get("target").as_str().is_some() && entry.get("status").as_str().is_some()
        };
        if !matches!(&record, Value::Array(entries) if entries.iter().all(is_entry)) {
            return Err(Error::file(
                file,
                "should be a list of {\"target\", \"status\"}",
            ));
        }
        let kept = record
            .items()
            .iter()
            .filter(|entry| wanted == "all" || entry.get("status").as_str() == Some(wanted));
        Ok(kept.map(|entry| entry.get("target").to_string()).collect())
    }

    /// Has the last run's record removed when this run's first step starts. So a run that is killed
    /// leaves no record, and a mistyped command leaves the old one.
    pub fn outdate_rerun(&self) {
        *self.reporter.outdated.locked() = self.saves_rerun().then(|| self.rerun_file());
    }

    /// Replaces the record by these results, or without any removes it. `ran_to_end` says that
    /// nothing is left to do on the hosts that succeeded.
    pub fn save_rerun(&self, results: Option<&ResultSet>, ran_to_end: bool) {
        if !self.saves_rerun() {
            return;
        }
        let file = self.rerun_file();
        let _ = std::fs::remove_file(&file);
        let Some(results) = results else { return };
        let record: Value = results
            .iter()
            .map(|it| map! { "target" => &it.target.safe_name, "status" => it.status() })
            .collect();
        if let Err(error) = files::write(&file, record.to_json().as_bytes(), 0o600) {
            log::warn!("--rerun will not work: {error}");
            return;
        }
        let can_retry = ran_to_end && !results.ok();
        self.can_retry_failures.store(can_retry, Ordering::Relaxed);
    }
}
