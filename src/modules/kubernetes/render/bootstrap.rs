//! The inputs that found the cluster and that join it, and the token for joining.

use serde::Serialize;
use time::OffsetDateTime;

use super::addons;
use super::control_plane;
use super::desired::Desired;
use super::input::{Files, Local};
use super::kubeadm::{self, yaml_stream};
use super::kubeconfig::kubeconfig_document;
use crate::base::random;
use crate::base::user::timestamp;
use crate::base::value::{Value, map, secret};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::records::{PROOF, PROOF_IS_DUE};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::support::input::TaskInput;
use crate::modules::support::settings::text::seconds_in;

/// kubeadm's checks that fail on what a join which was cut short has left behind.
const LEFTOVER_CHECKS: [&str; 6] = [
    "DirAvailable--etc-kubernetes-manifests",
    "FileAvailable--etc-kubernetes-manifests-kube-apiserver.yaml",
    "FileAvailable--etc-kubernetes-manifests-kube-controller-manager.yaml",
    "FileAvailable--etc-kubernetes-manifests-kube-scheduler.yaml",
    "Port-10257",
    "Port-10259",
];

/// A bootstrap token: six characters that name it, a dot, and sixteen that are secret.
pub struct JoinToken(pub String);

impl JoinToken {
    pub fn random() -> JoinToken {
        let token = JoinToken(format!("{}.{}", random::hex::<3>(), random::hex::<8>()));
        secret::remember(token.secret_part());
        token
    }

    /// The data's token, or else a new one.
    pub fn for_joining(settings: &Settings) -> JoinToken {
        match &settings.token {
            Some(given) => JoinToken(given.to_string()),
            None => JoinToken::random(),
        }
    }

    fn id(&self) -> &str {
        &self.0[..6]
    }

    fn secret_part(&self) -> &str {
        &self.0[7..]
    }

    /// The name of the Secret that makes the token valid.
    pub fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id())
    }

    pub fn to_secret(&self, settings: &Settings) -> Value {
        let mut data = map! {
            "token-id" => self.id(),
            "token-secret" => self.secret_part(),
            "description" => "Made by keelbolt for one run.",
            "usage-bootstrap-authentication" => "true",
            "usage-bootstrap-signing" => "true",
            "auth-extra-groups" => "system:bootstrappers:kubeadm:default-node-token",
        };
        if let Some(seconds) = seconds_in(&settings.ttl_duration)
            && seconds > 0
        {
            let end = OffsetDateTime::now_utc() + time::Duration::seconds(seconds.into());
            data.insert("expiration".into(), timestamp(end).into());
        }
        Value::Map(map! {
            "apiVersion" => "v1",
            "kind" => "Secret",
            "type" => "bootstrap.kubernetes.io/token",
            "metadata" => map! { "name" => self.secret_name(), "namespace" => "kube-system" },
            "stringData" => data,
        })
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct InitInput {
    #[serde(flatten)]
    local: Local,
    /// Nothing on the other controllers, which only pull their images.
    #[serde(flatten)]
    founding: Option<Founding>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Founding {
    cluster: String,
    config: String,
    token_id: String,
    skip_phases: String,
    records: Vec<RecordInput>,
    files: Files,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RecordInput {
    pub key: &'static str,
    pub text: String,
}

impl TaskInput for InitInput {
    const TASK: &str = "kubernetes::kubeadm_init";
}

pub fn founder_input(cluster: &Desired, host: &Host) -> InitInput {
    let token = JoinToken::random();
    let mut records = Vec::new();
    for (part, text) in addons::kubeadm_records(cluster, host) {
        records.push(RecordInput {
            key: part.key(),
            text,
        });
    }
    let proof = if host.settings.verify_founding {
        PROOF_IS_DUE
    } else {
        "turned off"
    };
    records.push(RecordInput {
        key: PROOF,
        text: proof.to_owned(),
    });
    let founding = Founding {
        cluster: host.settings.kubernetes_cluster_name.to_string(),
        config: kubeadm::config_file(cluster, host, Some(&token.0)),
        token_id: token.id().to_owned(),
        skip_phases: cluster.skipped_phases().join(","),
        records,
        files: control_plane::files(cluster, host),
    };
    InitInput {
        local: Local::of(host),
        founding: Some(founding),
    }
}

pub fn pull_images_input(host: &Host) -> InitInput {
    InitInput {
        local: Local::of(host),
        founding: None,
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JoinInput {
    #[serde(flatten)]
    local: Local,
    name: String,
    /// Whether the host has joined already, and only its Node is gone.
    joined: bool,
    pub replaces_node: bool,
    files: Files,
    config: String,
    discovery: String,
    /// The checks to waive if an earlier join was cut short.
    leftovers: String,
}

impl TaskInput for JoinInput {
    const TASK: &str = "kubernetes::kubeadm_join";
}

/// The Node that a host must replace to join. kubeadm refuses a name that is taken, even by the
/// same host before it was wiped.
pub fn old_node<'a>(survey: &'a Survey, host: &Host) -> Option<&'a Node> {
    if host.joined() {
        None
    } else {
        survey.node(&host.name)
    }
}

pub fn join_input(cluster: &Desired, host: &Host, token: &JoinToken) -> JoinInput {
    let server = format!("https://{}", cluster.endpoint());
    let discovery = kubeconfig_document(cluster, &server, "join", map! { "token" => &token.0 });
    let leftovers = if host.waives("all") {
        "all".to_owned()
    } else {
        format!(
            "{},Port-{}",
            LEFTOVER_CHECKS.join(","),
            host.settings.kube_api_bind_port
        )
    };
    JoinInput {
        local: Local::of(host),
        name: host.name.clone(),
        joined: host.joined(),
        replaces_node: old_node(cluster, host).is_some(),
        files: control_plane::files(cluster, host),
        config: yaml_stream([kubeadm::join_configuration(cluster, host, &token.0)]),
        discovery: yaml_stream([discovery]),
        leftovers,
    }
}
