//! Which targets a command means: `--targets`, `--rerun` and `--where`.

use super::app::App;
use super::words::{indirect, pairs};
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::base::text::list;
use crate::engine::hiera::Scope;
use crate::engine::inventory::{Inventory, Target};
use crate::engine::plan::Session;

const MAX_SUGGESTIONS: usize = 10;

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
            let refusal = Error::new(
                UNSUPPORTED,
                "--query needs PuppetDB, which is not supported",
            );
            return Err(refusal.hint("choose by fact with --where; see docs/migrating.md"));
        }
        if let Some(wanted) = &selection.rerun {
            return self.last_targets(wanted).map(Some);
        }
        if selection.targets.is_empty() {
            return Ok(None);
        }
        let mut words = Vec::new();
        for word in &selection.targets {
            words.push(read_names(word)?);
        }
        Ok(Some(words))
    }

    pub fn required_targets(&self, session: &Session) -> Result<Chosen> {
        let Some(words) = self.target_words()? else {
            let error = Error::usage("no targets are given");
            return Err(error.hint("name them with --targets (-t), or use --rerun"));
        };
        self.choose(session, words)
    }

    /// Selects the targets that the words name, and keeps those that satisfy `--where`.
    pub fn choose(&self, session: &Session, words: Vec<String>) -> Result<Chosen> {
        let conditions = pairs(&self.flags.selection.conditions, "--where")?;
        let named = session.inventory.select(&words.into())?;
        warn_of_misspellings(&session.inventory, &named);
        if conditions.is_empty() {
            return Ok(Chosen {
                targets: named,
                unknown: Vec::new(),
            });
        }
        let verdicts = session.with_scopes(&named, |_, scope| satisfies(&scope, &conditions));
        let mut chosen = Chosen {
            targets: Vec::new(),
            unknown: Vec::new(),
        };
        for (target, verdict) in named.into_iter().zip(verdicts) {
            match verdict {
                Ok(true) => chosen.targets.push(target),
                Ok(false) => {}
                Err(error) => chosen.unknown.push((target, error)),
            }
        }
        if chosen.targets.is_empty() && chosen.unknown.is_empty() {
            log::warn!("no target satisfies --where");
        }
        Ok(chosen)
    }

    /// Whether the folder holds a project. No records are left in one that does not.
    pub fn is_in_project(&self) -> bool {
        let root = &self.project.root;
        let marks = ["bolt-project.yaml", "inventory.yaml", ".rerun.json"];
        root.ends_with("Boltdir") || marks.iter().any(|name| root.join(name).exists())
    }
}

impl Chosen {
    /// Returns the targets, or fails if `--where` could not judge every one.
    pub fn all(self) -> Result<Vec<Target>> {
        let unknown = self.unknown.into_iter();
        Error::all(unknown.map(|(target, error)| error.within(target)))?;
        Ok(self.targets)
    }
}

/// Reads one value of `--targets` as names with commas between them. A list from a file or stdin
/// may have comments.
fn read_names(word: &str) -> Result<String> {
    let text = indirect(word)?;
    let has_comments = text != word;
    let mut lines = Vec::new();
    for mut line in text.lines() {
        if has_comments {
            line = line.split('#').next().unwrap_or_default().trim();
        }
        if !line.is_empty() {
            lines.push(line);
        }
    }
    let names = lines.join(",");
    if names.chars().all(|c| c == ',' || c.is_whitespace()) {
        let error = Error::usage(format!("--targets '{word}' names no target"));
        return Err(error.hint("if it comes from a variable or a file, that is empty"));
    }
    Ok(names)
}

/// Warns of each bare host name that is close to a name in the inventory.
fn warn_of_misspellings(inventory: &Inventory, targets: &[Target]) {
    let mut strangers = targets
        .iter()
        .filter(|target| !inventory.defines(&target.name) && !target.name.contains(['.', ':']));
    let misspelt = strangers
        .by_ref()
        .filter_map(|target| Some((target, inventory.near(&target.name)?)));
    for (target, near) in misspelt.take(MAX_SUGGESTIONS) {
        log::warn!(
            "'{target}' is not in the inventory, so it is taken as a host name; \
             did you mean '{near}'?"
        );
    }
    let others = list(strangers);
    if !others.is_empty() {
        log::warn!("not in the inventory either, and taken as host names: {others}");
    }
}

/// Whether a target's facts meet every condition. `FACT!=VALUE` comes as the fact `FACT!`.
fn satisfies(scope: &Scope, conditions: &[(String, String)]) -> Result<bool> {
    let mut all_hold = true;
    for (fact, wanted) in conditions {
        let is_negated = fact.ends_with('!');
        let path = fact
            .trim_end_matches('!')
            .trim()
            .trim_start_matches("facts.");
        let values = scope.variable(&format!("facts.{path}"))?.texts();
        let is_equal = values
            .iter()
            .any(|value| value.eq_ignore_ascii_case(wanted.trim()));
        all_hold &= is_equal != is_negated;
    }
    Ok(all_hold)
}
