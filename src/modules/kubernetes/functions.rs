//! What plans call, as `kubernetes::...`.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::bundle::Bundle;
use super::checks::health::{Outlook, Problem};
use super::hosts::Remote;
use super::jobs::{
    JobName, Run, Runs, audit, backup, bundle, diagnose, downloads, health, kubeconfig, ports,
    surveying, verify,
};
use super::observe::ask::Query;
use super::observe::members::{Others, Roles};
use super::render::desired::{Desired, Goal};
use super::role::Role;
use super::settings::kinds::hooks::Event;
use super::{Kubernetes, checks};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::{list, plural};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::limits::Amount;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::task::ResultSet;

/// What the plans that only report ask of every host.
const REPORT: Query = Query {
    others: Others::Everyone,
    ..Query::DETAILS
};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "kubernetes::check(targets, [role])",
        doc: "Begins an install. It locks the targets' cluster, probes the targets and the \
              other controllers, and fails with every problem that it finds. It returns the \
              cluster, with its `name` and `version`, and the targets as `hosts`, `controllers` \
              and `workers`. In a new cluster, `newcomers` are the workers that can be prepared \
              while the control plane starts; `others` are the remaining targets. Give the \
              cluster to the module's tasks as their parameter `cluster`.",
        body: check,
    },
    Function {
        signature: "kubernetes::begin(job, targets, [options])",
        doc: "Begins the job `upgrade`, `maintain`, `remove`, `reset`, `renew`, `rotate_ca`, \
              `rotate_keys`, `restore`, `rollback`, `adopt` or `move`. It locks the cluster, probes \
              its hosts, and checks that the job is safe. `options` are the parameters of the \
              bundled plan of that name. It returns \
              the cluster, with its `name` and the hosts for each part of the job, as that plan \
              shows.",
        body: begin,
    },
    Function {
        signature: "kubernetes::before(event, targets, cluster)",
        doc: "Runs the [hooks](hooks.md) before an event, such as `join`, for those of the targets \
              to which it is about to happen.",
        body: |context, mut args| {
            let (event, targets, run) = event_of_job(context, &mut args)?;
            run.memory
                .events
                .before(&remote(context)?, &run.latest.get(), event, &targets)?;
            Ok(Value::Null)
        },
    },
    Function {
        signature: "kubernetes::after(event, targets, cluster)",
        doc: "Runs the hooks after that event, for the targets that `before` chose, in this run or \
              in one that did not get this far.",
        body: |context, mut args| {
            let (event, targets, run) = event_of_job(context, &mut args)?;
            run.memory
                .events
                .after(&remote(context)?, &run.latest.get(), event, &targets)?;
            Ok(Value::Null)
        },
    },
    Function {
        signature: "kubernetes::roll(cluster, options, block)",
        doc: "Calls the block with each batch of the cluster's `controllers` and `workers`: each \
              controller alone, then one worker, then the others in batches of the option `batch`. \
              Between two batches it waits for `pause` seconds, and with `ask` it asks. It returns \
              all that the block's arrays hold.",
        body: roll,
    },
    Function {
        signature: "kubernetes::require_health(targets, cluster)",
        doc: "Waits until those of the targets that are nodes are healthy, as `status` judges it, \
              and fails with each problem if they do not become so. `cluster` is what `check` or \
              `begin` returned. A preview skips it.",
        body: |context, mut args| {
            let targets = args.targets(context)?;
            let cluster = cluster_of_job(context, &mut args, &targets)?;
            health::require_at_the_end(&remote(context)?, &cluster, &targets)?;
            Ok(Value::Null)
        },
    },
    Function {
        signature: "kubernetes::verify_founding(cluster)",
        doc: "Makes the proof of `verify` on an install's targets, if the cluster has not passed \
              it since it was founded. It fails if the proof does.",
        body: |context, mut args| {
            let cluster = cluster_of_job(context, &mut args, &[])?;
            verify::founding::prove(&remote(context)?, &cluster)?;
            Ok(Value::Null)
        },
    },
    Function {
        signature: "kubernetes::summary(targets, results, [cluster])",
        doc: "Ends a job, and returns what its tasks changed on each host. `results` is an \
              array of their ResultSets. `cluster` is what `check` or `begin` returned; an \
              install is also found by its targets.",
        body: summary,
    },
    Function {
        signature: "kubernetes::status(targets)",
        doc: "Returns the `nodes` of the targets' cluster, its `etcd` members, the \
              `problems` that need attention, and `notes` on what could be better.",
        body: |context, mut args| {
            let (_, report) = status(&remote(context)?, &args.targets(context)?)?;
            Ok(report)
        },
    },
    Function {
        signature: "kubernetes::diagnose(targets, [file])",
        doc: "Writes an archive of the state, logs and configuration of every host of the \
              cluster that answers, without secrets. Returns its `file`, the `hosts` that it \
              covers, and those that are `missing`.",
        body: |context, mut args| {
            let targets = args.targets(context)?;
            let file: Option<String> = args.take("a path", |file| file.decode().ok())?;
            let destination = diagnose::destination(context, file.as_deref())?;
            let remote = &remote(context)?;
            let (cluster, report) = status(remote, &targets)?;
            diagnose::write(remote, &cluster, &report, &destination)
        },
    },
    Function {
        signature: "kubernetes::certificates(targets)",
        doc: "Returns the `certificates` on the targets, and the `problems` that need attention.",
        body: |context, mut args| {
            let survey = surveying::read_only(
                &remote(context)?,
                &args.targets(context)?,
                Roles::Declared,
                REPORT,
            )?;
            Ok(checks::certificates::report(&survey))
        },
    },
    Function {
        signature: "kubernetes::audit(targets)",
        doc: "Checks the targets against the CIS benchmark. Returns its `controls`, how many have \
              `passed`, have `failed` and are `manual`, and the `problems` of hosts that could \
              not be checked.",
        body: |context, mut args| {
            let remote = &remote(context)?;
            let targets = args.targets(context)?;
            let survey = surveying::read_only(remote, &targets, Roles::Declared, Query::DETAILS)?;
            audit::run(remote, &survey)
        },
    },
    Function {
        signature: "kubernetes::verify(targets, seconds)",
        doc: "Runs a pod on each target, tries the network from it, and removes it. Returns the \
              checks of the `nodes`, and the `problems`.",
        body: verify_nodes,
    },
    Function {
        signature: "kubernetes::backup(targets, [file], [options])",
        doc: "Fetches a verified archive of etcd's data and the cluster's keys. Returns its \
              `file`, its `size`, and whether this machine `can_open` it. The archive is \
              encrypted unless the option `plaintext` is true.",
        body: take_backup,
    },
    Function {
        signature: "kubernetes::write_kubeconfig(targets, [options])",
        doc: "Writes credentials for the targets' cluster. `options` are the parameters of the \
              plan `kubernetes::kubeconfig`.",
        body: |context, mut args| {
            let remote = &remote(context)?;
            let roles = Roles::Default(Role::Controller);
            let survey =
                surveying::read_only(remote, &args.targets(context)?, roles, Query::SETUP)?;
            kubeconfig::write(remote, survey, &args.options()?.into())
        },
    },
    Function {
        signature: "kubernetes::downloads(targets)",
        doc: "Returns the `repositories`, `packages`, `files` and `images` that the targets \
              need. `unknown` names what cannot be listed.",
        body: |context, mut args| {
            let remote = &remote(context)?;
            let survey = surveying::read_only(
                remote,
                &args.targets(context)?,
                Roles::Declared,
                Query::SETUP,
            )?;
            downloads::report(remote, survey)
        },
    },
    Function {
        signature: "kubernetes::bundle(targets, file)",
        doc: "Writes a [bundle](air-gaps.md) with the help of the targets, which are connected \
              machines. Returns its `file`, whether that has `changed`, and how many bytes were \
              `fetched`.",
        body: |context, mut args| {
            let targets = args.targets(context)?;
            if targets.is_empty() {
                return Err(args.problem("there are no targets"));
            }
            let file: String = args.take("a path", |file| file.decode().ok())?;
            bundle::make(&remote(context)?, &targets, &files::typed(file))
        },
    },
    Function {
        signature: "kubernetes::bundle_contents(file)",
        doc: "Checks a bundle. Returns its `format`, its `systems` and its `items`.",
        body: |_, mut args| {
            let file: String = args.take("a path", |file| file.decode().ok())?;
            Ok(Bundle::open(&files::typed(file))?.contents.listing())
        },
    },
];

fn runs(context: &Context) -> Result<&Runs> {
    Ok(&context.session.extension::<Kubernetes>()?.runs)
}

fn remote(context: &Context) -> Result<Remote> {
    Ok(runs(context)?.remote(context))
}

/// The cluster as the job in the next argument knows it now.
fn cluster_of_job(context: &Context, args: &mut Args, targets: &[Target]) -> Result<Arc<Desired>> {
    let cluster = runs(context)?.cluster(&args.value(), targets);
    cluster.ok_or_else(|| args.problem("these targets have not been through kubernetes::check"))
}

fn event_of_job(context: &Context, args: &mut Args) -> Result<(Event, Vec<Target>, Arc<Run>)> {
    let event = args.take("an event such as join", |name| Event::named(name.as_str()?))?;
    let targets = args.targets(context)?;
    let run = runs(context)?.job(&args.value(), &targets);
    let run =
        run.ok_or_else(|| args.problem("these targets have not been through kubernetes::check"))?;
    Ok((event, targets, run))
}

fn roll(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?;
    let cluster = args.value();
    let options = args.value();
    let size = options
        .get("batch")
        .to_string()
        .parse::<Amount>()
        .map_err(|why| args.problem(why))?;
    let pause = Duration::from_secs(options.get("pause").decode().unwrap_or(0));

    let workers = cluster.get("workers").items();
    let mut batches: Vec<&[Value]> = cluster.get("controllers").items().chunks(1).collect();
    if let Some((first, others)) = workers.split_first() {
        batches.push(std::slice::from_ref(first));
        batches.extend(others.chunks(size.of(workers.len()).max(1)));
    }
    let mut results = Vec::new();
    for (position, batch) in batches.iter().enumerate() {
        let batch = Value::from_iter(*batch);
        if position > 0 && !context.noop {
            let names = list(context.session.inventory.select(&batch)?);
            if !pause.is_zero() {
                context.say(&format!("Pausing for {} s before {names}", pause.as_secs()));
                context.session.executor.sleep(pause)?;
            }
            if options.get("ask").is_true() {
                context.confirm(&format!("Go on with {names}?"))?;
            }
        }
        results.extend_from_slice(block.call(context, vec![batch])?.items());
    }
    Ok(results.into())
}

/// The cluster, and the report on its health.
fn status(remote: &Remote, targets: &[Target]) -> Result<(Desired, Value)> {
    let survey = surveying::read_only(remote, targets, Roles::Declared, Query::HEALTH)?;
    let cluster = Desired::new(survey, Goal::Converge);
    let blocked =
        ports::blocked_between_nodes(remote, &cluster, |_| true).unwrap_or_else(|error| {
            let text = format!("the ports between the nodes were not checked: {error}");
            vec![Problem::new(Outlook::Broken, text)]
        });
    let report = checks::status::report(&cluster, &blocked);
    Ok((cluster, report))
}

fn check(context: &Context, mut args: Args) -> Result<Value> {
    let targets = args.targets(context)?;
    let role = args.value();
    let roles = match role.as_str() {
        Some("controller") => Roles::Must(Role::Controller),
        Some("worker") => Roles::Must(Role::Worker),
        None if role.is_null() => Roles::Declared,
        _ => return Err(args.problem(format!("a role is controller or worker, not {role}"))),
    };
    if targets.is_empty() {
        return Err(args.problem("there are no targets"));
    }
    runs(context)?.check(context, &targets, roles)
}

fn begin(context: &Context, mut args: Args) -> Result<Value> {
    let job: JobName = args.take("the name of a plan", |name| name.decode().ok())?;
    let targets = args.targets(context)?;
    let options = args.options()?.into();
    if targets.is_empty() {
        return Err(Error::call("there are no targets"));
    }
    runs(context)?.begin(context, job, &targets, &options)
}

fn verify_nodes(context: &Context, mut args: Args) -> Result<Value> {
    let targets = args.targets(context)?;
    let in_range = |value: &Value| {
        value
            .decode()
            .ok()
            .filter(|seconds| (1..=3600).contains(seconds))
    };
    let seconds: u64 = args.take("a timeout of 1 to 3600 seconds", in_range)?;
    let remote = &remote(context)?;
    verify::run(
        remote,
        &surveying::read_only(remote, &targets, Roles::Declared, REPORT)?,
        seconds,
    )
}

fn take_backup(context: &Context, mut args: Args) -> Result<Value> {
    let targets = args.targets(context)?;
    let file: Option<String> = args.maybe(|file| file.decode().ok()).flatten();
    let options = args.options()?;
    let plaintext = args.flag(&args.known(options, &["plaintext"])?, "plaintext")?;
    let remote = &remote(context)?;
    let survey = surveying::read_only(remote, &targets, Roles::Declared, backup::QUERY)?;
    backup::take(remote, survey, file.as_deref(), plaintext)
}

fn summary(context: &Context, mut args: Args) -> Result<Value> {
    let targets = args.targets(context)?;
    let sets = args.list()?;
    let cluster = runs(context)?
        .end(&args.value(), &targets)
        .ok_or_else(|| args.problem("these targets have not been through kubernetes::check"))?;

    let mut changes: IndexMap<String, Vec<Value>> = IndexMap::new();
    for target in &targets {
        changes.insert(target.to_string(), Vec::new());
    }
    for set in sets.iter().filter_map(Value::downcast::<ResultSet>) {
        for result in set.iter().filter(|result| result.changed()) {
            let of_host = changes.entry(result.target.to_string()).or_default();
            of_host.extend_from_slice(result.value.get("changes").items());
        }
    }
    let changed: Vec<&String> = changes
        .iter()
        .filter(|(_, made)| !made.is_empty())
        .map(|(host, _)| host)
        .collect();
    let count = plural(changes.values().map(Vec::len).sum(), "change");
    let outcome = if changed.is_empty() {
        format!("nothing to change on {}", list(&targets))
    } else if context.noop {
        format!("{count} would be made on {}", list(&changed))
    } else {
        format!("{count} made on {}", list(&changed))
    };
    let name = cluster.name();
    let version = cluster.version();
    Ok(Value::Map(map! {
        "cluster" => name,
        "version" => version.to_string(),
        "endpoint" => cluster.endpoint().to_string(),
        "changed" => !changed.is_empty(),
        "_output" => format!("Cluster '{name}', Kubernetes {version}: {outcome}."),
        "changes" => changes.into_iter().map(|(host, made)| (host, made.into())).collect::<Map>(),
    }))
}
