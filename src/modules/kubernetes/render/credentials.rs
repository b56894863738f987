//! A cluster's certificates and keys. Each comes from the data, else from a controller, else it is
//! made.

use std::collections::HashMap;

use super::desired::Desired;
use super::encryption;
use super::scheduled::RENEWAL_NOTICE;
use super::slots::{SHARED, Slot, issue_leaf, leaves_of, service_account_problem};
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair};
use crate::base::text::list;
use crate::base::value::secret;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::encryption::EncryptionKey;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::pki::{public_file, public_key_pin};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::support::problems::together;

#[derive(Clone, Default)]
pub struct Credentials {
    /// By file. A key that was left on the controllers is empty, or in a preview a stand-in.
    pub shared: HashMap<&'static str, Pair>,
    /// By target, and then by file.
    pub leaves: HashMap<String, Vec<(&'static str, Pair)>>,
    /// For Secrets at rest. Empty if they have never been encrypted.
    pub encryption_keys: Vec<EncryptionKey>,
}

impl Credentials {
    /// `made` is what this run has made for the cluster already, and may not have written yet.
    pub fn gather(cluster: &Desired, made: &Credentials) -> Result<Credentials> {
        let survey = &cluster.survey;
        let mut credentials = Credentials::default();
        let mut problems = Vec::new();
        // Workers that join a cluster outside the inventory need none of its keys.
        let slots = if survey.is_remote() { &[][..] } else { &SHARED };
        for slot in slots {
            match shared_pair(survey, slot, made.shared.get(slot.file)) {
                Ok(pair) => {
                    credentials.shared.insert(slot.file, pair);
                }
                Err(error) => problems.push(error),
            }
        }
        Error::all(problems)?;

        let mut problems = Vec::new();
        for host in survey.target_controllers() {
            if let Some(error) = undelivered_files(survey, host) {
                problems.push((host.target.clone(), error));
            }
            let authority = &credentials.shared["etcd/ca"];
            let leaves = leaves_of(host).map(|slot| Ok((slot.file, leaf(host, slot, authority)?)));
            match leaves.collect() {
                Ok(leaves) => {
                    credentials.leaves.insert(host.target.name.clone(), leaves);
                }
                Err(error) => problems.push((host.target.clone(), error)),
            }
        }
        credentials.encryption_keys = encryption_keys(cluster, made);
        credentials.remember_as_secrets();
        Error::all(together(problems))?;
        Ok(credentials)
    }

    fn remember_as_secrets(&self) {
        let leaves = self.leaves.values().flatten().map(|(_, pair)| pair);
        for pair in self.shared.values().chain(leaves) {
            secret::remember(&pair.key);
        }
        for key in &self.encryption_keys {
            secret::remember(&key.secret);
        }
    }

    /// A controller's pairs, by file. A key is empty where there is none to write.
    pub fn pairs_for(&self, host: &Host) -> Vec<(&'static str, Pair)> {
        let mut pairs = Vec::from_iter(self.shared.clone());
        pairs.sort_by_key(|(file, _)| *file);
        pairs.extend(
            self.leaves
                .get(&host.target.name)
                .cloned()
                .unwrap_or_default(),
        );
        for (file, pair) in &mut pairs {
            if !pair.has_real_key() && host.probe.pki.key_is_in_place(file) {
                pair.key.clear();
            }
        }
        pairs
    }

    /// Leaves out the pairs whose keys stayed on the controllers, because no later step could found
    /// a cluster with those.
    pub fn without_withheld(&self, survey: &Survey) -> Credentials {
        let mut kept = self.clone();
        for slot in SHARED.iter().filter(|slot| slot.is_withheld(survey)) {
            kept.shared
                .retain(|file, pair| *file != slot.file || pair.has_real_key());
        }
        kept
    }
}

fn encryption_keys(cluster: &Desired, made: &Credentials) -> Vec<EncryptionKey> {
    let mut keys = encryption::running_keys(cluster).to_vec();
    if keys.is_empty() {
        keys = made.encryption_keys.clone();
    }
    if keys.is_empty() && encryption::is_wanted(cluster) {
        keys.push(encryption::new_key(encryption::FIRST_KEY));
    }
    keys
}

/// A controller's copy of a shared pair: one that has the key, if any has. It fails if the
/// controllers' copies differ.
fn pair_on_controllers<'a>(survey: &'a Survey, slot: &Slot) -> Result<Option<(&'a Host, Pair)>> {
    let copies: Vec<(&Host, Pair)> = survey
        .controllers()
        .filter_map(|host| Some((host, slot.on_host(host)?)))
        .collect();
    let Some((first, first_pair)) = copies.first() else {
        return Ok(None);
    };
    let pin = public_key_pin(first_pair);
    if let Some((other, _)) = copies.iter().find(|(_, pair)| public_key_pin(pair) != pin) {
        let problem = format!(
            "{} and {} have different files /etc/kubernetes/pki/{}",
            first.target,
            other.target,
            public_file(slot.file)
        );
        return Err(contradiction(problem).hint(
            "they belong to different clusters; wipe the one that is wrong, or give it \
             another cluster's name",
        ));
    }
    Ok(copies
        .into_iter()
        .max_by_key(|(_, pair)| !pair.key.is_empty()))
}

/// The pair that the data or the controllers have. It fails if those two differ.
fn existing_pair(survey: &Survey, slot: &Slot) -> Result<Option<Pair>> {
    let first = survey.first();
    let given = if first.settings.delegated_pki {
        None
    } else {
        slot.in_data(first)
    };
    let Some((host, running)) = pair_on_controllers(survey, slot)? else {
        return Ok(given);
    };
    let Some(mut given) = given else {
        return Ok(Some(running));
    };
    let pin = public_key_pin(&given);
    if pin.is_some() && pin != public_key_pin(&running) {
        let setting = first.raw.cite(slot.settings[0]);
        return Err(contradiction(format!(
            "{setting} is not the one that {} already has",
            host.target
        ))
        .hint(
            "it would lock the cluster out; restore the data that the cluster was built with, \
             or remove these keys",
        ));
    }
    if given.key.is_empty() {
        given.key = running.key;
    }
    Ok(Some(given))
}

fn shared_pair(survey: &Survey, slot: &Slot, made: Option<&Pair>) -> Result<Pair> {
    if let Some(pair) = existing_pair(survey, slot)? {
        check_shared_pair(survey, slot, &pair)?;
        return Ok(pair);
    }
    let first = survey.first();
    let is_of_external_etcd = slot.file == "etcd/ca" && !first.settings.manage_etcd;
    if survey.exists() || first.settings.delegated_pki || is_of_external_etcd {
        let why = format!(
            "it is needed, as no controller has /etc/kubernetes/pki/{}",
            public_file(slot.file)
        );
        return Err(first.raw.problem(slot.settings[0], why));
    }
    match made {
        Some(pair) => Ok(pair.clone()),
        None => slot.make(KeyKind::P256, 2048).map_err(contradiction),
    }
}

fn check_shared_pair(survey: &Survey, slot: &Slot, pair: &Pair) -> Result<()> {
    let first = survey.first();
    let problem = |why: String| Err(first.raw.problem(slot.settings[0], why));
    // A controller that withholds its key has shown that the key belongs to this certificate.
    let is_withheld = !pair.has_real_key() && slot.is_withheld(survey);
    let lacks_key = pair.key.is_empty() && !is_withheld;
    if lacks_key
        && let Some(host) = survey
            .controllers()
            .find(|host| host.probe.pki.has_key(slot.file))
    {
        let key = format!("/etc/kubernetes/pki/{}.key", slot.file);
        let certificate = public_file(slot.file);
        return Err(contradiction(format!(
            "on {}, {key} is not the key of {certificate}",
            host.target
        ))
        .hint("put the right key back"));
    }
    let damage = match slot.authority {
        Some(_) => pair.flaw(None, &[]),
        None if is_withheld => None,
        None => service_account_problem(pair),
    };
    if let Some(why) = damage {
        return problem(why);
    }
    let may_lack_key = slot.file == "etcd/ca" || first.settings.delegated_pki;
    if lacks_key && !may_lack_key {
        return problem(format!("{} is needed with it", slot.settings[1]));
    }
    Ok(())
}

/// With `delegated_pki` nothing is copied, so each new controller must have these files already.
fn undelivered_files(survey: &Survey, host: &Host) -> Option<Error> {
    if !host.settings.delegated_pki || host.joined() {
        return None;
    }
    let mut lacking = vec![
        "ca.crt",
        "front-proxy-ca.crt",
        "etcd/ca.crt",
        "sa.pub",
        "sa.key",
    ];
    // kubeadm can do without the CA's key only on a host that already has a kubelet's credentials.
    if !survey.exists() {
        lacking.push("ca.key");
    }
    lacking.retain(|file| match file.strip_suffix(".key") {
        Some(pair) => !host.probe.pki.has_key(pair),
        None => host.probe.pki.file(&format!("pki/{file}")).is_none(),
    });
    if lacking.is_empty() {
        return None;
    }
    Some(host.raw.problem(
        "delegated_pki",
        format!("/etc/kubernetes/pki lacks {}", list(lacking)),
    ))
}

/// Whether the data's certificate is near its end or past it, and the host has renewed its own.
fn is_outdated(given: &Pair, on_host: Option<Pair>) -> bool {
    let end = |pair: &Pair| x509::inspect(&pair.certificate).ok().map(|it| it.expires);
    let is_due =
        end(given).is_some_and(|end| end < time::OffsetDateTime::now_utc() + RENEWAL_NOTICE);
    is_due && on_host.is_some_and(|own| end(&own) > end(given))
}

fn leaf(host: &Host, slot: &Slot, authority: &Pair) -> Result<Pair> {
    let names = slot.names_for(host);
    let problem = |why: String| host.raw.problem(slot.settings[0], why);
    let mut given = slot.in_data(host).filter(|_| !host.settings.delegated_pki);
    if given
        .take_if(|given| is_outdated(given, slot.on_host(host)))
        .is_some()
    {
        log::warn!(
            "{} is not used, as {} has renewed it; the plan kubernetes::renew updates the data",
            host.raw.cite(slot.settings[0]),
            host.target
        );
    }
    if let Some(given) = given {
        let why = match given.flaw(Some(authority), &names) {
            Some(why) => why,
            None if given.key.is_empty() => format!("{} is needed with it", slot.settings[1]),
            None => return Ok(given),
        };
        return Err(problem(why).hint("`keelbolt kubetool` renews it"));
    }
    if let Some(existing) = slot.on_host(host) {
        let has_key = !existing.key.is_empty() || host.probe.pki.withholds(slot.file);
        if has_key && existing.flaw(Some(authority), &names).is_none() {
            return Ok(existing);
        }
    }
    if host.settings.delegated_pki || authority.key.is_empty() {
        return Err(problem(format!(
            "the host has no valid /etc/kubernetes/pki/{}.crt, its key, and without etcd's CA \
             key none can be issued",
            slot.file
        )));
    }
    issue_leaf(
        authority,
        slot.file,
        &host.etcd_name(),
        &[host.etcd_address()],
        KeyKind::P256,
    )
    .map_err(problem)
}

/// Whether the controllers must be asked for their private keys. Those stay where they are unless a
/// controller that the job sets up lacks one, or needs a certificate signed.
pub fn needs_private_keys(survey: &Survey, is_set_up: impl Fn(&Host) -> bool) -> bool {
    if !survey
        .controllers()
        .any(|host| host.probe.pki.withholds_keys())
    {
        return false;
    }
    let gets_files =
        |host: &&Host| is_set_up(host) && !host.settings.delegated_pki && !host.is_foreign();
    let mut controllers = survey.controllers().filter(gets_files);
    controllers.any(|host| lacks_a_shared_key(survey, host) || needs_a_leaf(host))
}

fn lacks_a_shared_key(survey: &Survey, host: &Host) -> bool {
    SHARED.iter().any(|slot| {
        let is_in_data = slot.in_data(host).is_some_and(|pair| !pair.key.is_empty());
        let is_on_a_controller = survey
            .controllers()
            .any(|other| other.probe.pki.has_key(slot.file));
        !is_in_data && is_on_a_controller && !host.probe.pki.key_is_in_place(slot.file)
    })
}

/// Whether one of etcd's certificates must be issued for the host, or written to it again.
fn needs_a_leaf(host: &Host) -> bool {
    let authority = host.probe.pki.pair("etcd/ca");
    leaves_of(host)
        .filter(|slot| slot.in_data(host).is_none())
        .any(|slot| {
            let is_valid = match (slot.on_host(host), &authority) {
                (Some(pair), Some(authority)) => {
                    pair.flaw(Some(authority), &slot.names_for(host)).is_none()
                }
                _ => false,
            };
            !is_valid || !host.probe.pki.key_is_in_place(slot.file)
        })
}
