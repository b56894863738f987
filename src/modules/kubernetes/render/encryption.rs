//! Encryption of Secrets at rest. Every API server must be able to read a form before any writes
//! it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::desired::Desired;
use crate::base::random;
use crate::base::value::{Value, map};
use crate::base::yaml;
use crate::modules::kubernetes::observe::encryption::{EncryptionKey, EncryptionStage};
use crate::modules::kubernetes::observe::survey::Survey;

fn running_stages(survey: &Survey) -> Vec<EncryptionStage> {
    survey
        .joined_controllers()
        .map(|host| host.probe.encryption.stage)
        .collect()
}

/// The name of a cluster's first key.
pub const FIRST_KEY: &str = "keelbolt";

pub fn new_key(name: &str) -> EncryptionKey {
    EncryptionKey {
        name: name.to_owned(),
        secret: BASE64_STANDARD.encode(random::bytes::<32>()),
    }
}

/// The keys that the controllers have. Empty if Secrets have never been encrypted.
pub fn running_keys(survey: &Survey) -> &[EncryptionKey] {
    let mut lists = survey.controllers().map(|host| &host.probe.encryption.keys);
    lists
        .find(|keys| !keys.is_empty())
        .map_or(&[], Vec::as_slice)
}

fn keys(cluster: &Desired) -> &[EncryptionKey] {
    cluster
        .credentials
        .as_ref()
        .map_or(&[], |it| &it.encryption_keys)
}

pub fn is_wanted(cluster: &Desired) -> bool {
    cluster.safeguards(cluster.first()).encrypts_secrets
}

/// The stage that every running controller has reached. Nothing if some cannot be asked.
pub fn common_stage(survey: &Survey) -> Option<EncryptionStage> {
    let stages = running_stages(survey);
    let first = *stages.first()?;
    let is_common =
        survey.every_controller_answered() && stages.iter().all(|stage| *stage == first);
    is_common.then_some(first)
}

/// The furthest stage that is safe now.
pub fn next_stage(cluster: &Desired) -> EncryptionStage {
    if keys(cluster).is_empty() {
        return EncryptionStage::Off;
    }
    let stages = running_stages(cluster);
    // No controller began to write before all could read, so one that writes vouches for the rest.
    let all_can_read = !stages.contains(&EncryptionStage::Off)
        && (cluster.every_controller_answered() || stages.contains(&EncryptionStage::Writing));
    if is_wanted(cluster) && all_can_read {
        EncryptionStage::Writing
    } else {
        EncryptionStage::Reading
    }
}

/// What the cluster's record says once every Secret is stored as this key and this stage have it.
pub fn record_for(key: &EncryptionKey, stage: EncryptionStage) -> String {
    match (stage, key.name.as_str()) {
        (EncryptionStage::Writing, FIRST_KEY) => "encrypted\n".to_owned(),
        (EncryptionStage::Writing, name) => format!("encrypted with {name}\n"),
        (EncryptionStage::Reading | EncryptionStage::Off, _) => "plain\n".to_owned(),
    }
}

/// What that record should say, once every controller has reached the stage that the data asks for.
pub fn record(cluster: &Desired) -> Option<String> {
    let stage = if cluster.exists() {
        common_stage(cluster)?
    } else {
        next_stage(cluster)
    };
    let goal = if is_wanted(cluster) {
        EncryptionStage::Writing
    } else {
        EncryptionStage::Reading
    };
    let key = keys(cluster).first()?;
    (stage == goal).then(|| record_for(key, stage))
}

/// The API servers' EncryptionConfiguration. Nothing if they need none.
pub fn configuration(cluster: &Desired) -> Option<String> {
    let keys = keys(cluster);
    (!keys.is_empty()).then(|| document(keys, next_stage(cluster)))
}

/// An API server writes with the first provider, and with that provider's first key.
pub fn document(keys: &[EncryptionKey], stage: EncryptionStage) -> String {
    let keys: Vec<Value> = keys.iter().map(Value::encode).collect();
    let encrypted = map! { "secretbox" => map! { "keys" => keys } };
    let plain = map! { "identity" => map! {} };
    let providers = match stage {
        EncryptionStage::Writing => vec![encrypted, plain],
        EncryptionStage::Reading | EncryptionStage::Off => vec![plain, encrypted],
    };
    let file = map! {
        "apiVersion" => "apiserver.config.k8s.io/v1",
        "kind" => "EncryptionConfiguration",
        "resources" => vec![map! { "resources" => vec!["secrets"], "providers" => providers }],
    };
    yaml::writer::document(&file.into())
}
