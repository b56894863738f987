//! Finds the project, and reads its `bolt-project.yaml` and the machine's `bolt-defaults.yaml`.

mod aliases;
pub mod content;
mod location;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use location::Location;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::did_you_mean;
use crate::base::value::types::Type;
use crate::base::value::{Map, Value, deep_merge};
use crate::base::yaml;

pub const FILE: &str = "bolt-project.yaml";

/// Where `module install` puts the project's modules.
pub const INSTALLED: &str = ".modules";
/// Where it puts the modules that Bolt bundles, and that projects therefore do not declare.
pub const IMPLIED: &str = ".keelbolt/modules";

/// The keys that take effect, with their types.
pub const SETTINGS: [(&str, &str); 22] = [
    ("name", "String"),
    ("id", r"Pattern[/\A[a-zA-Z0-9]{1,20}\z/]"),
    ("modulepath", "Variant[String, Array[String]]"),
    ("concurrency", "Integer[1]"),
    ("format", "Enum[human, json, rainbow]"),
    ("color", "Boolean"),
    ("stream", "Boolean"),
    ("save-rerun", "Boolean"),
    ("save-history", "Boolean"),
    ("rerunfile", "String"),
    ("hiera-config", "String"),
    ("tasks", "Array[String]"),
    ("plans", "Array[String]"),
    ("plugins", "Hash[String, Hash]"),
    ("plugin-cache", "Struct[{ttl => Integer[0]}]"),
    ("log", "Hash"),
    ("future", "Hash"),
    ("disable-warnings", "Array[String]"),
    ("inventory-config", "Hash"),
    ("plugin-hooks", "Hash[String, Hash]"),
    ("modules", "Array[Variant[String, Hash]]"),
    ("module-install", "Hash"),
];

/// Keys for parts of Bolt that have no counterpart here.
pub const IGNORED_SETTINGS: [&str; 8] = [
    "spinner",
    "analytics",
    "apply-settings",
    "compile-concurrency",
    "policies",
    "puppetdb",
    "puppetdb-instances",
    "trusted-external-command",
];

/// Keys that mean nothing in a defaults file.
const PROJECT_ONLY: [&str; 8] = [
    "modules",
    "name",
    "id",
    "modulepath",
    "hiera-config",
    "rerunfile",
    "tasks",
    "plans",
];

/// The files and folders of which any one makes a folder count as a project's.
const PROJECT_PARTS: [&str; 11] = [
    FILE,
    "inventory.yaml",
    "hiera.yaml",
    "hiera",
    "modules",
    ".modules",
    "tasks",
    "plans",
    "keys",
    ".plugin_cache.json",
    ".rerun.json",
];

pub struct Project {
    pub root: PathBuf,
    /// Makes the project a module of that name.
    pub name: Option<String>,
    pub modulepath: Vec<PathBuf>,
    settings: Value,
    /// Each file that was read, with its own settings. Later files win.
    sources: Vec<(PathBuf, Value)>,
    types: Mutex<aliases::KnownTypes>,
    listings: Mutex<content::Listings>,
}

impl Project {
    /// `folder` and `modulepath` are what the command line gave.
    pub fn load(folder: Option<&Path>, modulepath: Option<&str>) -> Result<Project> {
        let here = std::env::current_dir().map_err(|error| Error::file(".", error))?;
        let root = find_root(folder, &here)?;
        let mut settings = Map::new();
        let mut sources = Vec::new();
        let system = PathBuf::from("/etc/puppetlabs/bolt");
        let user = files::home().join(".puppetlabs/etc/bolt");
        for folder in [system, user] {
            let file = folder.join("bolt-defaults.yaml");
            let defaults = read_settings(&file)?;
            deep_merge(&mut settings, &defaults);
            sources.push((file, Value::Map(defaults)));
        }
        let mut own = read_settings(&root.join(FILE))?;
        if own.shift_remove("inventory-config").is_some() {
            log::warn!(
                "{FILE} cannot hold 'inventory-config'; move it to 'config' in inventory.yaml"
            );
        }
        settings.retain(|key, _| !PROJECT_ONLY.contains(&key.as_str()));
        deep_merge(&mut settings, &own);
        sources.push((root.join(FILE), Value::Map(own)));
        let settings = Value::Map(settings);

        let name = settings.get("name").as_str().map(str::to_owned);
        if let Some(name) = &name
            && !content::is_word(name)
        {
            let problem = Error::invalid(format!("the name '{name}' is not valid"))
                .within(root.join(FILE).display());
            return Err(problem.hint("start with a lower-case letter, and use only a-z, 0-9 and _"));
        }
        let mut modulepath = match (modulepath, settings.get("modulepath")) {
            (Some(flag), _) => split_folders(&flag.into(), &here),
            (None, Value::Null) => split_folders(&"modules".into(), &root),
            (None, setting) => split_folders(setting, &root),
        };
        modulepath.push(root.join(INSTALLED));
        modulepath.extend(Some(root.join(IMPLIED)).filter(|folder| folder.is_dir()));
        Ok(Project {
            root,
            name,
            modulepath,
            settings,
            sources,
            types: Mutex::default(),
            listings: Mutex::default(),
        })
    }

    /// Whether `module install` has put this file in place.
    pub fn is_installed(&self, file: &Path) -> bool {
        [INSTALLED, IMPLIED]
            .iter()
            .any(|folder| file.starts_with(self.root.join(folder)))
    }

    /// A setting's value, or null if it is not set.
    pub fn setting(&self, key: &str) -> &Value {
        self.settings.get(key)
    }

    /// The file that gave the setting at this path of keys its value.
    pub fn file_that_sets(&self, keys: &[&str]) -> Option<&Path> {
        let is_set = |settings: &Value| !settings.dig(keys).is_null();
        let (file, _) = self
            .sources
            .iter()
            .rfind(|(_, settings)| is_set(settings))?;
        Some(file)
    }

    /// A file's name for messages: from the project's folder, if it is inside.
    pub fn shorten(&self, location: &Location) -> String {
        match location.path().strip_prefix(&self.root) {
            Ok(short) if !location.is_bundled() => short.display().to_string(),
            _ => location.to_string(),
        }
    }

    /// The path that a setting names, or `default`, from the project's folder.
    pub fn path(&self, key: &str, default: &str) -> PathBuf {
        files::expand(self.setting(key).as_str().unwrap_or(default), &self.root)
    }
}

/// Reads a text of folders with colons between them, or a list of such texts.
fn split_folders(listed: &Value, base: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for text in listed.items().iter().filter_map(Value::as_str) {
        folders.extend(text.split(':').map(|folder| files::expand(folder, base)));
    }
    folders
}

/// Finds the project's folder: from `BOLT_PROJECT`, from `--project`, or at or above `here`.
fn find_root(flag: Option<&Path>, here: &Path) -> Result<PathBuf> {
    let variable = std::env::var_os("BOLT_PROJECT").filter(|path| !path.is_empty());
    let root = if let Some(folder) = &variable {
        files::expand(folder, here)
    } else if let Some(folder) = flag {
        let folder = files::expand(folder, here);
        boltdir_in(&folder).unwrap_or(folder)
    } else {
        nearest_project(here)
    };
    let mode = match root.metadata() {
        Ok(metadata) if metadata.is_dir() => metadata.permissions().mode(),
        _ => {
            let error = Error::file(&root, "the project's folder does not exist");
            return Err(error.with_kind("bolt/project-error"));
        }
    };
    // Anyone could plant a task or a plugin in a project that everyone can write. A folder like
    // /tmp is accepted as long as it holds no project.
    let is_world_writable = mode & 0o002 != 0;
    let holds_project = || PROJECT_PARTS.iter().any(|part| root.join(part).exists());
    if is_world_writable && variable.is_none() && holds_project() {
        let problem = format!("the project {} can be written by everyone", root.display());
        return Err(Error::new("bolt/world-writable-error", problem)
            .hint("run chmod o-w on it, or name it in BOLT_PROJECT"));
    }
    Ok(root)
}

fn boltdir_in(folder: &Path) -> Option<PathBuf> {
    let boltdir = folder.join("Boltdir");
    boltdir.is_dir().then_some(boltdir)
}

/// The nearest project at or above `here`, or else `here` itself.
fn nearest_project(here: &Path) -> PathBuf {
    for folder in here.ancestors() {
        if let Some(boltdir) = boltdir_in(folder) {
            return boltdir;
        }
        if folder.join(FILE).exists() {
            return folder.into();
        }
    }
    here.into()
}

fn read_settings(path: &Path) -> Result<Map> {
    if !path.exists() {
        return Ok(Map::new());
    }
    let mut settings = match yaml::read_strictly(path)? {
        Value::Map(settings) => settings,
        Value::Null => Map::new(),
        other => {
            return Err(Error::file(
                path,
                format!("should hold a map of settings, not {}", other.type_name()),
            ));
        }
    };
    settings.retain(|_, value| !value.is_null());
    let mut problems = Vec::new();
    for (key, value) in &settings {
        if let Some((_, kind)) = SETTINGS.iter().find(|(name, _)| name == key) {
            let kind = Type::parse(kind).map_err(Error::invalid)?;
            if let Some(why) = kind.mismatch(value, false) {
                problems.push(Error::invalid(format!("{}: '{key}' {why}", path.display())));
            }
        } else if !IGNORED_SETTINGS.contains(&key.as_str()) {
            warn_unknown(path.display(), key, SETTINGS.map(|(name, _)| name));
        }
    }
    Error::all(problems)?;
    Ok(settings)
}

/// Warns of an unknown key. It is no error, so that a file for a newer version still loads.
pub fn warn_unknown<'a>(
    subject: impl std::fmt::Display,
    key: &str,
    known: impl IntoIterator<Item = &'a str>,
) {
    let near = did_you_mean(key, known);
    log::warn!("{subject}: unknown key '{key}' is ignored{near}");
}
