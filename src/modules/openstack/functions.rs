//! What the module's plans call, as `openstack::...`.

use std::sync::Arc;

use super::OpenStack;
use super::autoscale::{self, Policy};
use super::estate::{Estate, Kind};
use super::pass::Change;
use super::work::{Goal, Work, no_cluster};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::text::plural;
use crate::base::value::{Map, Value, map};
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};
use crate::modules::kubernetes::role::Role;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "openstack::check(options)",
        doc: "Reads the settings, asks the cloud, and fails with every problem that it finds. Takes `bootstrap`, and `amount` \
              to scale or `down` to delete. Returns `work`, `leaving` (servers' names), `losses` to ask about, some `settings`, \
              `makes_servers` and `noop`.",
        body: check,
    },
    Function {
        signature: "openstack::apply(checked)",
        doc: "Makes the changes that `check` foresaw, and returns a report of them and of the servers.",
        body: apply,
    },
    Function {
        signature: "openstack::hosts()",
        doc: "Makes the cluster's servers targets. Returns `controllers`, `workers` and, of those, the `fresh` ones that \
              Kubernetes has not been built on.",
        body: |context, _| {
            let (settings, cloud) = OpenStack::open(context)?;
            Estate::glance(&cloud, &settings.cluster_name)?
                .enlist(context, &settings)
                .map(Value::Map)
        },
    },
    Function {
        signature: "openstack::sign_off(checked, targets)",
        doc: "Notes on these servers that Kubernetes has been built on them, so that they are no longer fresh.",
        body: |context, mut args| {
            let work = work(context, &mut args)?;
            let built: Vec<String> = args
                .targets(context)?
                .iter()
                .map(|it| it.name.clone())
                .collect();
            if !context.noop {
                work.sign_off(&built)?;
            }
            Ok(Value::Null)
        },
    },
    Function {
        signature: "openstack::judge(policy, [readings])",
        doc: "Holds the readings of `monitoring::top` against the parameters of `openstack::scale`, and returns a report \
              whose `amount` is null if the cluster should stay as it is. Without readings, it returns null unless the \
              cool-down is still on.",
        body: judge,
    },
];

fn work(context: &Context, args: &mut Args) -> Result<Arc<Work>> {
    let checked = context.session.extension::<OpenStack>()?.checked.locked();
    args.take("what openstack::check returned", |value| {
        checked
            .get(usize::try_from(value.get("work").as_int()?).ok()?)
            .cloned()
    })
}

fn check(context: &Context, mut args: Args) -> Result<Value> {
    let options = args.options()?;
    let options = args.known(options, &["amount", "bootstrap", "down"])?;
    let goal = match options.get("amount") {
        _ if options.get("down").is_true() => Goal::Nothing,
        Value::Null => Goal::Declared,
        amount => Goal::Scaled(amount.clone()),
    };
    let work = Work::prepare(context, &goal, options.get("bootstrap").is_true())?;
    let (settings, cluster) = (&work.settings, &work.settings.cluster_name);
    let mut leaving: Vec<String> = work
        .estate
        .hosts()
        .iter()
        .filter(|it| work.is_leaving(it.server))
        .map(|it| it.slot.name(cluster))
        .collect();
    leaving.reverse();
    let loses_server = work
        .estate
        .parts
        .iter()
        .any(|it| it.kind == Kind::Server && work.is_leaving(it));
    let doomed: Vec<&Change> = work
        .foreseen
        .iter()
        .filter(|change| change.action == "delete")
        .collect();
    let losses = (!context.noop && !doomed.is_empty() && (loses_server || work.design.is_none()))
        .then(|| {
            let lines: String = doomed
                .iter()
                .map(|change| format!("\n  {}", change.resource))
                .collect();
            format!("The cluster '{cluster}' is to lose these:{lines}")
        });
    let labels: Map = settings
        .labels
        .iter()
        .map(|(key, value)| (key.clone(), value.to_string().into()))
        .collect();
    let shown = map! {
        "wait_timeout" => u64::from(settings.wait_timeout), "helm_version" => settings.helm_version.clone(), "labels" => labels,
        "install_nfs" => settings.install_nfs, "install_tools" => settings.install_tools,
        "install_monitoring" => settings.install_monitoring,
    };
    let makes_server = work
        .foreseen
        .iter()
        .any(|change| change.kind == Kind::Server && change.action == "create");
    let mut all = context.session.extension::<OpenStack>()?.checked.locked();
    let checked = map! {
        "leaving" => leaving, "losses" => losses, "makes_servers" => makes_server, "noop" => context.noop,
        "settings" => shown,
        "work" => all.len(),
    };
    all.push(Arc::new(work));
    Ok(checked.into())
}

fn apply(context: &Context, mut args: Args) -> Result<Value> {
    let work = work(context, &mut args)?;
    let (changes, estate) = if context.noop {
        (work.foreseen.clone(), work.estate.clone())
    } else {
        work.carry_out(context)?
    };
    let mut report = report(&estate, &work.settings.cluster_name);
    let mut lines = Vec::new();
    let outcome = match (plural(changes.len(), "change"), context.noop) {
        _ if changes.is_empty() => "nothing to change in OpenStack".to_owned(),
        (count, false) => format!("{count} made in OpenStack"),
        (count, true) => {
            context.session.executor.note_change();
            lines.extend(changes.iter().map(|change| format!("would {change}")));
            format!("{count} would be made in OpenStack")
        }
    };
    lines.push(format!(
        "Cluster '{}': {outcome}.",
        work.settings.cluster_name
    ));
    if let Some(address) = estate.floating_ip().filter(|_| !context.noop) {
        let [controllers, workers] =
            [Role::Controller, Role::Worker].map(|it| plural(estate.filled(it).len(), it.word()));
        lines.push(format!(
            "It has {controllers} and {workers}, behind {address}."
        ));
    }
    report.extend(map! {
        "changed" => !changes.is_empty(), "changes" => changes.iter().map(Change::to_data).collect::<Value>(),
        "_output" => lines.join("\n"),
    });
    Ok(report.into())
}

/// With the names that the blueprint gives its outputs.
fn report(estate: &Estate, cluster: &str) -> Map {
    let hosts = estate.hosts();
    let names = |role: Role| {
        hosts
            .iter()
            .filter(|it| it.slot.role == role)
            .map(|it| it.slot.name(cluster))
            .collect::<Value>()
    };
    let master = hosts
        .iter()
        .find(|host| estate.gateway() == Some(&host.server.part));
    map! {
        "cluster" => cluster, "controllers" => names(Role::Controller), "workers" => names(Role::Worker),
        "kubernetes_master_public_ip" => estate.floating_ip(),
        "kubernetes_cluster_master_ip" => master.map(|host| host.address),
    }
}

fn judge(context: &Context, mut args: Args) -> Result<Value> {
    let (policy, readings) = (Policy::read(&args.value())?, args.value());
    let (settings, cloud) = OpenStack::open(context)?;
    let (cluster, estate) = (
        &settings.cluster_name,
        Estate::survey(&cloud, &settings.cluster_name)?,
    );
    if estate.filled(Role::Controller).is_empty() {
        return Err(no_cluster(&settings));
    }
    let workers: Vec<String> = estate
        .filled(Role::Worker)
        .iter()
        .map(|slot| slot.name(cluster))
        .collect();
    // Asked again with the readings, since another run may have scaled while they were taken.
    let (mean, (wanted, why)) =
        match policy.cooling(estate.record(autoscale::SCALED), autoscale::now()) {
            0 if readings.is_null() => return Ok(Value::Null),
            0 => policy
                .mean(&readings, &workers)
                .map(|mean| (mean, policy.judge(mean, workers.len())))?,
            left => (
                None,
                (workers.len(), format!("the cool-down has {left} s to go")),
            ),
        };
    let amount = Some(wanted).filter(|wanted| *wanted != workers.len());
    let verb = if amount.is_some() {
        "scaling to"
    } else {
        "staying at"
    };
    let mut report = report(&estate, cluster);
    report.extend(map! {
        "changed" => false, "changes" => Value::Array(Vec::new()), "amount" => amount, "mean" => mean,
        "_output" => format!("Cluster '{cluster}': {why}; {verb} {}.", plural(wanted, "worker")),
    });
    Ok(report.into())
}
