//! Reads `kube::microservices`: each entry's objects, in whichever form the entry is written.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use super::placeholders::Placeholders;
use super::{manifests, overrides};
use crate::base::error::Result;
use crate::engine::plan::Context;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::{Json, is_empty, items, merge_patch};
use crate::modules::workloads::object::{Id, SCALABLE};
use crate::modules::workloads::site::{Site, read_data};
use crate::modules::workloads::{names, object};

/// The ways in which an entry can give its objects.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Config,
    ConfigFiles,
    ConfigPath,
    Image,
}

impl Form {
    /// Of several forms in one entry, the first in this list counts.
    const ALL: [Form; 4] = [
        Form::Config,
        Form::ConfigFiles,
        Form::ConfigPath,
        Form::Image,
    ];

    fn key(self) -> &'static str {
        match self {
            Form::Config => "config",
            Form::ConfigFiles => "config_files",
            Form::ConfigPath => "config_path",
            Form::Image => "image",
        }
    }
}

/// The keys that an entry may have in any form, even if that form does not read them.
const OTHER_KEYS: [&str; 8] = [
    "name",
    "config_overrides",
    "port",
    "target_port",
    "protocol",
    "replicas",
    "run_overrides",
    "expose_overrides",
];

/// Each key of overrides, and the forms that it goes with.
const OVERRIDES: [(&str, &[Form]); 3] = [
    (
        "config_overrides",
        &[Form::ConfigPath, Form::Config, Form::ConfigFiles],
    ),
    ("run_overrides", &[Form::Image]),
    ("expose_overrides", &[Form::Image]),
];

pub struct Microservice {
    /// An object that names no namespace goes to the site's.
    pub objects: Vec<Json>,
    pub depends_on: Vec<String>,
}

pub fn read_all(context: &Context, site: &Site) -> Result<IndexMap<String, Microservice>> {
    read_data(context, &site.target, "kube::", |data| {
        data.allow_others();
        let attributes = data.map("attributes").unwrap_or_default();
        let management_ip = data.text("management_ip");
        data.nested("attributes", |attributes| {
            attributes.allow_others();
            attributes.require_filled();
        });
        let placeholders = Placeholders {
            context,
            site,
            attributes,
            microservices: data.any("microservices"),
            management_ip,
        };
        data.named("microservices", |name, entry| {
            read(name, entry, &placeholders)
        })
    })
}

fn read(name: &str, entry: &Fields, placeholders: &Placeholders) -> Microservice {
    entry.require_filled();
    let form = read_form(entry);
    let reader = ManifestReader {
        workload: name,
        placeholders,
    };
    let mut objects = match form {
        Some(Form::Config) => reader.embedded(entry),
        Some(Form::ConfigFiles) => reader.files(entry),
        Some(Form::ConfigPath) => reader.file(entry, "config_path", "config_overrides"),
        Some(Form::Image) => from_properties(name, entry),
        None => {
            entry.problem(
                "",
                "needs one of image, config, config_path and config_files",
            );
            Vec::new()
        }
    };
    if form.is_some_and(|form| form != Form::Image) {
        set_replicas(&mut objects, entry);
    }
    if let Some(namespace) = entry.valid("namespace", names::label_problem) {
        for object in &mut objects {
            object::place(object, &namespace);
        }
    }
    Microservice {
        objects,
        depends_on: entry.texts("depends_on"),
    }
}

/// Finds the entry's form, and reports the overrides that do not go with it.
fn read_form(entry: &Fields) -> Option<Form> {
    let has = |key: &str| !is_empty(entry.any(key));
    let mut given = Form::ALL.to_vec();
    given.retain(|form| has(form.key()));
    entry.allow(&OTHER_KEYS);
    let form = *given.first()?;
    if let Some(ignored) = given.get(1) {
        let path = entry.path(ignored.key());
        log::warn!("{path} is ignored, because {} is set", form.key());
    }
    for (key, fitting) in OVERRIDES {
        if has(key) && !fitting.iter().any(|form| given.contains(form)) {
            let why = format!("goes with {}, not with {}", fitting[0].key(), form.key());
            entry.problem(key, why);
        }
    }
    Some(form)
}

/// Reads the manifests of one entry, and applies their overrides.
struct ManifestReader<'a> {
    workload: &'a str,
    placeholders: &'a Placeholders<'a>,
}

impl ManifestReader<'_> {
    /// The objects under `config`, which holds text, a map or a list.
    fn embedded(&self, entry: &Fields) -> Vec<Json> {
        let documents = match entry.any("config") {
            Json::String(text) => object::documents(text, Path::new("config")),
            other => Ok(items(other).to_vec()),
        };
        self.objects(entry, "config", "config_overrides", documents)
    }

    /// The objects of `config_files`. Each item is a path, or a map of `file` and `overrides`.
    fn files(&self, entry: &Fields) -> Vec<Json> {
        let mut files = Vec::new();
        for item in entry.list("config_files") {
            if item.is_string() {
                files.push(json!({"file": item}));
            } else {
                files.push(item.clone());
            }
        }
        if !is_empty(entry.any("config_overrides")) {
            let why = "goes with config_path; give each of config_files its own overrides";
            entry.problem("config_overrides", why);
        }
        let read_item = |item: &Fields| self.file(item, "file", "overrides");
        entry
            .each_of("config_files", &files.into(), read_item)
            .concat()
    }

    /// The objects of the file whose path is under `source_key`.
    fn file(&self, fields: &Fields, source_key: &str, overrides_key: &str) -> Vec<Json> {
        let path = fields.required_text(source_key);
        let documents = if path.is_empty() {
            Ok(Vec::new())
        } else {
            manifests::read_file(self.placeholders.context, &path)
        };
        self.objects(fields, source_key, overrides_key, documents)
    }

    /// Applies the overrides to the documents that came from `source_key`, and unpacks their
    /// objects.
    fn objects(
        &self,
        fields: &Fields,
        source_key: &str,
        overrides_key: &str,
        documents: Result<Vec<Json>>,
    ) -> Vec<Json> {
        let was_read = documents.is_ok() && !fields.any(source_key).is_null();
        let mut documents = fields.check(source_key, documents).unwrap_or_default();
        let resolve = |placeholder: &str| self.placeholders.resolve(self.workload, placeholder);
        for (at, text) in fields.texts(overrides_key).iter().enumerate() {
            let outcome = match &mut documents[..] {
                [] => Ok(()),
                [only] => overrides::apply(only, text, &resolve),
                _ => Err(format!(
                    "{source_key} holds several documents, so it is not clear which is meant"
                )),
            };
            fields.check(&format!("{overrides_key}.{at}"), outcome);
        }
        let Some(objects) = fields.check(source_key, object::unpack_all(&documents)) else {
            return Vec::new();
        };
        // An empty document may have been cut short. If it counted as no objects, they would be
        // pruned.
        if was_read && objects.is_empty() {
            fields.problem(source_key, "it holds no object");
        }
        objects
    }
}

/// Gives the entry's `replicas` to the one object of its manifests that has a count.
fn set_replicas(objects: &mut [Json], entry: &Fields) {
    let Some(count) = entry.count("replicas") else {
        return;
    };
    if objects.is_empty() {
        return;
    }
    let mut scalable: Vec<&mut Json> = objects
        .iter_mut()
        .filter(|it| Id::of(it).is(&SCALABLE))
        .collect();
    match &mut scalable[..] {
        [only] => merge_patch(only, &json!({"spec": {"replicas": count}})),
        several => {
            let why = format!(
                "needs one object that has replicas, and the manifests hold {}",
                several.len()
            );
            entry.problem("replicas", why);
        }
    }
}

/// A Deployment for the entry's `image`, and a Service if the entry has a `port`.
fn from_properties(key: &str, entry: &Fields) -> Vec<Json> {
    let name = entry.text("name").unwrap_or_else(|| key.to_owned());
    let port = entry.port("port");
    let name_problem = match port {
        Some(_) => names::service_problem(&name),
        None => names::label_problem(&name),
    };
    if let Some(why) = name_problem {
        entry.problem("name", why);
    }
    let target_port = entry.port("target_port").or(port);
    let mut deployment = manifests::deployment(&name, entry, target_port);
    manifests::patch(&mut deployment, entry, "run_overrides");

    let Some(port) = port else {
        if !is_empty(entry.any("expose_overrides")) {
            entry.problem("expose_overrides", "there is no Service without a port");
        }
        return vec![deployment];
    };
    let protocol = manifests::protocol(entry);
    let ports = json!([{"port": port, "targetPort": target_port, "protocol": protocol}]);
    let mut service = manifests::service(&name, &deployment, ports);
    manifests::patch(&mut service, entry, "expose_overrides");
    vec![deployment, service]
}
