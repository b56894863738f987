//! Encryption of Secrets at rest. Every API server must be able to read a form before any writes it.

use super::cluster::Cluster;
use super::probe::Probe;
use crate::base::value::{Value, map};
use crate::base::yaml;

pub const FILE: &str = "encryption.yaml";

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Stage {
    Off,
    /// It has the key, and writes plain text. A cluster whose encryption is turned off stays here.
    Reading,
    Writing,
}

fn providers(text: &str) -> Vec<Value> {
    let file = yaml::parse(text, FILE.as_ref()).unwrap_or_default();
    file.get("resources")
        .items()
        .iter()
        .flat_map(|resource| resource.get("providers").items())
        .cloned()
        .collect()
}

pub fn key_of(probe: &Probe) -> Option<String> {
    key_in(probe.text("encryption")?)
}

pub fn key_in(text: &str) -> Option<String> {
    providers(text).iter().find_map(|it| {
        it.get("secretbox")
            .get("keys")
            .items()
            .first()?
            .get("secret")
            .as_str()
            .map(str::to_owned)
    })
}

pub fn stage_of(probe: &Probe) -> Stage {
    match providers(probe.text("encryption").unwrap_or_default()).first() {
        Some(_)
            if !probe
                .text("apiserver")
                .is_some_and(|pod| pod.contains(FILE)) =>
        {
            Stage::Off
        }
        Some(first) if first.get("secretbox").is_null() => Stage::Reading,
        Some(_) => Stage::Writing,
        None => Stage::Off,
    }
}

impl Cluster {
    fn encryption_stages(&self) -> impl Iterator<Item = Stage> {
        self.controllers()
            .filter(|host| host.probe.joined())
            .map(|host| stage_of(&host.probe))
    }

    /// The stage that the running controllers have all reached; nothing if some cannot be asked.
    pub fn settled_encryption(&self) -> Option<Stage> {
        let mut stages = self.encryption_stages();
        let first = stages
            .next()
            .filter(|_| self.silent_controllers().next().is_none())?;
        stages.all(|stage| stage == first).then_some(first)
    }

    /// The next stage that is safe.
    pub fn encryption_stage(&self) -> Stage {
        let stages: Vec<Stage> = self.encryption_stages().collect();
        let all_can_read = !stages.contains(&Stage::Off)
            && (self.silent_controllers().next().is_none() || stages.contains(&Stage::Writing));
        match self
            .credentials
            .as_ref()
            .and_then(|credentials| credentials.encryption_key.as_ref())
        {
            None => Stage::Off,
            Some(_) if self.settings().encrypt_secrets && all_can_read => Stage::Writing,
            Some(_) => Stage::Reading,
        }
    }

    pub fn encryption_file(&self) -> Option<String> {
        let key = self.credentials.as_ref()?.encryption_key.as_ref()?;
        let secretbox = map! { "secretbox" => map! { "keys" => vec![map! { "name" => "keelbolt", "secret" => key }] } };
        let mut providers = vec![map! { "identity" => map! {} }];
        providers.insert(
            usize::from(self.encryption_stage() != Stage::Writing),
            secretbox,
        );
        let resources = vec![map! { "resources" => vec!["secrets"], "providers" => providers }];
        let file = map! { "apiVersion" => "apiserver.config.k8s.io/v1", "kind" => "EncryptionConfiguration", "resources" => resources };
        Some(yaml::writer::document(&file.into()))
    }
}
