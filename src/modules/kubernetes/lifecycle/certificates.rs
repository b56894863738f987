//! Every certificate that the probe found on a host, and whether it needs attention.

use time::{Duration, OffsetDateTime};

use super::attention;
use crate::base::pki::x509::{self, Contents};
use crate::base::text::plural;
use crate::base::value::{Value, map};
use crate::engine::report::text::table;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::timestamp;

const KUBELET_CLIENT: &str = "kubelet client";
const WARNING: Duration = Duration::days(30);

pub struct Certificate {
    /// A file, or where it is served.
    pub place: String,
    pub contents: Contents,
}

impl Certificate {
    fn left(&self) -> Duration {
        self.contents.expires - OffsetDateTime::now_utc()
    }

    /// A kubelet rotates its own by the time a tenth of its life is left, however short that life is.
    fn is_due(&self) -> bool {
        let life = self.contents.expires - self.contents.begins;
        self.left()
            < if self.place.contains("kubelet") {
                (life / 10_i32).clamp(Duration::ZERO, WARNING)
            } else {
                WARNING
            }
    }

    fn problem(&self) -> Option<String> {
        let when = match self.left().is_negative() {
            true => format!("expired on {}", self.contents.expires.date()),
            false => format!(
                "expires in {}",
                plural(self.left().whole_days().try_into().unwrap_or(0), "day")
            ),
        };
        let remedy = match (
            self.contents.is_authority,
            self.place.ends_with("pki/ca.crt"),
        ) {
            (true, true) => "; run kubernetes::rotate_ca",
            (true, false) => "",
            (false, _) => "; run kubernetes::renew",
        };
        self.is_due()
            .then(|| format!("the certificate {} {when}{remedy}", self.place))
    }
}

pub fn on(host: &Host) -> Vec<Certificate> {
    let client = host
        .probe
        .text("kubelet-client")
        .map(|text| (KUBELET_CLIENT, text));
    let read = |(place, bundle): (&str, &str)| {
        // The kubelet's own file and port also hold the throwaway authority that signed it.
        let most = if place.ends_with("ca.crt") {
            usize::MAX
        } else {
            1
        };
        let found = x509::split(bundle)
            .into_iter()
            .take(most)
            .filter_map(|text| x509::inspect(&text).ok());
        found
            .map(|contents| Certificate {
                place: place.to_owned(),
                contents,
            })
            .collect::<Vec<_>>()
    };
    host.probe
        .each("certificate")
        .into_iter()
        .chain(client)
        .flat_map(read)
        .collect()
}

/// Whether its kubelet has no certificate that it can still log in with, or soon will not.
pub fn kubelet_needs_one(host: &Host) -> bool {
    on(host)
        .iter()
        .find(|certificate| certificate.place == KUBELET_CLIENT)
        .is_none_or(Certificate::is_due)
}

pub fn problems(host: &Host) -> Vec<String> {
    let lacks = host.probe.joined() && host.probe.text("kubelet-client").is_none();
    let missing =
        lacks.then(|| "its kubelet has no client certificate; run kubernetes::renew".to_owned());
    let all = on(host)
        .into_iter()
        .filter_map(|certificate| certificate.problem())
        .chain(missing);
    all.map(|problem| format!("{}: {problem}", host.target))
        .collect()
}

pub fn report(cluster: &Cluster) -> Value {
    let (mut rows, mut listed) = (Vec::new(), Vec::new());
    let mut found: Vec<String> = cluster
        .failures()
        .into_iter()
        .map(|error| error.msg.clone())
        .collect();
    for host in cluster.chosen() {
        found.extend(problems(host));
        for certificate in on(host) {
            let (Certificate { place, contents }, days) =
                (&certificate, certificate.left().whole_days());
            let left = if certificate.left().is_negative() {
                "expired".into()
            } else {
                days.to_string()
            };
            let short = place.trim_start_matches("/etc/kubernetes/").to_owned();
            rows.push(vec![
                host.target.to_string(),
                short,
                contents.expires.date().to_string(),
                left,
                contents.issuer.clone(),
            ]);
            listed.push(map! {
                "host" => host.target.to_string(), "place" => place, "subject" => &contents.common_name, "issuer" => &contents.issuer,
                "authority" => contents.is_authority, "expires" => timestamp(contents.expires), "days_left" => days,
            });
        }
    }
    let drawn = table(
        &["HOST", "CERTIFICATE", "EXPIRES", "DAYS LEFT", "ISSUER"],
        rows,
    ) + attention(&found).as_str();
    map! { "certificates" => listed, "problems" => found, "_output" => drawn }.into()
}
