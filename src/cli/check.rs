//! `check`: every mistake that a project's files show without a host.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Ending;
use super::app::App;
use crate::base::error::{Error, Result, UNSUPPORTED};
use crate::base::files;
use crate::base::pki::pkcs7;
use crate::base::text::plural;
use crate::base::value::secret::scrub;
use crate::base::value::{Value, map};
use crate::base::yaml;
use crate::engine::hiera::SEALED;
use crate::engine::inventory::Target;
use crate::engine::plan::{Choices, Context, Session};
use crate::engine::report::logger;
use crate::engine::report::text::{self, escape_controls};

/// They stand for those of a host that the inventory says nothing of.
const FACTS: &str = "{os: {name: Debian, family: Debian, hardware: x86_64}, kernel: Linux, networking: {hostname: host, ip: 192.0.2.1}}";

/// Those that the `facts` task finds on any host.
const USUAL_FACTS: &str = "os networking processors identity memory kernel kernelrelease hostname domain fqdn osfamily \
    operatingsystem operatingsystemrelease operatingsystemmajrelease lsbdistcodename architecture hardwaremodel \
    virtual is_virtual timezone processorcount";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Problem {
    file: String,
    line: Option<usize>,
    msg: String,
    hint: Option<String>,
}

struct Findings<'a> {
    root: &'a Path,
    problems: BTreeSet<Problem>,
}

impl App {
    pub fn check(&self, strict: bool) -> Result<Ending> {
        let mut findings = Findings {
            root: &self.project.root,
            problems: BTreeSet::new(),
        };
        let file = self
            .flags
            .data
            .inventoryfile
            .clone()
            .unwrap_or_else(|| self.project.root.join("inventory.yaml"));
        let inventory = self.offline_inventory().or_else(|error| {
            findings.add(&file, error);
            self.no_inventory()
        })?;
        let facts = yaml::parse(FACTS, "facts".as_ref())?.as_map().cloned();
        let session = self.session_of(
            inventory,
            Choices {
                facts,
                ..self.choices()?
            },
        )?;
        let targets = session.inventory.known_targets().unwrap_or_else(|error| {
            findings.add(&file, error);
            Vec::new()
        });
        let hierarchy = self.project.path("hiera-config", "hiera.yaml");
        let before = findings.problems.len();
        let data_files = findings.data_files(&session).unwrap_or_else(|error| {
            findings.add(&hierarchy, error);
            0
        });
        // A file that is wrong by itself would be reported again for each key of each target.
        let context = Context::new(session.clone(), true);
        for target in targets.iter().take(if findings.problems.len() == before {
            usize::MAX
        } else {
            0
        }) {
            let mut view = session.hiera()?.node(session.scope(target));
            let looked_up = view.own_keys().and_then(|keys| {
                Error::all(keys.iter().filter_map(|key| view.lookup_whole(key).err()))
            });
            let by_module = || {
                Error::all(
                    session
                        .extensions
                        .iter()
                        .filter_map(|it| it.check_data(&context, target).err()),
                )
            };
            looked_up
                .and_then(|()| by_module())
                .unwrap_or_else(|error| findings.add(&hierarchy, error));
        }
        note_skipped_levels(&session, &targets);
        let (tasks, plans) = (
            findings.content(&session, "tasks"),
            findings.content(&session, "plans"),
        );

        let problems = findings.problems;
        let listed = problems
            .iter()
            .map(|it| map! { "file" => &it.file, "line" => it.line, "msg" => &it.msg, "hint" => it.hint.clone() });
        self.print(map! { "problems" => listed.collect::<Value>() }, |_| {
            problems.iter().map(Problem::text).collect()
        });
        let seen = [
            (targets.len(), "target"),
            (data_files, "data file"),
            (tasks, "task"),
            (plans, "plan"),
        ]
        .map(|(n, it)| plural(n, it));
        text::err(&format!(
            "{} in {}.\n",
            plural(problems.len(), "problem"),
            seen.join(", ")
        ));
        Ok(
            if problems.is_empty() && !(strict && logger::has_warned()) {
                Ending::Success
            } else {
                Ending::Failure
            },
        )
    }
}

impl Problem {
    fn text(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let hint = self
            .hint
            .as_ref()
            .map(|hint| format!("  help: {hint}\n"))
            .unwrap_or_default();
        escape_controls(&format!("{}{line}: {}\n{hint}", self.file, self.msg))
    }
}

impl Findings<'_> {
    /// `file` is where the error is, unless it says otherwise.
    fn add(&mut self, file: &Path, mut error: Error) {
        std::mem::take(&mut error.others)
            .into_iter()
            .for_each(|other| self.add(file, other));
        if error.kind == UNSUPPORTED || error.has_code(SEALED) {
            return log::warn!("not checked: {error}");
        }
        let find = |pattern: &str| {
            let found = fancy_regex::Regex::new(pattern)
                .ok()?
                .captures(&error.msg)
                .ok()??;
            Some((
                found.get(1)?.as_str().to_owned(),
                found.get(2)?.as_str().parse::<usize>().ok(),
            ))
        };
        let placed = error
            .places
            .first()
            .map(|place| (place.file.clone(), Some(place.line)));
        let cited = || {
            find(r"([^\s(]+\.(?:e?ya?ml|json))(?::(\d+))")
                .or_else(|| find(r"(/[^\s:]+):.*?\bline (\d+)"))
        };
        let path = error.details.get("path").and_then(Value::as_str);
        let line = error
            .details
            .get("line")
            .and_then(|line| usize::try_from(line.as_int()?).ok());
        let detailed = path
            .zip(line)
            .map(|(path, line)| (path.to_owned(), Some(line)));
        let (file, line) = match placed.or(detailed).or_else(cited) {
            Some((cited, line)) => (self.root.join(cited), line),
            None => {
                let file = path.map_or(file.to_owned(), |it| self.root.join(it));
                let line = line_about(&file, &error.msg);
                (file, line)
            }
        };
        let msg = error
            .msg
            .replace(&format!("{}: ", file.display()), "")
            .replace(&format!("{}/", self.root.display()), "");
        // A problem is printed after its file and line, so the message need not repeat them.
        let file_name = file.strip_prefix(self.root).unwrap_or(&file).display();
        let places = line.iter().flat_map(|line| {
            [
                format!("{file_name}:{line}: "),
                format!("{file_name}: "),
                format!("line {line}: "),
            ]
        });
        let msg = places.fold(msg, |msg, place| {
            msg.strip_prefix(&place).map(str::to_owned).unwrap_or(msg)
        });
        self.note(&file, line, &msg, error.hint.clone());
    }

    fn note(&mut self, file: &Path, line: Option<usize>, msg: &str, hint: Option<String>) {
        let file = file
            .strip_prefix(self.root)
            .unwrap_or(file)
            .display()
            .to_string();
        self.problems.insert(Problem {
            file,
            line,
            msg: scrub(msg),
            hint,
        });
    }

    /// Checks each file by itself, and returns how many there are.
    fn data_files(&mut self, session: &Session) -> Result<usize> {
        let all = session.hiera()?.every_file();
        let known: Vec<(String, usize)> = session
            .extensions
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.settings().into_iter().map(move |(key, _)| (key, at)))
            .collect();
        let mut uses: HashMap<&str, usize> = HashMap::new();
        all.iter()
            .flat_map(|(_, data)| data)
            .flat_map(|data| data.values.keys())
            .for_each(|key| *uses.entry(key).or_default() += 1);
        for (path, data) in &all {
            let Ok(data) = data.as_ref().map_err(|error| self.add(path, error.clone())) else {
                continue;
            };
            data.losses
                .iter()
                .for_each(|loss| self.add(path, loss.clone()));
            for (key, value) in &data.values {
                let Some(module) = key
                    .split_inclusive("::")
                    .next()
                    .filter(|it| it.ends_with("::"))
                else {
                    continue;
                };
                let (line, mut siblings) = (
                    data.lines.get(key).copied(),
                    known
                        .iter()
                        .filter(|it| it.0.starts_with(module))
                        .peekable(),
                );
                let text = value.to_json();
                // Only a host can complete such a value, and a map in several files may be merged from parts.
                let is_whole = !text.contains("%{")
                    && !pkcs7::has_token(&text)
                    && (value.as_map().is_none() || uses[key.as_str()] == 1);
                match known.iter().find(|(name, _)| name == key) {
                    Some((_, at)) if is_whole => {
                        let why = session.extensions[*at].check_setting(key, value).err();
                        why.into_iter()
                            .for_each(|why| self.note(path, line, &format!("{key}: {why}"), None));
                    }
                    None if siblings.peek().is_some() && !is_puppet_module(session, module) => {
                        let near = Error::invalid("").suggest(key, siblings.map(|it| &it.0));
                        self.note(
                            path,
                            line,
                            &format!("{key} is not a setting"),
                            near.hint.clone(),
                        );
                    }
                    _ => {}
                }
            }
        }
        Ok(all.len())
    }

    /// Checks the `tasks` or the `plans` that are not bundled, and returns how many there are.
    fn content(&mut self, session: &Session, kind: &str) -> usize {
        let mut count = 0;
        for name in session.project.names(kind) {
            let extensions: &[&str] = if kind == "tasks" {
                &["json"]
            } else {
                &["rhai", "yaml"]
            };
            let homes = session
                .project
                .candidates(kind, &name)
                .into_iter()
                .filter(|it| !it.folder.is_bundled());
            let files: Vec<PathBuf> = homes
                .flat_map(|home| home.files())
                .map(|file| file.path().to_owned())
                .collect();
            let is_main = |file: &&PathBuf| {
                file.extension()
                    .is_some_and(|it| extensions.iter().any(|wanted| it == *wanted))
            };
            let Some(file) = files.iter().find(is_main).or(files.first()) else {
                continue;
            };
            let outcome = if kind == "tasks" {
                session.task(&name).map(drop)
            } else {
                session.plan(&name).and_then(|it| it.check(session))
            };
            match outcome {
                // Templates, libraries and notes lie beside tasks and plans.
                Err(error)
                    if error.kind.starts_with("bolt/unknown-")
                        && error.msg.ends_with(&format!("'{name}'")) =>
                {
                    continue;
                }
                Err(error) if error.has_code("NOT_A_PLAN") => continue,
                Err(error) => self.add(file, error),
                Ok(()) => {}
            }
            count += 1;
        }
        count
    }
}

/// Keys of a module that has classes may be their parameters. `prefix` is such as `nfs::`.
fn is_puppet_module(session: &Session, prefix: &str) -> bool {
    session
        .project
        .module_dir(prefix.trim_end_matches(':'))
        .is_some_and(|folder| folder.join("manifests").is_dir())
}

/// Names each level that no target reads for want of a variable. Only a host knows its own facts, so those get a note.
fn note_skipped_levels(session: &Session, targets: &[Target]) {
    let Ok(hiera) = session.hiera() else { return };
    let mut lacking = targets
        .iter()
        .map(|target| hiera.undefined_variables(&session.scope(target)));
    let Some(mut levels) = lacking.next() else {
        return;
    };
    for of_another in lacking {
        for ((_, names), (_, others)) in levels.iter_mut().zip(of_another) {
            names.retain(|name| others.contains(name));
        }
    }
    for (level, name) in levels
        .iter()
        .flat_map(|(level, names)| names.iter().map(move |name| (level, name)))
    {
        let plain = name.trim_start_matches("::");
        let root = plain
            .trim_start_matches("facts.")
            .split('.')
            .next()
            .unwrap_or_default();
        if USUAL_FACTS.split_whitespace().any(|fact| fact == root) || root.starts_with("ipaddress")
        {
            continue;
        } else if plain.starts_with("facts.") {
            text::err(&escape_controls(&format!(
                "note: the level '{level}' is skipped on hosts that lack the fact '{root}'\n"
            )));
        } else {
            log::warn!(
                "the level '{level}' is skipped: no target has '{name}'; for a host's fact, write facts.{root}"
            );
        }
    }
}

/// The line of a YAML or JSON file that holds the names in a message: those in quotes, and dotted keys.
fn line_about(file: &Path, msg: &str) -> Option<usize> {
    let document = yaml::Node::parse(&files::read_text(file).ok()?, file).ok()?;
    let subject = msg.rsplit(&format!("{}: ", file.display())).next()?;
    let words = subject
        .split([' ', ','])
        .map(|word| word.trim_end_matches(':'))
        .flat_map(|word| match word.strip_prefix('\'') {
            Some(quoted) => vec![quoted.trim_end_matches('\'')],
            None if word.contains(['.', '_', '-']) => word.split('.').collect(),
            None => Vec::new(),
        });
    document.line_of(&words.collect::<Vec<_>>())
}
