//! The pieces of a task's input that `tasks/keelbolt/lib` reads, whichever module the task is of.

pub mod digests;
#[allow(dead_code)]
pub mod pieces;
#[cfg(test)]
mod tests;

use super::version::Version;
use crate::base::value::{Map, Value, map};

/// The whole input of one bundled shell task. Each field reaches the script as `PT_FIELD`.
#[allow(dead_code)]
pub trait TaskInput: serde::Serialize {
    const TASK: &str;

    fn to_map(&self) -> Map {
        Value::encode(self).to_map()
    }
}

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
    /// The file must have the data's checksum; else the one that keelbolt knows for the release; else, if it comes
    /// from upstream, the one in upstream's list. With none of these, the task refuses to download it.
    pub fn input(&self) -> Map {
        let release = format!(
            "https://github.com/{}/releases/download/v{}",
            self.repository, self.version
        );
        let file = self.archive.unwrap_or(&self.names.0);
        let upstream = format!("{release}/{file}");
        let url = self.source.unwrap_or(&upstream);
        // A copy may be of another of the release's files than the usual one, such as containerd's static build.
        let same_name = format!("{release}/{}", url.rsplit('/').next().unwrap_or_default());
        let checksum = self
            .checksum
            .or(digests::of(&same_name))
            .or(digests::of(&upstream));
        let sums = match &self.names.1 {
            Some(list) if checksum.is_none() && self.source.is_none() => {
                Some(format!("{release}/{}", list.replace("{file}", file)))
            }
            _ => None,
        };
        map! {
            "path" => self.path, "version" => self.version.to_string(), "url" => url, "checksum" => checksum, "sums" => sums,
            "service" => self.service,
        }
    }
}

pub fn proxy(http: Option<&str>, https: Option<&str>, none: impl Into<Value>) -> Map {
    map! { "http" => http, "https" => https, "none" => none.into() }
}
