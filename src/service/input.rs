//! The pieces of a task's input that `tasks/keelbolt/lib` reads, whichever module the task is of.

use super::version::Version;
use crate::value::{Map, Value, map};

/// A program that comes from a GitHub release, or from the site's copy of one.
pub struct Download<'a> {
    pub path: &'a str,
    pub repository: &'a str,
    pub version: Version,
    /// The file's usual name, and that of upstream's list of checksums.
    pub names: (String, Option<String>),
    pub archive: Option<&'a str>,
    pub source: Option<&'a str>,
    pub checksum: Option<&'a str>,
    pub service: &'a str,
}

impl Download<'_> {
    pub fn input(&self) -> Map {
        let release = format!("https://github.com/{}/releases/download/v{}", self.repository, self.version);
        let file = self.archive.unwrap_or(&self.names.0);
        let sums = self
            .names
            .1
            .as_ref()
            .filter(|_| self.source.is_none())
            .map(|sums| format!("{release}/{}", sums.replace("{file}", file)));
        let url = self.source.map_or_else(|| format!("{release}/{file}"), str::to_owned);
        map! {
            "path" => self.path, "version" => self.version.to_string(), "url" => url, "checksum" => self.checksum, "sums" => sums,
            "service" => self.service,
        }
    }
}

pub fn proxy(http: Option<&str>, https: Option<&str>, none: impl Into<Value>) -> Map {
    map! { "http" => http, "https" => https, "none" => none.into() }
}
