//! Warnings and log lines: on stderr, and in the files that the project's `log` setting names.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;

use log::{Level, LevelFilter, Metadata, Record};

use super::text::{self, DIM, RED, YELLOW};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::secret::scrub;
use crate::engine::project::Project;

static LOGGER: Logger = Logger(Mutex::new(State {
    console: LevelFilter::Warn,
    files: Vec::new(),
    warned: None,
}));

struct Logger(Mutex<State>);

struct State {
    console: LevelFilter,
    files: Vec<(LevelFilter, File)>,
    /// The warnings that were given. One about a group's config would otherwise repeat for each of
    /// its targets.
    warned: Option<HashSet<String>>,
}

pub fn level(name: &str) -> Result<LevelFilter, String> {
    match name {
        "fatal" => Ok(LevelFilter::Error),
        "disable" => Ok(LevelFilter::Off),
        name => name.parse().map_err(|_| {
            format!("no log level is named '{name}'; use trace, debug, info, warn, error or fatal")
        }),
    }
}

pub fn has_warned() -> bool {
    LOGGER.0.locked().warned.is_some()
}

pub fn start(console: Option<LevelFilter>) {
    LOGGER.0.locked().console = console.unwrap_or(LevelFilter::Warn);
    let _ = log::set_logger(&LOGGER);
    log::set_max_level(console.unwrap_or(LevelFilter::Warn));
}

/// Applies the project's `log` setting. `--log-level`, if it was given, wins over the project's
/// level for the console.
pub fn configure(project: &Project, console_is_set: bool) -> Result<()> {
    for (name, spec) in project.setting("log").entries() {
        let level_name = spec.as_str().or(spec.get("level").as_str());
        let level = level(level_name.unwrap_or("warn")).map_err(|why| {
            let file = project
                .file_that_sets(&["log", name, "level"])
                .or(project.file_that_sets(&["log", name]));
            Error::invalid(format!("log.{name}: {why}"))
                .within(file.unwrap_or(&project.root).display())
        })?;
        if name == "console" && !console_is_set {
            LOGGER.0.locked().console = level;
        } else if name != "console" && level != LevelFilter::Off {
            let path = crate::base::files::expand(name.trim_start_matches("file:"), &project.root);
            let append = spec.get("append").as_bool().unwrap_or(true);
            let file = File::options()
                .create(true)
                .write(true)
                .append(append)
                .truncate(!append)
                .mode(0o600)
                .open(&path)
                .map_err(|error| Error::file(&path, error))?;
            LOGGER.0.locked().files.push((level, file));
        }
        log::set_max_level(log::max_level().max(level));
    }
    Ok(())
}

impl log::Log for Logger {
    /// Libraries' records are left out: at trace level they hold the bytes of steps, secrets
    /// included.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = text::escape_controls(&scrub(&record.args().to_string()));
        let mut state = self.0.locked();
        if record.level() == Level::Warn {
            let is_new = state.warned.get_or_insert_default().insert(message.clone());
            if !is_new {
                return;
            }
        }
        let (color, word) = match record.level() {
            Level::Error => (RED, "error".into()),
            Level::Warn => (YELLOW, "warning".into()),
            other => (DIM, other.as_str().to_lowercase()),
        };
        if record.level() <= state.console {
            text::err(&format!("{}: {message}\n", text::paint(color, &word)));
        }
        for (level, file) in &mut state.files {
            if record.level() <= *level {
                let now = time::OffsetDateTime::now_utc();
                let _ = writeln!(file, "{now} {word}: {message}");
            }
        }
    }

    fn flush(&self) {}
}
