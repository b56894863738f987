//! Replacing the cluster's CA. Every node trusts both CAs before any uses the new one, and uses the
//! new one before any stops trusting the old. The controllers keep both meanwhile, so that a rerun
//! can carry on.

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::begun::Begun;
use super::data_edits::DataEdits;
use super::renew::{kubelet_identity, serving_identity, signing_authority};
use super::step::{Results, Step};
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair};
use crate::base::text::list;
use crate::base::value::{Map, secret};
use crate::engine::plan::Context;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::cluster::Work;
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::Others;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::observe::probe::RotationProgress;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::Local;
use crate::modules::support::input::TaskInput;

pub const QUERY: Query = Query {
    others: Others::Everyone,
    private_keys: true,
    ..Query::DETAILS
};

pub struct Rotation {
    old_certificate: String,
    new: Pair,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// Each node comes to trust both CAs.
    Trust,
    /// The workloads restart, so that their pods trust both too.
    Workloads,
    /// Each node gets certificates from the new CA.
    Switch,
    /// The cluster tells joining hosts of the new CA.
    Publish,
    /// Each node stops trusting the old CA.
    Finish,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RotateInput {
    #[serde(flatten)]
    local: Local,
    stage: Stage,
    old_certificate: String,
    new_certificate: String,
    pin: String,
    /// The bundle that the node trusts after this stage. Its first certificate is the one that
    /// signs.
    trusted: Option<String>,
    new_key: Option<String>,
    kubelet_identity: Option<String>,
    /// Only for a kubelet whose serving certificate is the cluster's.
    serving_identity: Option<String>,
}

impl TaskInput for RotateInput {
    const TASK: &str = "kubernetes::rotate_node";
}

pub fn begin(context: &Context, survey: Survey) -> Result<Begun<Rotation>> {
    let cluster = Desired::new(survey.with_targets(Host::joined), Goal::Converge);
    let unfinished = cluster.controllers().find_map(Rotation::kept_on);
    let mut problems = checks::cluster::unfit_targets(&cluster, &[Work::RotateCa]);
    problems.extend(checks::cluster::missing_controllers(&cluster));
    problems.extend(refuse_if_foreign(&cluster, "replace the CA"));
    // An API server may be down because an earlier run was cut short, which is what this one mends.
    if cluster.api_host().is_none() && unfinished.is_none() {
        problems.push(cluster.no_api());
    }
    problems.extend(nodes_locked_out(&cluster));
    Error::all(problems)?;

    let rotation = match unfinished {
        Some(rotation) => rotation,
        None => Rotation::new(&cluster)?,
    };
    secret::remember(&rotation.new.key);
    rotation.data_edits(context, &cluster)?.check()?;
    Ok(Begun {
        state: rotation,
        cluster,
        answer: Map::new(),
    })
}

/// A node that the rotation does not reach would never be trusted again.
fn nodes_locked_out(survey: &Survey) -> Vec<Error> {
    let mut problems = Vec::new();
    // While nothing says which hosts are nodes, any that cannot be asked may be one.
    if survey.nodes.is_none() {
        for host in survey
            .unreachable
            .iter()
            .filter(|host| !host.is_target && !host.is_controller)
        {
            let problem = host.error.clone().within(format!(
                "{} may be a node, but cannot be asked",
                host.target
            ));
            problems.push(problem.hint("bring it back, or take it out of the inventory"));
        }
    }
    let has_host = |node: &Node| survey.targets().any(|host| host.name == node.name);
    let missed = list(
        survey
            .known_nodes()
            .iter()
            .filter(|node| !has_host(node))
            .map(|node| &node.name),
    );
    if !missed.is_empty() {
        let problem = contradiction(format!(
            "the node {missed} would be locked out: no host of the inventory answers as it"
        ));
        problems.push(problem.hint("bring it back, or run the plan kubernetes::remove on it"));
    }
    problems
}

impl Rotation {
    fn new(survey: &Survey) -> Result<Rotation> {
        let old = signing_authority(survey, "ca")?;
        // With one name for both CAs, some clients would try only the first that they find.
        let name = format!("kubernetes-{}", OffsetDateTime::now_utc().unix_timestamp());
        Ok(Rotation {
            old_certificate: x509::split(&old.certificate).concat(),
            new: Pair::authority(&name, KeyKind::P256).map_err(Error::invalid)?,
        })
    }

    /// The rotation that an earlier run began on this controller.
    fn kept_on(controller: &Host) -> Option<Rotation> {
        let file = |name: &str| {
            controller
                .probe
                .pki
                .file(&format!("pki/rotation/{name}"))
                .map(str::to_owned)
        };
        Some(Rotation {
            old_certificate: file("old.crt")?,
            new: Pair {
                certificate: file("new.crt")?,
                key: file("new.key")?,
            },
        })
    }

    fn pin(&self) -> String {
        x509::pins(&self.new.certificate).concat()
    }

    fn progress_of(&self, host: &Host) -> RotationProgress {
        match host.probe.unfinished.rotation {
            Some(progress) => progress,
            None if host.probe.pki.authority_pins() == [self.pin()] => RotationProgress::Finished,
            None => RotationProgress::Untouched,
        }
    }

    /// Puts the new CA in the place of the old one, wherever the data has that.
    fn data_edits<'a>(&self, context: &'a Context, survey: &Survey) -> Result<DataEdits<'a>> {
        let mut edits = DataEdits::new(context);
        for host in &survey.hosts {
            edits.replace(host, "kubernetes_ca_crt", &self.new.certificate)?;
            edits.replace(host, "kubernetes_ca_key", &self.new.key)?;
            edits.replace(host, "discovery_token_hash", &self.pin())?;
        }
        Ok(edits)
    }

    pub fn run(&self, step: &Step) -> Result<Results> {
        let stage = step.parameter("stage")?;
        let cluster = step.cluster();
        let old = &self.old_certificate;
        let new = &self.new.certificate;
        match stage {
            Stage::Trust => self.on_nodes(
                step,
                stage,
                RotationProgress::TrustsBoth,
                &format!("{old}{new}"),
            ),
            Stage::Switch => {
                self.data_edits(step.context(), &cluster)?.commit()?;
                self.on_nodes(
                    step,
                    stage,
                    RotationProgress::Switched,
                    &format!("{new}{old}"),
                )
            }
            Stage::Finish => self.on_nodes(step, stage, RotationProgress::Finished, new),
            // An earlier run has restarted the workloads if it has begun to switch.
            Stage::Workloads
                if cluster
                    .targets()
                    .any(|host| self.progress_of(host) >= RotationProgress::Switched) =>
            {
                Ok(Vec::new())
            }
            Stage::Workloads | Stage::Publish => step.on_controller(|host| self.input(host, stage)),
        }
    }

    /// Takes each node that has not come as far as `goal` through the stage, in turn.
    fn on_nodes(
        &self,
        step: &Step,
        stage: Stage,
        goal: RotationProgress,
        trusted: &str,
    ) -> Result<Results> {
        let cluster = step.cluster();
        let mut due = step.hosts(&cluster);
        due.retain(|host| self.progress_of(host) < goal);
        let results = step.in_turn(&due, |host| {
            let mut input = self.input(host, stage);
            input.trusted = Some(trusted.to_owned());
            if host.is_controller() {
                input.new_key = Some(self.new.key.clone());
            }
            if stage == Stage::Switch {
                input.kubelet_identity = Some(kubelet_identity(&self.new, host)?);
                input.serving_identity = serving_identity(&self.new, host)?;
            }
            Ok(input)
        });
        step.refresh_changed_and_controllers(&results)?;
        Ok(results)
    }

    fn input(&self, host: &Host, stage: Stage) -> RotateInput {
        RotateInput {
            local: Local::of(host),
            stage,
            old_certificate: self.old_certificate.clone(),
            new_certificate: self.new.certificate.clone(),
            pin: self.pin(),
            trusted: None,
            new_key: None,
            kubelet_identity: None,
            serving_identity: None,
        }
    }
}
