//! A change to a cluster's servers. It is checked as a whole, and then applied until nothing is
//! left to do.

use std::sync::Arc;

use super::api::{Cloud, is_over_quota, status};
use super::build::{Design, Template};
use super::change::{Action, Change};
use super::delete::delete_all;
use super::guest::Guest;
use super::layout::{Goal, Layout};
use super::machines::Machines;
use super::parallel::in_parallel;
use super::pass::{Mode, Pass, add_tag};
use super::resources::{GROUP_PART, Kind, Resource, Resources, await_start, find_server};
use super::settings::Settings;
use super::site::Site;
use super::tags::{self, tag};
use super::{errors, lookups, obstacles, owner, quota};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;

/// A second pass repairs what the first could not know of, such as a server that failed to start.
const PASSES: usize = 2;

pub struct Provisioning {
    pub settings: Settings,
    pub cloud: Arc<Cloud>,
    /// Whether the id in `settings.owner` is new, and has yet to be written into the project.
    has_new_owner: bool,
    /// What the cluster owned when the change was checked.
    pub resources: Resources,
    /// `None` if the whole cluster is to be deleted.
    design: Option<Design>,
    /// The changes that a dry pass listed.
    pub planned: Vec<Change>,
}

/// Fails unless the cluster has a controller.
pub fn require_cluster(settings: &Settings, resources: &Resources) -> Result<()> {
    if !resources.filled_slots(Role::Controller).is_empty() {
        return Ok(());
    }
    let cluster = &settings.cluster_name;
    let why = format!("the cluster '{cluster}' has no controller in this project");
    Err(Error::new(errors::NO_CLUSTER, why).hint("run the plan openstack::up first"))
}

impl Provisioning {
    /// Works out the changes, and fails with every problem that it finds. It changes nothing.
    /// `bootstrap` says whether Kubernetes is to be built on the servers afterwards.
    pub fn check(
        context: &Context,
        mut settings: Settings,
        cloud: Arc<Cloud>,
        goal: &Goal,
        bootstrap: bool,
    ) -> Result<Provisioning> {
        let resources = Resources::list_all(&cloud, &settings)?;
        let has_new_owner = settings.owner.is_none() && !matches!(goal, Goal::Deleted);
        if has_new_owner {
            settings.owner = Some(owner::new_id());
        }
        let mut provisioning = Provisioning {
            settings,
            cloud,
            has_new_owner,
            resources,
            design: None,
            planned: Vec::new(),
        };
        provisioning.design = provisioning.design_for(context, goal, bootstrap)?;
        provisioning.planned = provisioning.dry_pass(&provisioning.resources)?;
        quota::check(
            &provisioning.cloud,
            &provisioning.settings,
            &provisioning.planned,
        )?;
        Ok(provisioning)
    }

    fn design_for(
        &self,
        context: &Context,
        goal: &Goal,
        bootstrap: bool,
    ) -> Result<Option<Design>> {
        let settings = &self.settings;
        let resources = &self.resources;
        let nfs_server = || lookups::nfs_server(context, settings, resources);
        let layout = match goal {
            Goal::Declared => Layout::declared(settings, resources, nfs_server()?),
            Goal::Scaled(amount) => {
                require_cluster(settings, resources)?;
                Layout::scaled(amount, resources, nfs_server()?)?
            }
            Goal::Deleted => return Ok(None),
        };
        let site = Site::find(&self.cloud, settings, resources);

        // Scaling in needs no template, so an image that has been withdrawn does not stop it.
        let mut slots = layout.staying.iter();
        let lacks_server = slots.any(|slot| resources.get(Kind::Server, &slot.part()).is_none());
        let template = if matches!(goal, Goal::Declared) || lacks_server {
            self.find_template(context, bootstrap).map(Some)
        } else {
            Ok(None)
        };

        let mut obstacles = Vec::new();
        if bootstrap {
            obstacles = obstacles::find(context, settings, resources, &layout, goal)?;
        }
        let mut problems = vec![site.as_ref().err(), template.as_ref().err()];
        problems.extend(obstacles.iter().map(Some));
        Error::among(problems)?;
        Ok(Some(Design {
            layout,
            site: site?,
            template: template?,
        }))
    }

    fn find_template(&self, context: &Context, bootstrap: bool) -> Result<Template> {
        let machines = Machines::find(&self.cloud, &self.settings);
        let guest = Guest::new(&self.settings, &context.session.project.root, bootstrap);
        Error::among([machines.as_ref().err(), guest.as_ref().err()])?;
        Ok(Template {
            machines: machines?,
            guest: guest?,
        })
    }

    pub fn deletes_cluster(&self) -> bool {
        self.design.is_none()
    }

    /// Whether the resource goes with its host, or with the whole cluster.
    pub fn is_leaving(&self, resource: &Resource) -> bool {
        match &self.design {
            Some(design) => design.layout.loses(resource),
            None => true,
        }
    }

    fn run_pass(&self, pass: &Pass, resources: &Resources) -> Result<()> {
        let Some(design) = &self.design else {
            return delete_all(pass, resources.all().collect());
        };
        refuse_conflicts(resources)?;
        design.build(pass, resources)
    }

    /// The changes that remain to be made to these resources.
    fn dry_pass(&self, resources: &Resources) -> Result<Vec<Change>> {
        let pass = Pass::new(&self.cloud, &self.settings, resources, Mode::Dry);
        self.run_pass(&pass, resources)?;
        Ok(pass.changes())
    }

    /// Makes the changes. Returns them, and what the cluster owns afterwards. With `confirm`, it
    /// asks before it replaces a server that fails to start meanwhile.
    pub fn apply(&self, context: &Context, confirm: bool) -> Result<(Vec<Change>, Resources)> {
        if let Some(id) = self.settings.owner.as_ref().filter(|_| self.has_new_owner) {
            owner::write(&context.session.project.root, id)?;
            context.say(&format!(
                "Wrote {}, whose id marks this project's resources. Commit it with the project.",
                owner::FILE
            ));
        }
        let mut resources = self.resources.clone();
        let mut made = Vec::new();
        if resources.all().any(|it| self.is_starting(it)) {
            resources = self.list_once_started()?;
        }
        for number in 1..=PASSES {
            let due = self.dry_pass(&resources)?;
            if due.is_empty() {
                return Ok((made, resources));
            }
            let failed = self.newly_failed_servers(&due, &resources)?;
            if confirm && !failed.is_empty() {
                self.ask_to_replace(context, &failed)?;
            }
            let pass = Pass::new(&self.cloud, &self.settings, &resources, Mode::Real(context));
            if let Err(error) = self.run_pass(&pass, &resources) {
                let can_retry = number < PASSES && !self.deletes_cluster() && is_collision(&error);
                if !can_retry {
                    return Err(error);
                }
                log::info!("{error}");
            }
            made.extend(pass.changes());
            resources = self.list_once_started()?;
        }
        refuse_failed_servers(&self.cloud, &resources)?;
        let remaining = self.dry_pass(&resources)?;
        if !remaining.is_empty() {
            let why = format!("after {PASSES} passes it remains to {}", list(remaining));
            return Err(Error::new(errors::UNSETTLED, why)
                .hint("is another run changing this cluster? If not, run this one again"));
        }
        Ok((made, resources))
    }

    /// The servers that `due` deletes, but that the user was not shown before the run. Fails unless
    /// each of them has failed to start since then.
    fn newly_failed_servers<'a>(
        &self,
        due: &[Change],
        resources: &'a Resources,
    ) -> Result<Vec<&'a Resource>> {
        let planned = lost_servers(&self.planned, &self.resources);
        let mut unplanned = lost_servers(due, resources);
        unplanned.retain(|server| planned.iter().all(|it| it.id() != server.id()));
        let mut problems = Vec::new();
        for server in unplanned.iter().filter(|it| !it.failed_to_start()) {
            let id = server.id();
            let why = format!("{server} ({id}) was not among the deletions when this run began");
            let hint = "is another run changing this cluster? If not, run this one again";
            problems.push(Error::new(errors::UNSETTLED, why).hint(hint));
        }
        Error::all(problems)?;
        Ok(unplanned)
    }

    /// Lists these servers with Nova's reasons, and fails unless the user agrees to replace them.
    fn ask_to_replace(&self, context: &Context, failed: &[&Resource]) -> Result<()> {
        let mut listing = self.heading_of_losses();
        for server in failed {
            let failure = failure_of(&self.cloud, server)?;
            listing += &format!("\n  {failure} ({})", server.id());
        }
        context.say(&listing);
        context.confirm("Delete them, and try once more?")
    }

    /// The line above a list of deletions. It says which cloud they are in.
    pub fn heading_of_losses(&self) -> String {
        let cluster = &self.settings.cluster_name;
        let location = &self.cloud.location;
        format!("The cluster '{cluster}' in {location} is to lose these:")
    }

    /// Whether the resource is a server that Nova is still building, and that is to stay.
    fn is_starting(&self, resource: &Resource) -> bool {
        resource.is_building() && !self.is_leaving(resource)
    }

    /// Lists the cluster's resources once no server is starting. Nova attaches a port while it
    /// builds the server, so until then a duplicate cannot be told from the one in use.
    fn list_once_started(&self) -> Result<Resources> {
        let is_starting = |resource: &Resource| self.is_starting(resource);
        loop {
            await_start(&self.cloud, &self.settings, is_starting)?;
            let resources = Resources::list_all(&self.cloud, &self.settings)?;
            if !resources.all().any(is_starting) {
                return Ok(resources);
            }
        }
    }

    /// Tags the servers with these names as members of the Kubernetes cluster. After a scaling, it
    /// also starts the cool-down again from now.
    pub fn sign_off(&self, names: &[String]) -> Result<()> {
        let cluster = &self.settings.cluster_name;
        let resources = Resources::list_all(&self.cloud, &self.settings)?;
        let mut servers: Vec<&Resource> = resources.current_of(Kind::Server).collect();
        servers.retain(|server| names.contains(&format!("{cluster}-{}", server.part)));
        in_parallel(&servers, |server| {
            add_tag(&self.cloud, server, tag(tags::BUILT, true))
        })?;
        if let Some(design) = &self.design
            && design.layout.is_scaling()
            && let Some(group) = resources.get(Kind::Group, GROUP_PART)
        {
            add_tag(&self.cloud, group, tag(tags::SCALED, tags::now()))?;
        }
        Ok(())
    }
}

/// The servers that these changes delete, less those whose deletion somebody has begun already.
pub fn lost_servers<'a>(changes: &[Change], resources: &'a Resources) -> Vec<&'a Resource> {
    let deletions = changes
        .iter()
        .filter(|it| it.is(Action::Delete, Kind::Server));
    let servers = deletions.filter_map(|change| resources.with_id(&change.id));
    servers
        .filter(|server| !server.is_being_deleted())
        .collect()
}

/// Fails if some part of the cluster has two resources that are both in use.
fn refuse_conflicts(resources: &Resources) -> Result<()> {
    let mut problems = Vec::new();
    for duplicate in &resources.conflicting {
        let is_alike = |it: &&Resource| it.kind == duplicate.kind && it.part == duplicate.part;
        let ids = list(resources.all().filter(is_alike).map(Resource::id));
        let why = format!("more than one is marked as {duplicate}, and in use: {ids}");
        problems.push(Error::new(errors::AMBIGUOUS, why).hint(
            "delete the one that does not belong, or take its keelbolt- tags and description away",
        ));
    }
    Error::all(problems)
}

/// Says that the server failed to start, with Nova's reason.
fn failure_of(cloud: &Cloud, server: &Resource) -> Result<String> {
    // Nova's list lacks the fault of a server that was never placed on a host.
    let details = find_server(cloud, server.id())?.unwrap_or_default();
    let message = details.get("fault").get("message").as_str();
    let reason = message.unwrap_or("Nova gives no reason").trim();
    Ok(format!("{server} failed to start: {reason:.600}"))
}

fn refuse_failed_servers(cloud: &Cloud, resources: &Resources) -> Result<()> {
    let mut problems = Vec::new();
    for server in resources.obsolete.iter().filter(|it| it.failed_to_start()) {
        let problem = Error::new(errors::SERVER_FAILED, failure_of(cloud, server)?)
            .hint("it is left for you to look at; the same command replaces it");
        problems.push(problem);
    }
    Error::all(problems)
}

/// Whether an error may only mean that a request of an interrupted run arrived late, and made the
/// same change first.
fn is_collision(error: &Error) -> bool {
    error
        .each()
        .all(|it| matches!(status(it), Some(400 | 409)) && !is_over_quota(it))
}
