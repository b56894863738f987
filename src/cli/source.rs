//! `task show --source` and `plan show --source`: the files of a task or plan, for copying.
//!
//! A shell that redirects the output into the project creates an empty file first, and that file
//! hides the bundled one. So both commands look past an empty file.

use std::io::IsTerminal;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Ending;
use super::app::App;
use crate::base::error::{Error, Result};
use crate::base::terminal;
use crate::base::value::map;
use crate::engine::plan::Session;
use crate::engine::project::Location;
use crate::engine::report::text::{self, escape_controls};
use crate::engine::task::Task;

/// Files by the name that `--file` takes. The first is the one that is printed by default.
type Files = IndexMap<String, Location>;

impl App {
    pub(super) fn show_task_source(
        &self,
        session: &Session,
        name: &str,
        file: Option<&str>,
    ) -> Result<Ending> {
        let task = find_task(session, name)?;
        self.print_source(&task.name, task_files(&task), file)
    }

    pub(super) fn show_plan_source(
        &self,
        session: &Session,
        name: &str,
        file: Option<&str>,
    ) -> Result<Ending> {
        let location = find_plan_file(session, name)?;
        let files = Files::from([(location.file_name(), location)]);
        self.print_source(name, files, file)
    }

    /// Prints the file that is `wanted`. Without one, it prints the first file, or all of them
    /// as JSON.
    fn print_source(&self, name: &str, mut files: Files, wanted: Option<&str>) -> Result<Ending> {
        if let Some(wanted) = wanted {
            if !files.contains_key(wanted) {
                let error = Error::usage(format!("{name} has no file named '{wanted}'"));
                return Err(error.hint(format!("its files are {}", names_from(&files, 0))));
            }
            files.retain(|file_name, _| file_name == wanted);
        }
        if self.reporter.json {
            self.print_source_as_json(name, &files)?;
            return Ok(Ending::Success);
        }
        let Some((_, first)) = files.first() else {
            return Err(Error::usage(format!("{name} has no file")));
        };
        print_file(first)?;
        if files.len() > 1 {
            let others = names_from(&files, 1);
            let note = format!("note: {name} also has {others}; print one with --file NAME\n");
            text::err(&escape_controls(&note));
        }
        Ok(Ending::Success)
    }

    /// The `content` of a file that is not UTF-8 is null.
    fn print_source_as_json(&self, name: &str, files: &Files) -> Result<()> {
        let mut listed = Vec::new();
        for (file_name, location) in files {
            let bytes = location.bytes()?;
            listed.push(map! {
                "name" => file_name,
                "path" => location.to_string(),
                "content" => str::from_utf8(&bytes).ok(),
            });
        }
        let document = map! { "name" => name, "files" => listed };
        self.reporter.document(&document.into());
        Ok(())
    }
}

/// Prints the exact bytes, except on a terminal, which would obey their control characters.
fn print_file(location: &Location) -> Result<()> {
    let bytes = location.bytes()?;
    if std::io::stdout().is_terminal() {
        text::out(&escape_controls(&String::from_utf8_lossy(&bytes)));
        return Ok(());
    }
    terminal::write_bytes(&bytes)
}

fn names_from(files: &Files, start: usize) -> String {
    let names: Vec<&str> = files.keys().skip(start).map(String::as_str).collect();
    names.join(", ")
}

fn is_empty(file: &Location) -> bool {
    file.bytes().is_ok_and(|bytes| bytes.is_empty())
}

/// Finds the task that a run would use, or the bundled one if an empty file hides it.
fn find_task(session: &Session, name: &str) -> Result<Arc<Task>> {
    let full_name = name.strip_suffix("::init").unwrap_or(name);
    let candidates = session.project.candidates("tasks", full_name);
    let has_empty_file = candidates
        .iter()
        .flat_map(|candidate| session.project.files_of(candidate))
        .any(|file| is_empty(&file));
    if has_empty_file && let Ok(bundled) = session.bundled_task(name) {
        return Ok(bundled);
    }
    session.task(name)
}

/// Lists a task's executables, then its metadata, then its libraries.
fn task_files(task: &Task) -> Files {
    let mut files = Files::new();
    for implementation in &task.implementations {
        let executable = &implementation.executable;
        files.insert(executable.file_name(), executable.clone());
    }
    if let Some(metadata) = &task.metadata_file {
        files.insert(metadata.file_name(), metadata.clone());
    }
    for implementation in &task.implementations {
        files.extend(implementation.files.clone());
    }
    files
}

/// Finds a plan's file. A file that does not load as a plan counts too: it may be a library that
/// plans import.
fn find_plan_file(session: &Session, name: &str) -> Result<Location> {
    let error = match session.plan(name) {
        Ok(plan) => return Ok(plan.file.clone()),
        Err(error) => error,
    };
    for candidate in session.project.candidates("plans", name) {
        for extension in ["rhai", "pp", "yaml"] {
            let file = candidate
                .folder
                .join(format!("{}.{extension}", candidate.stem));
            if file.is_file() && !is_empty(&file) {
                return Ok(file);
            }
        }
    }
    Err(error)
}
