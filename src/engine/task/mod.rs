//! Tasks as Bolt defines them: executables with JSON metadata.

mod input;
mod parameters;
mod result;

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
pub use input::InputMethod;
pub use parameters::{Parameter, Parameters};
pub use result::{Outcome, Output, ResultSet, TargetResult};
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::project::content::{Candidate, bundled_file, stays_inside};
use crate::engine::project::{Location, Project};
use crate::engine::transport::Bundle;

pub struct Task {
    pub name: String,
    /// As it was written.
    pub metadata: Value,
    /// Nothing if the task has no metadata.
    pub metadata_file: Option<Location>,
    pub module_dir: Location,
    /// Nothing if the task declares none, and so accepts any.
    pub parameters: Option<Parameters>,
    pub supports_noop: bool,
    pub extension: Extension,
    pub implementations: Vec<Implementation>,
}

pub struct Implementation {
    pub executable: Location,
    /// The extra files, by the path that each gets under `_installdir`.
    pub files: Vec<(String, Location)>,
    pub input: InputMethod,
    requirements: Vec<String>,
    remote: bool,
    bundle: OnceLock<Result<Bundle>>,
}

/// What a task says under `extensions.keelbolt`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extension {
    /// Parameters that are looked up in Hiera for each target unless they are given, and their keys.
    pub data: IndexMap<String, String>,
    /// Whether it never changes anything, and so runs in a no-op plan too.
    pub read_only: bool,
    /// Whether stdin holds shell assignments in place of JSON.
    shell_input: bool,
    /// The part of this program that prepares the task's input.
    pub driver: Option<String>,
}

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
        let homes = if name.matches("::").count() > 1 {
            Vec::new()
        } else {
            project.candidates("tasks", name)
        };
        for home in homes
            .into_iter()
            .filter(|home| !only_bundled || home.folder.is_bundled())
        {
            let is_part = |file: &Location| {
                let extension = file
                    .path()
                    .extension()
                    .and_then(|extension| extension.to_str());
                let is_backup = file.file_name().ends_with('~');
                !matches!(extension, Some("md" | "conf")) && !is_backup
            };
            let parts: Vec<Location> = home.files().into_iter().filter(is_part).collect();
            if !parts.is_empty() {
                let task = Task::read(project, name, &home, parts);
                return task
                    .map(Arc::new)
                    .map_err(|why| Error::call(format!("task {name} cannot be loaded: {why}")));
            }
        }
        let unknown = Error::new("bolt/unknown-task", format!("no task is named '{name}'"));
        Err(unknown
            .hint("`keelbolt task show` lists every task")
            .suggest(name, project.names("tasks")))
    }

    fn read(
        project: &Project,
        name: &str,
        home: &Candidate,
        mut parts: Vec<Location>,
    ) -> Result<Task, String> {
        let file = home.folder.join(format!("{}.json", home.stem));
        let in_file = |why: String| format!("{file}: {why}");
        let text = parts
            .extract_if(.., |part| *part == file)
            .next()
            .map(|file| file.text())
            .transpose();
        let metadata = match text
            .map_err(|error| error.to_string())?
            .filter(|text| !text.trim().is_empty())
        {
            Some(text) => Value::from_json(&text).map_err(|why| in_file(why.to_string()))?,
            None => Map::new().into(),
        };
        let without_nulls = metadata
            .as_map()
            .map(|map| map.iter().filter(|(_, value)| !value.is_null()));
        let top: Map = without_nulls
            .ok_or(in_file("should hold an object".into()))?
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect();
        let mut top: Metadata = Value::Map(top).decode().map_err(in_file)?;
        let extension: Option<Extension> = metadata
            .get("extensions")
            .get("keelbolt")
            .decode()
            .map_err(in_file)?;
        let extension = extension.unwrap_or_default();

        let mut listed = match (top.implementations.take(), parts.as_slice()) {
            (Some(listed), _) => listed,
            (None, [only]) => vec![Metadata {
                name: Some(only.file_name()),
                ..Metadata::default()
            }],
            (None, []) => return Err(format!("{file} has no executable beside it")),
            (None, _) => {
                return Err(in_file(
                    "several executables have this name, so 'implementations' must list them"
                        .into(),
                ));
            }
        };
        // Modules list Ruby and PowerShell forms, whose helper modules a shell's user has no need to install.
        let lacks_helper = |own: &Metadata| {
            let is_absent = |file: &String| {
                project
                    .module_dir(file.split('/').next().unwrap_or_default())
                    .is_none()
            };
            own.requirements.iter().any(|need| need != "shell") && own.files.iter().any(is_absent)
        };
        if !home.folder.is_bundled() && !listed.iter().all(lacks_helper) {
            listed.retain(|own| !lacks_helper(own));
        }
        let implementation = |own: Metadata| {
            let executable = own
                .name
                .as_ref()
                .filter(|name| stays_inside(name))
                .map(|name| home.folder.join(name));
            let executable = executable.filter(Location::is_file);
            let mut files = Vec::new();
            for reference in top.files.iter().chain(&own.files) {
                collect(
                    reference,
                    locate(project, reference, home.folder.is_bundled())?,
                    &mut files,
                )?;
            }
            let declared = own.input_method.or(top.input_method).unwrap_or_default();
            Ok(Implementation {
                executable: executable.ok_or(format!(
                    "the implementation '{}' does not exist",
                    own.name.unwrap_or_default()
                ))?,
                files,
                input: if extension.shell_input {
                    InputMethod::Shell
                } else {
                    declared
                },
                requirements: own.requirements,
                remote: own.remote.or(top.remote).unwrap_or(false),
                bundle: OnceLock::new(),
            })
        };
        let implementations = listed
            .into_iter()
            .map(implementation)
            .collect::<Result<_, String>>()
            .map_err(in_file)?;
        let declared = metadata.get("parameters").present();
        let parameters = declared
            .map(|declared| Parameters::read(declared, "Data"))
            .transpose()
            .map_err(in_file)?;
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

    /// Adds defaults to the parameters, and checks them.
    pub fn bind(&self, given: Map) -> Result<Map> {
        match &self.parameters {
            Some(declared) => declared.bind(given, &format!("task {}", self.name)),
            None => Ok(given),
        }
    }

    /// The first implementation that a target with these features can run.
    pub fn implementation(&self, features: &[String], remote: bool) -> Result<&Implementation> {
        let suits = |it: &&Implementation| {
            it.requirements
                .iter()
                .all(|need| need == "shell" || features.contains(need))
        };
        self.implementations
            .iter()
            .filter(|it| it.remote == remote)
            .find(suits)
            .ok_or_else(|| {
                let why = match self.implementations.iter().find(|it| it.remote == remote) {
                    Some(first) => {
                        format!(
                            "the target lacks a feature that it requires, such as {}",
                            first.requirements.join(" and ")
                        )
                    }
                    None if remote => "the target is remote, and the task is not".into(),
                    None => "the task is only for remote targets".into(),
                };
                Error::new(
                    "bolt/no-implementation",
                    format!("No suitable implementation of {}: {why}", self.name),
                )
            })
    }
}

impl Implementation {
    /// The files to send, read at the first use.
    pub fn bundle(&self, task: &Task) -> Result<&Bundle> {
        let read = || {
            let module = task.name.split("::").next().unwrap_or_default();
            let folder = if self.files.is_empty() {
                String::new()
            } else {
                format!("{module}/tasks/")
            };
            let main = (
                folder + self.executable.file_name().as_str(),
                self.executable.clone(),
            );
            let files = [&main]
                .into_iter()
                .chain(&self.files)
                .map(|(path, file)| Ok((path.clone(), file.bytes()?)));
            files.collect::<Result<_>>().and_then(Bundle::new)
        };
        self.bundle.get_or_init(read).as_ref().map_err(Error::clone)
    }
}

/// A bundled task gets only bundled files, whatever modules the project has.
fn locate(project: &Project, reference: &str, bundled: bool) -> Result<Location, String> {
    let (module, rest) = reference.split_once('/').unwrap_or_default();
    if !stays_inside(reference)
        || !["files", "lib", "scripts", "tasks"]
            .contains(&rest.split('/').next().unwrap_or_default())
    {
        return Err(format!(
            "the file '{reference}' must be MODULE/files/..., or under lib, scripts or tasks, with no '..'"
        ));
    }
    let on_disk = project
        .module_dir(module)
        .filter(|_| !bundled)
        .map(|folder| Location::Disk(folder.join(rest)));
    let found = on_disk
        .filter(Location::exists)
        .or_else(|| bundled_file(reference));
    match found.ok_or(format!("the file '{reference}' does not exist"))? {
        found if found.is_dir() == reference.ends_with('/') => Ok(found),
        _ => Err(format!(
            "'{reference}' must end in / exactly if it is a folder"
        )),
    }
}

fn collect(
    path: &str,
    source: Location,
    files: &mut Vec<(String, Location)>,
) -> Result<(), String> {
    if path.len() > 4096 {
        return Err(format!("{source} is nested too deeply"));
    }
    for child in source.children() {
        collect(
            &format!("{}/{}", path.trim_end_matches('/'), child.file_name()),
            child,
            files,
        )?;
    }
    if source.is_file() && files.iter().all(|(known, _)| known != path) {
        files.push((path.to_owned(), source));
    }
    Ok(())
}
