//! etcd: whether the controllers run it, and with what settings. Its members may be kubeadm's static
//! pods, or another installer's services.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::difference::Flags;
use super::{Destination, Findings, Subject, node};
use crate::base::text::list;
use crate::base::value::{Map, Value};
use crate::modules::kubernetes::checks::quorum::{Etcd, EtcdMember};
use crate::modules::kubernetes::jobs::adopt::examine::PKI;
use crate::modules::kubernetes::observe::etcd::{CLIENT_PORT, PEER_PORT};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::{address_in, https};
use crate::modules::kubernetes::render::etcd::sets_variable;
use crate::modules::kubernetes::version::{LAST_OF_OLDEST_ETCD, OLDEST_ETCD, Version};

/// Each of these variables has a setting of its own.
const SETTINGS: [(&str, &str); 6] = [
    ("DATA_DIR", "etcd_data_dir"),
    ("AUTO_COMPACTION_MODE", "etcd_compaction_method"),
    ("AUTO_COMPACTION_RETENTION", "etcd_compaction_retention"),
    ("MAX_WALS", "etcd_max_wals"),
    ("MAX_REQUEST_BYTES", "etcd_max_request_bytes"),
    ("LISTEN_METRICS_URLS", "etcd_listen_metric_urls"),
];
/// What keelbolt's members have anyway, under the name that suits their release.
const USUAL: [(&str, &str); 5] = [
    ("WATCH_PROGRESS_NOTIFY_INTERVAL", "5s"),
    ("EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "5s"),
    ("EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "true"),
    ("FEATURE_GATES", "InitialCorruptCheck=true"),
    ("PROXY", "off"),
];
const UNSUPPORTED: [&str; 4] = [
    "CONFIG_FILE",
    "PEER_CERT_ALLOWED_CN",
    "PEER_CERT_ALLOWED_HOSTNAME",
    "CLIENT_CERT_ALLOWED_HOSTNAME",
];

/// A member's settings, by their names without `ETCD_`.
type Variables = IndexMap<String, String>;

fn variables(subject: &Subject) -> Variables {
    let mut variables = Variables::new();
    let mut flags = Flags::of_pod(&subject.document("manifest etcd.yaml"));
    if !subject.host.probe.etcd.is_static_pod {
        flags = Flags::parse(subject.sections.lines("etcd-command"));
        for line in subject.sections.lines("etcd-environment") {
            if let Some((name, value)) =
                line.strip_prefix("ETCD_").and_then(|it| it.split_once('='))
            {
                variables.insert(name.to_owned(), value.to_owned());
            }
        }
    }
    for (name, value) in flags.0 {
        variables.insert(name.to_uppercase().replace('-', "_"), value);
    }
    variables.retain(|_, value| !value.is_empty());
    variables
}

/// The member whose address one of the host's interfaces has.
fn member_here<'a>(etcd: &'a Etcd, host: &Host) -> Option<&'a EtcdMember> {
    let is_here = |it: &&EtcdMember| {
        it.address
            .is_some_and(|it| host.probe.network.has_address(it))
    };
    etcd.members.iter().find(is_here)
}

pub fn describe(subject: &Subject, found: &mut Findings) {
    let cluster = subject.cluster;
    let etcd = Etcd::of(cluster);
    if etcd.members.is_empty() || etcd.members.iter().any(|it| it.address.is_none()) {
        let why = "etcd does not list each of its members by an IP address";
        return found.refuse(why, "etcd must answer the API server's certificate over https, and have addresses in its peer URLs");
    }
    let on_controllers = cluster
        .controllers()
        .filter_map(|host| member_here(&etcd, host));
    let is_ours = on_controllers.count() == cluster.controllers().count()
        && etcd.members.len() == cluster.controllers().count();
    found.set("manage_etcd", is_ours);
    match member_here(&etcd, subject.host) {
        Some(member) if is_ours => own_member(subject, member, found),
        _ if subject.host.probe.etcd.is_static_pod => {
            let why =
                "etcd's members are not exactly the controllers, and yet it runs one as a pod";
            found.refuse(
                why,
                "give each controller one member, and remove every other member",
            );
        }
        _ => elsewhere(subject, found),
    }
}

fn elsewhere(subject: &Subject, found: &mut Findings) {
    let flags = Flags::of_pod(&subject.document("manifest kube-apiserver.yaml"));
    let mut peers = BTreeSet::new();
    for url in flags.get("etcd-servers").unwrap_or_default().split(',') {
        match address_in(url).filter(|address| https(*address, CLIENT_PORT) == url) {
            Some(address) => drop(peers.insert(address.to_string())),
            None => found.refuse(
                format!("its API server reaches etcd at {url}"),
                &format!("it must use https://ADDRESS:{CLIENT_PORT}"),
            ),
        }
    }
    found.set("etcd_peers", Value::from_iter(peers));
    let files = [
        ("etcd-cafile", "etcd_ca_crt"),
        ("etcd-certfile", "etcdclient_crt"),
        ("etcd-keyfile", "etcdclient_key"),
    ];
    for (flag, setting) in files {
        let path = flags.get(flag).unwrap_or_default().to_owned();
        found
            .wanted_files
            .insert(path, Destination::Setting(setting));
    }
    found.leave("etcd's members are not exactly the controllers, so etcd stays the site's to upgrade, renew and restore");
}

fn own_member(subject: &Subject, member: &EtcdMember, found: &mut Findings) {
    let mut variables = variables(subject);
    let Some(address) = member
        .address
        .filter(|_| variables.contains_key("DATA_DIR"))
    else {
        let why = "its etcd member is neither kubeadm's pod, nor a unit etcd with a data folder in its flags or variables";
        return found.refuse(
            why,
            "run etcd as a program of the host first, and not in a container",
        );
    };
    found.set(
        "etcd_hostname",
        (member.name != subject.host.name).then_some(&member.name),
    );
    found.set(
        "etcd_ip",
        (address != node::address(subject)).then(|| address.to_string()),
    );
    version(member, found);
    urls(&variables, address, found);
    authority(subject, &variables, found);
    for name in UNSUPPORTED
        .iter()
        .filter(|name| variables.contains_key(**name))
    {
        found.refuse(
            format!("its etcd has ETCD_{name}"),
            "run etcd without it first",
        );
    }

    for (name, setting) in SETTINGS {
        let Some(text) = variables.shift_remove(name) else {
            continue;
        };
        match text.parse::<u64>() {
            Ok(number) if name.starts_with("MAX_") => found.set(setting, number),
            _ => found.set(setting, text),
        }
    }
    let quota = variables
        .get("QUOTA_BACKEND_BYTES")
        .and_then(|it| it.parse::<u64>().ok());
    found.set(
        "etcd_quota_megabytes",
        quota.filter(|it| *it > 0).map(|it| it.div_ceil(1 << 20)),
    );
    let mut extra = Map::new();
    for (name, value) in variables {
        let is_usual = USUAL
            .iter()
            .any(|(usual, text)| name == *usual && value.eq_ignore_ascii_case(text));
        if !is_usual && !sets_variable(subject.host, &name) {
            extra.insert(format!("ETCD_{name}"), value.into());
        }
    }
    found.set("etcd_extra_variables", extra);
}

/// kubeadm accepts an older etcd as its own pod than it does from outside.
fn version(member: &EtcdMember, found: &mut Findings) {
    let running = member.version.as_deref().and_then(Version::find);
    match running {
        Some(version) if version >= OLDEST_ETCD => found.set("etcd_version", version.to_string()),
        Some(version) if version.series() == OLDEST_ETCD.series() => {
            found.set("etcd_version", LAST_OF_OLDEST_ETCD.to_string());
            found.leave(format!("etcd {version} is too old for kubeadm as a service, and is upgraded within its minor"));
        }
        Some(version) => found.refuse(
            format!("its etcd is {version}"),
            &format!("upgrade it to {} first", OLDEST_ETCD.series()),
        ),
        None => found.refuse(
            "its etcd member does not answer",
            "the plan kubernetes::status says more",
        ),
    }
}

fn urls(variables: &Variables, address: std::net::IpAddr, found: &mut Findings) {
    let of = |name: &str| variables.get(name).into_iter().flat_map(|it| it.split(','));
    let client_url = https(address, CLIENT_PORT);
    let peer_url = https(address, PEER_PORT);
    for (name, wanted) in [
        ("ADVERTISE_CLIENT_URLS", &client_url),
        ("INITIAL_ADVERTISE_PEER_URLS", &peer_url),
    ] {
        if !of(name).any(|url| url == wanted) {
            let why = format!("its etcd's ETCD_{name} lacks {wanted}");
            found.refuse(why, "a member needs one address, https and the usual ports");
        }
    }
    let kept = [
        client_url,
        peer_url,
        format!("https://127.0.0.1:{CLIENT_PORT}"),
    ];
    let listening = of("LISTEN_CLIENT_URLS").chain(of("LISTEN_PEER_URLS"));
    let lost = list(listening.filter(|url| kept.iter().all(|it| it != url)));
    if !lost.is_empty() {
        found.leave(format!(
            "etcd will listen only at its own address and the loopback, and not at {lost}"
        ));
    }
}

/// keelbolt issues its own leaves from the same CA, whose key lies beside its certificate.
fn authority(subject: &Subject, variables: &Variables, found: &mut Findings) {
    let path = |name: &str| variables.get(name).map(|it| subject.with_our_pki(it));
    let Some(certificate) =
        path("TRUSTED_CA_FILE").filter(|it| Some(it) == path("PEER_TRUSTED_CA_FILE").as_ref())
    else {
        return found.refuse(
            "its etcd has no one CA for both clients and peers",
            "give it one first",
        );
    };
    if certificate == format!("{PKI}/etcd/ca.crt") {
        return;
    }
    let key = match certificate.strip_suffix(".pem") {
        Some(stem) => format!("{stem}-key.pem"),
        None => format!("{}.key", certificate.trim_end_matches(".crt")),
    };
    found
        .wanted_files
        .insert(certificate, Destination::Passing("etcd_ca_crt"));
    found
        .wanted_files
        .insert(key, Destination::Passing("etcd_ca_key"));
}
