//! One job on one cluster, from its checks to its summary. A plan holds it as a value.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;

use super::adopt::Adoption;
use super::drain::{self, Drains};
use super::install::{self, InstallTask};
use super::memory::Memory;
use super::moving::Move;
use super::remove::Removal;
use super::restore::Restore;
use super::rollback::Rollback;
use super::rotate::Rotation;
use super::rotate_keys::KeyRotation;
use super::step::{Latest, Results, Step};
use super::supply::{self, Imports};
use super::{maintain, renew, reset, upgrade};
use crate::base::error::Result;
use crate::base::value::{Object, Value, map, secret};
use crate::engine::inventory::Target;
use crate::engine::plan::TaskCall;
use crate::engine::task::{ResultSet, TargetResult};
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::survey::Survey;

/// The jobs that `kubernetes::begin` starts, by the names of their plans.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobName {
    Upgrade,
    Maintain,
    Remove,
    Reset,
    Renew,
    RotateCa,
    RotateKeys,
    Restore,
    Rollback,
    Adopt,
    Move,
}

/// A job, with what it alone needs to know.
pub enum Job {
    Install,
    Upgrade(Drains),
    Rollback(Box<Rollback>),
    Maintain(Drains),
    Remove(Removal),
    Reset,
    Renew,
    RotateCa(Rotation),
    RotateKeys(KeyRotation),
    Restore(Box<Restore>),
    Adopt(Adoption),
    Move(Move),
}

/// The module's tasks that a plan runs.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskName {
    Drain,
    Uncordon,
    Defragment,
    UpgradeNode,
    Expel,
    ResetNode,
    RenewNode,
    RotateNode,
    RotateKeysNode,
    RestoreNode,
    RollbackNode,
    AdoptNode,
    MoveNode,
    #[serde(untagged)]
    Install(InstallTask),
}

pub struct Run {
    pub job: Job,
    pub latest: Latest,
    pub memory: Arc<Memory>,
    pub imports: Imports,
}

/// What a plan passes to the module's tasks, inside the value that `check` or `begin` gave it.
pub struct Handle(pub Arc<Run>);

impl Object for Handle {
    fn type_name(&self) -> &'static str {
        "Handle"
    }

    fn to_data(&self) -> Value {
        format!("the cluster '{}'", self.0.latest.get().name()).into()
    }
}

impl Job {
    /// Whether the job has made an install's checks, which an install's tasks rely on.
    fn sets_up_nodes(&self) -> bool {
        matches!(
            self,
            Job::Install
                | Job::Upgrade(_)
                | Job::Remove(_)
                | Job::Restore(_)
                | Job::Rollback(_)
                | Job::Adopt(_)
                | Job::Move(_)
        )
    }
}

impl Run {
    /// Whether this job's checks hold for the task on these targets.
    pub fn covers(&self, task: TaskName, targets: &[Target]) -> bool {
        if matches!(task, TaskName::Install(_)) && !self.job.sets_up_nodes() {
            return false;
        }
        self.knows(targets)
    }

    pub fn knows(&self, targets: &[Target]) -> bool {
        let cluster = self.latest.get();
        let mut names = HashSet::new();
        for host in &cluster.hosts {
            // An install has checked only its targets.
            if host.is_target || !matches!(self.job, Job::Install) {
                names.insert(&host.target.name);
            }
        }
        if let Job::Remove(removal) = &self.job {
            names.extend(removal.leaving.iter().map(|node| &node.target.name));
        }
        targets.iter().all(|target| names.contains(&target.name))
    }

    /// Whether its credentials are a preview's stand-ins, which a real step must never write.
    pub fn has_stand_in_keys(&self) -> bool {
        self.latest
            .get()
            .controllers()
            .any(|host| host.probe.pki.has_stand_in_keys())
    }

    pub fn perform(&self, remote: &Remote, task: TaskName, call: &TaskCall) -> Result<ResultSet> {
        let mut targets = call.targets.to_vec();
        if let TaskName::Install(task) = task {
            let cluster = self.latest.get();
            targets.retain(|target| task.may_touch(&cluster, target));
        }
        let step = Step {
            call,
            targets,
            remote,
            memory: &self.memory,
            latest: &self.latest,
        };
        let results = if step.targets.is_empty() {
            Vec::new()
        } else if step.cluster().bundle.is_some() && !matches!(self.job, Job::Remove(_)) {
            supply::around(task, &step, &self.imports, || self.dispatch(task, &step))?
        } else {
            self.dispatch(task, &step)?
        };
        Ok(self.one_result_a_host(&step, results))
    }

    fn dispatch(&self, task: TaskName, step: &Step) -> Result<Results> {
        match (&self.job, task) {
            (Job::Adopt(adoption), TaskName::Install(task)) => adoption.install(task, step),
            (Job::Adopt(adoption), TaskName::AdoptNode) => adoption.run(step),
            (Job::Adopt(adoption), TaskName::MoveNode) => adoption.repointing.run(step),
            (Job::Move(moving), TaskName::Install(task)) => moving.install(task, step),
            (Job::Move(moving), TaskName::MoveNode) => moving.run(step),
            (_, TaskName::Install(task)) => install::run(task, step),
            (Job::Upgrade(drains) | Job::Maintain(drains), TaskName::Drain) => {
                drains.drain_for_a_while(step)
            }
            (Job::Upgrade(drains) | Job::Maintain(drains), TaskName::Uncordon) => {
                drains.put_back(step)
            }
            (Job::Upgrade(_), TaskName::UpgradeNode) => upgrade::node::run(step),
            (Job::Maintain(_), TaskName::Defragment) => maintain::defragment(step),
            (Job::Remove(removal), TaskName::Drain) => removal.drain(step),
            (Job::Remove(removal), TaskName::Expel) => removal.expel(step),
            (Job::Remove(_), TaskName::ResetNode) => reset::reset_former_nodes(step),
            (Job::Reset, TaskName::ResetNode) => reset::reset_all(step),
            (Job::Renew, TaskName::RenewNode) => renew::run(step),
            (Job::RotateCa(rotation), TaskName::RotateNode) => rotation.run(step),
            (Job::RotateKeys(rotation), TaskName::RotateKeysNode) => rotation.run(step),
            (Job::Restore(restore), TaskName::RestoreNode) => restore.run(step),
            (Job::Rollback(rollback), TaskName::RestoreNode) => rollback.restore(step),
            (Job::Rollback(rollback), TaskName::RollbackNode) => rollback.run(step),
            (Job::Rollback(_), TaskName::Uncordon) => drain::uncordon(step),
            _ => Err(step.call.not_for_users()),
        }
    }

    /// Every target's result, in order, and then that of any controller which worked on their
    /// behalf. A host that ran the task twice gets one result, with both lists of changes.
    fn one_result_a_host(&self, step: &Step, results: Results) -> ResultSet {
        let mut by_host: IndexMap<String, Option<TargetResult>> = IndexMap::new();
        for target in step.call.targets {
            by_host.insert(target.name.clone(), None);
        }
        for result in results {
            let slot = by_host.entry(result.target.name.clone()).or_default();
            *slot = Some(merged(slot.take(), result));
        }
        let cluster = step.cluster();
        for target in step.call.targets {
            if by_host[&target.name].is_none() {
                let result = self.result_without_work(&cluster, step.call, target);
                step.report(std::slice::from_ref(&result));
                by_host.insert(target.name.clone(), Some(result));
            }
        }
        by_host.into_values().flatten().collect()
    }

    fn result_without_work(
        &self,
        survey: &Survey,
        call: &TaskCall,
        target: &Target,
    ) -> TargetResult {
        let unreachable = survey
            .unreachable
            .iter()
            .find(|host| host.target == *target);
        match unreachable {
            // A host that is being removed may well be dead.
            Some(host) if !matches!(self.job, Job::Remove(_)) => {
                TargetResult::failed(target, "task", &host.error)
            }
            _ => {
                let value = map! { "changed" => false, "changes" => Value::Array(Vec::new()) };
                TargetResult::new(target, "task", &call.task.name, value)
            }
        }
    }
}

fn merged(earlier: Option<TargetResult>, result: TargetResult) -> TargetResult {
    let mut changes = Vec::new();
    for each in earlier.iter().chain([&result]) {
        changes.extend(each.value.get("changes").items().iter().map(scrubbed));
    }
    let mut value = scrubbed(&result.whole_value()).to_map();
    let has_run = result.object.is_some() || !changes.is_empty();
    if has_run {
        value.extend(map! { "changed" => !changes.is_empty(), "changes" => changes });
    }
    TargetResult {
        value: Arc::new(value.into()),
        ..result
    }
}

/// Redacts the data's secrets, which a diff or the end of a log may quote.
fn scrubbed(value: &Value) -> Value {
    match value {
        Value::String(text) => secret::scrub(text).into(),
        Value::Array(items) => items.iter().map(scrubbed).collect(),
        Value::Map(members) => Value::Map(
            members
                .iter()
                .map(|(key, member)| (key.clone(), scrubbed(member)))
                .collect(),
        ),
        other => other.clone(),
    }
}
