//! A cluster's certificates and keys. Each comes from the data, else from a controller, else it is made.

pub mod keys;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::PublicKeyData;

use super::cluster::Cluster;
use super::host::Host;
use super::settings::Settings;
use super::settings::kinds::Pem;
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair, Request};
use crate::base::text::list;
use crate::base::value::secret;
use crate::modules::support::problems::together;

pub const LEAF_LIFE: time::Duration = time::Duration::days(5 * 365);

/// One pair: its file under `/etc/kubernetes/pki`, and its two settings.
pub struct Slot {
    pub file: &'static str,
    pub settings: [&'static str; 2],
    /// The common name, if it is an authority.
    pub authority: Option<&'static str>,
    given: fn(&Settings) -> [&Option<Pem>; 2],
}

macro_rules! slot {
    ($file:literal, $certificate:ident, $key:ident) => {
        Slot {
            file: $file,
            settings: [stringify!($certificate), stringify!($key)],
            authority: None,
            given: |it| [&it.$certificate, &it.$key],
        }
    };
}

pub const SERVICE_ACCOUNTS: Slot = slot!("sa", sa_pub, sa_key);
/// What every controller has the same.
pub const SHARED: [Slot; 4] = [
    Slot {
        authority: Some("kubernetes"),
        ..slot!("ca", kubernetes_ca_crt, kubernetes_ca_key)
    },
    Slot {
        authority: Some("front-proxy-ca"),
        ..slot!(
            "front-proxy-ca",
            kubernetes_front_proxy_ca_crt,
            kubernetes_front_proxy_ca_key
        )
    },
    Slot {
        authority: Some("etcd"),
        ..slot!("etcd/ca", etcd_ca_crt, etcd_ca_key)
    },
    SERVICE_ACCOUNTS,
];
pub const LEAVES: [Slot; 3] = [
    slot!("etcd/server", etcdserver_crt, etcdserver_key),
    slot!("etcd/peer", etcdpeer_crt, etcdpeer_key),
    slot!("etcd/client", etcdclient_crt, etcdclient_key),
];

#[derive(Clone, Default)]
pub struct Credentials {
    /// By file. A key that was left on the controllers is empty, or in a preview a stand-in.
    pub shared: HashMap<&'static str, Pair>,
    /// By target, then by file.
    pub leaves: HashMap<String, Vec<(&'static str, Pair)>>,
    /// For Secrets at rest, in base64. Nothing if they have never been encrypted.
    pub encryption_key: Option<String>,
}

impl Slot {
    pub fn public_file(file: &str) -> String {
        format!("{file}.{}", if file == "sa" { "pub" } else { "crt" })
    }

    fn in_data(&self, host: &Host) -> Option<Pair> {
        let [certificate, key] =
            (self.given)(&host.settings).map(|pem| pem.as_deref().unwrap_or_default().to_owned());
        Some(Pair { certificate, key }).filter(|pair| *pair != Pair::default())
    }

    fn on_host(&self, host: &Host) -> Option<Pair> {
        pair_among(self.file, |name| host.probe.text(name))
    }

    /// What a host's certificate for this leaf must be valid for.
    fn names_for(&self, host: &Host) -> Vec<String> {
        if self.file == "etcd/client" {
            Vec::new()
        } else {
            vec![host.etcd_address().to_string()]
        }
    }

    /// Whether a controller has this pair's key, and was not asked for it.
    fn is_withheld(&self, cluster: &Cluster) -> bool {
        cluster
            .controllers()
            .any(|host| host.probe.withholds(self.file))
    }

    /// A new pair for a shared slot: an authority with a key of that `kind`, or the service accounts' of `bits`.
    pub fn make(&self, kind: KeyKind, bits: u64) -> Result<Pair, String> {
        match self.authority {
            Some(name) => Pair::authority(name, kind),
            None => KeyKind::Rsa(bits).generate().map(|key| Pair {
                certificate: key.public_key_pem(),
                key: key.serialize_pem(),
            }),
        }
    }
}

/// The certificates of etcd's that a controller needs.
fn leaves_of(host: &Host) -> impl Iterator<Item = &'static Slot> {
    let runs_etcd = host.settings.manage_etcd;
    LEAVES
        .iter()
        .filter(move |slot| runs_etcd || slot.file == "etcd/client")
}

/// The names below `/etc/kubernetes` of a pair's public file and of its key.
pub fn files_of(file: &str) -> [String; 2] {
    [
        format!("pki/{}", Slot::public_file(file)),
        format!("pki/{file}.key"),
    ]
}

/// From a host's files or a backup's. Its key is empty if they lack it.
pub fn pair_among<'a>(file: &str, text: impl Fn(&str) -> Option<&'a str>) -> Option<Pair> {
    let [certificate, key] = files_of(file).map(|name| text(&name));
    Some(Pair {
        certificate: certificate?.to_owned(),
        key: key.unwrap_or_default().to_owned(),
    })
}

/// What tells one authority or service-account key from another.
pub fn identity(pair: &Pair) -> Option<String> {
    let public = || {
        pem::parse(&pair.certificate)
            .ok()
            .map(|block| x509::pin(block.contents()))
    };
    x509::inspect(&pair.certificate)
        .map(|contents| contents.pin)
        .ok()
        .or_else(public)
}

pub fn service_account_flaw(pair: &Pair) -> Option<String> {
    match x509::read_key(&pair.key) {
        Ok(key) => (Some(x509::pin(&key.subject_public_key_info())) != identity(pair))
            .then(|| "sa_pub and sa_key are not a pair".into()),
        Err(why) => Some(format!("sa_key: {why}")),
    }
}

/// A member's certificate, valid for its name, these addresses and loopback.
pub fn issue_leaf(
    authority: &Pair,
    file: &str,
    name: &str,
    addresses: &[std::net::IpAddr],
    kind: KeyKind,
) -> Result<Pair, String> {
    let fixed = [
        name.to_lowercase(),
        "localhost".into(),
        "127.0.0.1".into(),
        "::1".into(),
    ];
    let names: indexmap::IndexSet<String> = fixed
        .into_iter()
        .chain(addresses.iter().map(ToString::to_string))
        .collect();
    let request = Request {
        common_name: &format!("etcd-{name}"),
        names: &Vec::from_iter(names),
        server: file != "etcd/client",
        life: LEAF_LIFE,
    };
    authority.issue(&request, kind)
}

impl Credentials {
    /// `earlier` is what this run has made already, and may not have written yet.
    pub fn gather(cluster: &Cluster, earlier: Option<&Credentials>) -> Result<Credentials> {
        let (mut credentials, mut problems) = (Credentials::default(), Vec::new());
        for slot in SHARED.iter().filter(|_| !cluster.is_remote()) {
            match shared(
                cluster,
                slot,
                earlier.and_then(|earlier| earlier.shared.get(slot.file)),
            ) {
                Ok(pair) => drop(credentials.shared.insert(slot.file, pair)),
                Err(error) => problems.push(error),
            }
        }
        Error::all(problems)?;
        let mut problems = Vec::new();
        for host in cluster.controllers().filter(|host| host.chosen) {
            problems.extend(undelivered(cluster, host).map(|error| (host.target.clone(), error)));
            match leaves_of(host)
                .map(|slot| Ok((slot.file, leaf(host, slot, &credentials.shared["etcd/ca"])?)))
                .collect()
            {
                Ok(leaves) => drop(credentials.leaves.insert(host.target.name.clone(), leaves)),
                Err(error) => problems.push((host.target.clone(), error)),
            }
        }
        let kept = cluster
            .controllers()
            .find_map(|host| super::encryption::key_of(&host.probe));
        let made = || {
            cluster
                .settings()
                .encrypt_secrets
                .then(|| BASE64_STANDARD.encode(crate::base::random::bytes::<32>()))
        };
        credentials.encryption_key = kept
            .or(earlier.and_then(|earlier| earlier.encryption_key.clone()))
            .or_else(made);
        let leaves = credentials.leaves.values().flatten().map(|(_, pair)| pair);
        credentials
            .shared
            .values()
            .chain(leaves)
            .map(|pair| &pair.key)
            .chain(&credentials.encryption_key)
            .for_each(|key| secret::remember(key));
        Error::all(together(problems)).map(|()| credentials)
    }

    /// A controller's pairs, by file. A key is empty where there is none to write.
    pub fn pairs_for(&self, host: &Host) -> Vec<(&'static str, Pair)> {
        let mut pairs: Vec<_> = self
            .shared
            .iter()
            .map(|(file, pair)| (*file, pair.clone()))
            .collect();
        pairs.sort_by_key(|(file, _)| *file);
        pairs.extend(
            self.leaves
                .get(&host.target.name)
                .cloned()
                .unwrap_or_default(),
        );
        for (file, pair) in &mut pairs {
            if !pair.has_real_key() && host.probe.key_is_in_place(file) {
                pair.key.clear();
            }
        }
        pairs
    }

    /// Without the pairs whose keys were left on the controllers, as no later step could found a cluster with those.
    pub fn at_hand(&self, cluster: &Cluster) -> Credentials {
        let mut kept = self.clone();
        for slot in SHARED.iter().filter(|slot| slot.is_withheld(cluster)) {
            kept.shared
                .retain(|file, pair| *file != slot.file || pair.has_real_key());
        }
        kept
    }
}

fn shared(cluster: &Cluster, slot: &Slot, earlier: Option<&Pair>) -> Result<Pair> {
    let (lead, file) = (&cluster.hosts[0], Slot::public_file(slot.file));
    let refusal = |msg: String| Error::new(super::CONTRADICTION, msg);
    let held: Vec<(&Host, Pair)> = cluster
        .controllers()
        .filter_map(|host| Some((host, slot.on_host(host)?)))
        .collect();
    if let Some((other, _)) = held
        .iter()
        .find(|(_, pair)| identity(pair) != identity(&held[0].1))
    {
        let problem = refusal(format!(
            "{} and {} have different files /etc/kubernetes/pki/{file}",
            held[0].0.target, other.target
        ));
        return Err(problem
            .hint("they belong to different clusters; wipe the one that is wrong, or give it another cluster's name"));
    }
    let on_host = held.iter().max_by_key(|(_, pair)| !pair.key.is_empty());
    let pair = match (
        slot.in_data(lead).filter(|_| !lead.settings.delegated_pki),
        on_host,
    ) {
        (Some(given), Some((host, pair)))
            if identity(&given).is_some() && identity(&given) != identity(pair) =>
        {
            let problem = refusal(format!(
                "{} is not the one that {} already has",
                lead.raw.cite(slot.settings[0]),
                host.target
            ));
            return Err(problem.hint(
                "it would lock the cluster out; restore the data that the cluster was built with, or remove these keys",
            ));
        }
        (Some(given), Some((_, pair))) if given.key.is_empty() => Pair {
            key: pair.key.clone(),
            ..given
        },
        (Some(given), _) => given,
        (None, Some((_, pair))) => pair.clone(),
        (None, None)
            if cluster.exists()
                || lead.settings.delegated_pki
                || (slot.file == "etcd/ca" && !lead.settings.manage_etcd) =>
        {
            return Err(lead.raw.problem(
                slot.settings[0],
                format!("it is needed, as no controller has /etc/kubernetes/pki/{file}"),
            ));
        }
        (None, None) => {
            return earlier
                .cloned()
                .map_or_else(|| slot.make(KeyKind::P256, 2048), Ok)
                .map_err(refusal);
        }
    };
    if !pair.has_real_key() && slot.is_withheld(cluster) {
        // The controller has shown that its key belongs to this certificate.
        return match slot.authority.and_then(|_| pair.flaw(None, &[])) {
            Some(why) => Err(lead.raw.problem(slot.settings[0], why)),
            None => Ok(pair),
        };
    }
    if pair.key.is_empty()
        && let Some(host) = cluster
            .controllers()
            .find(|host| host.probe.has_key(slot.file))
    {
        let key = format!("/etc/kubernetes/pki/{}.key", slot.file);
        return Err(refusal(format!(
            "on {}, {key} is not the key of {file}",
            host.target
        ))
        .hint("put the right key back"));
    }
    let may_lack_key = slot.file == "etcd/ca" || lead.settings.delegated_pki;
    let flaw = if slot.authority.is_some() {
        pair.flaw(None, &[])
    } else {
        service_account_flaw(&pair)
    };
    match flaw.or_else(|| {
        (pair.key.is_empty() && !may_lack_key)
            .then(|| format!("{} is needed with it", slot.settings[1]))
    }) {
        Some(why) => Err(lead.raw.problem(slot.settings[0], why)),
        None => Ok(pair),
    }
}

/// With `delegated_pki` nothing is copied, so each new controller needs its own files.
fn undelivered(cluster: &Cluster, host: &Host) -> Option<Error> {
    let files = [
        "ca.crt",
        "front-proxy-ca.crt",
        "etcd/ca.crt",
        "sa.pub",
        "sa.key",
    ];
    // kubeadm can do without the CA's key only on a host that already has a kubelet's credentials.
    let needed = files
        .into_iter()
        .chain((!cluster.exists()).then_some("ca.key"));
    let is_there = |file: &str| match file.strip_suffix(".key") {
        Some(pair) => host.probe.has_key(pair),
        None => host.probe.text(&format!("pki/{file}")).is_some(),
    };
    let lacking: Vec<&str> = needed.filter(|file| !is_there(file)).collect();
    (host.settings.delegated_pki && !host.probe.joined() && !lacking.is_empty()).then(|| {
        host.raw.problem(
            "delegated_pki",
            format!("/etc/kubernetes/pki lacks {}", list(lacking)),
        )
    })
}

fn leaf(host: &Host, slot: &Slot, authority: &Pair) -> Result<Pair> {
    let names = slot.names_for(host);
    let flaw = |pair: &Pair| {
        pair.flaw(Some(authority), &names).or_else(|| {
            pair.key
                .is_empty()
                .then(|| format!("{} is needed with it", slot.settings[1]))
        })
    };
    let is_usable = |pair: &Pair| {
        let has_key = !pair.key.is_empty() || host.probe.withholds(slot.file);
        has_key && pair.flaw(Some(authority), &names).is_none()
    };
    let problem = |why: String| host.raw.problem(slot.settings[0], why);
    match (
        slot.in_data(host).filter(|_| !host.settings.delegated_pki),
        slot.on_host(host).filter(is_usable),
    ) {
        (Some(given), _) => flaw(&given).map_or(Ok(given), |why| {
            Err(problem(why).hint("`keelbolt kubetool` renews it"))
        }),
        (None, Some(kept)) => Ok(kept),
        (None, None) if host.settings.delegated_pki || authority.key.is_empty() => {
            let wanted = list([
                format!("/etc/kubernetes/pki/{}.crt", slot.file),
                "its key".into(),
            ]);
            Err(problem(format!(
                "the host has no valid {wanted}, and without etcd's CA key none can be issued"
            )))
        }
        (None, None) => issue_leaf(
            authority,
            slot.file,
            &host.etcd_name(),
            &[host.etcd_address()],
            KeyKind::P256,
        )
        .map_err(problem),
    }
}
