//! Finds the project, and reads its `bolt-project.yaml` and the machine's `bolt-defaults.yaml`.

pub mod content;
mod location;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use location::Location;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::did_you_mean;
use crate::base::value::types::Type;
use crate::base::value::{Map, Value, deep_merge};
use crate::base::yaml;

const FILE: &str = "bolt-project.yaml";

/// The keys that take effect, with their types.
pub const SETTINGS: [(&str, &str); 19] = [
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
];

/// Keys for parts of Bolt that have no counterpart here.
pub const INERT: [&str; 11] = [
    "spinner",
    "plugin-hooks",
    "modules",
    "module-install",
    "analytics",
    "apply-settings",
    "compile-concurrency",
    "policies",
    "puppetdb",
    "puppetdb-instances",
    "trusted-external-command",
];

/// Keys that mean nothing in a defaults file.
const OWN_ONLY: [&str; 7] = [
    "name",
    "id",
    "modulepath",
    "hiera-config",
    "rerunfile",
    "tasks",
    "plans",
];

pub struct Project {
    pub root: PathBuf,
    /// Makes the project a module of that name.
    pub name: Option<String>,
    pub modulepath: Vec<PathBuf>,
    settings: Value,
    /// Each file that was read, with its own settings. Later files win.
    sources: Vec<(PathBuf, Value)>,
}

impl Project {
    /// `folder` and `modulepath` are what the command line gave.
    pub fn load(folder: Option<&Path>, modulepath: Option<&str>) -> Result<Project> {
        let here = std::env::current_dir().map_err(|error| Error::file(".", error))?;
        let root = find_root(folder, &here)?;
        let mut settings = Map::new();
        let mut sources = Vec::new();
        for folder in [
            PathBuf::from("/etc/puppetlabs/bolt"),
            files::home().join(".puppetlabs/etc/bolt"),
        ] {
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
        settings.retain(|key, _| !OWN_ONLY.contains(&key.as_str()));
        deep_merge(&mut settings, &own);
        sources.push((root.join(FILE), Value::Map(own)));
        let settings = Value::Map(settings);

        let name = settings.get("name").as_str().map(str::to_owned);
        if let Some(name) = name.as_deref().filter(|name| !content::is_word(name)) {
            let problem = Error::invalid(format!("the name '{name}' is not valid"))
                .within(root.join(FILE).display());
            return Err(problem.hint("start with a lower-case letter, and use only a-z, 0-9 and _"));
        }
        let (listed, base) = match (modulepath, settings.get("modulepath")) {
            (Some(flag), _) => (flag.into(), &here),
            (None, Value::Null) => ("modules".into(), &root),
            (None, setting) => (setting.clone(), &root),
        };
        let entries = listed
            .items()
            .iter()
            .filter_map(Value::as_str)
            .flat_map(|entry| entry.split(':'));
        let modulepath = entries
            .map(|entry| files::expand(entry, base))
            .chain([root.join(".modules")])
            .collect();
        Ok(Project {
            root,
            name,
            modulepath,
            settings,
            sources,
        })
    }

    /// Null if it is not set.
    pub fn setting(&self, key: &str) -> &Value {
        self.settings.get(key)
    }

    /// The file that gave the setting at this path of keys its value.
    pub fn file_that_sets(&self, keys: &[&str]) -> Option<&Path> {
        let is_set = |settings: &Value| {
            !keys
                .iter()
                .fold(settings, |value, key| value.get(key))
                .is_null()
        };
        let (file, _) = self
            .sources
            .iter()
            .rfind(|(_, settings)| is_set(settings))?;
        Some(file)
    }

    /// A file's name for messages: from the project's folder, if it is inside.
    pub fn shorten(&self, location: &Location) -> String {
        let inside = location
            .path()
            .strip_prefix(&self.root)
            .ok()
            .filter(|_| !location.is_bundled());
        inside.map_or_else(|| location.to_string(), |short| short.display().to_string())
    }

    /// The path that a setting names, or `default`, from the project's folder.
    pub fn path(&self, key: &str, default: &str) -> PathBuf {
        files::expand(self.setting(key).as_str().unwrap_or(default), &self.root)
    }
}

fn find_root(folder: Option<&Path>, here: &Path) -> Result<PathBuf> {
    let named = std::env::var_os("BOLT_PROJECT").filter(|path| !path.is_empty());
    let boltdir = |folder: &Path| Some(folder.join("Boltdir")).filter(|inner| inner.is_dir());
    let root = match named.as_deref().map(Path::new).or(folder) {
        Some(given) if named.is_some() => files::expand(given, here),
        Some(given) => Some(files::expand(given, here))
            .map(|root| boltdir(&root).unwrap_or(root))
            .unwrap_or_default(),
        None => {
            let is_project = |folder: &Path| {
                boltdir(folder).or_else(|| folder.join(FILE).exists().then(|| folder.into()))
            };
            here.ancestors()
                .find_map(is_project)
                .unwrap_or_else(|| here.into())
        }
    };
    let found = root.metadata().ok().filter(|found| found.is_dir());
    let mode = found
        .ok_or_else(|| {
            Error::file(&root, "the project's folder does not exist")
                .with_kind("bolt/project-error")
        })?
        .permissions()
        .mode();
    // Anyone could plant a task or a plugin there. A folder like /tmp that holds no project is harmless.
    let parts = [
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
    if mode & 0o002 != 0 && named.is_none() && parts.iter().any(|part| root.join(part).exists()) {
        let problem = format!("the project {} can be written by everyone", root.display());
        return Err(Error::new("bolt/world-writable-error", problem)
            .hint("run chmod o-w on it, or name it in BOLT_PROJECT"));
    }
    Ok(root)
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
            let why = Type::parse(kind)
                .map_err(Error::invalid)?
                .mismatch(value, false);
            problems.extend(
                why.map(|why| Error::invalid(format!("{}: '{key}' {why}", path.display()))),
            );
        } else if !INERT.contains(&key.as_str()) {
            warn_unknown(path.display(), key, SETTINGS.map(|(name, _)| name));
        }
    }
    Error::all(problems).map(|()| settings)
}

/// Unknown keys only warn, so that a file written for a newer version still loads.
pub fn warn_unknown<'a>(
    subject: impl std::fmt::Display,
    key: &str,
    known: impl IntoIterator<Item = &'a str>,
) {
    let near = did_you_mean(key, known);
    log::warn!("{subject}: unknown key '{key}' is ignored{near}");
}
