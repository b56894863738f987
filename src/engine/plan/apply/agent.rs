//! A catalog for a target's own Puppet agent, with the plugins and the files that it needs.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};

use super::compiler::{Compiled, Modules};
use super::{APPLY_ERROR, private_files};
use crate::base::error::{Error, Result};
use crate::base::pki;
use crate::base::value::secret::scrub_all;
use crate::base::value::{Map, Object, Value, With, map};
use crate::engine::executor::Job;
use crate::engine::project::content::stays_inside;
use crate::engine::resources::result_of_report;
use crate::engine::transport::{Content, Payload};

pub const TASK: &str = "keelbolt::agent";

const OWN_PLUGINS: [(&str, &str); 4] = [
    ("reports/keelbolt.rb", include_str!("ruby/report.rb")),
    (
        "functions/keelbolt/private_mode.rb",
        include_str!("ruby/private_mode.rb"),
    ),
    (
        "functions/keelbolt/private_path.rb",
        include_str!("ruby/private_path.rb"),
    ),
    (
        "functions/keelbolt/served.rb",
        include_str!("ruby/served.rb"),
    ),
];

type Archive = tar::Builder<GzEncoder<Vec<u8>>>;

/// The modules' Ruby code and facts. They are packed once, and only if a target needs its agent.
pub struct Plugins {
    modules: Modules,
    required: Option<Vec<String>>,
    packed: OnceCell<Result<(String, Content)>>,
}

pub struct AgentJob {
    catalog: Value,
    /// Why the resource engine cannot apply it.
    reason: String,
    /// By digest.
    archives: HashMap<String, Content>,
}

impl Plugins {
    pub fn new(modules: Modules, required: Option<Vec<String>>) -> Plugins {
        Plugins {
            modules,
            required,
            packed: OnceCell::new(),
        }
    }

    fn add_all(&self, archive: &mut Archive) -> io::Result<()> {
        for (name, text) in OWN_PLUGINS {
            add_text(
                archive,
                &format!("modules/keelbolt/lib/puppet/{name}"),
                text,
            )?;
        }
        for (name, folder) in &self.modules {
            if self
                .required
                .as_ref()
                .is_none_or(|required| required.contains(name))
            {
                for part in ["lib", "facts.d", "types", "functions"] {
                    add_if_there(
                        archive,
                        &format!("modules/{name}/{part}"),
                        &folder.join(part),
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// An archive, and its digest.
fn pack(fill: impl FnOnce(&mut Archive) -> io::Result<()>) -> Result<(String, Content)> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let packed = fill(&mut archive).and_then(|()| archive.into_inner()?.finish());
    let bytes = packed.map_err(|why| {
        Error::new(
            APPLY_ERROR,
            format!("the modules' files cannot be packed: {why}"),
        )
    })?;
    Ok((pki::sha256(&bytes), Content::Bytes(bytes.into())))
}

fn add_text(archive: &mut Archive, name: &str, text: &str) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(text.len() as u64);
    header.set_mode(0o600);
    archive.append_data(&mut header, name, text.as_bytes())
}

fn add_if_there(archive: &mut Archive, name: &str, path: &Path) -> io::Result<()> {
    if path.is_dir() {
        archive.append_dir_all(name, path)
    } else if path.is_file() {
        archive.append_path_with_name(path, name)
    } else {
        Ok(())
    }
}

/// Each `MODULE/FILE` that a resource names as `puppet:///modules/MODULE/FILE`.
fn served_files(catalog: &Value) -> BTreeSet<String> {
    let attributes = catalog
        .get("resources")
        .items()
        .iter()
        .flat_map(|it| it.get("parameters").entries());
    let values = attributes.flat_map(|(_, value)| value.items());
    let references = values.filter_map(|value| value.as_str()?.strip_prefix("puppet:///modules/"));
    references
        .filter(|it| stays_inside(it))
        .map(str::to_owned)
        .collect()
}

/// The resource, with an attribute that the agent computes by this function.
pub fn with_deferred(
    resource: &Value,
    attribute: &str,
    function: &str,
    arguments: Vec<String>,
) -> Value {
    let call = map! { "__ptype" => "Deferred", "name" => function, "arguments" => arguments };
    let attributes = resource
        .get("parameters")
        .to_map()
        .with(map! { attribute => call });
    resource
        .to_map()
        .with(map! { "parameters" => attributes })
        .into()
}

fn with_local_sources(resource: &Value) -> Value {
    let sources = resource.dig(&["parameters", "source"]).texts();
    let is_served = sources
        .iter()
        .any(|it| it.starts_with("puppet:///modules/"));
    if resource.get("type").as_str() != Some("File") || !is_served {
        return resource.clone();
    }
    with_deferred(resource, "source", "keelbolt::served", sources)
}

impl AgentJob {
    pub fn new(compiled: Compiled, reason: String, plugins: &Plugins) -> Result<AgentJob> {
        let shared = plugins
            .packed
            .get_or_init(|| pack(|archive| plugins.add_all(archive)));
        let own = pack(|archive| {
            for reference in served_files(&compiled.catalog) {
                let (module, rest) = reference.split_once('/').unwrap_or((&reference, ""));
                if let Some(folder) = plugins.modules.get(module) {
                    add_if_there(
                        archive,
                        &format!("modules/{module}/files/{rest}"),
                        &folder.join("files").join(rest),
                    )?;
                }
            }
            let resources = compiled.catalog.get("resources").items();
            let resources = private_files::protect(resources, &plugins.modules);
            let catalog = compiled.catalog.to_map().with(map! {
                // The agent finds those files only for a catalog of its own environment.
                "environment" => "production",
                "resources" => Value::from_iter(resources.items().iter().map(with_local_sources)),
            });
            add_text(archive, "catalog.json", &Value::Map(catalog).to_json())
        });
        Ok(AgentJob {
            catalog: compiled.catalog,
            reason,
            archives: [shared.clone()?, own?].into(),
        })
    }

    fn failure(&self, error: &Value) -> Error {
        if error.get("kind").as_str() != Some("keelbolt/no-agent") {
            return Error::new(APPLY_ERROR, error.get("msg").to_string());
        }
        let why = format!(
            "the target has no Puppet agent, and keelbolt cannot apply this catalog itself: {}",
            self.reason
        );
        Error::new(APPLY_ERROR, why).hint(
            "unless that is a mistake in the manifest, install puppet-agent or openvox-agent \
             there; see docs/puppet.md",
        )
    }
}

impl Job for AgentJob {
    fn input(&self) -> Map {
        map! { "archives" => Value::from_iter(self.archives.keys()) }
    }

    fn upload(&self, _digests: &[String]) -> Payload {
        Payload::named_by_digest(self.archives.iter())
    }

    fn conclude(&self, answer: Map) -> Map {
        let answer = scrub_all(&answer.into());
        if let Some(error) = answer.get("_error").present() {
            return map! { "_error" => self.failure(error).to_data() };
        }
        let mut report = answer.get("report").to_map();
        let mut changes = Vec::new();
        let mut failures = Vec::new();
        for (reference, status) in answer.dig(&["report", "resource_statuses"]).entries() {
            for event in status.get("events").items() {
                if event.get("status").as_str() == Some("failure") {
                    failures.push(format!("{reference} failed: {}", event.get("message")));
                } else {
                    changes.push(map! {
                        "resource" => reference,
                        "action" => "change",
                        "diff" => format!("{}: {}", event.get("property"), event.get("message")),
                    });
                }
            }
            if status.get("restarted").is_true() {
                changes.push(map! { "resource" => reference, "action" => "refresh" });
            }
        }
        let has_failed = answer.dig(&["report", "status"]).as_str() == Some("failed");
        if has_failed && failures.is_empty() {
            let logs = answer.dig(&["report", "logs"]).items().iter();
            failures.extend(
                logs.filter(|it| it.get("level").as_str() == Some("err"))
                    .map(|it| it.get("message").to_string()),
            );
        }
        report.extend(map! { "changes" => changes, "applied_by" => "agent" });
        let error =
            has_failed.then(|| Error::new("bolt/resource-failure", failures.join("\n")).to_data());
        result_of_report(report, &self.catalog, error)
    }

    fn describe(&self) -> Map {
        Map::new()
    }
}
