//! The part of `~/.ssh/config` that decides where to connect and how to log in.

use std::collections::HashMap;
use std::path::Path;

use super::pattern::list_matches;
use crate::base::files;
use crate::engine::transport::options::LOCAL_USER;

const DEEPEST: usize = 16;
const PROXIES: [&str; 2] = ["proxyjump", "proxycommand"];

enum Line {
    Host(Vec<String>),
    Match(Vec<String>),
    Include(Vec<Vec<Line>>),
    /// The keyword in lower case, and the rest of the line.
    Setting(String, String),
}

#[derive(Default)]
pub struct Config(Vec<Vec<Line>>);

/// Every value given for each keyword, in order. For most keywords the first one counts.
#[derive(Default)]
pub struct Settings {
    values: HashMap<String, Vec<String>>,
    /// The keywords that a block might have set, with the criterion that only ssh can decide.
    pub doubts: Vec<(String, String)>,
    wants_final_pass: bool,
}

/// One reading of the files.
struct Pass<'a> {
    /// As the target names it.
    original: &'a str,
    /// The same, or in the final pass its `HostName`.
    host: &'a str,
    user: Option<&'a str>,
    is_final: bool,
}

/// Whether the lines of a block count.
#[derive(Clone)]
enum Holds {
    Yes,
    No,
    /// It depends on this criterion.
    Maybe(String),
}

impl Config {
    pub fn load() -> Config {
        let (own, system) = (files::home().join(".ssh"), Path::new("/etc/ssh"));
        Config(vec![
            read(&own.join("config"), &own, 0),
            read(&system.join("ssh_config"), system, 0),
        ])
    }

    /// As in OpenSSH, `Match final` asks for a second reading, against the real name. What the first has set stays.
    pub fn settings(&self, host: &str, user: Option<&str>) -> Settings {
        let mut settings = Settings::default();
        let first = Pass {
            original: host,
            host,
            user,
            is_final: false,
        };
        self.0
            .iter()
            .for_each(|file| settings.apply(file, &first, &Holds::Yes));
        if settings.wants_final_pass {
            let real = settings.real_name(host);
            settings
                .values
                .insert("hostname".into(), vec![real.clone()]);
            let second = Pass {
                host: &real,
                is_final: true,
                ..first
            };
            self.0
                .iter()
                .for_each(|file| settings.apply(file, &second, &Holds::Yes));
        }
        settings
    }
}

impl Settings {
    /// `outer` is of the block that includes these lines.
    fn apply(&mut self, lines: &[Line], pass: &Pass, outer: &Holds) {
        let within = |inner: Holds| match (outer, inner) {
            (Holds::No, _) | (_, Holds::No) => Holds::No,
            (_, Holds::Yes) => outer.clone(),
            (_, doubt) => doubt,
        };
        let mut holds = outer.clone();
        for line in lines {
            match (line, &holds) {
                (Line::Host(patterns), _) => {
                    let is_named = list_matches(patterns.iter().map(String::as_str), pass.host);
                    holds = within(if is_named { Holds::Yes } else { Holds::No });
                }
                (Line::Match(criteria), _) => {
                    self.wants_final_pass |= criteria
                        .iter()
                        .any(|word| word.eq_ignore_ascii_case("final"));
                    holds = within(self.satisfies(criteria, pass));
                }
                (Line::Include(files), _) => {
                    files.iter().for_each(|file| self.apply(file, pass, &holds))
                }
                (Line::Setting(..), Holds::No) => {}
                // Of ProxyJump and ProxyCommand, only the first to appear counts.
                (Line::Setting(keyword, _), _)
                    if PROXIES.contains(&keyword.as_str()) && self.has_proxy() => {}
                (Line::Setting(keyword, value), Holds::Yes) => {
                    let values = self.values.entry(keyword.clone()).or_default();
                    values.extend((!values.contains(value)).then(|| value.clone()));
                }
                (Line::Setting(keyword, _), Holds::Maybe(criterion)) => {
                    log::warn!(
                        "ssh config: a 'Match {criterion}' block is skipped; set native-ssh to have ssh read it"
                    );
                    self.doubts.extend(
                        self.raw(keyword)
                            .is_none()
                            .then(|| (keyword.clone(), criterion.clone())),
                    );
                }
            }
        }
    }

    fn has_proxy(&self) -> bool {
        PROXIES
            .iter()
            .any(|keyword| self.values.contains_key(*keyword))
    }

    pub fn real_name(&self, host: &str) -> String {
        self.word("hostname")
            .map_or(host.to_owned(), |name| name.replace("%h", host))
    }

    fn satisfies(&self, criteria: &[String], pass: &Pass) -> Holds {
        let (mut words, mut holds) = (criteria.iter(), Holds::Yes);
        while let Some(word) = words.next() {
            let mut matches = |subject: &str| {
                words
                    .next()
                    .is_some_and(|it| list_matches(it.split(','), subject))
            };
            let is_met = match word.trim_start_matches('!').to_lowercase().as_str() {
                "all" => true,
                "final" | "canonical" => pass.is_final,
                "host" => matches(&self.real_name(pass.original)),
                "originalhost" => matches(pass.original),
                "user" => matches(
                    &pass
                        .user
                        .map(str::to_owned)
                        .or(self.word("user"))
                        .unwrap_or(LOCAL_USER.clone()),
                ),
                "localuser" => matches(&LOCAL_USER),
                "tagged" => matches(&self.word("tag").unwrap_or_default()),
                other => {
                    words.next();
                    holds = Holds::Maybe(other.to_owned());
                    continue;
                }
            };
            if is_met == word.starts_with('!') {
                return Holds::No;
            }
        }
        holds
    }

    /// The first value, as it was written.
    pub fn raw(&self, keyword: &str) -> Option<&str> {
        self.values.get(keyword)?.first().map(String::as_str)
    }

    pub fn words(&self, keyword: &str) -> Option<Vec<String>> {
        self.raw(keyword).map(split)
    }

    pub fn word(&self, keyword: &str) -> Option<String> {
        self.words(keyword)?.into_iter().next()
    }

    /// For keywords whose values add up.
    pub fn all(&self, keyword: &str) -> Vec<String> {
        self.values
            .get(keyword)
            .into_iter()
            .flatten()
            .flat_map(|value| split(value))
            .collect()
    }
}

fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

/// To ssh a file is bytes, so a Latin-1 comment does no harm, and one that cannot be read is empty.
pub fn read_as_ssh_does(path: &Path) -> String {
    let bytes = std::fs::read(path)
        .inspect_err(|error| log::warn!("{} is not read: {error}", path.display()));
    String::from_utf8_lossy(&bytes.unwrap_or_default())
        .trim_start_matches('\u{feff}')
        .to_owned()
}

/// A relative `Include` starts at `base`.
fn read(path: &Path, base: &Path, depth: usize) -> Vec<Line> {
    if depth > DEEPEST || !path.is_file() {
        return Vec::new();
    }
    let text = read_as_ssh_does(path);
    let line = |line: &str| {
        let (keyword, rest) = line
            .trim()
            .split_once([' ', '\t', '='])
            .filter(|(keyword, _)| !keyword.starts_with('#'))?;
        let rest = rest.trim_start_matches([' ', '\t', '=']);
        Some(match keyword.to_lowercase().as_str() {
            "host" => Line::Host(split(rest)),
            "match" => Line::Match(split(rest)),
            "include" => {
                let patterns = split(rest)
                    .into_iter()
                    .map(|pattern| files::expand(pattern, base));
                let paths = patterns
                    .filter_map(|pattern| glob::glob(&pattern.to_string_lossy()).ok())
                    .flatten()
                    .flatten();
                Line::Include(
                    paths
                        .filter(|inner| inner != path)
                        .map(|inner| read(&inner, base, depth + 1))
                        .collect(),
                )
            }
            keyword => Line::Setting(keyword.to_owned(), rest.to_owned()),
        })
    };
    text.lines().filter_map(line).collect()
}
