//! `hiera.yaml`, version 5.

use std::path::Path;

use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::value::{Map, Value, map};
use crate::base::yaml;
use crate::engine::project::{Location, Project};

const BACKENDS: [&str; 3] = ["yaml_data", "json_data", "eyaml_lookup_key"];
pub const BACKEND_ADVICE: &str =
    "use data_hash: yaml_data or json_data, or lookup_key: eyaml_lookup_key";

pub struct Config {
    pub hierarchy: Vec<Level>,
    pub plan_hierarchy: Option<Vec<Level>>,
    pub default_hierarchy: Vec<Level>,
}

pub struct Level {
    pub name: String,
    /// The folder that `datadir` is relative to.
    pub base: Location,
    pub datadir: String,
    pub backend: Backend,
    pub options: Map,
    pub paths: Paths,
}

#[derive(Clone, PartialEq)]
pub enum Backend {
    Yaml,
    Json,
    Eyaml,
    /// Another backend, by its function's name. It fails the lookups that reach it.
    Unsupported(String),
}

pub enum Paths {
    Listed(Vec<String>),
    Globs(Vec<String>),
    Mapped {
        list: String,
        variable: String,
        template: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u8,
    defaults: Option<Entry>,
    hierarchy: Option<Vec<Entry>>,
    plan_hierarchy: Option<Vec<Entry>>,
    default_hierarchy: Option<Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    datadir: Option<String>,
    options: Option<Map>,
    data_hash: Option<String>,
    lookup_key: Option<String>,
    data_dig: Option<String>,
    hiera3_backend: Option<String>,
    path: Option<String>,
    paths: Option<Vec<String>>,
    glob: Option<String>,
    globs: Option<Vec<String>>,
    mapped_paths: Option<(String, String, String)>,
    uri: Option<String>,
    uris: Option<Vec<String>>,
}

impl Config {
    /// The hierarchy of a project that has no `hiera.yaml`.
    pub fn standard(project: &Project) -> Config {
        let listed = |path: &str| Paths::Listed(vec![path.to_owned()]);
        let levels = [
            ("node", listed("nodes/%{trusted.certname}.yaml")),
            (
                "group",
                Paths::Mapped {
                    list: "trusted.groups".into(),
                    variable: "group".into(),
                    template: "groups/%{group}.yaml".into(),
                },
            ),
            ("OS name", listed("os/%{facts.os.name}.yaml")),
            ("OS family", listed("os/%{facts.os.family}.yaml")),
            ("common", listed("common.yaml")),
        ];
        let plugin = project.setting("plugins").get("pkcs7");
        let private_key = plugin.get("private_key").as_str();
        let public_key = plugin.get("public_key").as_str();
        let options = map! {
            "pkcs7_private_key" => private_key.unwrap_or(pkcs7::PRIVATE_KEY),
            "pkcs7_public_key" => public_key.unwrap_or(pkcs7::PUBLIC_KEY),
        };
        let base = Location::Disk(project.root.clone());
        Config::of(base, Backend::Eyaml, options, levels)
    }

    pub fn bundled() -> Config {
        let levels = [
            ("OS family", "os/%{facts.os.family}.yaml"),
            ("common", "common.yaml"),
        ];
        let levels = levels.map(|(name, path)| (name, Paths::Listed(vec![path.to_owned()])));
        Config::of(
            Location::Bundled("".into()),
            Backend::Yaml,
            Map::new(),
            levels,
        )
    }

    fn of<const N: usize>(
        base: Location,
        backend: Backend,
        options: Map,
        levels: [(&str, Paths); N],
    ) -> Config {
        let level = |(name, paths): (&str, Paths)| Level {
            name: name.to_owned(),
            base: base.clone(),
            datadir: "hiera".into(),
            backend: backend.clone(),
            options: options.clone(),
            paths,
        };
        Config {
            hierarchy: levels.map(level).into(),
            plan_hierarchy: None,
            default_hierarchy: Vec::new(),
        }
    }

    pub fn read(path: &Path, in_module: bool) -> Result<Config> {
        let document = yaml::read_strictly(path)?;
        if is_version_3(&document) {
            let problem = Error::call(format!(
                "{}: it lacks `version: 5`; Hiera's version 3 is not read",
                path.display()
            ));
            return Err(problem.hint(
                "rewrite it in version 5, or name another with --hiera-config; see docs/hiera.md",
            ));
        }
        let base = Location::Disk(path.parent().unwrap_or(path).into());
        Config::parse(&document, &base, in_module)
            .map_err(|why| Error::call(format!("{}: {why}", path.display())))
    }

    fn parse(document: &Value, base: &Location, in_module: bool) -> Result<Config, String> {
        if document.get("version") != &Value::Int(5) {
            return Err(
                "only Hiera's version 5 is read; the file needs `version: 5`, unquoted".into(),
            );
        }
        let file: File = document.decode()?;
        let defaults = file.defaults.unwrap_or_else(|| Entry {
            data_hash: Some("yaml_data".into()),
            ..Entry::default()
        });
        if defaults.name.is_some() || !defaults.paths().is_empty() {
            return Err("'defaults' takes only datadir, options and a backend".into());
        }
        if file.default_hierarchy.is_some() && !in_module {
            return Err("only a module may have a default_hierarchy".into());
        }
        defaults.backend()?;
        let levels = |entries| to_levels(entries, &defaults, base);
        let common = || {
            vec![Entry {
                name: Some("Common".into()),
                path: Some("common.yaml".into()),
                ..Entry::default()
            }]
        };
        Ok(Config {
            hierarchy: levels(file.hierarchy.unwrap_or_else(common))?,
            plan_hierarchy: file.plan_hierarchy.map(levels).transpose()?,
            default_hierarchy: levels(file.default_hierarchy.unwrap_or_default())?,
        })
    }
}

fn to_levels(entries: Vec<Entry>, defaults: &Entry, base: &Location) -> Result<Vec<Level>, String> {
    let mut levels: Vec<Level> = Vec::new();
    for entry in entries {
        let name = entry.name.clone().ok_or("a level has no name")?;
        if levels.iter().any(|level| level.name == name) {
            return Err(format!("two levels are named '{name}'"));
        }
        let level = entry.level(defaults, base);
        levels.push(level.map_err(|why| format!("level '{name}': {why}"))?);
    }
    Ok(levels)
}

/// Whether a file is for Hiera 3, whose keys are often Ruby's symbols and whose levels are bare
/// names.
fn is_version_3(document: &Value) -> bool {
    let fits = |(key, value): (&String, &Value)| match key.trim_start_matches(':') {
        "version" => *value == Value::Int(3),
        "hierarchy" | "backends" => value.items().iter().all(|item| item.as_str().is_some()),
        "logger" | "merge_behavior" | "deep_merge_options" | "yaml" | "json" | "eyaml" => true,
        _ => false,
    };
    matches!(document, Value::Map(_) | Value::Null) && document.entries().all(fits)
}

impl Entry {
    /// The key whose text or list is empty, if any.
    fn blank(&self) -> Option<&'static str> {
        let texts = [
            ("name", &self.name),
            ("datadir", &self.datadir),
            ("path", &self.path),
            ("glob", &self.glob),
        ];
        for (key, text) in texts {
            if text.as_deref() == Some("") {
                return Some(key);
            }
        }
        for (key, list) in [("paths", &self.paths), ("globs", &self.globs)] {
            if let Some(list) = list
                && (list.is_empty() || list.iter().any(String::is_empty))
            {
                return Some(key);
            }
        }
        None
    }

    fn backend(&self) -> Result<Option<Backend>, String> {
        let keys = [
            ("data_hash", &self.data_hash),
            ("lookup_key", &self.lookup_key),
            ("data_dig", &self.data_dig),
            ("hiera3_backend", &self.hiera3_backend),
        ];
        let named: Vec<(&str, &str)> = keys
            .into_iter()
            .filter_map(|(key, function)| Some((key, function.as_deref()?)))
            .collect();
        match named[..] {
            [] => Ok(None),
            [("data_hash", "yaml_data")] => Ok(Some(Backend::Yaml)),
            [("data_hash", "json_data")] => Ok(Some(Backend::Json)),
            [("lookup_key", "eyaml_lookup_key")] => Ok(Some(Backend::Eyaml)),
            [(_, function)] if BACKENDS.contains(&function) => Err(format!(
                "'{function}' is under the wrong key; {BACKEND_ADVICE}"
            )),
            [(_, function)] => Ok(Some(Backend::Unsupported(function.to_owned()))),
            _ => Err("more than one backend is named".into()),
        }
    }

    /// One item for each of the keys that name files. A good level has exactly one.
    fn paths(&self) -> Vec<Paths> {
        let mut given = Vec::new();
        if let Some(path) = self.path.clone() {
            given.push(Paths::Listed(vec![path]));
        }
        if let Some(paths) = self.paths.clone() {
            given.push(Paths::Listed(paths));
        }
        if let Some(glob) = self.glob.clone() {
            given.push(Paths::Globs(vec![glob]));
        }
        if let Some(globs) = self.globs.clone() {
            given.push(Paths::Globs(globs));
        }
        if let Some((list, variable, template)) = self.mapped_paths.clone() {
            given.push(Paths::Mapped {
                list,
                variable,
                template,
            });
        }
        given
    }

    fn level(self, defaults: &Entry, base: &Location) -> Result<Level, String> {
        if let Some(key) = self.blank().or(defaults.blank()) {
            return Err(format!("'{key}' is empty"));
        }
        let backend = self
            .backend()?
            .or(defaults.backend()?)
            .ok_or("neither it nor 'defaults' names a backend")?;
        let mut given = self.paths();
        let has_uris = self.uri.is_some() || self.uris.is_some();
        let paths = if given.len() == 1 && !has_uris {
            given.remove(0)
        } else if matches!(backend, Backend::Unsupported(_)) {
            Paths::Listed(Vec::new())
        } else {
            return Err("it needs exactly one of path, paths, glob, globs and mapped_paths".into());
        };
        let options = self
            .options
            .or(defaults.options.clone())
            .unwrap_or_default();
        for reserved in ["path", "uri"] {
            if options.contains_key(reserved) {
                return Err(format!("no option may be named '{reserved}'"));
            }
        }
        let datadir = self
            .datadir
            .or(defaults.datadir.clone())
            .unwrap_or_else(|| "data".into());
        Ok(Level {
            name: self.name.unwrap_or_default(),
            base: base.clone(),
            datadir,
            backend,
            options,
            paths,
        })
    }
}
