//! The clusters that components run in. A place is a context's name, or is empty for the plan's own context.

use indexmap::IndexMap;

use super::record::Record;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::modules::workloads::kubectl::{Call, Cluster};
use crate::modules::workloads::site::Site;

/// The kubeconfig's contexts, which locations name.
pub struct Locations {
    contexts: Vec<String>,
    /// The context that the plan works in.
    own: String,
    default: String,
}

impl Locations {
    pub fn read(cluster: &Cluster, settings: &Settings) -> Result<Locations> {
        let (contexts, own, _) = cluster.contexts()?;
        Ok(Locations {
            contexts,
            own,
            default: settings.default_k8s_location.clone(),
        })
    }

    /// The context for a `location_id`. It is empty for the plan's own, which a default location that the
    /// kubeconfig lacks stands for, as does any location if there is no kubeconfig.
    pub fn context(&self, site: &Site, location: Option<&str>) -> Result<String> {
        let wanted = location.unwrap_or(&self.default);
        let is_known = self.contexts.iter().any(|name| name == wanted);
        if wanted == self.own || (location.is_none() && site.login.context.is_some()) {
            Ok(String::new())
        } else if is_known {
            Ok(wanted.to_owned())
        } else if wanted == self.default || self.contexts.is_empty() {
            Ok(String::new())
        } else {
            let problem = Error::new(
                "dcae/unknown-location",
                format!("the location_id '{wanted}' is no context of the kubeconfig"),
            );
            Err(problem
                .hint(format!("it has {}", self.contexts.join(", ")))
                .suggest(wanted, &self.contexts))
        }
    }

    /// A context as a record keeps it: by name, so that it still means the same when the current one changes.
    pub fn name(&self, context: &str) -> String {
        if context.is_empty() {
            self.own.clone()
        } else {
            context.to_owned()
        }
    }

    /// The other way. Nothing if this kubeconfig does not have it.
    fn recorded(&self, name: &str) -> Option<String> {
        if name == self.own {
            Some(String::new())
        } else {
            self.contexts.iter().find(|it| *it == name).cloned()
        }
    }
}

pub fn cluster<'a>(context: &'a Context, site: &'a Site, location: &str) -> Cluster<'a> {
    let mut cluster = site.cluster(context);
    if !location.is_empty() {
        cluster.login.context = Some(location.to_owned());
    }
    cluster
}

/// The places that a run has asked, each with its cluster's identity. Names do not tell clusters apart:
/// kubeadm gives the context of every cluster the same one.
pub struct Identities<'a> {
    context: &'a Context,
    site: &'a Site,
    known: IndexMap<String, String>,
}

impl<'a> Identities<'a> {
    pub fn new(context: &'a Context, site: &'a Site) -> Identities<'a> {
        Identities {
            context,
            site,
            known: IndexMap::new(),
        }
    }

    /// The UID of the namespace kube-system. It is empty for a user who may not read that.
    pub fn of(&mut self, place: &str) -> Result<String> {
        if let Some(identity) = self.known.get(place) {
            return Ok(identity.clone());
        }
        let cluster = cluster(self.context, self.site, place);
        let reply = cluster.call(Call::new([
            "get",
            "namespace/kube-system",
            "--output=jsonpath={.metadata.uid}",
        ]))?;
        if !reply.ok && !reply.err.contains("(Forbidden)") {
            return Err(cluster.failure("reach the API server", &reply.why()));
        }
        self.known
            .insert(place.to_owned(), reply.out.trim().to_owned());
        Ok(reply.out.trim().to_owned())
    }

    /// The place of the cluster that a recorded component runs in. Nothing if this kubeconfig does not lead there.
    pub fn find(&mut self, locations: &Locations, record: &Record) -> Result<Option<String>> {
        if !record.cluster.is_empty()
            && let Some((place, _)) = self
                .known
                .iter()
                .find(|(_, identity)| **identity == record.cluster)
        {
            return Ok(Some(place.clone()));
        }
        let Some(place) = locations.recorded(&record.context) else {
            return Ok(None);
        };
        Ok(may_be_same(&self.of(&place)?, &record.cluster).then_some(place))
    }
}

/// Two identities differ only if both are known.
pub fn may_be_same(one: &str, other: &str) -> bool {
    one.is_empty() || other.is_empty() || one == other
}
