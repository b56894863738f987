//! Asks nodes how another installer has set them up, and for the files that their settings name.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use crate::base::error::Result;
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::hosts::{Remote, require_success};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::sections::Sections;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::kubeadm::{API_VERSION, compact, yaml_stream};
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

pub const PKI: &str = "/etc/kubernetes/pki";
/// The most files that the data takes from one folder, and the most bytes from one file.
pub const MOST_FILES: usize = 100;
const MOST_BYTES: usize = 256 << 10;

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ExamineInput {
    /// kubeadm's configuration for this node, with none of the site's choices.
    config: String,
    server: Option<String>,
    asks_cluster: bool,
    /// One a line.
    paths: String,
    most_files: usize,
    most_bytes: usize,
}

impl TaskInput for ExamineInput {
    const TASK: &str = "kubernetes::examine";
}

/// By path. A file that is too large, or is no text, has nothing.
pub type HostFiles = BTreeMap<String, Option<String>>;

/// What kubeadm renders from this is the baseline from which a site's settings differ.
fn bare_configuration(survey: &Survey, host: &Host) -> String {
    let stored = survey.running_configuration().unwrap_or(&Value::Null);
    let version = host
        .probe
        .control_plane_version()
        .or(host.probe.kubeadm_version);
    let port = host.probe.api_socket().map(|socket| socket.port());
    let endpoint = map! { "advertiseAddress" => host.address.to_string(), "bindPort" => port };
    let init = map! {
        "apiVersion" => API_VERSION,
        "kind" => "InitConfiguration",
        "localAPIEndpoint" => compact(endpoint),
        "nodeRegistration" => map! { "name" => &host.name, "criSocket" => host.cri_socket() },
    };
    let cluster: Map = compact(map! {
        "apiVersion" => API_VERSION,
        "kind" => "ClusterConfiguration",
        "kubernetesVersion" => version.map(|version| format!("v{version}")),
        "certificatesDir" => PKI,
        "clusterName" => stored.get("clusterName"),
        "imageRepository" => stored.get("imageRepository"),
        "networking" => stored.get("networking"),
    });
    yaml_stream([init, cluster])
}

fn ask(
    remote: &Remote,
    survey: &Survey,
    input: impl Fn(usize, &Host) -> ExamineInput,
) -> Result<Vec<String>> {
    let hosts = survey.hosts.iter().enumerate();
    let inputs: Vec<_> = hosts
        .map(|(at, host)| (&host.target, input(at, host)))
        .collect();
    let options = remote.query_options(deadline(survey.settings().wait_timeout));
    let results = remote.query(&inputs, &options)?;
    require_success(&results)?;
    let answers = results.iter().map(|it| it.value.get("_output").to_string());
    Ok(answers.collect())
}

/// Each host's answer, in the survey's order. The controller with the API also tells of the cluster.
pub fn nodes(remote: &Remote, survey: &Survey) -> Result<Vec<String>> {
    let api_host = survey.api_host().map(|host| &host.target);
    ask(remote, survey, |_, host| ExamineInput {
        config: bare_configuration(survey, host),
        server: host.api_url(),
        asks_cluster: api_host == Some(&host.target),
        ..ExamineInput::default()
    })
}

/// The files at or below each host's `paths`, both in the survey's order.
pub fn files(remote: &Remote, survey: &Survey, paths: &[Vec<&str>]) -> Result<Vec<HostFiles>> {
    let answers = ask(remote, survey, |at, _| ExamineInput {
        // An empty list would ask for the whole examination.
        paths: [&["/dev/null"], paths[at].as_slice()].concat().join("\n"),
        most_files: MOST_FILES,
        most_bytes: MOST_BYTES,
        ..ExamineInput::default()
    })?;
    Ok(answers.iter().map(|answer| parse_files(answer)).collect())
}

fn parse_files(answer: &str) -> HostFiles {
    let text = |encoded: &str| {
        let bytes = BASE64_STANDARD.decode(encoded.trim()).ok()?;
        let text = String::from_utf8(bytes).ok()?;
        (text.len() <= MOST_BYTES && !text.contains('\0')).then_some(text)
    };
    let files = Sections::split(answer).each("file ").into_iter();
    files
        .map(|(path, encoded)| (path.to_owned(), text(encoded)))
        .collect()
}
