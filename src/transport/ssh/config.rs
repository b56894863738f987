//! The part of `~/.ssh/config` that decides where to connect and how to log in.

use std::collections::HashMap;
use std::path::Path;

use super::pattern::list_matches;
use crate::files;
use crate::transport::options::LOCAL_USER;

const DEEPEST: usize = 16;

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
pub struct Settings(HashMap<String, Vec<String>>);

impl Config {
    pub fn load() -> Config {
        let (own, system) = (files::home().join(".ssh"), Path::new("/etc/ssh"));
        Config(vec![read(&own.join("config"), &own, 0), read(&system.join("ssh_config"), system, 0)])
    }

    pub fn settings(&self, host: &str, user: Option<&str>) -> Settings {
        let mut settings = Settings::default();
        self.0.iter().for_each(|file| settings.apply(file, host, user));
        settings
    }
}

impl Settings {
    fn apply(&mut self, lines: &[Line], host: &str, user: Option<&str>) {
        let mut active = true;
        for line in lines {
            match line {
                Line::Host(patterns) => active = list_matches(patterns.iter().map(String::as_str), host),
                Line::Match(criteria) => active = self.satisfies(criteria, host, user),
                Line::Include(files) if active => files.iter().for_each(|file| self.apply(file, host, user)),
                // Of ProxyJump and ProxyCommand, only the first to appear counts.
                Line::Setting(keyword, _) if keyword.starts_with("proxy") && self.has_proxy() => {}
                Line::Setting(keyword, value) if active => {
                    self.0.entry(keyword.clone()).or_default().push(value.clone())
                }
                _ => {}
            }
        }
    }

    fn has_proxy(&self) -> bool {
        self.0.contains_key("proxyjump") || self.0.contains_key("proxycommand")
    }

    fn satisfies(&self, criteria: &[String], host: &str, user: Option<&str>) -> bool {
        let mut words = criteria.iter();
        while let Some(word) = words.next() {
            let subject = match word.trim_start_matches('!').to_lowercase().as_str() {
                "all" | "final" if word.starts_with('!') => return false,
                "all" | "final" => continue,
                "canonical" => return false,
                "host" => self.word("hostname").map_or(host.to_owned(), |name| name.replace("%h", host)),
                "originalhost" => host.to_owned(),
                "user" => user.map(str::to_owned).or(self.word("user")).unwrap_or(LOCAL_USER.clone()),
                "localuser" => LOCAL_USER.clone(),
                other => {
                    log::warn!("ssh config: a 'Match {other}' block is skipped; set native-ssh to have ssh read it");
                    return false;
                }
            };
            if words.next().is_some_and(|patterns| list_matches(patterns.split(','), &subject)) == word.starts_with('!')
            {
                return false;
            }
        }
        true
    }

    /// The first value, as it was written.
    pub fn raw(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword)?.first().map(String::as_str)
    }

    pub fn words(&self, keyword: &str) -> Option<Vec<String>> {
        self.raw(keyword).map(split)
    }

    pub fn word(&self, keyword: &str) -> Option<String> {
        self.words(keyword)?.into_iter().next()
    }

    /// For keywords whose values add up.
    pub fn all(&self, keyword: &str) -> Vec<String> {
        self.0.get(keyword).into_iter().flatten().flat_map(|value| split(value)).collect()
    }
}

fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

/// A relative `Include` starts at `base`.
fn read(path: &Path, base: &Path, depth: usize) -> Vec<Line> {
    if depth > DEEPEST || !path.is_file() {
        return Vec::new();
    }
    let text = files::read_text(path).inspect_err(|error| log::warn!("{error}")).unwrap_or_default();
    let line = |line: &str| {
        let (keyword, rest) =
            line.trim().split_once([' ', '\t', '=']).filter(|(keyword, _)| !keyword.starts_with('#'))?;
        let rest = rest.trim_start_matches([' ', '\t', '=']);
        Some(match keyword.to_lowercase().as_str() {
            "host" => Line::Host(split(rest)),
            "match" => Line::Match(split(rest)),
            "include" => {
                let patterns = split(rest).into_iter().map(|pattern| files::expand(pattern, base));
                let paths =
                    patterns.filter_map(|pattern| glob::glob(&pattern.to_string_lossy()).ok()).flatten().flatten();
                Line::Include(paths.filter(|inner| inner != path).map(|inner| read(&inner, base, depth + 1)).collect())
            }
            keyword => Line::Setting(keyword.to_owned(), rest.to_owned()),
        })
    };
    text.lines().filter_map(line).collect()
}
