//! `init`, `task new` and `plan new`. They replace no file.

use std::path::{Path, PathBuf};

use super::Ending;
use super::app::App;
use super::grammar::{Cli, Command, Init};
use super::starter_inventory;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random;
use crate::base::value::{Map, Value, map};
use crate::engine::plan::template;
use crate::engine::plugin::Hook;
use crate::engine::project::content::is_word;
use crate::engine::report::text::{self, escape_controls};
use crate::modules::kubernetes;

const PROJECT: &str = include_str!("starter/bolt-project.yaml.hbs");
const DATA: &str = include_str!("starter/common.yaml.hbs");
const TASK: &str = include_str!("starter/task.sh");
const PYTHON_TASK: &str = include_str!("starter/task.py");
const TASK_METADATA: &str = include_str!("starter/task.json");
const PLAN: &str = include_str!("starter/plan.rhai.hbs");
const PLAN_TEST: &str = include_str!("starter/test.yaml");
const GITIGNORE_LINES: [&str; 6] = [
    "/keys/private_key.pkcs7.pem",
    "*.kubeconfig",
    "*.tar",
    "/downloads/",
    ".rerun.json",
    ".plugin_cache.json",
];

/// For `init`, makes the new project's folder and points `--project` at it. The folder is the one
/// that was named or the current one, never a project above it.
pub fn choose_folder(cli: &mut Cli) -> Result<()> {
    let Command::Init(init) = &cli.command else {
        return Ok(());
    };
    // Bad hosts must leave no folder behind.
    starter_inventory::groups(init)?;
    let named = init.folder.as_deref().or(cli.flags.data.project.as_deref());
    let folder = files::typed(named.unwrap_or(Path::new(".")));
    std::fs::create_dir_all(&folder).map_err(|error| Error::file(&folder, error))?;
    cli.flags.data.project = Some(folder);
    Ok(())
}

impl App {
    pub fn init(&self, init: &Init) -> Result<Ending> {
        let root = &self.project.root;
        let inventory = starter_inventory::text(init, &self.flags.connection)?;
        let values = Value::from(map! {
            "task" => "site::hello",
            "plan" => "site::hello",
            "cluster" => init.is_for_cluster(),
            "version" => kubernetes::default_version(),
            "id" => random::hex::<6>(),
        });
        let render = |text: &str| template::render(text, "a sample", &values);
        let mut written = create_files(vec![
            (root.join("bolt-project.yaml"), render(PROJECT)?),
            (root.join("inventory.yaml"), inventory),
            (root.join("hiera/common.yaml"), render(DATA)?),
            (root.join("tasks/hello.sh"), TASK.into()),
            (root.join("tasks/hello.json"), TASK_METADATA.into()),
            (root.join("plans/hello.rhai"), render(PLAN)?),
            (root.join("tests/plans/hello.yaml"), PLAN_TEST.into()),
        ])?;

        // Git must ignore the private key before there is one to commit.
        let gitignore = root.join(".gitignore");
        extend_gitignore(&gitignore)?;
        written.push(gitignore);
        if !root.join("keys").exists() {
            let pair = self.plugins.call("pkcs7", Hook::CreateKeys, Map::new())?;
            written.extend(pair.texts().into_iter().map(PathBuf::from));
        }
        self.write_schemas(None)?;
        if init.masters.len().is_multiple_of(2) && !init.masters.is_empty() {
            log::warn!(
                "a cluster needs an odd number of controllers, and these are {}",
                init.masters.len()
            );
        }
        self.list_written(&written);
        let next = if init.is_for_cluster() {
            "`keelbolt run plan kubernetes::cluster -t all --noop` there shows what a cluster would"
        } else {
            "`keelbolt run plan site::hello -t all --noop` there shows what the sample plan would"
        };
        text::err(&format!("Next: {next} change.\n"));
        Ok(Ending::Success)
    }

    pub fn new_task(&self, name: &str, in_python: bool) -> Result<Ending> {
        let stem = self.new_file_stem("tasks", name)?;
        let (extension, code) = if in_python {
            ("py", PYTHON_TASK)
        } else {
            ("sh", TASK)
        };
        let written = create_files(vec![
            (stem.with_extension(extension), code.into()),
            (stem.with_extension("json"), TASK_METADATA.into()),
        ])?;
        self.list_written(&written);
        Ok(Ending::Success)
    }

    pub fn new_plan(&self, name: &str) -> Result<Ending> {
        let text = template::render(PLAN, "a sample", &map! { "plan" => name }.into())?;
        let stem = self.new_file_stem("plans", name)?;
        let written = create_files(vec![(stem.with_extension("rhai"), text)])?;
        self.list_written(&written);
        Ok(Ending::Success)
    }

    /// The path, without its extension, at which the project would hold a new task or plan.
    fn new_file_stem(&self, kind: &str, name: &str) -> Result<PathBuf> {
        let is_nested_task = kind == "tasks" && name.matches("::").count() > 1;
        if !name.split("::").all(is_word) || is_nested_task {
            let error = Error::usage(format!("'{name}' cannot name one of the project's {kind}"));
            return Err(
                error.hint("write it as site::restart, in lower-case letters, digits and _")
            );
        }
        let folder = self.project.root.join(kind);
        let candidates = self.project.candidates(kind, name);
        let Some(candidate) = candidates
            .iter()
            .find(|it| it.folder.path().starts_with(&folder))
        else {
            let project = self.project.name.as_deref().unwrap_or_default();
            let last = name.rsplit("::").next().unwrap_or_default();
            let error = Error::usage(format!("this project's {kind} start with {project}::"));
            return Err(error.hint(format!("did you mean '{project}::{last}'?")));
        };
        if let Some(existing) = self.project.files_of(candidate).first() {
            return Err(Error::file(existing.path(), "already exists"));
        }
        Ok(candidate.folder.path().join(&candidate.stem))
    }

    pub fn list_written(&self, paths: &[PathBuf]) {
        let line = |path: &PathBuf| {
            let short = path.strip_prefix(files::here()).unwrap_or(path);
            escape_controls(&format!("Wrote {}\n", short.display()))
        };
        let names: Value = paths.iter().map(PathBuf::as_path).collect();
        self.print(map! { "written" => names }, |_| {
            paths.iter().map(line).collect()
        });
    }
}

/// Adds the lines that the file lacks.
fn extend_gitignore(file: &Path) -> Result<()> {
    let old = files::read_if_there(file)?.unwrap_or_default();
    let mut lines: Vec<&str> = old.lines().collect();
    for wanted in GITIGNORE_LINES {
        if !lines.iter().any(|line| line.trim() == wanted) {
            lines.push(wanted);
        }
    }
    let text = lines.join("\n") + "\n";
    files::write(file, text.as_bytes(), 0o644)
}

/// Writes each text to its path and returns the paths. If any file exists, none is written.
fn create_files(texts: Vec<(PathBuf, String)>) -> Result<Vec<PathBuf>> {
    let mut problems = Vec::new();
    for (path, _) in &texts {
        if path.symlink_metadata().is_ok() {
            problems.push(Error::file(path, "already exists").hint("name an empty folder"));
        }
    }
    Error::all(problems)?;
    let mut written = Vec::new();
    for (path, text) in texts {
        files::write(&path, text.as_bytes(), 0o644)?;
        written.push(path);
    }
    Ok(written)
}
