//! The old and the new keys of one rotation, and the files that each stage makes of them.

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::base::error::{Error, Result};
use crate::base::pki::x509::{KeyKind, Pair};
use crate::base::random;
use crate::base::value::secret;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::jobs::data_edits::DataEdits;
use crate::modules::kubernetes::jobs::leaves::Leaves;
use crate::modules::kubernetes::observe::encryption::{ENCRYPTION_FILE, EncryptionKey};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::lineage::Lineage;
use crate::modules::kubernetes::observe::pki::public_key_pin;
use crate::modules::kubernetes::observe::probe::RotationProgress;
use crate::modules::kubernetes::render::control_plane::{self, CONTROL_PLANE_FILES};
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::encryption;
use crate::modules::kubernetes::render::slots::{ETCD_CA, FRONT_PROXY_CA, SERVICE_ACCOUNTS, Slot};
use crate::modules::support::input::pieces::File;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Secrets,
    ServiceAccounts,
    EtcdCa,
    FrontProxyCa,
}

impl Key {
    pub const ALL: [Key; 4] = [
        Key::Secrets,
        Key::ServiceAccounts,
        Key::EtcdCa,
        Key::FrontProxyCa,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Key::Secrets => "the key for Secrets at rest",
            Key::ServiceAccounts => "the service-account key",
            Key::EtcdCa => "etcd's CA",
            Key::FrontProxyCa => "the front proxy's CA",
        }
    }

    fn slot(self) -> Option<&'static Slot> {
        match self {
            Key::Secrets => None,
            Key::ServiceAccounts => Some(&SERVICE_ACCOUNTS),
            Key::EtcdCa => Some(&ETCD_CA),
            Key::FrontProxyCa => Some(&FRONT_PROXY_CA),
        }
    }

    /// Why keelbolt cannot replace this key of the cluster.
    pub fn obstacle(self, cluster: &Desired) -> Option<&'static str> {
        let settings = cluster.settings();
        let Some(slot) = self.slot() else {
            let is_unused = encryption::running_keys(cluster).is_empty();
            return is_unused.then_some("keelbolt does not encrypt this cluster's Secrets");
        };
        if settings.delegated_pki {
            Some("with kubernetes::delegated_pki it is the site's own")
        } else if self == Key::EtcdCa && !settings.manage_etcd {
            Some("etcd lives elsewhere")
        } else if !cluster
            .controllers()
            .any(|host| host.probe.pki.has_key(slot.file))
        {
            Some("no controller has its key, so it is the site's own")
        } else {
            None
        }
    }
}

/// Each controller keeps this until its last stage, so that a rerun carries on with the same keys.
#[derive(Default, Deserialize, Serialize)]
pub struct Keys {
    pub id: String,
    pub replaced: Vec<Key>,
    pairs: Vec<Replacement>,
    leaves: Leaves,
    old_encryption: Vec<EncryptionKey>,
    pub new_encryption: Option<EncryptionKey>,
}

#[derive(Deserialize, Serialize)]
struct Replacement {
    key: Key,
    /// Its certificate or public key.
    old: String,
    new: Pair,
}

fn successor(slot: &Slot) -> Result<Pair> {
    // With one name for both CAs, some clients would try only the first that they find.
    let time = OffsetDateTime::now_utc().unix_timestamp();
    match slot.authority {
        Some(name) => Pair::authority(&format!("{name}-{time}"), KeyKind::P256),
        None => slot.make(KeyKind::P256, 2048),
    }
    .map_err(Error::invalid)
}

impl Keys {
    pub fn new(cluster: &Desired, replaced: Vec<Key>, edits: &DataEdits) -> Result<Keys> {
        let mut keys = Keys {
            id: random::hex::<4>(),
            old_encryption: encryption::running_keys(cluster).to_vec(),
            ..Keys::default()
        };
        for &key in &replaced {
            let Some(slot) = key.slot() else {
                let name = format!("{}-{}", encryption::FIRST_KEY, keys.id);
                keys.new_encryption = Some(encryption::new_key(&name));
                continue;
            };
            let old = cluster.targets().find_map(|host| slot.on_host(host));
            let old =
                old.ok_or_else(|| contradiction(format!("no controller has {}", key.title())))?;
            let new = successor(slot)?;
            if key == Key::EtcdCa {
                keys.leaves = Leaves::reissue(&new, &Vec::from_iter(cluster.targets()), edits)?;
            }
            let old = format!("{}\n", old.certificate.trim_end());
            keys.pairs.push(Replacement { key, old, new });
        }
        keys.replaced = replaced;
        Ok(keys)
    }

    pub fn remember_as_secrets(&self) {
        self.leaves.remember_as_secrets();
        for replacement in &self.pairs {
            secret::remember(&replacement.new.key);
        }
        for key in self.old_encryption.iter().chain(&self.new_encryption) {
            secret::remember(&key.secret);
        }
    }

    fn slots(&self) -> impl Iterator<Item = (&'static Slot, &Replacement)> {
        self.pairs
            .iter()
            .filter_map(|it| Some((it.key.slot()?, it)))
    }

    pub fn put_in_data(&self, cluster: &Desired, edits: &mut DataEdits) -> Result<()> {
        for host in &cluster.hosts {
            for (slot, replacement) in self.slots() {
                edits.replace_pair(host, slot, &replacement.new)?;
            }
        }
        self.leaves.put_in_data(cluster, edits)
    }

    /// The host's EncryptionConfiguration at that point. Nothing if it has none.
    pub fn encryption(&self, host: &Host, progress: RotationProgress) -> Option<String> {
        let old = self.old_encryption.as_slice();
        let new = self.new_encryption.as_slice();
        let keys = match progress {
            RotationProgress::TrustsBoth => [old, new].concat(),
            RotationProgress::Switched => [new, old].concat(),
            RotationProgress::Finished if !new.is_empty() => new.to_vec(),
            RotationProgress::Untouched | RotationProgress::Finished => old.to_vec(),
        };
        (!keys.is_empty()).then(|| encryption::document(&keys, host.probe.encryption.stage))
    }

    fn lineage_after(&self, cluster: &Desired) -> Lineage {
        let mut lineage = cluster.lineage();
        for replacement in &self.pairs {
            let old = Pair {
                certificate: replacement.old.clone(),
                key: String::new(),
            };
            if let Some(pin) = public_key_pin(&old) {
                lineage.add_former_key(&pin);
            }
        }
        lineage.add_rotation(&self.id);
        lineage
    }

    /// The files that take the host to that point. Of a bundle, the first is the one that signs.
    pub fn files(&self, cluster: &Desired, host: &Host, goal: RotationProgress) -> Vec<File> {
        let mut files = Vec::new();
        for (slot, Replacement { old, new, .. }) in self.slots() {
            let (certificate, key) = match goal {
                RotationProgress::Switched => {
                    (format!("{}{old}", new.certificate), new.key.clone())
                }
                RotationProgress::Finished => (new.certificate.clone(), String::new()),
                _ => (format!("{old}{}", new.certificate), String::new()),
            };
            files.extend(slot.files(&Pair { certificate, key }));
        }
        if self.new_encryption.is_some()
            && let Some(text) = self.encryption(host, goal)
        {
            files
                .push(File::new(format!("{CONTROL_PLANE_FILES}/{ENCRYPTION_FILE}"), text).secret());
        }
        match goal {
            RotationProgress::Switched => files.extend(self.leaves.files_for(host)),
            RotationProgress::Finished => {
                files.extend(control_plane::lineage_file(&self.lineage_after(cluster)));
            }
            _ => {}
        }
        files
    }
}
