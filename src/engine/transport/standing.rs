//! What a host already has of a folder that is to be uploaded, found in one round trip.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::codes;
use super::payload::{Entry, Kind, Payload};
use super::quote;
use super::shell::Shell;
use crate::base::error::Result;

/// How many names one command gets.
pub(super) const NAMES_PER_COMMAND: usize = 400;
/// Half of the room that Linux gives any program's arguments and environment.
const ARGUMENT_BYTES: usize = 64 << 10;
/// What an argument takes of that room besides its text: a pointer and a NUL.
const BYTES_PER_ARGUMENT: usize = 9;

/// Prints `KIND  NAME` for each name that exists, and then again for each folder and readable file. A
/// file's kind is its digest. Each call also prints [`LOOKED`], unless the host lacks a program.
const LOOK: &str = r#"kb_look() {
  find "$@" -prune -exec printf 'other  %s\n' {} +
  find ./. "$@" -prune \( -type f -exec sha256sum {} + -o -type d -exec printf 'folder  %s\n' {} + \)
}"#;

const LOOKED: &str = "folder  ./.";

/// How an entry of the payload stands to what is in its place.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// Nothing is there, and only plain folders lead to the place.
    New,
    Same,
    /// Anything else. The host must look at this entry by itself.
    Open,
}

pub struct Survey {
    /// One for each entry.
    pub standings: Vec<Standing>,
    pub has_tar: bool,
}

impl Survey {
    pub fn unasked(payload: &Payload) -> Survey {
        Survey {
            standings: vec![Standing::Open; payload.entries.len()],
            has_tar: false,
        }
    }
}

/// The name as `sha256sum` prints it, unless it is one that the programs spell in different ways.
pub(super) fn plain_name(path: &Path) -> Option<&str> {
    let is_odd = |c: char| c.is_control() || c == '\\';
    path.to_str().filter(|name| !name.contains(is_odd))
}

/// Reads lines of `KIND  ./NAME`. Of two lines for a name, the later counts.
pub(super) fn kinds_by_name(output: &str) -> HashMap<&str, &str> {
    let lines = output.lines().filter_map(|line| line.split_once("  ./"));
    lines.map(|(kind, name)| (name, kind)).collect()
}

impl Shell {
    /// `opening` is code that must succeed first, and that sets `$kb_top`.
    pub(super) async fn survey(&mut self, payload: &Payload, opening: &str) -> Result<Survey> {
        let inside = payload.entries.iter().skip(1);
        let names: Vec<String> = inside
            .filter_map(|entry| plain_name(&entry.path))
            .map(|name| format!("./{name}"))
            .collect();
        // Each batch costs the host five programs, so short names go in larger batches.
        let longest = names.iter().map(String::len).max().unwrap_or(0);
        let batch_size = NAMES_PER_COMMAND.max(ARGUMENT_BYTES / (longest + BYTES_PER_ARGUMENT));
        let mut looks = String::new();
        for batch in names.chunks(batch_size) {
            looks += &format!("kb_look {}\n", quote::join(batch));
        }
        let code = format!(
            "{LOOK}\n{opening} && {{ ! command -v tar >/dev/null || echo tar; }} &&\n\
             if [ -d \"$kb_top\" ]; then (cd \"$kb_top\" >/dev/null && {{\n{looks}:; }} 2>/dev/null);\n\
             else echo absent; fi"
        );
        let output = self.checked(&code, codes::WRITE_ERROR, "upload").await?;
        let output = String::from_utf8_lossy(&output);
        let count = |wanted: &str| output.lines().filter(|line| *line == wanted).count();
        if count("absent") == 0 && count(LOOKED) < names.len().div_ceil(batch_size) {
            return Ok(Survey::unasked(payload));
        }
        Ok(Survey {
            standings: standings(&payload.entries, &kinds_by_name(&output)),
            has_tar: count("tar") > 0,
        })
    }
}

fn standings(entries: &[Entry], found: &HashMap<&str, &str>) -> Vec<Standing> {
    let mut plain_folders = HashSet::from([Path::new("")]);
    let mut standings = Vec::new();
    for entry in entries {
        let parent = entry.path.parent();
        let is_reached = parent.is_some_and(|parent| plain_folders.contains(parent));
        let name = plain_name(&entry.path).filter(|_| is_reached);
        let standing = match (name.map(|name| found.get(name).copied()), &entry.kind) {
            (Some(None), _) => Standing::New,
            (Some(Some("folder")), Kind::Folder) => Standing::Same,
            (Some(Some(found)), Kind::File { digest, .. }) if found == digest => Standing::Same,
            _ => Standing::Open,
        };
        if standing != Standing::Open && matches!(entry.kind, Kind::Folder) {
            plain_folders.insert(&entry.path);
        }
        standings.push(standing);
    }
    standings
}
