//! Every certificate that a host keeps or serves, and how long each has left.

use time::OffsetDateTime;

use super::sections::Sections;
use crate::base::pki::x509;

pub const KUBELET_CLIENT: &str = "kubelet client";
const WARNING_PERIOD: time::Duration = time::Duration::days(30);

pub struct Certificate {
    /// Its file, or where it is served.
    pub place: String,
    pub contents: x509::Contents,
}

impl Certificate {
    pub fn time_left(&self) -> time::Duration {
        self.contents.expires - OffsetDateTime::now_utc()
    }

    pub fn needs_renewal(&self) -> bool {
        let mut period = WARNING_PERIOD;
        // A kubelet rotates its own by the time a tenth of its life is left, however short that is.
        if self.place.contains("kubelet") {
            let life = self.contents.expires - self.contents.begins;
            period = (life / 10_i32).clamp(time::Duration::ZERO, WARNING_PERIOD);
        }
        self.time_left() < period
    }
}

pub(super) fn parse(sections: &Sections) -> Vec<Certificate> {
    let mut bundles = sections.each("certificate ");
    if let Some(text) = sections.text("kubelet-client") {
        bundles.push((KUBELET_CLIENT, text));
    }
    let mut certificates = Vec::new();
    for (place, bundle) in bundles {
        let mut texts = x509::split(bundle);
        // The kubelet's own file and port also hold the throwaway authority that signed it.
        if !place.ends_with("ca.crt") {
            texts.truncate(1);
        }
        for text in texts {
            if let Ok(contents) = x509::inspect(&text) {
                certificates.push(Certificate {
                    place: place.to_owned(),
                    contents,
                });
            }
        }
    }
    certificates
}
