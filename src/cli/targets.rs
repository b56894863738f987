//! Which targets a command means: `--targets`, `--rerun` and `--where`.

use std::path::PathBuf;

use super::app::{App, indirect, pairs};
use super::flags::switch;
use crate::error::{Error, Result, UNSUPPORTED};
use crate::files;
use crate::inventory::Target;
use crate::plan::Session;
use crate::task::{ResultSet, TargetResult};
use crate::value::{Value, map};

pub struct Chosen {
    pub targets: Vec<Target>,
    /// The hosts that could not be asked for the facts that `--where` needs.
    pub unknown: Vec<(Target, Error)>,
}

impl App {
    /// The words that name targets; nothing if no flag gave any.
    pub fn target_words(&self) -> Result<Option<Vec<String>>> {
        let selection = &self.flags.selection;
        if selection.query.is_some() {
            let refusal = Error::new(UNSUPPORTED, "--query needs PuppetDB, which is not supported");
            return Err(refusal.hint("choose by fact with --where; see docs/migrating.md"));
        } else if let Some(wanted) = &selection.rerun {
            return self.last_targets(wanted).map(Some);
        }
        // A list in a file may have comments.
        let listed = |word: &String| {
            let text = indirect(word)?;
            let lines = text
                .lines()
                .map(|line| if text == *word { line } else { line.split('#').next().unwrap_or_default().trim() });
            Ok(lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(","))
        };
        (!selection.targets.is_empty()).then(|| selection.targets.iter().map(listed).collect()).transpose()
    }

    pub fn required_targets(&self, session: &Session) -> Result<Chosen> {
        let missing = || Error::usage("no targets are given").hint("name them with --targets (-t), or use --rerun");
        self.choose(session, self.target_words()?.ok_or_else(missing)?)
    }

    pub fn choose(&self, session: &Session, words: Vec<String>) -> Result<Chosen> {
        let conditions = pairs(&self.flags.selection.conditions, "--where")?;
        let named = session.inventory.select(&words.into())?;
        for target in
            named.iter().filter(|target| !session.inventory.defines(&target.name) && !target.name.contains(['.', ':']))
        {
            if let Some(near) = session.inventory.near(&target.name) {
                log::warn!("'{target}' is not in the inventory, so it is taken as a host name; did you mean '{near}'?");
            }
        }
        if conditions.is_empty() {
            return Ok(Chosen { targets: named, unknown: Vec::new() });
        }
        let verdicts = session.with_scopes(&named, |_, scope| {
            conditions.iter().try_fold(true, |all, (fact, wanted)| {
                let value = scope
                    .variable(&format!("facts.{}", fact.trim_end_matches('!').trim().trim_start_matches("facts.")))?;
                let holds = value.items().iter().any(|item| item.to_string().eq_ignore_ascii_case(wanted.trim()));
                Ok(all && holds != fact.ends_with('!'))
            })
        });
        let mut chosen = Chosen { targets: Vec::new(), unknown: Vec::new() };
        for (target, verdict) in named.into_iter().zip(verdicts) {
            match verdict {
                Ok(holds) => chosen.targets.extend(holds.then_some(target)),
                Err(error) => chosen.unknown.push((target, error)),
            }
        }
        if chosen.targets.is_empty() && chosen.unknown.is_empty() {
            log::warn!("no target satisfies --where");
        }
        Ok(chosen)
    }

    /// A folder that is no project is not littered.
    pub fn is_in_project(&self) -> bool {
        let root = &self.project.root;
        root.ends_with("Boltdir")
            || ["bolt-project.yaml", "inventory.yaml", ".rerun.json"].iter().any(|it| root.join(it).exists())
    }

    fn saves_rerun(&self) -> bool {
        let run = &self.flags.run;
        switch(run.save_rerun, run.no_save_rerun).or(self.project.setting("save-rerun").as_bool()) != Some(false)
    }

    /// Whether `--rerun` now means this run.
    pub fn can_rerun(&self) -> bool {
        self.saves_rerun() && self.rerun_file().exists()
    }

    fn rerun_file(&self) -> PathBuf {
        if self.is_in_project() {
            self.project.path("rerunfile", ".rerun.json")
        } else {
            files::home().join(".puppetlabs/bolt/.rerun.json")
        }
    }

    fn last_targets(&self, wanted: &str) -> Result<Vec<String>> {
        let file = self.rerun_file();
        let record =
            files::read_json(&file).map_err(|error| error.hint("--rerun needs an earlier run in this project"))?;
        let is_entry = |entry: &Value| entry.get("target").as_str().is_some() && entry.get("status").as_str().is_some();
        if !matches!(&record, Value::Array(entries) if entries.iter().all(is_entry)) {
            return Err(Error::file(file, "should be a list of {\"target\", \"status\"}"));
        }
        let kept =
            record.items().iter().filter(|entry| wanted == "all" || entry.get("status").as_str() == Some(wanted));
        Ok(kept.map(|entry| entry.get("target").to_string()).collect())
    }

    /// Records results for `--rerun`, or with none forgets the last ones.
    pub fn remember(&self, results: Option<&ResultSet>) {
        if !self.saves_rerun() {
            return;
        }
        let entry = |result: &TargetResult| map! { "target" => &result.target.name, "status" => result.status() };
        let file = self.rerun_file();
        match results.map(|results| results.iter().map(entry).collect::<Value>().to_json()) {
            // A target's name may hold a password.
            Some(record) => files::write(&file, record.as_bytes(), 0o600)
                .unwrap_or_else(|error| log::warn!("--rerun will not work: {error}")),
            None => drop(std::fs::remove_file(file)),
        }
    }
}

impl Chosen {
    /// For commands that cannot go on without knowing every target.
    pub fn all(self) -> Result<Vec<Target>> {
        Error::all(self.unknown.into_iter().map(|(target, error)| error.within(target))).map(|()| self.targets)
    }
}
