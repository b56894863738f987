//! Waits for servers to start, and to go.

use std::time::{Duration, Instant};

use super::listing::{Listing, find_server, list_owned};
use super::resource::{Kind, Resource};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::openstack::api::Cloud;
use crate::modules::openstack::errors;
use crate::modules::openstack::parallel::in_parallel;
use crate::modules::openstack::settings::Settings;

pub fn await_start(
    cloud: &Cloud,
    settings: &Settings,
    is_starting: impl Fn(&Resource) -> bool,
) -> Result<()> {
    poll(cloud, settings, "to start", || {
        let mut servers = list_owned(cloud, settings, Kind::Server, Listing::Tagged)?;
        servers.retain(&is_starting);
        Ok(servers)
    })
}

/// One list shows whether any of the servers is left. Once none is, each is asked for by its id.
pub fn await_deletion(cloud: &Cloud, settings: &Settings, servers: &[&Resource]) -> Result<()> {
    poll(cloud, settings, "to be deleted", || {
        let mut listed = list_owned(cloud, settings, Kind::Server, Listing::Tagged)?;
        listed.retain(|server| servers.iter().any(|it| it.id() == server.id()));
        if !listed.is_empty() {
            return Ok(listed);
        }
        let answers = in_parallel(servers, |server| {
            let body = find_server(cloud, server.id())?;
            Ok(body.map(|body| Resource {
                body,
                ..(*server).clone()
            }))
        })?;
        let found = answers.into_iter().flatten();
        Ok(found.filter(|server| !server.is_deleted()).collect())
    })
}

/// Repeats `find_pending` until it finds no server. `goal` ends the message of a timeout.
fn poll(
    cloud: &Cloud,
    settings: &Settings,
    goal: &str,
    find_pending: impl Fn() -> Result<Vec<Resource>>,
) -> Result<()> {
    let timeout = settings.wait_timeout;
    let started = Instant::now();
    loop {
        let pending = find_pending()?;
        if pending.is_empty() {
            return Ok(());
        }
        let waited = started.elapsed();
        if waited.as_secs() >= timeout.into() {
            let names = list(pending.iter().map(|server| server.text("name")));
            let why = format!("gave up after {timeout} s waiting for {names} {goal}");
            return Err(Error::new(errors::TIMEOUT, why)
                .hint("run the same command to wait on, or raise openstack::wait_timeout"));
        }
        let pause = (waited / 8).clamp(Duration::from_millis(500), Duration::from_secs(5));
        cloud.pause(pause)?;
    }
}
