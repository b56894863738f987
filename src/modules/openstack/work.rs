//! A change to a cluster's servers: checked as a whole, and then carried out until nothing is left to do.

use std::sync::Arc;

use super::api::Cloud;
use super::autoscale::{SCALED, now};
use super::build::{Design, is_collision};
use super::estate::{Estate, GROUP, Kind, Resource, await_servers, tag};
use super::guest::Guest;
use super::layout::Layout;
use super::pass::{Change, Pass};
use super::settings::Settings;
use super::site::{Machines, Site};
use super::{OpenStack, hosts, quota};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;

/// A second pass mends what the first could not know of, such as a server that failed to start.
const PASSES: usize = 2;

pub struct Work {
    pub settings: Settings,
    pub cloud: Arc<Cloud>,
    /// As it was found.
    pub estate: Estate,
    /// Nothing if everything is to go.
    pub design: Option<Design>,
    pub foreseen: Vec<Change>,
}

pub enum Goal {
    Declared,
    Scaled(Value),
    Nothing,
}

pub fn no_cluster(settings: &Settings) -> Error {
    Error::new(
        "openstack/no-cluster",
        format!(
            "the cluster '{}' has no controller in this project",
            settings.cluster_name
        ),
    )
    .hint("run the plan openstack::up first")
}

impl Work {
    /// Changes nothing, and fails with every problem that it finds.
    pub fn prepare(context: &Context, goal: &Goal, bootstrap: bool) -> Result<Work> {
        let (settings, cloud) = OpenStack::open(context)?;
        let estate = Estate::survey(&cloud, &settings.cluster_name)?;
        let mut work = Work {
            settings,
            cloud,
            estate,
            design: None,
            foreseen: Vec::new(),
        };
        let Work {
            settings,
            cloud,
            estate,
            ..
        } = &work;
        let layout = match goal {
            Goal::Declared => Some(Layout::declared(settings, estate)),
            Goal::Scaled(_) if estate.filled(Role::Controller).is_empty() => {
                return Err(no_cluster(settings));
            }
            Goal::Scaled(amount) => Some(Layout::scaled(amount, estate)?),
            Goal::Nothing => None,
        };
        if let Some(layout) = layout {
            // An image that has been withdrawn does not stand in the way of scaling in.
            let may_make = matches!(goal, Goal::Declared)
                || layout
                    .staying
                    .iter()
                    .any(|slot| estate.get(Kind::Server, &slot.part()).is_none());
            let site = Site::find(cloud, settings, estate);
            let machines = may_make
                .then(|| Machines::find(cloud, settings))
                .transpose();
            let guest = may_make
                .then(|| Guest::new(settings, &context.session.project.root, bootstrap))
                .transpose();
            let obstacles = if bootstrap {
                hosts::obstacles(context, settings, estate, &layout, goal)?
            } else {
                Vec::new()
            };
            let found = [
                site.as_ref().err(),
                machines.as_ref().err(),
                guest.as_ref().err(),
            ];
            Error::among(found.into_iter().chain(obstacles.iter().map(Some)))?;
            work.design = Some(Design {
                layout,
                site: site?,
                makings: machines?.zip(guest?),
            });
        }
        work.foreseen = work.foresee(&work.estate)?;
        quota::check(&work.cloud, &work.foreseen).map(|()| work)
    }

    fn is_scaling(&self) -> bool {
        self.design
            .iter()
            .flat_map(|design| &design.layout.records)
            .any(|(key, _)| *key == SCALED)
    }

    pub fn is_leaving(&self, resource: &Resource) -> bool {
        self.design
            .as_ref()
            .is_none_or(|design| design.layout.loses(resource))
    }

    fn walk(&self, pass: &Pass, estate: &Estate) -> Result<()> {
        let Some(design) = &self.design else {
            return pass.discard(estate.all().collect());
        };
        let twins = |rival: &Resource| {
            let ids = estate
                .all()
                .filter(|it| it.kind == rival.kind && it.part == rival.part)
                .map(Resource::id);
            Error::new("openstack/ambiguous", format!("more than one is marked as {rival}, and in use: {}", list(ids)))
                .hint("delete the one that does not belong, or take its keelbolt- tags and description away")
        };
        Error::all(estate.rivals.iter().map(twins))?;
        design.build(pass, estate)
    }

    fn foresee(&self, estate: &Estate) -> Result<Vec<Change>> {
        let pass = Pass::new(&self.cloud, &self.settings, estate, None);
        self.walk(&pass, estate).map(|()| pass.changes())
    }

    /// Returns what was done, and what there is afterwards.
    pub fn carry_out(&self, context: &Context) -> Result<(Vec<Change>, Estate)> {
        let (mut estate, mut done) = (self.estate.clone(), Vec::new());
        // A port is plugged in only while its server is built, so until then twins cannot be told apart.
        let is_pending = |server: &Resource| server.is_building() && !self.is_leaving(server);
        let settled = || loop {
            await_servers(&self.cloud, &self.settings, "to start", is_pending)?;
            let estate = Estate::survey(&self.cloud, &self.settings.cluster_name)?;
            if !estate.all().any(is_pending) {
                return Ok::<Estate, Error>(estate);
            }
        };
        if estate.all().any(is_pending) {
            estate = settled()?;
        }
        for passes_left in (0..PASSES).rev() {
            if self.foresee(&estate)?.is_empty() {
                return Ok((done, estate));
            }
            let pass = Pass::new(&self.cloud, &self.settings, &estate, Some(context));
            match self.walk(&pass, &estate) {
                Err(error) if passes_left > 0 && self.design.is_some() && is_collision(&error) => {
                    log::info!("{error}")
                }
                outcome => outcome?,
            }
            done.extend(pass.changes());
            estate = settled()?;
        }
        Error::all(
            estate
                .spare
                .iter()
                .filter(|it| it.is_stillborn())
                .map(|server| {
                    let reason = server
                        .body
                        .get("fault")
                        .get("message")
                        .as_str()
                        .unwrap_or("Nova gives no reason");
                    Error::new(
                        "openstack/server-failed",
                        format!("{server} failed to start: {:.600}", reason.trim()),
                    )
                    .hint("it is left for you to look at; the same command replaces it")
                }),
        )?;
        match self.foresee(&estate)? {
            left if left.is_empty() => Ok((done, estate)),
            left => Err(Error::new(
                "openstack/unsettled",
                format!("after {PASSES} passes it remains to {}", list(left)),
            )
            .hint("is another run changing this cluster? If not, run this one again")),
        }
    }

    /// Notes that these servers are in the Kubernetes cluster. After scaling, the cool-down starts again from now.
    pub fn sign_off(&self, built: &[String]) -> Result<()> {
        let cluster = &self.settings.cluster_name;
        let estate = Estate::survey(&self.cloud, cluster)?;
        let pass = Pass::new(&self.cloud, &self.settings, &estate, None);
        let is_built = |it: &&Resource| {
            it.kind == Kind::Server && built.contains(&format!("{cluster}-{}", it.part))
        };
        let servers: Vec<&Resource> = estate.parts.iter().filter(is_built).collect();
        super::in_parallel(&servers, |server| {
            pass.note(server, &[tag(hosts::BUILT, true)])
        })?;
        match estate.get(Kind::Group, GROUP).filter(|_| self.is_scaling()) {
            Some(group) => pass.note(group, &[tag(SCALED, now())]),
            None => Ok(()),
        }
    }
}
