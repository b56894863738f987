//! Where the tasks, plans and files of each module are.
//!
//! A name is looked for in the project, then on the modulepath, then among what is bundled. A
//! project without a name is laid out like the bundle: `tasks/<module>/<name>`, or `tasks/<name>`
//! for a bare name.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use super::{Location, Project};
use crate::base::error::{Error, NOT_A_PLAN, Result, UNKNOWN_PLAN, UNKNOWN_TASK};
use crate::base::files;
use crate::base::mutex::Locked;

/// Names are not looked for in folders nested deeper than this. It also ends a loop of symbolic
/// links.
const MAX_DEPTH: usize = 8;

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

/// The files of each folder that has been listed, by their stems.
pub(super) type Listings = HashMap<Location, HashMap<OsString, Vec<Location>>>;

impl Project {
    /// The candidate's files. Its folder is listed again only if it had no such file before.
    pub fn files_of(&self, candidate: &Candidate) -> Vec<Location> {
        let stem = OsStr::new(&candidate.stem);
        let mut listings = self.listings.locked();
        let listing = listings.entry(candidate.folder.clone()).or_default();
        if !listing.contains_key(stem) {
            listing.clear();
            for file in candidate.folder.children() {
                let stem = file.path().file_stem().unwrap_or_default().to_owned();
                listing.entry(stem).or_default().push(file);
            }
        }
        let files = listing.get(stem).into_iter().flatten();
        files.filter(|file| file.is_file()).cloned().collect()
    }

    pub fn module_dir(&self, module: &str) -> Option<PathBuf> {
        if self.name.as_deref() == Some(module) {
            return Some(self.root.clone());
        }
        if !is_word(module) {
            return None;
        }
        let mut folders = self.modulepath.iter().map(|folder| folder.join(module));
        folders.find(|folder| folder.is_dir())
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

    /// Every place where a task or plan may be, highest precedence first. `kind` is `tasks` or
    /// `plans`.
    pub fn candidates(&self, kind: &str, name: &str) -> Vec<Candidate> {
        let segments: Vec<&str> = name.split("::").collect();
        if !segments.iter().all(|word| is_word(word)) {
            return Vec::new();
        }
        let (module, subfolders, stem) = match &segments[..] {
            [module, subfolders @ .., stem] => (*module, subfolders, *stem),
            _ => (name, &[][..], "init"),
        };
        let candidate = |mut folder: Location, module_dir: Location| {
            for subfolder in subfolders {
                folder = folder.join(subfolder);
            }
            Candidate {
                folder,
                stem: stem.to_owned(),
                module_dir,
            }
        };

        let mut found = Vec::new();
        if self.name.is_none() {
            let root = Location::Disk(self.root.clone());
            if segments.len() == 1 {
                found.push(Candidate {
                    folder: root.join(kind),
                    stem: name.to_owned(),
                    module_dir: root.clone(),
                });
            }
            let folder = root.join(kind).join(module);
            found.push(candidate(folder.clone(), folder));
        }
        if let Some(module_dir) = self.module_dir(module).map(Location::Disk) {
            found.push(candidate(module_dir.join(kind), module_dir));
        }
        let bundled = Location::Bundled(kind.into()).join(module);
        found.push(candidate(bundled.clone(), bundled));
        found
    }

    /// The names that files below the `kind` folders suggest. Some may turn out not to load.
    pub fn names(&self, kind: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for module in self.module_names() {
            let folder = Location::Disk(self.module_dir(&module).unwrap_or_default().join(kind));
            collect_names(&folder, &[module], &mut names);
        }
        if self.name.is_none() {
            collect_names(&Location::Disk(self.root.join(kind)), &[], &mut names);
        }
        collect_names(&Location::Bundled(kind.into()), &[], &mut names);
        names
    }

    /// Finds `module/rest`: under the module's `files`, then from its root, then among what is
    /// bundled.
    pub fn module_file(&self, reference: &str) -> Option<Location> {
        if !stays_inside(reference) {
            return None;
        }
        let (module, rest) = reference.split_once('/')?;
        if let Some(module_dir) = self.module_dir(module) {
            for folder in [module_dir.join("files"), module_dir] {
                let file = Location::Disk(folder.join(rest));
                if file.exists() {
                    return Some(file);
                }
            }
        }
        bundled_file(reference)
    }

    /// Finds a path, from `base` if it is relative, or else a module's file.
    pub fn find_file(&self, reference: &str, base: &Path) -> Result<Location> {
        let direct = Location::Disk(files::expand(reference, base));
        if !reference.is_empty() && direct.exists() {
            return Ok(direct);
        }
        self.module_file(reference)
            .ok_or_else(|| Error::file(reference, "no such file, as a path or as MODULE/FILE"))
    }
}

/// Finds `module/x` or `module/tasks/x` beside the bundled tasks or plans of that module.
pub fn bundled_file(reference: &str) -> Option<Location> {
    let reference = reference.replacen("/tasks/", "/", 1);
    ["tasks", "plans"]
        .into_iter()
        .map(|top| Location::Bundled(Path::new(top).join(&reference)))
        .find(Location::exists)
}

/// Adds the name of each file below a folder. `prefix` holds the segments that the folder's own
/// name has.
fn collect_names(folder: &Location, prefix: &[String], names: &mut BTreeSet<String>) {
    if prefix.len() >= MAX_DEPTH {
        return;
    }
    for child in folder.children() {
        let stem = child
            .path()
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        if !is_word(&stem) {
            continue;
        }
        let mut segments = prefix.to_vec();
        segments.push(stem.to_string());
        if child.is_dir() {
            collect_names(&child, &segments, names);
        } else if stem == "init" && prefix.len() == 1 {
            names.insert(prefix.join("::"));
        } else {
            names.insert(segments.join("::"));
        }
    }
}
