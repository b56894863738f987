//! Where the tasks, plans and files of each module are.
//!
//! A name is looked for in the project, then on the modulepath, then among what is bundled. A project
//! without a name is laid out like the bundle: `tasks/<module>/<name>`, or `tasks/<name>` for a bare name.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::{Location, Project};
use crate::base::error::{Error, NOT_A_PLAN, Result, UNKNOWN_PLAN, UNKNOWN_TASK};
use crate::base::files;

/// Whether `text` may be a module, task, plan or parameter name.
pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
}

/// Whether a path stays below the folder that it is joined to.
pub fn stays_inside(path: impl AsRef<Path>) -> bool {
    path.as_ref()
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Whether loading a task or plan failed only because its name belongs to another kind of file.
/// Templates, libraries and notes lie beside tasks and plans.
pub fn is_not_content(error: &Error) -> bool {
    error.kind == UNKNOWN_TASK || error.kind == UNKNOWN_PLAN || error.has_code(NOT_A_PLAN)
}

/// A place where a task or plan may be: the files `<stem>.*` in `folder`.
pub struct Candidate {
    pub folder: Location,
    pub stem: String,
    pub module_dir: Location,
}

impl Candidate {
    pub fn files(&self) -> Vec<Location> {
        let is_part =
            |file: &Location| file.path().file_stem() == Some(self.stem.as_ref()) && file.is_file();
        self.folder.children().into_iter().filter(is_part).collect()
    }
}

impl Project {
    pub fn module_dir(&self, module: &str) -> Option<PathBuf> {
        if self.name.as_deref() == Some(module) {
            return Some(self.root.clone());
        }
        self.modulepath
            .iter()
            .map(|folder| folder.join(module))
            .find(|folder| is_word(module) && folder.is_dir())
    }

    pub fn module_names(&self) -> BTreeSet<String> {
        let listed = self
            .modulepath
            .iter()
            .flat_map(|folder| files::children(folder));
        listed
            .chain(self.name.clone())
            .filter(|name| self.module_dir(name).is_some())
            .collect()
    }

    /// The folders that hold one subfolder a module. `kind` is `tasks` or `plans`.
    fn flat_roots(&self, kind: &str) -> Vec<Location> {
        let own = self
            .name
            .is_none()
            .then(|| Location::Disk(self.root.join(kind)));
        own.into_iter()
            .chain([Location::Bundled(kind.into())])
            .collect()
    }

    /// Every place where `name` may be, the first to win first.
    pub fn candidates(&self, kind: &str, name: &str) -> Vec<Candidate> {
        let segments: Vec<&str> = name.split("::").collect();
        let Some((module, rest)) = segments
            .split_first()
            .filter(|_| segments.iter().all(|word| is_word(word)))
        else {
            return Vec::new();
        };
        let (stem, between) = rest.split_last().unwrap_or((&"init", &[]));
        let candidate = |folder: Location, module_dir: Location| Candidate {
            folder: between
                .iter()
                .fold(folder, |folder, segment| folder.join(segment)),
            stem: (*stem).to_owned(),
            module_dir,
        };
        let mut found = Vec::new();
        if rest.is_empty() && self.name.is_none() {
            let root = Location::Disk(self.root.clone());
            found.push(Candidate {
                folder: root.join(kind),
                stem: name.to_owned(),
                module_dir: root,
            });
        }
        found.extend(
            self.flat_roots(kind)
                .iter()
                .map(|root| candidate(root.join(module), root.join(module))),
        );
        if let Some(folder) = self.module_dir(module).map(Location::Disk) {
            found.insert(found.len() - 1, candidate(folder.join(kind), folder));
        }
        found
    }

    /// The names that files below the `kind` folders suggest. Some may turn out not to load.
    pub fn names(&self, kind: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for module in self.module_names() {
            let folder = Location::Disk(self.module_dir(&module).unwrap_or_default().join(kind));
            collect_names(&folder, &[module], &mut names);
        }
        self.flat_roots(kind)
            .iter()
            .for_each(|root| collect_names(root, &[], &mut names));
        names
    }

    /// Finds `module/rest`: under the module's `files`, then from its root, then among what is bundled.
    pub fn module_file(&self, reference: &str) -> Option<Location> {
        let (module, rest) = reference
            .split_once('/')
            .filter(|_| stays_inside(reference))?;
        let on_disk = self
            .module_dir(module)
            .into_iter()
            .flat_map(|folder| [folder.join("files"), folder]);
        let mut places = on_disk.map(|folder| Location::Disk(folder.join(rest)));
        places
            .find(Location::exists)
            .or_else(|| bundled_file(reference))
    }

    /// A path, from `base` if it is relative, or else a module's file.
    pub fn find_file(&self, reference: &str, base: &Path) -> Result<Location> {
        let direct = Some(Location::Disk(files::expand(reference, base))).filter(Location::exists);
        let found = direct
            .filter(|_| !reference.is_empty())
            .or_else(|| self.module_file(reference));
        found.ok_or_else(|| Error::file(reference, "no such file, as a path or as MODULE/FILE"))
    }
}

/// `module/x` or `module/tasks/x`, beside the bundled tasks or plans of that module.
pub fn bundled_file(reference: &str) -> Option<Location> {
    let reference = reference.replacen("/tasks/", "/", 1);
    ["tasks", "plans"]
        .into_iter()
        .map(|top| Location::Bundled(Path::new(top).join(&reference)))
        .find(Location::exists)
}

fn collect_names(folder: &Location, prefix: &[String], names: &mut BTreeSet<String>) {
    // The bound also ends a loop of symbolic links.
    for child in folder.children().into_iter().filter(|_| prefix.len() < 8) {
        let stem = child
            .path()
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let path = [prefix, std::slice::from_ref(&stem)].concat();
        match (is_word(&stem), child.is_dir()) {
            (false, _) => {}
            (true, true) => collect_names(&child, &path, names),
            (true, false) if stem == "init" && prefix.len() == 1 => {
                drop(names.insert(prefix.join("::")))
            }
            (true, false) => drop(names.insert(path.join("::"))),
        }
    }
}
