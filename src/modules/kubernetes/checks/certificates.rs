//! Which of a host's certificates need attention, and the report that lists them all.

use crate::base::text::plural;
use crate::base::user::timestamp;
use crate::base::value::{Value, map};
use crate::engine::report::text::table;
use crate::modules::kubernetes::observe::certificates::Certificate;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;

/// The end of a report, which lists its problems below its table.
pub fn attention(problems: &[String]) -> String {
    if problems.is_empty() {
        return "\nNothing needs attention.".into();
    }
    let lines: String = problems
        .iter()
        .map(|problem| format!("  {}\n", problem.replace('\n', "\n  ")))
        .collect();
    format!("\nNeeds attention:\n{lines}")
}

fn expiry_problem(certificate: &Certificate) -> String {
    let left = certificate.time_left();
    let when = if left.is_negative() {
        format!("expired on {}", certificate.contents.expires.date())
    } else {
        format!(
            "expires in {}",
            plural(left.whole_days().try_into().unwrap_or(0), "day")
        )
    };
    let remedy = if !certificate.contents.is_authority {
        "; run kubernetes::renew"
    } else if certificate.place.ends_with("pki/ca.crt") {
        "; run kubernetes::rotate_ca"
    } else {
        "; run kubernetes::rotate_keys"
    };
    format!("the certificate {} {when}{remedy}", certificate.place)
}

pub fn problems(host: &Host) -> Vec<String> {
    let due = host
        .probe
        .certificates
        .iter()
        .filter(|it| it.needs_renewal());
    let mut problems: Vec<String> = due.map(expiry_problem).collect();
    if host.joined() && !host.probe.has_kubelet_certificate {
        problems.push("its kubelet has no client certificate; run kubernetes::renew".into());
    }
    if host.probe.asks_for_serving_certificate && !host.probe.has_serving_certificate {
        problems.push(
            "its kubelet has no serving certificate, so it serves no logs; `kubectl get csr` \
             shows its request"
                .into(),
        );
    }
    problems
        .iter()
        .map(|problem| format!("{}: {problem}", host.target))
        .collect()
}

pub fn report(survey: &Survey) -> Value {
    let mut rows = Vec::new();
    let mut listed = Vec::new();
    let mut found: Vec<String> = survey
        .failures()
        .iter()
        .map(|error| error.msg.clone())
        .collect();
    for host in survey.targets() {
        found.extend(problems(host));
        for certificate in &host.probe.certificates {
            let Certificate { place, contents } = certificate;
            let left = certificate.time_left();
            rows.push(vec![
                host.target.to_string(),
                place.trim_start_matches("/etc/kubernetes/").to_owned(),
                contents.expires.date().to_string(),
                if left.is_negative() {
                    "expired".into()
                } else {
                    left.whole_days().to_string()
                },
                contents.issuer.clone(),
            ]);
            listed.push(map! {
                "host" => host.target.to_string(),
                "place" => place,
                "subject" => &contents.common_name,
                "issuer" => &contents.issuer,
                "authority" => contents.is_authority,
                "expires" => timestamp(contents.expires),
                "days_left" => left.whole_days(),
            });
        }
    }
    let header = ["HOST", "CERTIFICATE", "EXPIRES", "DAYS LEFT", "ISSUER"];
    let drawn = table(&header, rows) + attention(&found).as_str();
    map! { "certificates" => listed, "problems" => found, "_output" => drawn }.into()
}
