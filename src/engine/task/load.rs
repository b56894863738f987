//! Finds a task's files, and reads its metadata.

use std::sync::{Arc, OnceLock};

use serde::Deserialize;

use super::{Extension, Implementation, InputMethod, Parameters, Task};
use crate::base::error::{Error, Result, UNKNOWN_TASK};
use crate::base::value::{Map, Value};
use crate::engine::project::content::{Candidate, bundled_file, stays_inside};
use crate::engine::project::{Location, Project};

/// A longer path means a loop of symbolic links.
const MAX_PATH_BYTES: usize = 4096;

/// The keys of a task's metadata, and of each of its `implementations`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Option<String>,
    requirements: Vec<String>,
    input_method: Option<InputMethod>,
    files: Vec<String>,
    remote: Option<bool>,
    supports_noop: bool,
    implementations: Option<Vec<Metadata>>,
}

impl Task {
    pub fn load(project: &Project, name: &str, only_bundled: bool) -> Result<Arc<Task>> {
        let name = name.strip_suffix("::init").unwrap_or(name);
        let is_nested = name.matches("::").count() > 1;
        for candidate in project.candidates("tasks", name) {
            if is_nested || (only_bundled && !candidate.folder.is_bundled()) {
                continue;
            }
            let mut files = project.files_of(&candidate);
            files.retain(|file| !is_note_or_backup(file));
            if !files.is_empty() {
                let task = Task::read(project, name, &candidate, files)
                    .map_err(|error| error.within(format!("task {name} cannot be loaded")))?;
                return Ok(Arc::new(task));
            }
        }
        Err(
            Error::new(UNKNOWN_TASK, format!("no task is named '{name}'"))
                .hint("`keelbolt task show` lists every task")
                .suggest(name, project.names("tasks")),
        )
    }

    /// `files` are those that have the task's name: its executables, and any metadata.
    fn read(project: &Project, name: &str, home: &Candidate, files: Vec<Location>) -> Result<Task> {
        let file = home.folder.join(format!("{}.json", home.stem));
        let in_file = |why: String| Error::call(format!("{file}: {why}"));
        let metadata = read_metadata(&file)?;
        let Value::Map(mut members) = metadata.clone() else {
            return Err(in_file("should hold an object".into()));
        };
        members.retain(|_, value| !value.is_null());
        let mut top: Metadata = Value::Map(members).decode().map_err(in_file)?;
        let extension = metadata.dig(&["extensions", "keelbolt"]);
        let extension: Option<Extension> = extension.decode().map_err(in_file)?;
        let extension = extension.unwrap_or_default();

        let executables: Vec<&Location> = files.iter().filter(|other| **other != file).collect();
        let mut listed = match (top.implementations.take(), executables.as_slice()) {
            (Some(listed), _) => listed,
            (None, [only]) => vec![Metadata {
                name: Some(only.file_name()),
                ..Metadata::default()
            }],
            (None, []) => return Err(Error::call(format!("{file} has no executable beside it"))),
            (None, _) => {
                let why = "several executables have this name, so 'implementations' must list them";
                return Err(in_file(why.into()));
            }
        };
        // Modules also list Ruby and PowerShell implementations. Those whose helper modules are
        // not installed are dropped, unless no other would be left.
        if !home.folder.is_bundled() && !listed.iter().all(|own| own.lacks_helper(project)) {
            listed.retain(|own| !own.lacks_helper(project));
        }
        let mut implementations = Vec::new();
        for own in listed {
            let mut implementation =
                read_implementation(project, home, &top, own).map_err(in_file)?;
            if extension.shell_input {
                implementation.input = InputMethod::Shell;
            }
            implementations.push(implementation);
        }
        let parameters = match metadata.get("parameters") {
            Value::Null => None,
            declared => Some(Parameters::read(project, declared, "Data").map_err(in_file)?),
        };
        Ok(Task {
            name: name.to_owned(),
            module_dir: home.module_dir.clone(),
            parameters,
            supports_noop: top.supports_noop,
            extension,
            implementations,
            metadata,
            metadata_file: Some(file).filter(Location::is_file),
        })
    }
}

impl Metadata {
    /// Whether an implementation needs more than a shell, and a file of a module that is absent.
    fn lacks_helper(&self, project: &Project) -> bool {
        let is_absent = |file: &String| {
            let module = file.split('/').next().unwrap_or_default();
            project.module_dir(module).is_none()
        };
        self.requirements.iter().any(|need| need != "shell") && self.files.iter().any(is_absent)
    }
}

fn is_note_or_backup(file: &Location) -> bool {
    let extension = file.path().extension().unwrap_or_default();
    extension == "md" || extension == "conf" || file.file_name().ends_with('~')
}

/// A missing or blank file counts as an empty object.
fn read_metadata(file: &Location) -> Result<Value> {
    if !file.is_file() {
        return Ok(Map::new().into());
    }
    let text = file.text().map_err(|cause| {
        let mut error = Error::call(cause.to_string());
        error.origin = cause.origin.clone();
        error
    })?;
    if text.trim().is_empty() {
        return Ok(Map::new().into());
    }
    Value::from_json(&text)
        .map_err(|why| Error::call(format!("{file}: {why}")).with_origin(file.path(), why.line()))
}

/// `own` is the implementation's entry, and `top` is what the task says for all of them.
fn read_implementation(
    project: &Project,
    home: &Candidate,
    top: &Metadata,
    own: Metadata,
) -> Result<Implementation, String> {
    let mut files = Vec::new();
    for reference in top.files.iter().chain(&own.files) {
        let source = locate(project, reference, home.folder.is_bundled())?;
        collect(reference, source, &mut files)?;
    }
    let name = own.name.unwrap_or_default();
    let executable = home.folder.join(&name);
    if !stays_inside(&name) || !executable.is_file() {
        return Err(format!("the implementation '{name}' does not exist"));
    }
    Ok(Implementation {
        executable,
        files,
        input: own.input_method.or(top.input_method).unwrap_or_default(),
        requirements: own.requirements,
        remote: own.remote.or(top.remote).unwrap_or(false),
        bundle: OnceLock::new(),
    })
}

/// Finds an entry of `files`. A bundled task gets only bundled files, whatever modules the project
/// has.
fn locate(project: &Project, reference: &str, is_bundled: bool) -> Result<Location, String> {
    let (module, rest) = reference.split_once('/').unwrap_or_default();
    let folder = rest.split('/').next().unwrap_or_default();
    if !stays_inside(reference) || !["files", "lib", "scripts", "tasks"].contains(&folder) {
        return Err(format!(
            "the file '{reference}' must be MODULE/files/..., or under lib, scripts or tasks, \
             with no '..'"
        ));
    }
    let on_disk = project
        .module_dir(module)
        .map(|folder| Location::Disk(folder.join(rest)));
    let found = match on_disk {
        Some(file) if !is_bundled && file.exists() => file,
        Some(_) => {
            bundled_file(reference).ok_or(format!("the file '{reference}' does not exist"))?
        }
        None => bundled_file(reference).ok_or(format!(
            "the file '{reference}' does not exist, and no module is named {module}; \
             see `keelbolt module install`"
        ))?,
    };
    if found.is_dir() != reference.ends_with('/') {
        return Err(format!(
            "'{reference}' must end in / exactly if it is a folder"
        ));
    }
    Ok(found)
}

/// Adds a file, or every file below a folder, under the path that it gets on a target.
fn collect(
    path: &str,
    source: Location,
    files: &mut Vec<(String, Location)>,
) -> Result<(), String> {
    if path.len() > MAX_PATH_BYTES {
        return Err(format!("{source} is nested too deeply"));
    }
    for child in source.children() {
        let child_path = format!("{}/{}", path.trim_end_matches('/'), child.file_name());
        collect(&child_path, child, files)?;
    }
    if source.is_file() && files.iter().all(|(known, _)| known != path) {
        files.push((path.to_owned(), source));
    }
    Ok(())
}
