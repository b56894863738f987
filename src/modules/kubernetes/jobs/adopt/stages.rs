//! The task `adopt_node`, and what each of its stages takes out of use on a host.

use serde::{Deserialize, Serialize};

use super::Adoption;
use super::describe::{ClusterAnswers, running_config};
use super::units::{self, Fate};
use crate::base::error::Result;
use crate::modules::kubernetes::jobs::step::{Results, Step};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::sections::Sections;
use crate::modules::kubernetes::render::bootstrap::RecordInput;
use crate::modules::kubernetes::render::config;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::{Files, Local};
use crate::modules::support::input::TaskInput;

/// What only kubeadm's own etcd needs. Nothing would renew these.
const STACKED_PAIRS: [&str; 2] = ["apiserver-etcd-client", "etcd/healthcheck-client"];
/// The files in which keelbolt defines the repository of Kubernetes' packages.
const OUR_REPOSITORIES: [&str; 2] = [
    "/etc/apt/sources.list.d/kubernetes.list",
    "/etc/yum.repos.d/kubernetes.repo",
];

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// The cluster records kube-proxy and CoreDNS as they run, so that no install applies them anew.
    Record,
    /// Each node keeps a copy of its configuration, and is marked.
    Mark,
    /// The kubelet's settings go where the packages' unit looks for them.
    Kubelet,
    /// The kubelet restarts under that unit, with no program or unit of the old installer in the way.
    Displace,
    /// What nothing uses any more is set aside, and the mark goes.
    Finish,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AdoptInput {
    #[serde(flatten)]
    local: Local,
    stage: Stage,
    records: Vec<RecordInput>,
    /// The path of the configuration that the kubelet ran with as the job began.
    running_config: Option<String>,
    files: Files,
    displaced: Vec<Displaced>,
}

impl TaskInput for AdoptInput {
    const TASK: &str = "kubernetes::adopt_node";
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Displaced {
    path: String,
    /// The service that must restart without it.
    service: String,
}

/// What the old installer has left on one host.
#[derive(Default)]
pub struct Leftovers {
    running_config: Option<String>,
    displaced: Vec<(Stage, Displaced)>,
}

impl Leftovers {
    pub fn of(
        cluster: &Desired,
        host: &Host,
        sections: &Sections,
        answers: &ClusterAnswers,
    ) -> Leftovers {
        let mut leftovers = Leftovers {
            running_config: running_config(sections),
            ..Leftovers::default()
        };
        let runs_etcd = host.is_controller() && host.settings.manage_etcd;
        // apt refuses a repository that two files give different keys.
        for (path, text) in sections.each("repository ") {
            let is_alone = text.matches("://").count() == text.matches("core:/stable:").count();
            if host.settings.create_repos && is_alone && !OUR_REPOSITORIES.contains(&path) {
                leftovers.add(Stage::Mark, path, "repositories");
            }
        }
        for (path, _) in sections.each("leftover ") {
            let service = if path.ends_with("/kubelet") {
                "kubelet"
            } else {
                ""
            };
            leftovers.add(Stage::Displace, path, service);
        }
        for unit in units::of(sections) {
            if unit.fate(false) == Fate::SetAside && (unit.service != "etcd" || runs_etcd) {
                leftovers.add(Stage::Displace, unit.path, unit.service);
            }
        }
        for ending in ["timer", "service"] {
            leftovers.add(
                Stage::Displace,
                &format!("/etc/systemd/system/k8s-certs-renew.{ending}"),
                "",
            );
        }
        if let Some(file) = answers.replaced_proxy_pod(sections, cluster.runs_proxy(host)) {
            leftovers.add(
                Stage::Finish,
                &format!("/etc/kubernetes/manifests/{file}"),
                "",
            );
        }
        for pair in STACKED_PAIRS.iter().filter(|_| host.is_controller()) {
            for ending in ["crt", "key"] {
                leftovers.add(
                    Stage::Finish,
                    &format!("/etc/kubernetes/pki/{pair}.{ending}"),
                    "",
                );
            }
        }
        leftovers
    }

    fn add(&mut self, stage: Stage, path: &str, service: &str) {
        let (path, service) = (path.to_owned(), service.to_owned());
        self.displaced.push((stage, Displaced { path, service }));
    }
}

impl Adoption {
    pub fn run(&self, step: &Step) -> Result<Results> {
        let stage = step.parameter("stage")?;
        let cluster = &step.cluster();
        let input = |host: &Host| self.input(cluster, host, stage);
        let results = match stage {
            Stage::Record => step.on_controller(input)?,
            _ => step.together(&step.hosts(cluster), |host| Ok(input(host))),
        };
        if matches!(stage, Stage::Record | Stage::Displace) {
            step.refresh_changed(&results)?;
        }
        Ok(results)
    }

    fn input(&self, cluster: &Desired, host: &Host, stage: Stage) -> AdoptInput {
        let leftovers = &self.leftovers[&host.target.name];
        let due = leftovers
            .displaced
            .iter()
            .filter(|(when, _)| *when == stage);
        let mut files = Vec::new();
        if stage == Stage::Kubelet {
            files.push(config::kubelet_flags_file(cluster, host));
        }
        AdoptInput {
            local: Local::of(host),
            stage,
            records: if stage == Stage::Record {
                self.records.clone()
            } else {
                Vec::new()
            },
            running_config: leftovers.running_config.clone(),
            files: files.into(),
            displaced: due.map(|(_, displaced)| displaced.clone()).collect(),
        }
    }
}
