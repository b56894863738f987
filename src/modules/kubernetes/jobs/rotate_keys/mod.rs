//! Replacing the keys that only controllers have. Every controller accepts a new key before any
//! uses it, and all that the old key protected is renewed before any controller drops that.

mod digest;
mod keys;

use serde::{Deserialize, Serialize};

use super::begun::Begun;
use super::data_edits::DataEdits;
use super::step::{Results, Step, all_ok};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::engine::plan::Context;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::checks::cluster::Work;
use crate::modules::kubernetes::checks::foreign::refuse_if_foreign;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::encryption::EncryptionStage;
use crate::modules::kubernetes::observe::etcd::CLIENT_PORT;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::https;
use crate::modules::kubernetes::observe::probe::RotationProgress;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::input::{Files, Local};
use crate::modules::kubernetes::render::{control_plane, encryption};
use crate::modules::support::input::TaskInput;
use digest::DigestEdits;
use keys::{Key, Keys};

pub const QUERY: Query = Query {
    private_keys: true,
    encryption_key: true,
    ..Query::DETAILS
};

pub struct KeyRotation(Keys);

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// Each controller comes to accept the new keys too.
    Trust,
    /// Each controller signs and encrypts with the new keys.
    Switch,
    /// Every Secret is stored anew, and each that holds a token gets another.
    Secrets,
    /// The workloads restart, so that their pods get new tokens.
    Workloads,
    /// Each controller drops the old keys.
    Finish,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RotateKeysInput {
    #[serde(flatten)]
    local: Local,
    stage: Stage,
    id: String,
    /// What the controller keeps for a rerun, as JSON.
    rotation: Option<String>,
    files: Files,
    /// The host's member, if that must restart.
    etcd_url: Option<String>,
    reissues_front_proxy_client: bool,
    reissues_tokens: bool,
    /// The cluster's record of its Secrets, if they must be stored anew.
    secrets_record: Option<String>,
    #[serde(flatten)]
    digest_edits: DigestEdits,
}

impl TaskInput for RotateKeysInput {
    const TASK: &str = "kubernetes::rotate_keys_node";
}

/// The keys that the user has named, or else each that can be replaced.
fn choose(context: &Context, cluster: &Desired, asked: Option<Vec<Key>>) -> Result<Vec<Key>> {
    let mut chosen = Vec::new();
    for key in Key::ALL {
        let is_asked = asked.as_ref().map(|asked| asked.contains(&key));
        match (is_asked, key.obstacle(cluster)) {
            (Some(false), _) => {}
            (_, None) => chosen.push(key),
            (None, Some(why)) => context.say(&format!("Leaving out {}: {why}", key.title())),
            (Some(true), Some(why)) => {
                return Err(contradiction(format!(
                    "{} cannot be replaced: {why}",
                    key.title()
                )));
            }
        }
    }
    if chosen.is_empty() {
        return Err(contradiction(
            "the cluster has no key that keelbolt could replace",
        ));
    }
    let stage = encryption::common_stage(cluster);
    if chosen.contains(&Key::Secrets) && stage.is_none_or(|stage| stage == EncryptionStage::Off) {
        let problem =
            contradiction("the controllers are at different stages of encrypting Secrets");
        return Err(problem.hint("run the plan kubernetes::cluster on them first"));
    }
    Ok(chosen)
}

fn saved_keys(cluster: &Desired) -> Result<Option<Keys>> {
    for host in cluster.targets() {
        if let Some(saved) = &host.probe.unfinished.saved_key_rotation {
            let damaged =
                |_| contradiction("/etc/kubernetes/pki/new-keys is damaged").within(&host.target);
            return saved.decode().map(Some).map_err(damaged);
        }
    }
    Ok(None)
}

fn question(cluster: &Desired, keys: &Keys, options: &Value) -> String {
    let titles = list(keys.replaced.iter().map(|key| key.title()));
    let mut question = format!("Replace {titles} of the cluster '{}'?", cluster.name());
    if keys.replaced.contains(&Key::ServiceAccounts) {
        question += " Today's service-account tokens stop working";
        if options.get("restart_workloads").is_true() {
            question += ", and every workload restarts";
        }
        question += ".";
    }
    question
}

pub fn begin(context: &Context, survey: Survey, options: &Value) -> Result<Begun<KeyRotation>> {
    let survey = survey.with_targets(|host| host.is_controller() && host.joined());
    let cluster = Desired::new(survey, Goal::Converge);
    let is_resumed = cluster
        .targets()
        .any(|host| host.probe.unfinished.key_rotation.is_some());
    let mut problems = checks::cluster::unfit_targets(&cluster, &[Work::RotateKeys]);
    problems.extend(checks::cluster::missing_controllers(&cluster));
    problems.extend(refuse_if_foreign(&cluster, "replace the keys"));
    // An API server may be down because an earlier run was cut short, which is what this one mends.
    if cluster.api_host().is_none() && !is_resumed {
        problems.push(cluster.no_api());
    }
    if !is_resumed {
        problems.extend(checks::cluster::controllers_left_out(&cluster));
    }
    Error::all(problems)?;

    let asked: Option<Vec<Key>> = options.get("keys").decode().map_err(Error::call)?;
    let mut edits = DataEdits::new(context);
    let keys = match saved_keys(&cluster)? {
        Some(saved) => {
            if asked.is_some_and(|asked| asked.iter().any(|key| !saved.replaced.contains(key))) {
                let problem = contradiction("a rotation of other keys has not finished");
                return Err(problem.hint("run the plan without keys= first"));
            }
            saved
        }
        None => Keys::new(&cluster, choose(context, &cluster, asked)?, &edits)?,
    };
    keys.remember_as_secrets();
    keys.put_in_data(&cluster, &mut edits)?;
    edits.check()?;
    Ok(Begun {
        answer: map! { "question" => question(&cluster, &keys, options) },
        state: KeyRotation(keys),
        cluster,
    })
}

impl KeyRotation {
    fn replaces(&self, key: Key) -> bool {
        self.0.replaced.contains(&key)
    }

    fn progress_of(&self, host: &Host) -> RotationProgress {
        match host.probe.unfinished.key_rotation {
            Some(progress) => progress,
            None if host.probe.lineage.has_rotation(&self.0.id) => RotationProgress::Finished,
            None => RotationProgress::Untouched,
        }
    }

    pub fn run(&self, step: &Step) -> Result<Results> {
        let stage = step.parameter("stage")?;
        let cluster = &step.cluster();
        let mut controllers = cluster.targets();
        let is_finishing = controllers.any(|host| host.probe.lineage.has_rotation(&self.0.id));
        match stage {
            Stage::Trust => self.on_controllers(step, stage, RotationProgress::TrustsBoth),
            Stage::Switch => {
                let mut edits = DataEdits::new(step.context());
                self.0.put_in_data(cluster, &mut edits)?;
                edits.commit()?;
                self.on_controllers(step, stage, RotationProgress::Switched)
            }
            Stage::Finish => self.on_controllers(step, stage, RotationProgress::Finished),
            Stage::Secrets | Stage::Workloads if is_finishing => Ok(Vec::new()),
            Stage::Workloads if !self.replaces(Key::ServiceAccounts) => Ok(Vec::new()),
            Stage::Secrets | Stage::Workloads => {
                step.on_controller(|host| self.input(cluster, host, stage))
            }
        }
    }

    /// Takes each controller that has not come as far as `goal` through the stage, one at a time.
    fn on_controllers(&self, step: &Step, stage: Stage, goal: RotationProgress) -> Result<Results> {
        let cluster = &step.cluster();
        let mut due = step.hosts(cluster);
        due.retain(|host| self.progress_of(host) < goal);
        let mut results = Vec::new();
        for host in due {
            if !all_ok(&results) {
                results.extend(step.skip(&[host]));
                continue;
            }
            if self.replaces(Key::EtcdCa) {
                step.etcd_now()?
                    .may_restart(|member| member.runs_on(&host.target))?;
            }
            results.extend(step.in_turn(&[host], |host| {
                let mut input = self.input(cluster, host, stage);
                input.files = self.0.files(cluster, host, goal).into();
                Ok(input)
            }));
        }
        step.refresh_changed_and_controllers(&results)?;
        Ok(results)
    }

    fn input(&self, cluster: &Desired, host: &Host, stage: Stage) -> RotateKeysInput {
        let keys = &self.0;
        let digest =
            |progress| control_plane::digest(cluster, host, keys.encryption(host, progress));
        let secrets_record = keys
            .new_encryption
            .as_ref()
            .map(|key| encryption::record_for(key, host.probe.encryption.stage));
        RotateKeysInput {
            local: Local::of(host),
            stage,
            id: keys.id.clone(),
            rotation: (stage == Stage::Trust).then(|| Value::encode(keys).to_json()),
            files: Files::default(),
            etcd_url: self
                .replaces(Key::EtcdCa)
                .then(|| https(host.etcd_address(), CLIENT_PORT)),
            reissues_front_proxy_client: stage == Stage::Switch && self.replaces(Key::FrontProxyCa),
            reissues_tokens: self.replaces(Key::ServiceAccounts),
            secrets_record,
            digest_edits: DigestEdits::new(
                &digest(RotationProgress::Untouched),
                &digest(RotationProgress::Finished),
            ),
        }
    }
}
