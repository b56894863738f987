//! Runs the site's hooks around what happens to hosts.
//!
//! A hook before an event runs again if the event does. One after it would be lost to a run that ends
//! between the two, so the host gets a mark before the event, which stays until the hook has passed.

mod call;

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use super::helper::{self, Request};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, With, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::checks::hosts::per_host;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::settings::kinds::hooks::{Event, Hooks, Work};
use crate::modules::kubernetes::settings::{PREFIX, bad_setting};
use call::Call;

/// How far this run has come with each event, by the host's name, and by whether it only previews it.
#[derive(Default)]
pub struct Events(Mutex<HashMap<(String, Event, bool), Progress>>);

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Begun,
    /// The hooks after it have passed too.
    Ended,
}

fn problems(context: &Context, hooks: &Hooks) -> Vec<Error> {
    let mut problems = Vec::new();
    for (point, listed) in &hooks.0 {
        let errors = listed
            .iter()
            .filter_map(|hook| call::check(context, hook).err());
        problems.extend(errors.map(|error| error.within(format!("{PREFIX}hooks: {point}"))));
    }
    problems.sort_by(|first, second| first.msg.cmp(&second.msg));
    problems
}

/// Checks the targets' hooks, so that none fails on a mere name with a node out of service.
pub fn check(context: &Context, survey: &Survey) -> Result<()> {
    Error::all(per_host(survey.targets(), |host| {
        problems(context, &host.settings.hooks)
    }))
}

/// A target's hooks, as far as its data says without its facts, and the places that give them.
fn look_up(context: &Context, target: &Target) -> Result<(Hooks, String)> {
    let session = &context.session;
    let mut view = session.hiera()?.node(session.scope_without_asking(target));
    let answer = view.lookup(&format!("{PREFIX}hooks"), None)?;
    let places = answer.sources().join(", ");
    let hooks = Hooks::try_from(answer.value.unwrap_or_default().reveal().to_map());
    Ok((hooks.map_err(bad_setting)?, places))
}

/// For `keelbolt check`, which reports a value of the wrong shape by itself.
pub fn check_data(context: &Context, target: &Target) -> Result<()> {
    let (hooks, places) = look_up(context, target).unwrap_or_default();
    Error::all(problems(context, &hooks))
        .map_err(|all| all.map_each(|it| it.with_origin_among(&places)))
}

/// Whether the event is about to happen to the host, and is not a step that will find nothing to do.
fn happens(event: Event, cluster: &Desired, host: &Host) -> bool {
    let is_node = cluster.node(&host.name).is_some();
    match event {
        Event::Prepare | Event::Join => !host.joined(),
        Event::Drain | Event::Uncordon => is_node && cluster.known_nodes().len() > 1,
        Event::Remove => is_node || host.probe.has_traces_of_a_node(),
        Event::Reset => host.probe.has_traces_of_a_node(),
        Event::Upgrade | Event::Reboot | Event::Backup => true,
    }
}

/// Whether a rerun could find the event done, and so not repeat it.
fn needs_mark(event: Event, host: &Host) -> bool {
    let is_lasting = matches!(
        event,
        Event::Join | Event::Upgrade | Event::Uncordon | Event::Remove | Event::Reset
    );
    is_lasting && !host.settings.hooks.at(&event.after()).is_empty()
}

fn told(cluster: &Desired, host: &Host, event: Event) -> Map {
    let before_upgrade = host
        .probe
        .checkpoint
        .as_ref()
        .filter(|_| cluster.is_upgrade());
    let old = before_upgrade
        .map(|it| it.node)
        .or(host.probe.node_version());
    let (old, new) = match event {
        Event::Prepare | Event::Join => (None, Some(cluster.version_for(host))),
        _ if cluster.is_upgrade() => (old, Some(cluster.version_for(host))),
        _ => (old, old),
    };
    map! {
        "node" => &host.name,
        "role" => host.role.to_string(),
        "old_version" => old.map(|it| it.to_string()),
        "new_version" => new.map(|it| it.to_string()),
    }
}

fn run_point(context: &Context, host: &Host, point: &str, told: Map) -> Result<()> {
    let told = &told.with(map! { "point" => point });
    let wait_timeout = host.settings.wait_timeout;
    let mut hooks = host.settings.hooks.at(point).iter();
    hooks.try_for_each(|hook| {
        Call {
            hook,
            target: &host.target,
            told,
            wait_timeout,
        }
        .run(context)
    })
}

/// Works on the hosts at once, as far as the run's concurrency allows.
fn for_each(
    context: &Context,
    hosts: &[&Host],
    work: impl Fn(&Host) -> Result<()> + Sync,
) -> Result<()> {
    // Plans are evaluated by recursion.
    const STACK: usize = 16 << 20;
    if let [only] = hosts {
        return work(only);
    }
    let work = &work;
    for share in hosts.chunks(context.session.executor.concurrency()) {
        let outcomes: Vec<Result<()>> = std::thread::scope(|scope| {
            let start = |host| {
                std::thread::Builder::new()
                    .stack_size(STACK)
                    .spawn_scoped(scope, move || work(host))
            };
            let threads: Vec<_> = share.iter().copied().map(start).collect();
            let lost = || Error::call("a hook's thread has failed");
            threads
                .into_iter()
                .map(|it| it.map_err(|_| lost())?.join().map_err(|_| lost())?)
                .collect()
        });
        Error::all(outcomes.into_iter().filter_map(Result::err))?;
    }
    Ok(())
}

fn hosts_among<'a>(cluster: &'a Desired, targets: &[Target]) -> Vec<&'a Host> {
    let names: HashSet<&String> = targets.iter().map(|target| &target.name).collect();
    let with_hooks =
        |host: &&Host| !host.settings.hooks.0.is_empty() || !host.probe.due_hooks.is_empty();
    cluster
        .hosts
        .iter()
        .filter(with_hooks)
        .filter(|host| names.contains(&host.target.name))
        .collect()
}

impl Events {
    fn progress(&self, context: &Context, host: &Host, event: Event) -> Option<Progress> {
        self.0
            .locked()
            .get(&(host.target.name.clone(), event, context.noop))
            .copied()
    }

    fn note(&self, context: &Context, host: &Host, event: Event, progress: Progress) {
        let name = &host.target.name;
        let mut all = self.0.locked();
        // A host that is reset may be prepared, and join, once more.
        if event == Event::Reset {
            for earlier in [Event::Prepare, Event::Join] {
                all.remove(&(name.clone(), earlier, context.noop));
            }
        }
        all.insert((name.clone(), event, context.noop), progress);
    }

    pub fn before(
        &self,
        remote: &Remote,
        cluster: &Desired,
        event: Event,
        targets: &[Target],
    ) -> Result<()> {
        let context = &remote.context;
        let mut hosts = hosts_among(cluster, targets);
        hosts.retain(|host| happens(event, cluster, host));
        // A restore ends with an install, which must not begin these a second time.
        if matches!(event, Event::Prepare | Event::Join) {
            hosts.retain(|host| self.progress(context, host, event).is_none());
        }
        for_each(context, &hosts, |host| {
            run_point(context, host, &event.before(), told(cluster, host, event))?;
            if needs_mark(event, host) && !context.noop {
                let point = event.after();
                helper::ask(remote, cluster, host, Request::Mark { point })?;
            }
            self.note(context, host, event, Progress::Begun);
            Ok(())
        })?;
        run_for_the_dead(context, cluster, event, &event.before(), targets)
    }

    /// Also runs the hooks that an earlier run has left due.
    pub fn after(
        &self,
        remote: &Remote,
        cluster: &Desired,
        event: Event,
        targets: &[Target],
    ) -> Result<()> {
        let context = &remote.context;
        let is_marked = |host: &Host| host.probe.due_hooks.contains(&event.after());
        let mut hosts = hosts_among(cluster, targets);
        hosts.retain(|host| match self.progress(context, host, event) {
            Some(progress) => progress == Progress::Begun,
            None => is_marked(host),
        });
        for_each(context, &hosts, |host| {
            run_point(context, host, &event.after(), told(cluster, host, event))?;
            if (needs_mark(event, host) || is_marked(host)) && !context.noop {
                let point = event.after();
                helper::ask(remote, cluster, host, Request::Unmark { point })?;
            }
            self.note(context, host, event, Progress::Ended);
            Ok(())
        })?;
        run_for_the_dead(context, cluster, event, &event.after(), targets)
    }
}

/// A host that is removed may be dead. Its hooks then run only if they run elsewhere.
fn run_for_the_dead(
    context: &Context,
    cluster: &Desired,
    event: Event,
    point: &str,
    targets: &[Target],
) -> Result<()> {
    let dead = cluster
        .unreachable
        .iter()
        .filter(|it| event == Event::Remove && targets.contains(&it.target));
    for host in dead {
        let target = &host.target;
        let node = cluster.node_of_unreachable(target);
        let version = Value::from(node.and_then(|it| it.version).map(|it| it.to_string()));
        let told = &map! {
            "point" => point,
            "node" => node.map_or(&target.name, |it| &it.name),
            "role" => if host.is_controller { "controller" } else { "worker" },
            "old_version" => &version,
            "new_version" => &version,
        };
        for hook in look_up(context, target)?.0.at(point) {
            if hook.target.is_some() || matches!(hook.work, Work::Plan(_)) {
                Call {
                    hook,
                    target,
                    told,
                    wait_timeout: cluster.settings().wait_timeout,
                }
                .run(context)?;
            } else {
                log::warn!("{target} cannot be reached, so a hook {point} does not run there");
            }
        }
    }
    Ok(())
}

/// Runs the hooks of the controller from which a backup is taken. They are also told the `file`.
pub fn around_backup<T>(
    context: &Context,
    cluster: &Desired,
    host: &Host,
    file: Value,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    Error::all(problems(context, &host.settings.hooks))?;
    let told = told(cluster, host, Event::Backup).with(map! { "file" => file });
    run_point(context, host, &Event::Backup.before(), told.clone())?;
    let outcome = work()?;
    run_point(context, host, &Event::Backup.after(), told)?;
    Ok(outcome)
}
