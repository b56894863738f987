//! The four kinds of component, and the keys that each takes.

use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::is_empty;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Service,
    Dmaap,
    Platform,
    Application,
}

/// Every key of an entry but `type`, with the letters of the kinds that take it.
const PROPERTIES: [(&str, &str); 30] = [
    ("image", "SDPA"),
    ("replicas", "SDPA"),
    ("always_pull_image", "SDPA"),
    ("resource_config", "SDPA"),
    ("log_info", "SDPA"),
    ("tls_info", "SDPA"),
    ("envs", "SDPA"),
    ("ports", "SDPA"),
    ("volumes", "SDPA"),
    ("max_wait", "SDPA"),
    ("labels", "SDPA"),
    ("depends_on", "SDPA"),
    ("application_config", "SDP"),
    ("docker_config", "SDP"),
    ("location_id", "SDP"),
    ("service_component_type", "SD"),
    ("service_component_name_override", "SD"),
    ("service_id", "SD"),
    ("policies", "SD"),
    ("policy_filters", "SD"),
    ("streams_publishes", "D"),
    ("streams_subscribes", "D"),
    ("name", "PA"),
    ("dns_name", "P"),
    ("container_port", "P"),
    ("host_port", "P"),
    ("msb_registration", "P"),
    ("readiness", "A"),
    ("liveness", "A"),
    ("msb_list", "A"),
];

impl Kind {
    const ALL: [Kind; 4] = [
        Kind::Service,
        Kind::Dmaap,
        Kind::Platform,
        Kind::Application,
    ];

    /// The kind's name in a blueprint, without its prefix.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Service => "ContainerizedServiceComponent",
            Kind::Dmaap => "ContainerizedServiceComponentUsingDmaap",
            Kind::Platform => "ContainerizedPlatformComponent",
            Kind::Application => "ContainerizedApplication",
        }
    }

    fn short_name(self) -> &'static str {
        match self {
            Kind::Service => "service",
            Kind::Dmaap => "dmaap",
            Kind::Platform => "platform",
            Kind::Application => "application",
        }
    }

    /// The kind's letter in `PROPERTIES`.
    fn letter(self) -> char {
        match self {
            Kind::Service => 'S',
            Kind::Dmaap => 'D',
            Kind::Platform => 'P',
            Kind::Application => 'A',
        }
    }

    /// Finds a kind by its short name, or by its name in a blueprint, with or without the prefix.
    pub fn named(name: &str) -> Option<Kind> {
        let last = name.rsplit('.').next().unwrap_or(name).trim();
        Kind::ALL.into_iter().find(|kind| {
            kind.name().eq_ignore_ascii_case(last) || kind.short_name().eq_ignore_ascii_case(last)
        })
    }

    /// Whether an entry of this kind may have the key.
    pub fn takes(self, key: &str) -> bool {
        PROPERTIES
            .iter()
            .any(|(name, letters)| *name == key && letters.contains(self.letter()))
    }

    /// The keys that an entry sets although this kind does not take them.
    fn refused_keys(self, entry: &Fields) -> Vec<&'static str> {
        let mut refused = Vec::new();
        for (key, _) in PROPERTIES {
            if !self.takes(key) && !is_empty(entry.any(key)) {
                refused.push(key);
            }
        }
        refused
    }
}

/// Reads an entry's `type`, and reports the keys that do not go with it.
pub fn read_kind(entry: &Fields) -> Kind {
    let given = entry.text("type").or(entry.text("kind"));
    let kind = match given.and_then(|name| Kind::named(&name)) {
        Some(kind) => kind,
        None => {
            let names = Kind::ALL.map(|kind| format!("{} ({})", kind.name(), kind.short_name()));
            entry.problem("type", format!("should be one of {}", names.join(", ")));
            // Go on with the kind that fits best, so that the other keys raise no false problems.
            let misfits = |kind: &Kind| kind.refused_keys(entry).len();
            let best = Kind::ALL.into_iter().min_by_key(misfits);
            best.unwrap_or(Kind::Service)
        }
    };
    entry.allow(&PROPERTIES.map(|(key, _)| key));
    for key in kind.refused_keys(entry) {
        entry.problem(key, format!("a {} does not take it", kind.name()));
    }
    kind
}
