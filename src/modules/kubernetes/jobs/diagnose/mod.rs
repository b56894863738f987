//! One archive of all that helps to find a cluster's fault.

mod redact;

use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use time::OffsetDateTime;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::list;
use crate::base::user::timestamp;
use crate::base::value::{Value, map};
use crate::engine::plan::Context;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::networks;
use crate::modules::kubernetes::observe::sections::Sections;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

const FOLDER: &str = "diagnosis";

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GatherInput {
    /// The URL of the host's API server. Nothing on a worker.
    server: Option<String>,
    /// Whether this is the controller that lists the cluster's objects.
    lists_objects: bool,
    /// The namespaces whose pods' logs are gathered, with spaces between.
    pod_namespaces: String,
}

impl TaskInput for GatherInput {
    const TASK: &str = "kubernetes::gather";
}

pub fn destination(context: &Context, given: Option<&str>) -> Result<PathBuf> {
    let time = timestamp(OffsetDateTime::now_utc()).replace(['-', ':'], "");
    let name = format!("{FOLDER}-{time}.tar");
    let path = match given.map(files::typed) {
        Some(folder) if folder.is_dir() => folder.join(name),
        Some(file) => file,
        None => context.session.project.root.join(name),
    };
    if path.exists() && !context.session.choices.yes {
        let problem = Error::file(&path, "it exists");
        return Err(problem.hint("name another file, or give --yes to replace this one"));
    }
    Ok(path)
}

/// `status` is the report on the cluster's health.
pub fn write(remote: &Remote, survey: &Survey, status: &Value, path: &Path) -> Result<Value> {
    let lister = survey.api_host().map(|host| &host.target);
    let mut inputs = Vec::new();
    for host in &survey.hosts {
        let input = GatherInput {
            server: host.api_url(),
            lists_objects: lister == Some(&host.target),
            pod_namespaces: networks::system_namespaces(),
        };
        inputs.push((&host.target, input));
    }
    let options = remote.query_options(deadline(survey.settings().wait_timeout));

    let mut entries = vec![("status.txt".to_owned(), status.get("_output").to_string())];
    let mut hosts = Vec::new();
    let mut missing: Vec<String> = survey
        .unreachable
        .iter()
        .map(|it| it.target.to_string())
        .collect();
    for result in remote.query(&inputs, &options)?.iter() {
        let host = result.target.to_string();
        let folder = host.replace('/', "_");
        if let Some(error) = result.error() {
            entries.push((format!("{folder}/error.txt"), error.msg.clone()));
            missing.push(host);
            continue;
        }
        let output = result.value.get("_output").to_string();
        for (name, text) in Sections::split(&output).each("") {
            entries.push((format!("{folder}/{name}"), text.to_owned()));
        }
        hosts.push(host);
    }
    remote.context.proceed()?;

    let mut verb = "Would write";
    if !remote.context.noop {
        let archive = pack(&entries, path).map_err(|error| Error::file(path, error))?;
        files::write(path, &archive, 0o600)?;
        verb = "Wrote";
    }
    let mut said = format!("{verb} {}, from {}.", path.display(), list(&hosts));
    if !missing.is_empty() {
        said += &format!(
            " It has nothing from {}, which did not answer.",
            list(&missing)
        );
    }
    Ok(Value::Map(map! {
        "file" => path,
        "hosts" => hosts,
        "missing" => missing,
        "_output" => said,
    }))
}

/// `entries` are names with their texts. The tar crate refuses a name that leads out of the folder.
fn pack(entries: &[(String, String)], path: &Path) -> std::io::Result<Vec<u8>> {
    let now = OffsetDateTime::now_utc().unix_timestamp().unsigned_abs();
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in entries {
        let text = redact::without_secrets(text);
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(now);
        archive.append_data(&mut header, format!("{FOLDER}/{name}"), text.as_bytes())?;
    }
    let bytes = archive.into_inner()?;
    if !path.extension().is_some_and(|it| it == "gz" || it == "tgz") {
        return Ok(bytes);
    }
    let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
    compressed.write_all(&bytes)?;
    compressed.finish()
}
