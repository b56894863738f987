//! What a run keeps between its steps: the clusters that it has checked, what it has made, and their lock.

use std::collections::HashMap;

use super::cluster::{Cluster, Purpose};
use super::credentials::{Credentials, keys};
use super::host::Host;
use super::lease::Lease;
use super::role::Role;
use super::steps::runtime::existing;
use super::steps::{Guard, Step};
use super::survey::Roles;
use super::{checks, downloads, foreign, survey};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, TaskCall};

#[derive(Default)]
pub struct State {
    /// The clusters that a running plan has checked.
    pub checked: Vec<Cluster>,
    /// What this run has made for each cluster, so that every host gets the same.
    pub made: HashMap<String, Credentials>,
    /// Held from the first survey that leads to a change, until the run ends.
    pub lease: Option<Lease>,
}

impl State {
    /// Surveys for a change, and so under the cluster's lock.
    pub fn survey(
        &mut self,
        purpose: Purpose,
        context: &Context,
        targets: &[Target],
        roles: Roles,
    ) -> Result<Cluster> {
        let mut cluster = self.lock_and_ask(purpose, context, targets, roles)?;
        keys::fetch_if_needed(context, &mut cluster)?;
        Ok(cluster)
    }

    fn lock_and_ask(
        &mut self,
        purpose: Purpose,
        context: &Context,
        targets: &[Target],
        roles: Roles,
    ) -> Result<Cluster> {
        if !context.noop && self.lease.is_none() {
            self.lease = Some(Lease::start(context)?);
        }
        let cluster = survey::survey_for(
            purpose,
            context,
            targets,
            roles,
            self.lease.as_ref().filter(|_| !context.noop),
        )?;
        let busy: Vec<&Target> = cluster
            .hosts
            .iter()
            .filter(|it| it.probe.has("busy"))
            .map(|it| &it.target)
            .collect();
        if !busy.is_empty() {
            let problem = format!(
                "gave up waiting for a task that an earlier run left running on {}",
                list(busy)
            );
            return Err(Error::new("kubernetes/locked", problem)
                .hint("each task ends by itself; try again later"));
        }
        Ok(cluster)
    }

    /// The module's tasks use it, until `summary` ends the run.
    pub fn keep(&mut self, cluster: Cluster) {
        let name = &cluster.settings().kubernetes_cluster_name;
        self.checked
            .retain(|other| other.settings().kubernetes_cluster_name != *name);
        self.checked.push(cluster);
    }

    /// Runs every check, and settles the cluster's certificates.
    pub fn admit(&mut self, cluster: &mut Cluster) -> Result<()> {
        let problems = [checks::all(cluster), software_problems(cluster)].concat();
        if cluster.is_foreign() {
            return Error::all(problems);
        }
        let name = cluster.settings().kubernetes_cluster_name.to_string();
        let credentials = Credentials::gather(cluster, self.made.get(&name));
        Error::all(
            problems
                .into_iter()
                .chain(credentials.as_ref().err().cloned()),
        )?;
        cluster.credentials = credentials.ok();
        if let Some(credentials) = &cluster.credentials {
            self.made.insert(name, credentials.at_hand(cluster));
        }
        Ok(())
    }

    /// A cluster that a preview checked holds stand-ins for its keys, which a real step must never write.
    pub fn forget_previews(&mut self) {
        self.checked.retain(|cluster| {
            !cluster
                .controllers()
                .any(|host| host.probe.has_stand_in_keys())
        });
    }

    pub fn take(&mut self, targets: &[Target]) -> Option<Cluster> {
        let covers = |cluster: &Cluster| {
            let is_part = |target: &Target| {
                cluster
                    .host(target)
                    .is_some_and(|host| host.chosen || cluster.purpose != Purpose::Install)
                    || cluster
                        .leavers
                        .iter()
                        .any(|leaver| leaver.target == *target)
            };
            targets.iter().all(is_part)
        };
        self.checked
            .iter()
            .position(covers)
            .map(|at| self.checked.remove(at))
    }

    /// For a task that is run by itself.
    pub fn survey_for(&mut self, call: &TaskCall, step: &Step) -> Result<Cluster> {
        let role = if step.for_controllers {
            Role::Controller
        } else {
            Role::Worker
        };
        let mut context = call.context.clone();
        context.noop |= call.noop;
        let mut cluster = self.lock_and_ask(
            Purpose::Install,
            &context,
            call.targets,
            Roles::Default(role),
        )?;
        Error::all(
            foreign::refusal(&cluster, "set up its nodes")
                .filter(|_| cluster.chosen().any(Host::is_foreign)),
        )?;
        match step.guard {
            Guard::Plan => {}
            Guard::Host => Error::all(checks::basics(&cluster))?,
            Guard::Versions => Error::all(
                [
                    checks::basics(&cluster),
                    checks::versions(&cluster),
                    software_problems(&cluster),
                ]
                .concat(),
            )?,
            Guard::Cluster => {
                keys::fetch_if_needed(&context, &mut cluster)?;
                // Without every controller's answer, nothing may be founded.
                let decisive = if cluster.api_host().is_none()
                    && cluster.silent_controllers().next().is_some()
                {
                    cluster.failures()
                } else {
                    Vec::new()
                };
                Error::all(decisive.into_iter().chain(self.admit(&mut cluster).err()))?;
            }
        }
        Ok(cluster)
    }
}

/// What must stop a run before it installs or sets up any program.
fn software_problems(cluster: &Cluster) -> Vec<Error> {
    [existing::refusals(cluster), downloads::unchecked(cluster)].concat()
}
