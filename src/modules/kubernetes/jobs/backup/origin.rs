//! Whether a backup is this cluster's, and whether the controllers can read its Secrets.

use super::archive::Backup;
use crate::base::error::Result;
use crate::base::value::secret;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::encryption::{
    ENCRYPTION_FILE, EncryptionKey, encryption_keys_in,
};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::lineage::Lineage;
use crate::modules::kubernetes::observe::pki::{pair_among, public_key_pin};
use crate::modules::kubernetes::render::credentials::Credentials;
use crate::modules::kubernetes::render::safeguards::has_own_encryption;
use crate::modules::kubernetes::render::slots::{SERVICE_ACCOUNTS, SHARED};

pub fn credentials_in(backup: &Backup) -> Credentials {
    let mut credentials = Credentials::default();
    for slot in &SHARED {
        if let Some(pair) = pair_among(slot.file, |path| backup.file(path)) {
            credentials.shared.insert(slot.file, pair);
        }
    }
    credentials.encryption_keys =
        encryption_keys_in(backup.file(ENCRYPTION_FILE).unwrap_or_default());
    credentials
}

/// Refuses another cluster's backup. Where the signs are missing or disagree, the user must vouch
/// for it. `name` is the running cluster's.
pub fn check(
    backup: &Backup,
    ours: &Credentials,
    lineage: &Lineage,
    name: Option<&str>,
    is_vouched_for: bool,
) -> Result<()> {
    let pin = |credentials: &Credentials, file: &str| {
        credentials.shared.get(file).and_then(public_key_pin)
    };
    let of_another_cluster =
        |why: &str| contradiction(format!("the backup is of another cluster: {why}"));
    let mut doubt = None;

    // The CA may have been replaced since. So may the other keys, but the lineage remembers those.
    if backup.manifest.is_some() {
        let saved = credentials_in(backup);
        let is_ours =
            |key: String| lineage.had_key(&key) || pin(ours, SERVICE_ACCOUNTS.file) == Some(key);
        if !pin(&saved, SERVICE_ACCOUNTS.file).is_none_or(is_ours) {
            let why = "its service-account key is not the one of these controllers or their data";
            // Bare controllers have no lineage.
            let has_our_ca = pin(&saved, "ca") == pin(ours, "ca");
            if name.is_some() && !has_our_ca {
                let hint = "to restore it here, run the plan kubernetes::reset first";
                return Err(of_another_cluster(why).hint(hint));
            }
            doubt = Some(why.to_owned());
        }
    } else {
        let trusts = |file: &str| {
            pin(ours, file).is_some_and(|pin| backup.origin.authorities.contains(&pin))
        };
        let mut authorities = backup.origin.authorities.iter();
        let has_our_proxy = trusts("front-proxy-ca") || authorities.any(|it| lineage.had_key(it));
        if backup.origin.authorities.is_empty() {
            doubt = Some("it does not show which authorities its cluster had".to_owned());
        } else if !has_our_proxy && !trusts("ca") {
            let problem = of_another_cluster(
                "its API servers trusted neither the CA nor the front proxy's CA of these \
                 controllers",
            );
            return Err(problem.hint("take a snapshot from one of this cluster's controllers"));
        } else if !has_our_proxy {
            doubt = Some("it has this cluster's CA, but another front proxy's".to_owned());
        }
    }

    // Two clusters that were built from the same data have the same keys.
    let saved_name = match &backup.manifest {
        Some(manifest) => Some(&manifest.cluster),
        None => backup.origin.cluster.as_ref(),
    };
    if let (Some(saved), Some(name)) = (saved_name, name)
        && saved != name
    {
        doubt = Some(format!("it was taken of '{saved}', and this is '{name}'"));
    }
    match doubt {
        Some(why) if !is_vouched_for => Err(contradiction(format!(
            "the backup may be of another cluster: {why}"
        ))
        .hint("if you are sure that it is this cluster's, give same_cluster=true")),
        _ => Ok(()),
    }
}

/// The keys with which the API servers can read the backup's Secrets: their own, and then those that
/// they have dropped since. Nothing if their own will do.
pub fn keys_to_read(
    backup: &Backup,
    ours: &Credentials,
    host: &Host,
) -> Result<Option<Vec<EncryptionKey>>> {
    let mut keys = ours.encryption_keys.clone();
    if backup.manifest.is_none() {
        return require_key_of_snapshot(backup, &keys).map(|()| None);
    }
    let Some(file) = backup.file(ENCRYPTION_FILE) else {
        return Ok(None);
    };
    if has_own_encryption(host) {
        return Ok(None);
    }
    let mut lacking = encryption_keys_in(file);
    let is_of_another_kind = lacking.is_empty();
    lacking.retain(|key| !keys.contains(key));
    let has_taken_name = |key: &EncryptionKey| keys.iter().any(|own| own.name == key.name);
    if is_of_another_kind || lacking.iter().any(has_taken_name) {
        return Err(contradiction(
            "the backup's Secrets are encrypted with a key that these controllers would not have",
        )
        .hint(format!(
            "deliver the archive's {ENCRYPTION_FILE} with kubernetes::control_plane_files"
        )));
    }
    if lacking.is_empty() {
        return Ok(None);
    }
    for key in &lacking {
        secret::remember(&key.secret);
    }
    keys.extend(lacking);
    Ok(Some(keys))
}

/// A bare snapshot brings no key along, and its record names the one that it needs.
fn require_key_of_snapshot(backup: &Backup, keys: &[EncryptionKey]) -> Result<()> {
    match &backup.origin.encryption_key {
        Some(name) if keys.iter().all(|key| key.name != *name) => Err(contradiction(format!(
            "the snapshot's Secrets are encrypted with the key '{name}', which the controllers no \
             longer have"
        ))
        .hint("restore a backup from before kubernetes::rotate_keys first, which brings that key back")),
        _ => Ok(()),
    }
}
