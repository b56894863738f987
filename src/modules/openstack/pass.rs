//! One walk over a cluster's resources. The same code lists the changes, in a dry pass, and makes
//! them, in a real one.

use std::sync::Mutex;

use super::api::{Cloud, Service};
use super::change::{Action, Change};
use super::parallel::in_parallel;
use super::resources::{Kind, Listing, Resource, Resources, list_owned};
use super::settings::Settings;
use super::tags::{self, tag};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, map};
use crate::engine::plan::Context;

/// The id that a dry pass gives a resource which does not exist yet.
const PLACEHOLDER_ID: &str = "unmade";

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// Changes are only listed.
    Dry,
    /// Changes are made, and reported to this run.
    Real(&'a Context),
}

pub struct Pass<'a> {
    pub cloud: &'a Cloud,
    pub settings: &'a Settings,
    mode: Mode<'a>,
    /// What the pass started with, and what it has created or tagged since.
    resources: Mutex<Resources>,
    changes: Mutex<Vec<Change>>,
}

impl<'a> Pass<'a> {
    pub fn new(
        cloud: &'a Cloud,
        settings: &'a Settings,
        resources: &Resources,
        mode: Mode<'a>,
    ) -> Pass<'a> {
        Pass {
            cloud,
            settings,
            mode,
            resources: Mutex::new(resources.clone()),
            changes: Mutex::default(),
        }
    }

    pub fn is_dry(&self) -> bool {
        matches!(self.mode, Mode::Dry)
    }

    pub fn changes(&self) -> Vec<Change> {
        self.changes.locked().clone()
    }

    /// Does the work for all the items at once. A dry pass takes them one by one, so that its list
    /// of changes keeps their order.
    pub fn each<T: Sync, U: Send + Sync>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        if self.is_dry() {
            items.iter().map(work).collect()
        } else {
            in_parallel(items, work)
        }
    }

    /// Lists a change. A real pass first makes it, and returns what `make` gave.
    pub fn change<T>(&self, change: Change, make: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let mut made = None;
        if let Mode::Real(context) = self.mode {
            made = Some(make().map_err(|error| error.within(format!("cannot {change}")))?);
            context.session.executor.note_change();
            context.say(&format!("  {change}"));
        }
        self.changes.locked().push(change);
        Ok(made)
    }

    /// Sets some members of one of Neutron's resources.
    pub fn update(&self, action: Action, resource: &Resource, members: Map) -> Result<()> {
        let body = map! { resource.kind.key() => members };
        self.change(Change::of(action, resource), || {
            self.cloud.put(Service::Network, &resource.path(), body)
        })?;
        Ok(())
    }

    /// Returns a part's resource, and first creates it from `body` if there is none. The resource
    /// gets the tags that say whose it is, and the `extra_tags`.
    pub fn ensure(
        &self,
        kind: Kind,
        part: &str,
        body: Map,
        extra_tags: &[String],
    ) -> Result<Resource> {
        let wanted_tags = [&self.owner_tags(part), extra_tags].concat();
        let existing = self.resources.locked().get(kind, part).cloned();
        let Some(resource) = existing else {
            let created = self.create(kind, part, body, &wanted_tags)?;
            return Ok(self.remember(created, wanted_tags));
        };
        let Some(new_tags) = tags::merged(&resource.body, &wanted_tags) else {
            return Ok(resource);
        };
        self.change(Change::of(Action::Tag, &resource), || {
            put_tags(self.cloud, &resource, &new_tags)
        })?;
        Ok(self.remember(resource, new_tags))
    }

    fn owner_tags(&self, part: &str) -> Vec<String> {
        let mut owner_tags = vec![
            tag(tags::CLUSTER, &self.settings.cluster_name),
            tag(tags::PART, part),
        ];
        owner_tags.extend(self.settings.owner.iter().map(|id| tag(tags::OWNER, id)));
        owner_tags
    }

    /// Creates a resource. A dry pass returns what was asked for, with a placeholder for its id.
    fn create(&self, kind: Kind, part: &str, mut body: Map, tags: &[String]) -> Result<Resource> {
        let mut planned = Resource {
            kind,
            part: part.to_owned(),
            body: body.clone().into(),
        };
        planned.set("id", PLACEHOLDER_ID);
        // A server's whole flavor is in the body only for the quota. Nova takes `flavorRef`.
        body.shift_remove("flavor");
        if kind == Kind::Server {
            body.insert("tags".into(), tags.to_vec().into());
        } else {
            body.insert("description".into(), self.owner_tags(part).join(" ").into());
        }
        let created = self.change(Change::of(Action::Create, &planned), || {
            let find = || self.find_created(kind, part);
            let path = kind.path();
            let created = Resource {
                kind,
                part: part.to_owned(),
                body: self
                    .cloud
                    .post(kind.service(), &path, kind.key(), body, find)?,
            };
            if kind != Kind::Server {
                put_tags(self.cloud, &created, tags)?;
            }
            Ok(created)
        })?;
        Ok(created.unwrap_or(planned))
    }

    /// The body of a part's resource, if a request that seemed to fail has created it after all.
    fn find_created(&self, kind: Kind, part: &str) -> Result<Option<Value>> {
        for resource in list_owned(self.cloud, self.settings, kind, Listing::Whole)? {
            if resource.part == part && !resource.is_being_deleted() {
                return Ok(Some(resource.body));
            }
        }
        Ok(None)
    }

    /// Makes the resource, with these tags, the current one of its part for the rest of the pass.
    fn remember(&self, mut resource: Resource, tags: Vec<String>) -> Resource {
        resource.set("tags", tags);
        self.resources.locked().current.insert(0, resource.clone());
        resource
    }
}

/// Gives a resource a tag that only keeps a record, and so is not reported as a change.
pub fn add_tag(cloud: &Cloud, resource: &Resource, tag: String) -> Result<()> {
    match tags::merged(&resource.body, &[tag]) {
        Some(tags) => put_tags(cloud, resource, &tags),
        None => Ok(()),
    }
}

fn put_tags(cloud: &Cloud, resource: &Resource, tags: &[String]) -> Result<()> {
    let path = format!("{}/tags", resource.path());
    let body = map! { "tags" => tags.to_vec() };
    cloud.put(resource.kind.service(), &path, body)?;
    Ok(())
}
