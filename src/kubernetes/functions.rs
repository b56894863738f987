//! What the module's plans call, as `kubernetes::...`.

use super::host::Role;
use super::survey::{Roles, survey, together};
use super::{Kubernetes, checks, downloads, kubeconfig};
use crate::error::{Error, Result};
use crate::inventory::list;
use crate::plan::Context;
use crate::plan::functions::{Args, Function};
use crate::report::text::plural;
use crate::task::ResultSet;
use crate::value::{Map, Value, map};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "kubernetes::check(targets, [role])",
        doc: "Reads the targets' settings, probes them and their cluster's other controllers, and fails with every problem \
              that it finds. Returns `name`, `version`, `controllers` and `workers`. The module's tasks use what it learnt.",
        body: check,
    },
    Function {
        signature: "kubernetes::summary(targets, results)",
        doc: "What an array of the module's ResultSets changed, by host. It ends the run that `check` began.",
        body: summary,
    },
    Function {
        signature: "kubernetes::write_kubeconfig(targets, [options])",
        doc: "Writes credentials for the targets' cluster. It takes the parameters of the plan `kubernetes::kubeconfig`.",
        body: |context, mut args| {
            let cluster = survey(context, &args.targets(context)?, Roles::Default(Role::Controller))?;
            let failures = cluster
                .unreachable
                .iter()
                .filter(|_| cluster.api_host().is_none())
                .map(|it| (it.target.clone(), it.error.clone()));
            Error::all(together(failures.collect()))?;
            kubeconfig::write(context, &cluster, &args.options()?.into())
        },
    },
    Function {
        signature: "kubernetes::downloads(targets)",
        doc: "The `repositories`, `packages`, `files` and `images` that the targets need, and what is `unknown`.",
        body: |context, mut args| {
            let cluster = survey(context, &args.targets(context)?, Roles::Declared)?;
            Error::all([cluster.failures(), checks::basics(&cluster)].concat())?;
            downloads::list(context, &cluster)
        },
    },
];

fn check(context: &Context, mut args: Args) -> Result<Value> {
    let targets = args.targets(context)?;
    let roles = match args.value() {
        Value::Null => Roles::Declared,
        role if role.as_str() == Some("controller") => Roles::Must(Role::Controller),
        role if role.as_str() == Some("worker") => Roles::Must(Role::Worker),
        other => return Err(args.problem(format!("a role is controller or worker, not {other}"))),
    };
    if targets.is_empty() {
        return Err(args.problem("there are no targets"));
    }
    context.say(&format!("Checking {}", list(&targets)));
    let mut state = Kubernetes::state(context)?;
    let mut cluster = survey(context, &targets, roles)?;
    let mut problems = cluster.failures();
    problems.extend(state.admit(&mut cluster).err());
    let has_founder = cluster.controllers().any(|host| host.chosen) || cluster.silent_controllers().next().is_some();
    if problems.is_empty()
        && !has_founder
        && !cluster.is_remote()
        && cluster.api_host().is_none()
        && (cluster.exists() || !context.noop)
    {
        problems.push(cluster.no_api());
    }
    Error::all(problems)?;
    let of = |role: Role| cluster.chosen().filter(|host| host.role == role).map(|host| &host.target).collect::<Value>();
    let answer = map! {
        "name" => &cluster.settings().kubernetes_cluster_name, "version" => cluster.version().to_string(),
        "controllers" => of(Role::Controller), "workers" => of(Role::Worker),
    };
    state
        .checked
        .retain(|other| other.settings().kubernetes_cluster_name != cluster.settings().kubernetes_cluster_name);
    state.checked.push(cluster);
    Ok(answer.into())
}

fn summary(context: &Context, mut args: Args) -> Result<Value> {
    let (targets, sets) = (args.targets(context)?, args.list()?);
    let cluster = Kubernetes::state(context)?
        .take(&targets)
        .ok_or_else(|| args.problem("these targets have not been through kubernetes::check"))?;
    let mut changes: indexmap::IndexMap<String, Vec<Value>> =
        targets.iter().map(|target| (target.to_string(), Vec::new())).collect();
    for result in sets
        .iter()
        .filter_map(Value::downcast::<ResultSet>)
        .flat_map(|set| set.iter())
        .filter(|result| result.changed())
    {
        changes.entry(result.target.to_string()).or_default().extend_from_slice(result.value.get("changes").items());
    }
    let (name, version) = (&cluster.settings().kubernetes_cluster_name, cluster.version());
    let changed: Vec<&String> = changes.iter().filter(|(_, made)| !made.is_empty()).map(|(host, _)| host).collect();
    let count = plural(changes.values().map(Vec::len).sum(), "change");
    let outcome = match (changed.is_empty(), context.noop) {
        (true, _) => format!("nothing to change on {}", list(&targets)),
        (false, true) => format!("{count} would be made on {}", list(&changed)),
        (false, false) => format!("{count} made on {}", list(&changed)),
    };
    let answer = map! {
        "cluster" => name, "version" => version.to_string(), "endpoint" => cluster.endpoint().to_string(), "changed" => !changed.is_empty(),
        "_output" => format!("Cluster '{name}', Kubernetes {version}: {outcome}."),
        "changes" => changes.into_iter().map(|(host, made)| (host, made.into())).collect::<Map>(),
    };
    Ok(answer.into())
}
