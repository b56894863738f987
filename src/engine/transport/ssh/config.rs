//! The part of `~/.ssh/config` that decides where to connect and how to log in.

use std::collections::HashMap;
use std::path::Path;

use super::pattern::list_matches;
use crate::base::files;
use crate::engine::transport::options::LOCAL_USER;

const MAX_DEPTH: usize = 16;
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
    /// The keywords that a skipped `Match` block would set, each with the criterion that only ssh
    /// can decide.
    pub undecided: Vec<(String, String)>,
    wants_final_pass: bool,
}

/// One reading of the files.
struct Pass<'a> {
    /// The host as the target names it.
    original: &'a str,
    /// The name that `Host` lines are matched against: `original`, or its `HostName` in the final
    /// pass.
    host: &'a str,
    user: Option<&'a str>,
    is_final: bool,
}

/// Whether the lines of a block count.
#[derive(Clone)]
enum Holds {
    Yes,
    No,
    /// The block depends on this criterion, which only ssh can decide.
    Maybe(String),
}

impl Config {
    pub fn load() -> Config {
        let own = files::home().join(".ssh");
        let system = Path::new("/etc/ssh");
        Config(vec![
            read(&own.join("config"), &own, 0),
            read(&system.join("ssh_config"), system, 0),
        ])
    }

    /// The settings for one host. As in OpenSSH, `Match final` asks for a second pass, against the
    /// host's real name. What the first pass has set stays.
    pub fn settings(&self, host: &str, user: Option<&str>) -> Settings {
        let mut settings = Settings::default();
        let first = Pass {
            original: host,
            host,
            user,
            is_final: false,
        };
        for file in &self.0 {
            settings.apply(file, &first, &Holds::Yes);
        }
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
            for file in &self.0 {
                settings.apply(file, &second, &Holds::Yes);
            }
        }
        settings
    }
}

impl Settings {
    /// Takes the settings of one file. `outer` says whether the block that includes the file
    /// counts.
    fn apply(&mut self, lines: &[Line], pass: &Pass, outer: &Holds) {
        let within = |inner: Holds| match (outer, inner) {
            (Holds::No, _) | (_, Holds::No) => Holds::No,
            (_, Holds::Yes) => outer.clone(),
            (_, undecided) => undecided,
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
                    for file in files {
                        self.apply(file, pass, &holds);
                    }
                }
                (Line::Setting(..), Holds::No) => {}
                // Of ProxyJump and ProxyCommand, only the first to appear counts.
                (Line::Setting(keyword, _), _)
                    if PROXIES.contains(&keyword.as_str()) && self.has_proxy() => {}
                (Line::Setting(keyword, value), Holds::Yes) => {
                    let values = self.values.entry(keyword.clone()).or_default();
                    if !values.contains(value) {
                        values.push(value.clone());
                    }
                }
                (Line::Setting(keyword, _), Holds::Maybe(criterion)) => {
                    log::warn!(
                        "ssh config: a 'Match {criterion}' block is skipped; \
                         set native-ssh to have ssh read it"
                    );
                    if self.raw(keyword).is_none() {
                        self.undecided.push((keyword.clone(), criterion.clone()));
                    }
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

    /// Whether the criteria of a `Match` line are met.
    fn satisfies(&self, criteria: &[String], pass: &Pass) -> Holds {
        let mut words = criteria.iter();
        let mut holds = Holds::Yes;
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
                "user" => {
                    let user = pass.user.map(str::to_owned).or(self.word("user"));
                    matches(user.as_ref().unwrap_or(&LOCAL_USER))
                }
                "localuser" => matches(&LOCAL_USER),
                "tagged" => matches(&self.word("tag").unwrap_or_default()),
                other => {
                    words.next();
                    holds = Holds::Maybe(other.to_owned());
                    continue;
                }
            };
            let is_negated = word.starts_with('!');
            if is_met == is_negated {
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

    /// The words of every value, for keywords whose values add up.
    pub fn all(&self, keyword: &str) -> Vec<String> {
        let Some(values) = self.values.get(keyword) else {
            return Vec::new();
        };
        values.iter().flat_map(|value| split(value)).collect()
    }
}

fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

/// Reads a file as leniently as ssh does: a Latin-1 comment does no harm, and a file that cannot be
/// read is empty.
pub fn read_as_ssh_does(path: &Path) -> String {
    let bytes = std::fs::read(path)
        .inspect_err(|error| log::warn!("{} is not read: {error}", path.display()));
    String::from_utf8_lossy(&bytes.unwrap_or_default())
        .trim_start_matches('\u{feff}')
        .to_owned()
}

/// Parses a config file and the files that it includes. A relative `Include` starts at `base`.
fn read(path: &Path, base: &Path, depth: usize) -> Vec<Line> {
    if depth > MAX_DEPTH || !path.is_file() {
        return Vec::new();
    }
    let mut lines = Vec::new();
    for line in read_as_ssh_does(path).lines() {
        let Some((keyword, rest)) = line.trim().split_once([' ', '\t', '=']) else {
            continue;
        };
        if keyword.starts_with('#') {
            continue;
        }
        let rest = rest.trim_start_matches([' ', '\t', '=']);
        lines.push(match keyword.to_lowercase().as_str() {
            "host" => Line::Host(split(rest)),
            "match" => Line::Match(split(rest)),
            "include" => Line::Include(read_included(rest, path, base, depth + 1)),
            keyword => Line::Setting(keyword.to_owned(), rest.to_owned()),
        });
    }
    lines
}

/// Parses each file that the patterns of an `Include` line match, except the including file.
fn read_included(patterns: &str, including: &Path, base: &Path, depth: usize) -> Vec<Vec<Line>> {
    let mut included = Vec::new();
    for pattern in split(patterns) {
        let pattern = files::expand(pattern, base);
        let Ok(paths) = glob::glob(&pattern.to_string_lossy()) else {
            continue;
        };
        for path in paths.flatten() {
            if path != including {
                included.push(read(&path, base, depth));
            }
        }
    }
    included
}
