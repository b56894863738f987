//! Which targets a command means: `--targets`, `--rerun` and `--where`.

use super::app::{App, indirect, pairs};
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::engine::inventory::Target;
use crate::engine::plan::Session;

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
        } else if let Some(wanted) = &selection.rerun {
            return self.last_targets(wanted).map(Some);
        }
        // A list in a file may have comments.
        let listed = |word: &String| {
            let text = indirect(word)?;
            let lines = text.lines().map(|line| {
                if text == *word {
                    line
                } else {
                    line.split('#').next().unwrap_or_default().trim()
                }
            });
            let names = lines
                .filter(|line| !line.is_empty())
                .collect::<Vec<_>>()
                .join(",");
            if names.chars().all(|it| it == ',' || it.is_whitespace()) {
                let problem = Error::usage(format!("--targets '{word}' names no target"));
                return Err(problem.hint("if it comes from a variable or a file, that is empty"));
            }
            Ok(names)
        };
        (!selection.targets.is_empty())
            .then(|| selection.targets.iter().map(listed).collect())
            .transpose()
    }

    pub fn required_targets(&self, session: &Session) -> Result<Chosen> {
        let missing = || {
            Error::usage("no targets are given")
                .hint("name them with --targets (-t), or use --rerun")
        };
        self.choose(session, self.target_words()?.ok_or_else(missing)?)
    }

    pub fn choose(&self, session: &Session, words: Vec<String>) -> Result<Chosen> {
        let conditions = pairs(&self.flags.selection.conditions, "--where")?;
        let named = session.inventory.select(&words.into())?;
        for target in named.iter().filter(|target| {
            !session.inventory.defines(&target.name) && !target.name.contains(['.', ':'])
        }) {
            if let Some(near) = session.inventory.near(&target.name) {
                log::warn!(
                    "'{target}' is not in the inventory, so it is taken as a host name; did you mean '{near}'?"
                );
            }
        }
        if conditions.is_empty() {
            return Ok(Chosen {
                targets: named,
                unknown: Vec::new(),
            });
        }
        let verdicts = session.with_scopes(&named, |_, scope| {
            conditions.iter().try_fold(true, |all, (fact, wanted)| {
                let value = scope.variable(&format!(
                    "facts.{}",
                    fact.trim_end_matches('!')
                        .trim()
                        .trim_start_matches("facts.")
                ))?;
                let holds = value
                    .items()
                    .iter()
                    .any(|item| item.to_string().eq_ignore_ascii_case(wanted.trim()));
                Ok(all && holds != fact.ends_with('!'))
            })
        });
        let mut chosen = Chosen {
            targets: Vec::new(),
            unknown: Vec::new(),
        };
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
            || ["bolt-project.yaml", "inventory.yaml", ".rerun.json"]
                .iter()
                .any(|it| root.join(it).exists())
    }
}

impl Chosen {
    /// For commands that cannot go on without knowing every target.
    pub fn all(self) -> Result<Vec<Target>> {
        Error::all(
            self.unknown
                .into_iter()
                .map(|(target, error)| error.within(target)),
        )
        .map(|()| self.targets)
    }
}
