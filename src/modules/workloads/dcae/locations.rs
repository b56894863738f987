//! The clusters that components run in.
//!
//! A place is the name of a context of the kubeconfig, or is empty for the plan's own context.

use indexmap::IndexMap;

use super::record::Record;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::modules::workloads::kubectl::{Cluster, get_cluster_identity, messages};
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
        let contexts = cluster.contexts()?;
        Ok(Locations {
            contexts: contexts.names,
            own: contexts.current,
            default: settings.default_k8s_location.clone(),
        })
    }

    /// The place for a `location_id`.
    ///
    /// The plan's own context stands in for a default location that the kubeconfig lacks, and for
    /// any location if there is no kubeconfig.
    pub fn place(&self, site: &Site, location: Option<&str>) -> Result<String> {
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

    /// The name of a place's context. A record keeps that name, so that it still means the same
    /// when the current context changes.
    pub fn context_name(&self, place: &str) -> String {
        if place.is_empty() {
            self.own.clone()
        } else {
            place.to_owned()
        }
    }

    /// The place of the context that a record names, if this kubeconfig has that context.
    fn place_of_context(&self, name: &str) -> Option<String> {
        if name == self.own {
            Some(String::new())
        } else {
            self.contexts.iter().find(|it| *it == name).cloned()
        }
    }
}

/// The cluster that a place leads to.
pub fn cluster<'a>(context: &'a Context, site: &'a Site, place: &str) -> Cluster<'a> {
    let mut cluster = Cluster::new(context, site);
    if !place.is_empty() {
        cluster.login.context = Some(place.to_owned());
    }
    cluster
}

/// The places that a run has asked, each with its cluster's identity. Names do not tell clusters
/// apart: kubeadm gives the context of every cluster the same one.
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
        let reply = cluster.call(get_cluster_identity())?;
        if !reply.ok && !messages::is_forbidden(&reply.err) {
            return Err(cluster.failure("reach the API server", &reply.error_text()));
        }
        let identity = reply.out.trim().to_owned();
        self.known.insert(place.to_owned(), identity.clone());
        Ok(identity)
    }

    /// The place of the cluster that a recorded component runs in, if this kubeconfig leads there.
    pub fn find(&mut self, locations: &Locations, record: &Record) -> Result<Option<String>> {
        for (place, identity) in &self.known {
            if !identity.is_empty() && *identity == record.cluster {
                return Ok(Some(place.clone()));
            }
        }
        let Some(place) = locations.place_of_context(&record.context) else {
            return Ok(None);
        };
        let identity = self.of(&place)?;
        Ok(may_be_same(&identity, &record.cluster).then_some(place))
    }
}

/// Whether two identities may be those of one cluster. They differ only if both are known.
pub fn may_be_same(one: &str, other: &str) -> bool {
    one.is_empty() || other.is_empty() || one == other
}
