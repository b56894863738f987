//! `.plugin_cache.json`: answers that are kept for a while, because asking again is slow.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;

use time::OffsetDateTime;
use time::macros::format_description;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::pki::sha256;
use crate::base::value::{Map, Value, map};
use crate::engine::project::Project;

pub struct Cache {
    file: PathBuf,
    /// How many seconds an answer is kept, for references that give no `ttl`.
    default_ttl: i128,
    writing: Mutex<()>,
}

impl Cache {
    pub fn new(project: &Project) -> Cache {
        let default_ttl = project
            .setting("plugin-cache")
            .get("ttl")
            .as_int()
            .unwrap_or(0);
        Cache {
            file: project.root.join(".plugin_cache.json"),
            default_ttl,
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

    /// Returns the cached answer, or else what `ask` gives. A secret is cached only if its own
    /// reference says so.
    pub fn answer(
        &self,
        reference: &Map,
        is_secret: bool,
        ask: impl FnOnce() -> Result<Value>,
    ) -> Result<Value> {
        let ttl = self.ttl_of(reference, is_secret)?;
        if ttl == 0 {
            return ask();
        }
        let id = identity(reference);
        if let Some(entry) = self.entries().get(&id)
            && is_younger(entry, ttl)
        {
            return Ok(entry.get("result").clone());
        }
        let answer = ask()?;
        if let Err(error) = self.save(id, &answer, ttl) {
            log::warn!("a plugin's answer is not cached: {error}");
        }
        Ok(answer)
    }

    fn ttl_of(&self, reference: &Map, is_secret: bool) -> Result<i128> {
        let Some(cache) = reference.get("_cache").and_then(Value::present) else {
            return Ok(if is_secret { 0 } else { self.default_ttl });
        };
        match cache.get("ttl").as_int() {
            Some(ttl) if ttl >= 0 => Ok(ttl),
            _ => Err(Error::invalid(
                "'_cache' should read {ttl: SECONDS}, with 0 or more seconds",
            )),
        }
    }

    fn save(&self, id: String, answer: &Value, ttl: i128) -> Result<()> {
        let now = OffsetDateTime::now_utc();
        let mtime_format = format_description!("[year]-[month]-[day] [hour]:[minute]:[second] UTC");
        // Bolt may share the file, and reads `mtime` and `ttl` from every entry.
        let entry = map! {
            "result" => answer,
            "saved" => now.unix_timestamp(),
            "mtime" => now.format(mtime_format).ok(),
            "ttl" => Value::Int(ttl),
        };
        let _turn = self.writing.locked();
        let mut entries = self.entries();
        entries.insert(id, entry.into());
        files::write(&self.file, Value::Map(entries).to_json().as_bytes(), 0o600)
    }

    /// The entries that have not expired. A missing or damaged file holds none.
    fn entries(&self) -> Map {
        let mut entries = files::read_json(&self.file).unwrap_or_default().to_map();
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
