//! `.plugin_cache.json`: answers that are kept for a while, because asking again is slow.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::base::pki::sha256;
use time::OffsetDateTime;
use time::macros::format_description;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, map};
use crate::engine::project::Project;

pub struct Cache {
    file: PathBuf,
    /// In seconds, for references that give none.
    usual_ttl: i128,
    writing: Mutex<()>,
}

impl Cache {
    pub fn new(project: &Project) -> Cache {
        let usual_ttl = project
            .setting("plugin-cache")
            .get("ttl")
            .as_int()
            .unwrap_or(0);
        Cache {
            file: project.root.join(".plugin_cache.json"),
            usual_ttl,
            writing: Mutex::default(),
        }
    }

    pub fn clear(&self) -> Result<()> {
        match std::fs::remove_file(&self.file) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::file(&self.file, error))
            }
            _ => Ok(()),
        }
    }

    /// The kept answer, or else what `ask` gives. A secret is kept only if its own reference says so.
    pub fn answer(
        &self,
        reference: &Map,
        is_secret: bool,
        ask: impl FnOnce() -> Result<Value>,
    ) -> Result<Value> {
        let ttl = match reference.get("_cache").filter(|cache| !cache.is_null()) {
            Some(cache) => cache.get("ttl").as_int().filter(|ttl| *ttl >= 0),
            None => Some(if is_secret { 0 } else { self.usual_ttl }),
        };
        let ttl = ttl.ok_or_else(|| {
            Error::invalid("'_cache' should read {ttl: SECONDS}, with 0 or more seconds")
        })?;
        if ttl == 0 {
            return ask();
        }
        let id = identity(reference);
        if let Some(entry) = self
            .entries()
            .get(&id)
            .filter(|entry| is_younger(entry, ttl))
        {
            return Ok(entry.get("result").clone());
        }
        let (answer, now) = (ask()?, OffsetDateTime::now_utc());
        let _turn = self.writing.locked();
        let mut entries = self.entries();
        // Bolt may share the file, and reads `mtime` and `ttl` from every entry.
        let mtime = now
            .format(format_description!(
                "[year]-[month]-[day] [hour]:[minute]:[second] UTC"
            ))
            .ok();
        let entry = map! { "result" => &answer, "saved" => now.unix_timestamp(), "mtime" => mtime, "ttl" => Value::Int(ttl) };
        entries.insert(id, entry.into());
        if let Err(error) =
            files::write(&self.file, Value::Map(entries).to_json().as_bytes(), 0o600)
        {
            log::warn!("a plugin's answer is not cached: {error}");
        }
        Ok(answer)
    }

    /// Those that have not expired. A missing or damaged file holds none.
    fn entries(&self) -> Map {
        let mut entries = files::read_json(&self.file)
            .ok()
            .unwrap_or_default()
            .to_map();
        entries.retain(|_, entry| is_younger(entry, entry.get("ttl").as_int().unwrap_or(0)));
        entries
    }
}

fn is_younger(entry: &Value, seconds: i128) -> bool {
    let now = i128::from(OffsetDateTime::now_utc().unix_timestamp());
    entry
        .get("saved")
        .as_int()
        .is_some_and(|saved| (0..seconds).contains(&(now - saved)))
}

fn identity(reference: &Map) -> String {
    let mut question = reference.clone();
    question.shift_remove("_cache");
    question.sort_keys();
    sha256(Value::Map(question).reveal().to_json().as_bytes())
}
