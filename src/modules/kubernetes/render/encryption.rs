//! Encryption of Secrets at rest. Every API server must be able to read a form before any writes
//! it.

use super::desired::Desired;
use crate::base::value::map;
use crate::base::yaml;
use crate::modules::kubernetes::observe::encryption::EncryptionStage;
use crate::modules::kubernetes::observe::survey::Survey;

fn running_stages(survey: &Survey) -> Vec<EncryptionStage> {
    survey
        .joined_controllers()
        .map(|host| host.probe.encryption.stage)
        .collect()
}

fn key(cluster: &Desired) -> Option<&String> {
    cluster.credentials.as_ref()?.encryption_key.as_ref()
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
    if key(cluster).is_none() {
        return EncryptionStage::Off;
    }
    let stages = running_stages(cluster);
    // No controller began to write before all could read, so one that writes vouches for the rest.
    let all_can_read = !stages.contains(&EncryptionStage::Off)
        && (cluster.every_controller_answered() || stages.contains(&EncryptionStage::Writing));
    if cluster.settings().encrypt_secrets && all_can_read {
        EncryptionStage::Writing
    } else {
        EncryptionStage::Reading
    }
}

/// The API servers' EncryptionConfiguration. They write with its first provider.
pub fn configuration(cluster: &Desired) -> Option<String> {
    let keys = vec![map! { "name" => "keelbolt", "secret" => key(cluster)? }];
    let encrypted = map! { "secretbox" => map! { "keys" => keys } };
    let plain = map! { "identity" => map! {} };
    let providers = match next_stage(cluster) {
        EncryptionStage::Writing => vec![encrypted, plain],
        EncryptionStage::Reading | EncryptionStage::Off => vec![plain, encrypted],
    };
    let file = map! {
        "apiVersion" => "apiserver.config.k8s.io/v1",
        "kind" => "EncryptionConfiguration",
        "resources" => vec![map! { "resources" => vec!["secrets"], "providers" => providers }],
    };
    Some(yaml::writer::document(&file.into()))
}
