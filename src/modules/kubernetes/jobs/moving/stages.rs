//! The task `move_node`: which hosts each stage runs on, in what order, and with what input.

use serde::{Deserialize, Serialize};

use super::{Move, certificates};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::modules::kubernetes::checks::quorum::Etcd;
use crate::modules::kubernetes::jobs::data_edits::DataEdits;
use crate::modules::kubernetes::jobs::health;
use crate::modules::kubernetes::jobs::step::{Results, Step, all_ok};
use crate::modules::kubernetes::networks;
use crate::modules::kubernetes::observe::etcd::{CLIENT_PORT, PEER_PORT};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::https;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::{Files, Local};
use crate::modules::kubernetes::render::{config, etcd, firewall};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::Firewall;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// Certificates and firewalls come to accept the new addresses. Nothing restarts.
    Prepare,
    /// A member listens at its new address, and etcd lists it there.
    Etcd,
    /// A controller's components, and its kubelet, use its API server at its new address.
    Controller,
    /// Each kubelet has its new address, and each node uses the new endpoint.
    Switch,
    /// The cluster tells new nodes and kube-proxy of the endpoint, and restarts the moved nodes' agents.
    Publish,
    /// Removes the marks.
    Finish,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MoveInput {
    #[serde(flatten)]
    local: Local,
    stage: Stage,
    /// The URL of the cluster's endpoint.
    endpoint: String,
    /// Nothing unless the host runs a member.
    data_dir: Option<String>,
    files: Files,
    #[serde(flatten)]
    preparation: Preparation,
    #[serde(flatten)]
    member: Member,
    /// Whether the certificate that the kubelet serves lacks the node's address.
    drops_serving_certificate: bool,
    moved: Vec<MovedNode>,
    /// The namespaces of the agents that restart on those nodes, with spaces between.
    pod_namespaces: String,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Preparation {
    /// The node's `MoveMark`, as JSON.
    mark: String,
    #[serde(flatten)]
    firewall: Firewall,
    /// The names that the API server's certificate lacks, and kubeadm's configuration for the next.
    certificate_diff: String,
    config: String,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Member {
    bin: &'static str,
    name: String,
    address: String,
    /// The lines of its environment that hold that address.
    address_lines: String,
    client_url: String,
    /// Nothing if etcd lists the member there already.
    peer_url: Option<String>,
    /// The client URLs of the other members, with spaces between.
    others: String,
    /// Whether to keep a copy of its data, because no backup could be taken.
    keeps_copy: bool,
    /// The other members' old addresses, each with the one at which that member is now.
    redirects: Vec<Redirect>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Redirect {
    from: String,
    to: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct MovedNode {
    name: String,
    address: String,
}

impl TaskInput for MoveInput {
    const TASK: &str = "kubernetes::move_node";
}

fn runs_member(host: &Host) -> bool {
    host.is_controller() && host.settings.manage_etcd
}

impl MoveInput {
    fn new(cluster: &Desired, host: &Host, stage: Stage) -> MoveInput {
        MoveInput {
            local: Local::of(host),
            stage,
            endpoint: format!("https://{}", cluster.endpoint()),
            data_dir: runs_member(host).then(|| host.settings.etcd_data_dir.to_string()),
            files: Files::default(),
            preparation: Preparation::default(),
            member: Member::default(),
            drops_serving_certificate: false,
            moved: Vec::new(),
            pod_namespaces: networks::system_namespaces(),
        }
    }
}

impl Move {
    pub fn run(&self, step: &Step) -> Result<Results> {
        let stage = step.parameter("stage")?;
        let cluster = &step.cluster();
        let hosts = &step.hosts(cluster);
        let node_input = |host: &Host| Ok(self.node_input(cluster, host, stage));
        let results = match stage {
            Stage::Prepare => self.prepare(step, hosts)?,
            Stage::Etcd => self.move_members(step, hosts)?,
            Stage::Controller => step.together(hosts, node_input),
            Stage::Switch if self.is_down => step.together(hosts, node_input),
            Stage::Switch => step.rolling(hosts, node_input),
            Stage::Publish => self.publish(step)?,
            Stage::Finish => {
                return Ok(step.together(hosts, |host| Ok(MoveInput::new(cluster, host, stage))));
            }
        };
        step.refresh_changed_and_controllers(&results)?;
        if stage == Stage::Controller && !self.is_down && !step.noop() && all_ok(&results) {
            let (moved, when) = (&step.targets, "after the move of a controller");
            health::require_in_roll(step.remote, cluster, moved, when, health::DIAGNOSE)?;
        }
        Ok(results)
    }

    fn prepare(&self, step: &Step, hosts: &[&Host]) -> Result<Results> {
        let cluster = &step.cluster();
        // The data goes first. If the run ends here, the next one makes the same kind of edit.
        let mut edits = DataEdits::new(step.context());
        self.leaves.put_in_data(cluster, &mut edits)?;
        edits.commit()?;
        Ok(step.together(hosts, |host| {
            let mut input = MoveInput::new(cluster, host, Stage::Prepare);
            input.files = self.leaves.files_for(host).into();
            let preparation = &mut input.preparation;
            preparation.mark = Value::encode(&self.mark_of(host)).to_json();
            preparation.firewall = firewall::rules(cluster, host);
            if host.is_controller() && !host.settings.delegated_pki {
                let lacking = certificates::lacking_api_names(cluster, host);
                preparation.certificate_diff =
                    lacking.iter().map(|it| format!("+{it}\n")).collect();
                preparation.config = certificates::configuration_with_both_names(cluster, host)?;
            }
            Ok(input)
        }))
    }

    fn move_members(&self, step: &Step, hosts: &[&Host]) -> Result<Results> {
        let mut members = hosts.to_vec();
        members.retain(|host| runs_member(host));
        let restarts = |host: &&Host| host.running_etcd_address() != Some(host.etcd_address());
        if !self.is_down && !step.noop() && members.iter().any(restarts) {
            step.guard_quorum(&step.targets)?;
        }
        let cluster = &step.cluster();
        Ok(step.all_at_once(&members, |host| {
            let mut input = MoveInput::new(cluster, host, Stage::Etcd);
            input.member = self.member(cluster, host);
            Ok(input)
        }))
    }

    fn member(&self, cluster: &Desired, host: &Host) -> Member {
        let address = host.etcd_address();
        let mut others = Vec::new();
        let mut redirects = Vec::new();
        for other in cluster.controllers().filter(|it| it.target != host.target) {
            if !self.is_down {
                others.extend(
                    other
                        .running_etcd_address()
                        .map(|it| https(it, CLIENT_PORT)),
                );
                continue;
            }
            // Members find each other by etcd's list, which only a quorum can change.
            for former in self.mark_of(other).former_etcd_addresses {
                redirects.push(Redirect {
                    from: former.to_string(),
                    to: other.etcd_address().to_string(),
                });
            }
        }
        let is_listed = match Etcd::of(cluster).member_on(host) {
            Some(member) => member.address == Some(address),
            None => self.mark_of(host).former_etcd_addresses.is_empty(),
        };
        Member {
            bin: etcd::software(cluster, host).bin,
            name: host.etcd_name(),
            address: address.to_string(),
            address_lines: etcd::address_lines(host),
            client_url: https(address, CLIENT_PORT),
            peer_url: (!is_listed).then(|| https(address, PEER_PORT)),
            others: others.join(" "),
            keeps_copy: self.is_down,
            redirects,
        }
    }

    fn node_input(&self, cluster: &Desired, host: &Host, stage: Stage) -> MoveInput {
        let mut input = MoveInput::new(cluster, host, stage);
        let mut files = vec![config::kubelet_flags_file(cluster, host)];
        // This file tells later runs that the node has its address and the endpoint.
        if stage == Stage::Switch {
            files.push(config::kubeadm_file(cluster, host));
        }
        input.files = files.into();
        let mut certificates = host.probe.certificates.iter();
        let serving = certificates.find(|it| it.place.ends_with("/kubelet-server-current.pem"));
        input.drops_serving_certificate = self.mark_of(host).changes_address
            && serving.is_some_and(|it| !it.contents.names.contains(&host.address.to_string()));
        input
    }

    fn publish(&self, step: &Step) -> Result<Results> {
        let cluster = &step.cluster();
        step.on_controller(|controller| {
            let mut input = MoveInput::new(cluster, controller, Stage::Publish);
            for host in cluster.targets() {
                if self.mark_of(host).changes_address {
                    input.moved.push(MovedNode {
                        name: host.name.clone(),
                        address: host.address.to_string(),
                    });
                }
            }
            input
        })
    }
}
