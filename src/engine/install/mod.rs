//! Installs a project's modules, from the Forge and from git.

mod archive;
mod declared;
mod forge;
mod git;
mod puppetfile;
mod resolver;

use std::path::Path;

use tokio_util::sync::CancellationToken;

pub use declared::{Module, Origin, short_name};
use forge::Forge;
use git::Git;
use resolver::Resolver;

use crate::base::error::{Error, Result};
use crate::base::{files, text};
use crate::engine::project::{self, Project};

const KIND: &str = "bolt/module-install-error";

/// The file in `.modules` that names the modules which an install has put there.
const RECORD: &str = ".installed";

/// The modules of the Forge that Bolt bundles, and that projects use without declaring them.
const IMPLIED: [&str; 9] = [
    "stdlib",
    "apt",
    "inifile",
    "puppet_conf",
    "http_request",
    "ruby_task_helper",
    "ruby_plugin_helper",
    "python_task_helper",
    "bash_task_helper",
];

pub struct Installer<'a> {
    project: &'a Project,
    forge: Forge,
    git: Git,
    /// A folder in the project, so that what is prepared there can be renamed into place.
    scratch: tempfile::TempDir,
}

fn problem(why: impl Into<String>) -> Error {
    Error::new(KIND, why)
}

/// An address as it may be printed. In one for SSH, the user's name is no secret and is needed.
fn without_login(url: &str) -> String {
    if url.starts_with("http") {
        text::without_login(url)
    } else {
        url.to_owned()
    }
}

impl<'a> Installer<'a> {
    pub fn new(project: &'a Project, stopping: &CancellationToken) -> Result<Installer<'a>> {
        let settings = project.setting("module-install");
        let scratch = tempfile::Builder::new()
            .prefix(".modules-")
            .tempdir_in(&project.root);
        let scratch = scratch.map_err(|error| files::unwritten(&project.root, error))?;
        Ok(Installer {
            project,
            forge: Forge::new(settings, stopping.clone())?,
            git: Git::new(settings, scratch.path(), stopping.clone()),
            scratch,
        })
    }

    /// Installs what the Puppetfile pins. Without one, or with `force`, it first resolves `modules`.
    pub fn install(&self, force: bool, no_resolve: bool) -> Result<Vec<Module>> {
        let declared = declared::read(self.project.setting("modules"))?;
        let is_declared = !self.project.setting("modules").is_null();
        let locked = if force && is_declared {
            None
        } else {
            puppetfile::read(&self.project.root)?
        };
        match locked {
            Some(locked) => {
                if !no_resolve {
                    declared::require_satisfied(&declared, &locked)?;
                }
                self.put_in_place(&locked)
            }
            None if no_resolve => Err(problem(
                "--no-resolve needs a Puppetfile, and the project has none",
            )),
            None if !is_declared => Ok(Vec::new()),
            None => self.resolve_and_install(&declared, &[]),
        }
    }

    /// Declares a module of the Forge, and installs it. The others keep their versions if they can.
    pub fn add(&self, name: &str) -> Result<Vec<Module>> {
        let mut declared = declared::read(self.project.setting("modules"))?;
        let added = Module::of_forge(name, "")?;
        if declared.iter().any(|it| it.name == added.name) {
            return Err(problem(format!(
                "the project declares a module named {} already",
                added.name
            ))
            .hint("`keelbolt module install` installs it"));
        }
        let locked = puppetfile::read(&self.project.root)?.unwrap_or_default();
        if !locked.is_empty() && self.project.setting("modules").is_null() {
            let error = problem(format!(
                "the modules of the Puppetfile would be lost, as {} does not declare them",
                project::FILE
            ));
            return Err(error.hint("list them under `modules`, or add this one to the Puppetfile"));
        }
        let file = self.project.root.join(project::FILE);
        let text = declared::with_module(&files::read_if_there(&file)?.unwrap_or_default(), name)?;
        declared.push(added);
        let installed = self.resolve_and_install(&declared, &locked)?;
        files::write(&file, text.as_bytes(), files::mode(&file).unwrap_or(0o644))?;
        Ok(installed)
    }

    /// Installs the newest release of each implied module that the project lacks. They are a courtesy, so
    /// a Forge that lacks one only causes a warning.
    pub fn install_implied(&self) -> Result<Vec<Module>> {
        let mut installed = Vec::new();
        for name in IMPLIED
            .iter()
            .filter(|name| self.project.module_dir(name).is_none())
        {
            let staged = self.scratch.path().join(name);
            match self.fetch(
                &Module::of_forge(&format!("puppetlabs-{name}"), "")?,
                &staged,
            ) {
                Ok(module) => {
                    let folder = self.project.root.join(project::IMPLIED);
                    let moved = std::fs::create_dir_all(&folder)
                        .and_then(|()| std::fs::rename(&staged, folder.join(name)));
                    moved.map_err(|error| files::unwritten(&folder, error))?;
                    installed.push(module);
                }
                Err(error) if error.has_code(forge::UNREACHABLE) => {
                    log::warn!("the modules that Bolt bundles are not installed: {error}");
                    break;
                }
                Err(error) if error.kind == KIND => {
                    log::warn!("{name}, which Bolt bundles, is not installed: {error}")
                }
                Err(error) => return Err(error),
            }
        }
        Ok(installed)
    }

    fn resolve_and_install(&self, declared: &[Module], locked: &[Module]) -> Result<Vec<Module>> {
        let pinned = Resolver::new(&self.forge, &self.git, locked).resolve(declared)?;
        let installed = self.put_in_place(&pinned)?;
        puppetfile::write(&self.project.root, &installed)?;
        Ok(installed)
    }

    /// Fetches every module, and only then replaces `.modules`. Returns the fetched ones, each with its
    /// exact version.
    fn put_in_place(&self, modules: &[Module]) -> Result<Vec<Module>> {
        let place = self.project.root.join(project::INSTALLED);
        let kept = self.placed_by_hand(&place, modules)?;
        let staged = self.scratch.path().join("new");
        std::fs::create_dir(&staged).map_err(|error| files::unwritten(&staged, error))?;
        let installed: Result<Vec<Module>> = modules
            .iter()
            .map(|it| self.fetch(it, &staged.join(&it.name)))
            .collect();
        let mut installed = installed?;
        installed.retain(|it| it.origin != Origin::Local);
        let record = String::from_iter(installed.iter().map(|it| format!("{}\n", it.name)));
        files::write(&staged.join(RECORD), record.as_bytes(), 0o644)?;

        let old = self.scratch.path().join("old");
        let rename = |from: &Path, to: &Path| {
            std::fs::rename(from, to).map_err(|error| files::unwritten(&place, error))
        };
        let mut moves = Vec::new();
        for name in &kept {
            moves.push((place.join(name), staged.join(name)));
        }
        moves.extend([(place.clone(), old), (staged, place.clone())]);
        moves.retain(|(from, _)| from.exists());
        for (count, (from, to)) in moves.iter().enumerate() {
            if let Err(error) = rename(from, to) {
                moves[..count]
                    .iter()
                    .rev()
                    .try_for_each(|(from, to)| rename(to, from))?;
                return Err(error);
            }
        }
        Ok(installed)
    }

    /// What is in `.modules` and must stay: local modules, and all that neither an install nor the
    /// Puppetfile accounts for. It is an error if one of the wanted modules would replace such a one.
    fn placed_by_hand(&self, place: &Path, wanted: &[Module]) -> Result<Vec<String>> {
        let record = files::read_if_there(&place.join(RECORD))?.unwrap_or_default();
        let pinned = puppetfile::read(&self.project.root)
            .ok()
            .flatten()
            .unwrap_or_default();
        let is_replaceable = |name: &str| {
            let is_pinned = pinned
                .iter()
                .any(|it| it.name == name && it.origin != Origin::Local);
            name == RECORD || is_pinned || record.lines().any(|it| it == name)
        };
        let mut kept = Vec::new();
        for entry in std::fs::read_dir(place).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let origin = wanted
                .iter()
                .find(|it| it.name == name)
                .map(|it| &it.origin);
            let path = format!("{}/{name}", project::INSTALLED);
            match origin {
                Some(Origin::Local) => {}
                _ if is_replaceable(&name) => continue,
                Some(_) => {
                    let why =
                        format!("{path} was not put there by `module install`, and would be lost");
                    return Err(problem(why).hint("move it to modules/, or delete it"));
                }
                None => log::warn!("{path} stays, though the project does not declare it"),
            }
            kept.push(name);
        }
        Ok(kept)
    }

    fn fetch(&self, module: &Module, folder: &Path) -> Result<Module> {
        let origin = match &module.origin {
            Origin::Forge { owner, version } => {
                let version =
                    self.forge
                        .download(&format!("{owner}-{}", module.name), version, folder)?;
                Origin::Forge {
                    owner: owner.clone(),
                    version,
                }
            }
            Origin::Git { url, reference } => {
                self.git.export(url, reference, folder)?;
                module.origin.clone()
            }
            Origin::Local => Origin::Local,
        };
        Ok(Module {
            origin,
            ..module.clone()
        })
    }
}
