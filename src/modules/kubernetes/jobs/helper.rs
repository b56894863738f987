//! The task `kubernetes::helper`: small requests that a job makes of one host, unreported.

use serde::Serialize;

use crate::base::error::Result;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::{Fetch, Local};
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "job", rename_all = "kebab-case")]
pub enum Request {
    /// Reads a path of the API.
    Get {
        path: String,
    },
    /// Reads the API server's metrics on requests for deprecated APIs.
    Deprecated,
    /// Asks an API server whose CA is not known yet for its version.
    Version {
        endpoint: String,
    },
    /// Fails unless the host can reach another's etcd peer port.
    Reach {
        url: String,
    },
    /// Waits until the host's components are healthy, and its etcd member at `url`.
    Healthy {
        url: Option<String>,
    },
    /// Waits until the kubelet has stored the serving certificate that it asked the cluster for.
    ServingCertificate,
    /// Saves a snapshot of etcd on the host, and answers with its folder.
    Snapshot {
        url: String,
    },
    /// Deletes that folder.
    Discard {
        folder: String,
    },
    Apply {
        what: String,
        manifest: String,
    },
    Delete {
        what: String,
        object: String,
    },
    /// Lists the fields that keelbolt's applies own in these objects.
    Fields {
        manifest: String,
    },
    Record {
        key: String,
        text: String,
    },
    KubeletLog,
    /// Notes on the host that the hooks of this point are due.
    Mark {
        point: String,
    },
    Unmark {
        point: String,
    },
    /// Answers with what an upgrade's checks would refuse on this host. With a `manifest`, the host also
    /// checks the cluster, and asks whether the API server would admit those objects.
    Preflight {
        kubeadm: String,
        waived: String,
        manifest: Option<String>,
    },
    /// Reads the administrator's kubeconfig.
    Admin,
    /// Issues a kubeconfig for a user.
    User {
        user: String,
        groups: String,
        ttl: String,
    },
    Download {
        url: String,
        checksum: Option<String>,
    },
    /// Downloads Cilium's installer, and has it print the manifest of this version.
    Cilium {
        url: String,
        checksum: Option<String>,
        version: String,
        charts: String,
    },
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HelperInput {
    #[serde(flatten)]
    local: Local,
    #[serde(flatten)]
    fetch: Fetch,
    #[serde(flatten)]
    request: Request,
}

impl TaskInput for HelperInput {
    const TASK: &str = "kubernetes::helper";
}

/// Makes the request, and returns the text that the host answered with.
pub fn ask(remote: &Remote, cluster: &Desired, host: &Host, request: Request) -> Result<String> {
    let is_cleanup = matches!(request, Request::Delete { .. } | Request::Discard { .. });
    let input = HelperInput {
        local: Local::of(host),
        fetch: Fetch::of(cluster, host),
        request,
    };
    fetch_text(remote, host, input, is_cleanup)
}

/// Makes each host's request, all at once, and returns their answers in order.
pub fn ask_each(
    remote: &Remote,
    cluster: &Desired,
    hosts: &[&Host],
    request: impl Fn(&Host) -> Request,
) -> Result<Vec<String>> {
    let input = |host: &Host| HelperInput {
        local: Local::of(host),
        fetch: Fetch::of(cluster, host),
        request: request(host),
    };
    let inputs: Vec<_> = hosts
        .iter()
        .map(|host| (&host.target, input(host)))
        .collect();
    remote.texts(&inputs, cluster.settings().wait_timeout)
}

/// Runs any task that answers with a text. One that cleans up runs even after an interrupt.
pub fn fetch_text<T: TaskInput>(
    remote: &Remote,
    host: &Host,
    input: T,
    is_cleanup: bool,
) -> Result<String> {
    let mut options = remote.query_options(deadline(host.settings.wait_timeout));
    options.cleanup = is_cleanup;
    options.description = input
        .to_map()
        .get("job")
        .map(|job| format!("{} {job}", T::TASK));
    let results = remote.query(&[(&host.target, input)], &options)?;
    match results[0].error() {
        Some(error) => Err(error.within(&host.target)),
        None => Ok(results[0]
            .value
            .get("text")
            .as_str()
            .unwrap_or_default()
            .to_owned()),
    }
}
