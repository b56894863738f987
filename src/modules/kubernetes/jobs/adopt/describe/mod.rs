//! Turns what a node says of itself into settings. Each part names what no setting can express.

mod cluster;
mod control_plane;
mod difference;
mod etcd;
mod files;
mod kubelet;
mod node;
mod runtime;

use indexmap::IndexMap;

use super::examine::{HostFiles, PKI};
use crate::base::error::Error;
use crate::base::value::{Map, Value};
use crate::base::yaml;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::sections::Sections;
use crate::modules::kubernetes::render::desired::Desired;

pub use cluster::ClusterAnswers;
pub use files::Destination;
pub use kubelet::running_config;

/// What one node has.
#[derive(Default)]
pub struct Findings {
    /// Each setting that applies to the node. A null says that the setting must stay unset.
    pub settings: Map,
    /// Keys that the adoption needs, and that end up on the controllers and not in the data.
    pub passing: Map,
    /// What the data cannot express, each with what becomes of it.
    pub left: Vec<String>,
    /// What keeps the node from being adopted.
    pub obstacles: Vec<Error>,
    /// The files and folders whose texts go into settings.
    pub wanted_files: IndexMap<String, Destination>,
}

/// One node, with its answers and the cluster's.
pub struct Subject<'a> {
    pub cluster: &'a Desired,
    pub answers: &'a ClusterAnswers<'a>,
    pub host: &'a Host,
    pub sections: &'a Sections<'a>,
}

impl Findings {
    pub fn of(subject: &Subject) -> Findings {
        let mut found = Findings::default();
        if let Some(error) = subject.sections.text("render-error") {
            let why = format!(
                "its kubeadm cannot render a configuration: {}",
                error.trim()
            );
            found.refuse(
                why,
                "kubeadm must be on the PATH, at the node's own version",
            );
            return found;
        }
        cluster::describe(subject, &mut found);
        node::describe(subject, &mut found);
        kubelet::describe(subject, &mut found);
        runtime::describe(subject, &mut found);
        files::describe_units(subject, &mut found);
        if subject.host.is_controller() {
            control_plane::describe(subject, &mut found);
            etcd::describe(subject, &mut found);
        }
        found
    }

    pub fn take_files(&mut self, host: &Host, contents: &HostFiles) {
        files::take(host, contents, self);
    }

    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.settings.insert(name.to_owned(), value.into());
    }

    /// Adds members to a setting that is a map.
    fn merge(&mut self, name: &str, members: Map) {
        let mut whole = self
            .settings
            .get(name)
            .map(Value::to_map)
            .unwrap_or_default();
        crate::base::value::deep_merge(&mut whole, &members);
        self.set(name, whole);
    }

    fn leave(&mut self, text: impl Into<String>) {
        self.left.push(text.into());
    }

    fn refuse(&mut self, why: impl Into<String>, hint: &str) {
        let error = Error::new("kubernetes/unadoptable", why);
        self.obstacles.push(error.hint(hint));
    }
}

impl Subject<'_> {
    fn stored(&self) -> &Value {
        self.cluster.existing_configuration()
    }

    /// Kubespray keeps the certificates in another folder, to which keelbolt's is a link.
    fn with_our_pki(&self, text: &str) -> String {
        match self.sections.text("pki").map(str::trim) {
            Some(real) if real != PKI => text
                .replace(&format!("{real}/"), &format!("{PKI}/"))
                .replace(&format!("{real}\n"), &format!("{PKI}\n")),
            _ => text.to_owned(),
        }
    }

    /// The section as YAML, or null.
    fn document(&self, name: &str) -> Value {
        let text = self.with_our_pki(self.sections.text(name).unwrap_or_default());
        yaml::parse(&text, name.as_ref()).unwrap_or_default()
    }
}
