//! What the module's plans call, as `kubernetes::...`.

use super::cluster::Purpose;
use super::lease::Lease;
use super::role::Role;
use super::survey::{Roles, survey, survey_for};
use super::{Kubernetes, checks, downloads, kubeconfig, lifecycle, verify};
use crate::base::error::{Error, Result};
use crate::base::text::{list, plural};
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::task::ResultSet;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "kubernetes::check(targets, [role])",
        doc: "Reads the targets' settings, probes them and their cluster's other controllers, and fails with every problem \
              that it finds. Returns `name`, `version`, `controllers` and `workers`; and the same hosts as \
              `newcomers`, the workers that can be prepared while their cluster is founded, and `others`. The module's \
              tasks use what it learnt.",
        body: check,
    },
    Function {
        signature: "kubernetes::begin(job, targets, [options])",
        doc: "What `check` is to an install, for the plans `upgrade`, `maintain`, `remove`, `reset`, `renew`, `rotate_ca` and \
              `restore`. It takes the plan's name and parameters, and returns the hosts that each part of the job is for.",
        body: |context, mut args| {
            let is_change = |job: &Purpose| {
                !matches!(job, Purpose::Install | Purpose::Report | Purpose::Backup)
            };
            let job = args.take("the name of a plan", |name| {
                name.decode().ok().filter(is_change)
            })?;
            lifecycle::begin(
                context,
                job,
                &args.targets(context)?,
                &args.options()?.into(),
            )
        },
    },
    Function {
        signature: "kubernetes::status(targets)",
        doc: "The `nodes` of the targets' cluster, its `etcd` members, and the `problems` that need attention.",
        body: |context, mut args| {
            let cluster = survey_for(
                Purpose::Report,
                context,
                &args.targets(context)?,
                Roles::Declared,
                None,
            )?;
            Ok(lifecycle::status::report(&cluster))
        },
    },
    Function {
        signature: "kubernetes::certificates(targets)",
        doc: "The `certificates` on the targets, and the `problems` that need attention.",
        body: |context, mut args| {
            let cluster = survey_for(
                Purpose::Report,
                context,
                &args.targets(context)?,
                Roles::Declared,
                None,
            )?;
            Ok(lifecycle::certificates::report(&cluster))
        },
    },
    Function {
        signature: "kubernetes::verify(targets, seconds)",
        doc: "Runs a pod on each target, and removes it. Returns the checks of the `nodes`, and the `problems`.",
        body: |context, mut args| {
            let targets = args.targets(context)?;
            let in_range = |value: &Value| {
                u64::try_from(value.as_int()?)
                    .ok()
                    .filter(|it| (1..=3600).contains(it))
            };
            let seconds = args.take("a timeout of 1 to 3600 seconds", in_range)?;
            verify::run(
                context,
                &survey_for(Purpose::Report, context, &targets, Roles::Declared, None)?,
                seconds,
            )
        },
    },
    Function {
        signature: "kubernetes::backup(targets, [file], [options])",
        doc: "Fetches a verified archive of etcd's data and the cluster's keys, and returns its `file`, its `size`, and \
              whether this machine `can_open` it. It is encrypted unless the option `plaintext` is true.",
        body: |context, mut args| {
            let targets = args.targets(context)?;
            let file = args
                .maybe(|file| (file.is_null() || file.as_str().is_some()).then(|| file.clone()));
            let options = args.options()?;
            let plaintext = args.flag(&args.known(options, &["plaintext"])?, "plaintext")?;
            let cluster = survey_for(Purpose::Backup, context, &targets, Roles::Declared, None)?;
            lifecycle::backup::take(
                context,
                &cluster,
                file.unwrap_or_default().as_str(),
                plaintext,
            )
        },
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
            let cluster = survey(
                context,
                &args.targets(context)?,
                Roles::Default(Role::Controller),
            )?;
            Error::all(
                cluster
                    .failures()
                    .into_iter()
                    .filter(|_| cluster.api_host().is_none()),
            )?;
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
    let module = context.session.extension::<Kubernetes>()?;
    let mut state = module.state(None);
    let mut cluster = state.survey(Purpose::Install, context, &targets, roles)?;
    let mut problems = cluster.failures();
    problems.extend(state.admit(&mut cluster).err());
    let has_founder = cluster.controllers().any(|host| host.chosen)
        || cluster.silent_controllers().next().is_some();
    if problems.is_empty()
        && !has_founder
        && !cluster.is_remote()
        && cluster.api_host().is_none()
        && (cluster.exists() || !context.noop)
    {
        problems.push(cluster.no_api());
    }
    Error::all(problems)?;
    let spared: Vec<_> = cluster
        .chosen()
        .filter(|host| host.is_foreign() && cluster.is_foreign())
        .map(|it| &it.target)
        .collect();
    if !spared.is_empty() {
        log::warn!(
            "keelbolt did not set up {}, and changes nothing there",
            list(spared)
        );
    }
    let of = |role: Role| {
        cluster
            .chosen()
            .filter(|host| host.role == role)
            .map(|host| &host.target)
            .collect::<Value>()
    };
    let claim = state
        .lease
        .as_ref()
        .filter(|_| !context.noop)
        .map(Lease::claim);
    let aside = claim
        .map(|claim| module.newcomers.set_aside(&cluster, claim))
        .unwrap_or_default();
    let (newcomers, others): (Vec<&Target>, Vec<&Target>) = cluster
        .chosen()
        .map(|host| &host.target)
        .partition(|target| aside.contains(&target.name));
    let answer = map! {
        "newcomers" => newcomers, "others" => others,
        "name" => &cluster.settings().kubernetes_cluster_name, "version" => cluster.version().to_string(),
        "controllers" => of(Role::Controller), "workers" => of(Role::Worker),
    };
    state.keep(cluster);
    Ok(answer.into())
}

fn summary(context: &Context, mut args: Args) -> Result<Value> {
    let (targets, sets) = (args.targets(context)?, args.list()?);
    let cluster = context
        .session
        .extension::<Kubernetes>()?
        .state(None)
        .take(&targets)
        .ok_or_else(|| args.problem("these targets have not been through kubernetes::check"))?;
    let mut changes: indexmap::IndexMap<String, Vec<Value>> = targets
        .iter()
        .map(|target| (target.to_string(), Vec::new()))
        .collect();
    for result in sets
        .iter()
        .filter_map(Value::downcast::<ResultSet>)
        .flat_map(|set| set.iter())
        .filter(|result| result.changed())
    {
        changes
            .entry(result.target.to_string())
            .or_default()
            .extend_from_slice(result.value.get("changes").items());
    }
    let (name, version) = (
        &cluster.settings().kubernetes_cluster_name,
        cluster.version(),
    );
    let changed: Vec<&String> = changes
        .iter()
        .filter(|(_, made)| !made.is_empty())
        .map(|(host, _)| host)
        .collect();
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
