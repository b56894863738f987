//! One walk over a cluster's resources. The same code lists the changes, in a dry pass, and makes them.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::api::{Cloud, Service, status};
use super::estate::{Estate, Kind, Resource, await_servers, owned, tag};
use super::in_parallel;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::text::list;
use crate::base::value::{Map, Value, map};
use crate::engine::plan::Context;

/// How long something that is still in use is tried again: a deletion takes a moment to free what it held.
const CONFLICT_PATIENCE: Duration = Duration::from_secs(5);
/// What a resource's id is in a dry pass, before it has one.
const UNMADE: &str = "unmade";

#[derive(Clone)]
pub struct Change {
    pub action: &'static str,
    pub kind: Kind,
    pub resource: String,
    /// A server's, for the quota.
    pub flavor: Value,
}

impl Change {
    pub fn of(action: &'static str, resource: &Resource) -> Change {
        Change {
            action,
            kind: resource.kind,
            resource: resource.to_string(),
            flavor: resource.body.get("flavor").clone(),
        }
    }

    pub fn growth(&self) -> i128 {
        i128::from(self.action == "create") - i128::from(self.action == "delete")
    }

    pub fn to_data(&self) -> Value {
        map! { "resource" => &self.resource, "action" => self.action }.into()
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.action, self.resource)
    }
}

pub struct Pass<'a> {
    pub cloud: &'a Cloud,
    pub settings: &'a Settings,
    /// The run that changes are reported to. A dry pass has none.
    run: Option<&'a Context>,
    estate: Mutex<Estate>,
    changes: Mutex<Vec<Change>>,
}

impl<'a> Pass<'a> {
    pub fn new(
        cloud: &'a Cloud,
        settings: &'a Settings,
        estate: &Estate,
        run: Option<&'a Context>,
    ) -> Pass<'a> {
        Pass {
            cloud,
            settings,
            run,
            estate: Mutex::new(estate.clone()),
            changes: Mutex::default(),
        }
    }

    pub fn changes(&self) -> Vec<Change> {
        self.changes.locked().clone()
    }

    /// All at once, unless the pass is dry: its list keeps their order.
    pub fn each<T: Sync, U: Send + Sync>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        if self.run.is_some() {
            in_parallel(items, work)
        } else {
            items.iter().map(work).collect()
        }
    }

    /// Notes a change, and makes it unless the pass is dry.
    pub fn change<T>(&self, change: Change, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let done = self
            .run
            .map(|_| work().map_err(|error| error.within(format!("cannot {change}"))))
            .transpose()?;
        if let Some(context) = self.run {
            context.session.executor.note_change();
            context.say(&format!("  {change}"));
        }
        self.changes.locked().push(change);
        Ok(done)
    }

    pub fn update(&self, action: &'static str, resource: &Resource, members: Map) -> Result<()> {
        let body = map! { resource.kind.key() => members };
        self.change(Change::of(action, resource), || {
            self.cloud.put(Service::Network, &resource.path(), body)
        })
        .map(drop)
    }

    /// The two that say whose a resource is.
    pub fn marks(&self, part: &str) -> Vec<String> {
        vec![
            tag("cluster", &self.settings.cluster_name),
            tag("part", part),
        ]
    }

    /// The part's resource, which is made from `body` if there is none, with these tags beside its marks.
    pub fn ensure(
        &self,
        kind: Kind,
        part: &str,
        mut body: Map,
        more: &[String],
    ) -> Result<Resource> {
        let tags = [&self.marks(part), more].concat();
        let known = self.estate.locked().get(kind, part).cloned();
        if let Some(mut resource) = known {
            if let Some(tags) = retagged(&resource, &tags) {
                self.change(Change::of("tag", &resource), || {
                    self.put_tags(&resource, &tags)
                })?;
                resource = self.remember(resource, tags);
            }
            return Ok(resource);
        }
        let mut resource = Resource {
            kind,
            part: part.to_owned(),
            body: body.clone().into(),
        };
        let change = Change::of("create", &resource);
        body.shift_remove("flavor");
        body.extend(match kind {
            Kind::Server => map! { "tags" => tags.clone() },
            _ => map! { "description" => self.marks(part).join(" ") },
        });
        let look = || {
            let all = owned(self.cloud, &self.settings.cluster_name, kind, false)?;
            Ok(all
                .into_iter()
                .find(|it| it.part == part && !it.is_going())
                .map(|it| it.body))
        };
        let made = self.change(change, || {
            let body = self.cloud.post(
                kind.service(),
                &kind.path(),
                (kind.key(), body.into()),
                look,
            )?;
            let made = Resource {
                body,
                ..resource.clone()
            };
            if kind == Kind::Server {
                Ok(made)
            } else {
                self.put_tags(&made, &tags).map(|()| made)
            }
        })?;
        if let Value::Map(body) = &mut resource.body {
            body.insert("id".into(), UNMADE.into());
        }
        Ok(self.remember(made.unwrap_or(resource), tags))
    }

    fn remember(&self, mut resource: Resource, tags: Vec<String>) -> Resource {
        if let Value::Map(body) = &mut resource.body {
            body.insert("tags".into(), tags.into());
        }
        self.estate.locked().parts.insert(0, resource.clone());
        resource
    }

    fn put_tags(&self, resource: &Resource, tags: &[String]) -> Result<()> {
        let path = format!("{}/tags", resource.path());
        self.cloud
            .put(
                resource.kind.service(),
                &path,
                map! { "tags" => tags.to_vec() },
            )
            .map(drop)
    }

    /// Sets tags that only keep books, and so are no change to report.
    pub fn note(&self, resource: &Resource, tags: &[String]) -> Result<()> {
        retagged(resource, tags).map_or(Ok(()), |tags| self.put_tags(resource, &tags))
    }

    /// Deletes them, each kind before those that it depends on. What can go does, even if another cannot.
    pub fn discard(&self, mut doomed: Vec<&Resource>) -> Result<()> {
        doomed.sort_by_cached_key(|resource| {
            (resource.kind, resource.part.len(), resource.part.clone())
        });
        let mut problems = Vec::new();
        for alike in doomed.chunk_by(|a, b| a.kind == b.kind) {
            let deleted = self.each(alike, |it| {
                self.change(Change::of("delete", it), || self.delete(it))
            });
            if alike[0].kind != Kind::Server {
                problems.extend(deleted.err());
            } else if self.run.is_some() {
                // Its port and its address stay for as long as a server does.
                deleted?;
                await_servers(self.cloud, self.settings, "to be deleted", |left| {
                    alike.iter().any(|it| it.id() == left.id())
                })?;
            }
            self.cloud.pause(Duration::ZERO)?;
        }
        Error::all(problems)
    }

    fn delete(&self, resource: &Resource) -> Result<()> {
        let others = |path: &str, filter: &str| {
            self.cloud
                .list(Service::Network, path, &[(filter, resource.id())])
        };
        // Neutron would delete a network's subnets with it.
        if resource.kind == Kind::Network && !others("subnets", "network_id")?.is_empty() {
            let names = list(
                others("subnets", "network_id")?
                    .iter()
                    .map(|subnet| subnet.get("name")),
            );
            return Err(in_use(format!("it still has the subnets {names}")));
        }
        let deadline = Instant::now() + CONFLICT_PATIENCE;
        let conflict = loop {
            let outcome = if resource.kind == Kind::Port
                && resource.text("device_owner").contains("router")
            {
                let path = format!(
                    "routers/{}/remove_router_interface",
                    resource.text("device_id")
                );
                self.cloud
                    .put(Service::Network, &path, map! { "port_id" => resource.id() })
                    .map(drop)
            } else {
                self.cloud.delete(resource.kind.service(), &resource.path())
            };
            match outcome {
                Err(error) if status(&error) == Some(404) => return Ok(()),
                Err(error) if status(&error) == Some(409) && Instant::now() > deadline => {
                    break error;
                }
                Err(error) if status(&error) == Some(409) => {
                    self.cloud.pause(Duration::from_secs(1))?
                }
                outcome => return outcome,
            }
        };
        let mut ports = self.cloud.list(
            Service::Network,
            "ports",
            &[("project_id", &self.cloud.project)],
        )?;
        ports.retain(|port| {
            resource.kind > Kind::Port
                && port.to_json().contains(resource.id())
                && !port
                    .get("device_owner")
                    .to_string()
                    .starts_with("network:dhcp")
        });
        let named = |port: &Value| {
            format!("{} {}", port.get("name"), port.get("id"))
                .trim()
                .to_owned()
        };
        Err(if ports.is_empty() {
            conflict
        } else {
            in_use(format!(
                "it is used by the ports {}",
                list(ports.iter().map(named))
            ))
        })
    }
}

fn in_use(why: String) -> Error {
    Error::new("openstack/in-use", why)
        .hint("only what keelbolt made is deleted; remove the rest, and run this again")
}

/// The resource's tags with `wanted` among them, if that differs. Each replaces the one with its key.
fn retagged(resource: &Resource, wanted: &[String]) -> Option<Vec<String>> {
    let present = resource.body.get("tags").texts();
    let key = |tag: &str| tag.split_once('=').map(|(key, _)| key.to_owned());
    let kept = present
        .iter()
        .filter(|old| wanted.iter().all(|new| key(new) != key(old)));
    wanted
        .iter()
        .any(|tag| !present.contains(tag))
        .then(|| kept.chain(wanted).cloned().collect())
}
