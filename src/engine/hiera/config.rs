//! `hiera.yaml`, version 5.

use std::collections::HashSet;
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
    /// By its function's name. It fails the lookups that reach it.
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
        let template = "groups/%{group}.yaml".into();
        let levels = [
            ("node", listed("nodes/%{trusted.certname}.yaml")),
            (
                "group",
                Paths::Mapped {
                    list: "trusted.groups".into(),
                    variable: "group".into(),
                    template,
                },
            ),
            ("OS name", listed("os/%{facts.os.name}.yaml")),
            ("OS family", listed("os/%{facts.os.family}.yaml")),
            ("common", listed("common.yaml")),
        ];
        let named = project.setting("plugins").get("pkcs7");
        let options = map! {
            "pkcs7_private_key" => named.get("private_key").as_str().unwrap_or(pkcs7::PRIVATE_KEY),
            "pkcs7_public_key" => named.get("public_key").as_str().unwrap_or(pkcs7::PUBLIC_KEY),
        };
        Config::of(
            Location::Disk(project.root.clone()),
            Backend::Eyaml,
            options,
            levels,
        )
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
        } else if file.default_hierarchy.is_some() && !in_module {
            return Err("only a module may have a default_hierarchy".into());
        }
        defaults.backend()?;
        let levels = |entries: Vec<Entry>| -> Result<Vec<Level>, String> {
            let mut names = HashSet::new();
            let level = |entry: Entry| match entry.name.clone() {
                None => Err("a level has no name".to_owned()),
                Some(name) if !names.insert(name.clone()) => {
                    Err(format!("two levels are named '{name}'"))
                }
                Some(name) => entry
                    .level(&defaults, base)
                    .map_err(|why| format!("level '{name}': {why}")),
            };
            entries.into_iter().map(level).collect()
        };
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

/// Its keys are often written as Ruby's symbols, and its levels are bare names.
fn is_version_3(document: &Value) -> bool {
    let fits = |(key, value): (&String, &Value)| match key.trim_start_matches(':') {
        "version" => *value == Value::Int(3),
        "hierarchy" | "backends" => value.items().iter().all(|item| item.as_str().is_some()),
        other => [
            "logger",
            "merge_behavior",
            "deep_merge_options",
            "yaml",
            "json",
            "eyaml",
        ]
        .contains(&other),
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
        let lists = [("paths", &self.paths), ("globs", &self.globs)];
        let is_blank = |list: &Vec<String>| list.is_empty() || list.iter().any(String::is_empty);
        let texts = texts.map(|(key, text)| (key, text.as_deref() == Some("")));
        let lists = lists.map(|(key, list)| (key, list.as_ref().is_some_and(is_blank)));
        texts
            .into_iter()
            .chain(lists)
            .find_map(|(key, is_blank)| is_blank.then_some(key))
    }

    fn backend(&self) -> Result<Option<Backend>, String> {
        let named = [
            &self.data_hash,
            &self.lookup_key,
            &self.data_dig,
            &self.hiera3_backend,
        ]
        .map(Option::as_deref);
        match (named, named.iter().flatten().collect::<Vec<_>>().as_slice()) {
            (_, []) => Ok(None),
            ([Some("yaml_data"), ..], [_]) => Ok(Some(Backend::Yaml)),
            ([Some("json_data"), ..], [_]) => Ok(Some(Backend::Json)),
            ([_, Some("eyaml_lookup_key"), ..], [_]) => Ok(Some(Backend::Eyaml)),
            (_, [other]) if BACKENDS.contains(other) => Err(format!(
                "'{other}' is under the wrong key; {BACKEND_ADVICE}"
            )),
            (_, [other]) => Ok(Some(Backend::Unsupported((**other).to_owned()))),
            _ => Err("more than one backend is named".into()),
        }
    }

    fn paths(&self) -> Vec<Paths> {
        let listed = self
            .path
            .iter()
            .map(|path| vec![path.clone()])
            .chain(self.paths.clone())
            .map(Paths::Listed);
        let globs = self
            .glob
            .iter()
            .map(|glob| vec![glob.clone()])
            .chain(self.globs.clone())
            .map(Paths::Globs);
        let mapped = self
            .mapped_paths
            .clone()
            .map(|(list, variable, template)| Paths::Mapped {
                list,
                variable,
                template,
            });
        listed.chain(globs).chain(mapped).collect()
    }

    fn level(self, defaults: &Entry, base: &Location) -> Result<Level, String> {
        if let Some(key) = self.blank().or(defaults.blank()) {
            return Err(format!("'{key}' is empty"));
        }
        let backend = self
            .backend()?
            .or(defaults.backend()?)
            .ok_or("neither it nor 'defaults' names a backend")?;
        let paths = match (
            <[Paths; 1]>::try_from(self.paths()),
            &backend,
            self.uri.is_some() || self.uris.is_some(),
        ) {
            (Ok([paths]), _, false) => paths,
            (_, Backend::Unsupported(_), _) => Paths::Listed(Vec::new()),
            _ => {
                return Err(
                    "it needs exactly one of path, paths, glob, globs and mapped_paths".into(),
                );
            }
        };
        let options = self
            .options
            .or(defaults.options.clone())
            .unwrap_or_default();
        if let Some(reserved) = ["path", "uri"]
            .into_iter()
            .find(|key| options.contains_key(*key))
        {
            return Err(format!("no option may be named '{reserved}'"));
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
