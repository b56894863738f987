//! What is done to a cluster after it is built. Each job has a `begin` that checks it, and steps that do it.

pub mod archive;
pub mod backup;
pub mod certificates;
mod controller_kubectl;
mod data;
mod drain;
pub mod quorum;
pub mod remove;
mod renew;
pub mod restore;
pub mod rotate;
pub mod silent_leavers;
pub mod snapshot;
pub mod status;
pub mod upgrade;

use super::cluster::{Cluster, Purpose};
use super::host::Host;
use super::role::Role;
use super::steps::{Guard, Runner, Step};
use super::survey::Roles;
use super::{Kubernetes, checks, kubetool};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;

const fn step(task: &'static str, run: fn(&mut Runner) -> Result<Vec<TargetResult>>) -> Step {
    Step {
        task,
        guard: Guard::Plan,
        for_controllers: false,
        run,
    }
}

pub const STEPS: &[Step] = &[
    step("drain", drain::drain),
    step("uncordon", drain::uncordon),
    step("defragment", quorum::defragment),
    step("upgrade_node", upgrade::run),
    step("expel", remove::expel),
    step("reset_node", remove::reset),
    step("renew_node", renew::run),
    step("rotate_node", rotate::run),
    step("restore_node", restore::run),
];

/// Takes the lock, asks the hosts and checks the job. `options` are its plan's parameters.
pub fn begin(
    context: &Context,
    job: Purpose,
    targets: &[Target],
    options: &Value,
) -> Result<Value> {
    if targets.is_empty() {
        return Err(Error::call("there are no targets"));
    }
    let backup = options
        .get("file")
        .as_str()
        .filter(|_| job == Purpose::Restore);
    let backup = backup
        .map(|file| archive::Backup::open(&backup::path(file), &kubetool::keys(&context.session)?))
        .transpose()?;
    context.say(&format!("Checking {}", list(targets)));
    // A host that has already left the inventory has no role.
    let roles = if job == Purpose::Remove {
        Roles::Default(Role::Worker)
    } else {
        Roles::Declared
    };
    let mut state = context.session.extension::<Kubernetes>()?.state(None);
    let mut cluster = state.survey(job, context, targets, roles)?;
    cluster.backup = backup.map(std::sync::Arc::new);
    let own = match job {
        Purpose::Upgrade => upgrade::begin(context, &mut state, &mut cluster, options)?,
        Purpose::Remove => remove::begin_removal(context, &mut state, &mut cluster, options)?,
        Purpose::Reset => remove::begin_reset(&cluster)?,
        Purpose::Renew => renew::begin(&cluster)?,
        Purpose::RotateCa => rotate::begin(context, &mut cluster)?,
        Purpose::Restore => restore::begin(context, &mut state, &mut cluster, options)?,
        Purpose::Maintain | Purpose::Install | Purpose::Report | Purpose::Backup => {
            Error::all([running(&cluster), not_nodes(&cluster)].concat())?;
            let has_work = !options.get("command").is_null() || !options.get("task").is_null();
            let drains = has_work || options.get("reboot").is_true();
            let drained: Vec<&Host> = if drains {
                cluster.chosen().collect()
            } else {
                Vec::new()
            };
            drain::ask_first(context, &cluster, &drained, options)?;
            Map::new()
        }
    };
    let mut answer = map! { "name" => &cluster.settings().kubernetes_cluster_name, "hosts" => self::targets(cluster.chosen()) };
    answer.extend(by_role(cluster.chosen()));
    answer.extend(own);
    state.keep(cluster);
    Ok(answer.into())
}

fn targets<'a>(hosts: impl Iterator<Item = &'a Host>) -> Value {
    hosts.map(|host| &host.target).collect()
}

fn by_role<'a>(hosts: impl Iterator<Item = &'a Host>) -> Map {
    let (controllers, workers): (Vec<&Host>, Vec<&Host>) =
        hosts.partition(|host| host.is_controller());
    map! { "controllers" => targets(controllers.into_iter()), "workers" => targets(workers.into_iter()) }
}

/// Why the targets cannot be worked on.
fn unfit(cluster: &Cluster) -> Vec<Error> {
    [
        cluster.failures(),
        checks::basics(cluster),
        checks::unfinished(cluster),
        checks::strangers(cluster),
    ]
    .concat()
}

/// The same, for a job that needs the API.
fn running(cluster: &Cluster) -> Vec<Error> {
    unfit(cluster)
        .into_iter()
        .chain(cluster.api_host().is_none().then(|| cluster.no_api()))
        .collect()
}

fn not_nodes(cluster: &Cluster) -> Vec<Error> {
    let names = list(
        cluster
            .chosen()
            .filter(|host| !host.probe.joined())
            .map(|host| &host.target),
    );
    let problem = Error::new(
        super::CONTRADICTION,
        format!("{names}: not a node of the cluster"),
    );
    let hint = "leave it out of the targets, or run the plan kubernetes::cluster on it";
    Vec::from_iter((!names.is_empty()).then(|| problem.hint(hint)))
}

/// A job that must reach every controller cannot begin without one.
fn silent_controllers(cluster: &Cluster) -> Vec<Error> {
    let problem = |silent: &super::cluster::Unreachable| {
        let subject = format!(
            "the controller {} is needed, but cannot be asked",
            silent.target
        );
        silent
            .error
            .clone()
            .within(subject)
            .hint("bring it back; or run kubernetes::remove, and take it out of the inventory")
    };
    cluster
        .silent_controllers()
        .filter(|silent| !silent.chosen)
        .map(problem)
        .collect()
}

/// A report's `problems`, below its table.
pub fn attention(problems: &[String]) -> String {
    match problems {
        [] => "\nNothing needs attention.".into(),
        _ => format!(
            "\nNeeds attention:\n{}",
            String::from_iter(problems.iter().map(|it| format!("  {it}\n")))
        ),
    }
}
