//! The pairs of a certificate and a key that a cluster has: where each is kept, and how it is made.

use std::net::IpAddr;

use indexmap::IndexSet;
use rcgen::PublicKeyData;

use crate::base::error::Result;
use crate::base::pki::x509::{self, KeyKind, Pair};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::pki::{files_of, public_key_pin};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::settings::kinds::Pem;
use crate::modules::support::input::pieces::File;

pub const LEAF_LIFE: time::Duration = time::Duration::days(5 * 365);

/// The place of one pair: on a host, and in the data.
pub struct Slot {
    /// Its path below `/etc/kubernetes/pki`, without an ending.
    pub file: &'static str,
    /// The settings of its certificate and of its key.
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

const CLUSTER_CA: Slot = Slot {
    authority: Some("kubernetes"),
    ..slot!("ca", kubernetes_ca_crt, kubernetes_ca_key)
};
pub const FRONT_PROXY_CA: Slot = Slot {
    authority: Some("front-proxy-ca"),
    ..slot!(
        "front-proxy-ca",
        kubernetes_front_proxy_ca_crt,
        kubernetes_front_proxy_ca_key
    )
};
pub const ETCD_CA: Slot = Slot {
    authority: Some("etcd"),
    ..slot!("etcd/ca", etcd_ca_crt, etcd_ca_key)
};
pub const SERVICE_ACCOUNTS: Slot = slot!("sa", sa_pub, sa_key);

/// The pairs that are the same on every controller.
pub const SHARED: [Slot; 4] = [CLUSTER_CA, FRONT_PROXY_CA, ETCD_CA, SERVICE_ACCOUNTS];

/// The pairs that etcd's authority issues for each controller.
pub const LEAVES: [Slot; 3] = [
    slot!("etcd/server", etcdserver_crt, etcdserver_key),
    slot!("etcd/peer", etcdpeer_crt, etcdpeer_key),
    slot!("etcd/client", etcdclient_crt, etcdclient_key),
];

/// The API server's pair, which it needs wherever etcd runs. It serves nothing.
pub const ETCD_CLIENT: &str = "etcd/client";

impl Slot {
    pub fn in_data(&self, host: &Host) -> Option<Pair> {
        let text = |pem: &Option<Pem>| pem.as_deref().unwrap_or_default().to_owned();
        match (self.given)(&host.settings) {
            [None, None] => None,
            [certificate, key] => Some(Pair {
                certificate: text(certificate),
                key: text(key),
            }),
        }
    }

    pub fn on_host(&self, host: &Host) -> Option<Pair> {
        host.probe.pki.pair(self.file)
    }

    /// The pair's files on a host. The key goes first, because a certificate that is found without
    /// one stops the next run. An empty key is left out.
    pub fn files(&self, pair: &Pair) -> Vec<File> {
        let [certificate, key] = files_of(self.file).map(|path| format!("/etc/kubernetes/{path}"));
        let mut files = Vec::new();
        if !pair.key.is_empty() {
            files.push(File::new(key, &pair.key).secret());
        }
        files.push(File::new(certificate, &pair.certificate).without_diff());
        files
    }

    /// The names that a host's certificate for this leaf must be valid for.
    pub fn names_for(&self, host: &Host) -> Vec<String> {
        if self.file == ETCD_CLIENT {
            Vec::new()
        } else {
            vec![host.etcd_address().to_string()]
        }
    }

    /// Whether a controller has this pair's key, and was not asked for it.
    pub fn is_withheld(&self, survey: &Survey) -> bool {
        survey
            .controllers()
            .any(|host| host.probe.pki.withholds(self.file))
    }

    /// A new pair for a shared slot: an authority with a key of that `kind`, or the service
    /// accounts' RSA key of that many `bits`.
    pub fn make(&self, kind: KeyKind, bits: u64) -> Result<Pair, String> {
        if let Some(name) = self.authority {
            return Pair::authority(name, kind);
        }
        let key = KeyKind::Rsa(bits).generate()?;
        Ok(Pair {
            certificate: key.public_key_pem(),
            key: key.serialize_pem(),
        })
    }
}

/// The leaves that this controller needs.
pub fn leaves_of(host: &Host) -> impl Iterator<Item = &'static Slot> {
    let runs_etcd = host.settings.manage_etcd;
    LEAVES
        .iter()
        .filter(move |slot| runs_etcd || slot.file == ETCD_CLIENT)
}

pub fn service_account_problem(pair: &Pair) -> Option<String> {
    let key = match x509::read_key(&pair.key) {
        Ok(key) => key,
        Err(why) => return Some(format!("sa_key: {why}")),
    };
    if public_key_pin(pair) == Some(x509::pin(&key.subject_public_key_info())) {
        None
    } else {
        Some("sa_pub and sa_key are not a pair".into())
    }
}

/// A certificate for an etcd member, valid for its name, these addresses and loopback.
pub fn issue_leaf(
    authority: &Pair,
    file: &str,
    name: &str,
    addresses: &[IpAddr],
    kind: KeyKind,
) -> Result<Pair, String> {
    let mut names = IndexSet::from([
        name.to_lowercase(),
        "localhost".into(),
        "127.0.0.1".into(),
        "::1".into(),
    ]);
    names.extend(addresses.iter().map(IpAddr::to_string));
    let request = x509::Request {
        common_name: &format!("etcd-{name}"),
        names: &Vec::from_iter(names),
        server: file != ETCD_CLIENT,
        life: LEAF_LIFE,
    };
    authority.issue(&request, kind)
}
