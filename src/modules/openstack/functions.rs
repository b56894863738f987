//! What the module's plans call, as `openstack::...`.

use std::sync::Arc;
use std::time::Duration;

use super::api::Cloud;
use super::autoscale::{Policy, Verdict};
use super::layout::Goal;
use super::logins::OpenStack;
use super::provisioning::{Provisioning, require_cluster};
use super::resources::Resources;
use super::settings::Settings;
use super::{host_keys, report, tags, targets};
use crate::base::error::Result;
use crate::base::value::{Map, Object, Value, map};
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};
use crate::modules::kubernetes::role::Role;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "openstack::check(options)",
        doc: "Reads the settings, asks the cloud, and works out the changes to the servers. It \
              changes nothing, and fails with every problem that it finds. The option `amount` \
              scales the workers, `down` deletes the cluster, and `bootstrap` also checks what \
              building Kubernetes needs. It returns a map to pass to `openstack::apply`. In that \
              map, `leaving` names the servers that will be deleted, `losses` is a text to show \
              before asking the user, `makes_servers` says whether any will be created, and `noop` \
              says whether the run is a preview. `settings` holds the settings that the plans \
              need, and `cloud_init` holds the parameters for the task `openstack::cloud_init`.",
        body: check,
    },
    Function {
        signature: "openstack::apply(checked, [options])",
        doc: "Makes the changes that `openstack::check` worked out. It returns a report of the \
              changes and of the cluster's servers. It asks before it replaces a server that fails \
              to start meanwhile, unless the option `confirm` is false.",
        body: apply,
    },
    Function {
        signature: "openstack::hosts()",
        doc: "Adds the cluster's servers to this run's targets, whether or not the inventory lists \
              them. It returns the targets as `controllers` and `workers`, and also returns as \
              `fresh` those that Kubernetes has not been built on yet, and as `with_first_key` \
              those that still have the SSH host key of their user data.",
        body: hosts,
    },
    Function {
        signature: "openstack::announce_host_keys(keys)",
        doc: "Records a second trusted host key for some servers. `keys` has the public keys, by \
              the servers' names. Call `openstack::hosts` again for targets that trust both.",
        body: |context, args| record_host_keys(context, args, host_keys::announcement),
    },
    Function {
        signature: "openstack::confirm_host_keys(keys)",
        doc: "Records that only these host keys are trusted for their servers from now on.",
        body: |context, args| record_host_keys(context, args, host_keys::confirmation),
    },
    Function {
        signature: "openstack::sign_off(checked, targets)",
        doc: "Tags the targets' servers to say that Kubernetes has been built on them, so that \
              `openstack::hosts` no longer returns them as `fresh`.",
        body: sign_off,
    },
    Function {
        signature: "openstack::judge(policy, [readings])",
        doc: "Decides how many workers the cluster should have. `policy` holds the parameters of \
              the plan `openstack::scale`, and `readings` is what the plan `monitoring::top` \
              returned. It returns a report whose `amount` is the new number of workers, or null \
              if the number should stay. Without readings, it returns such a report only during \
              the cool-down, and null at any other time.",
        body: judge,
    },
];

/// A checked change, as a plan holds it under the key `work`.
struct Handle(Arc<Provisioning>);

impl Object for Handle {
    fn type_name(&self) -> &'static str {
        "Handle"
    }

    fn to_data(&self) -> Value {
        map! { "cluster" => &self.0.settings.cluster_name }.into()
    }
}

/// Takes the next argument, which must be what `openstack::check` returned.
fn take_checked(args: &mut Args) -> Result<Arc<Provisioning>> {
    args.take("what openstack::check returned", |checked| {
        let handle: &Handle = checked.get("work").downcast()?;
        Some(handle.0.clone())
    })
}

/// Reads the settings, and logs in to the cloud.
fn connect(context: &Context) -> Result<(Settings, Arc<Cloud>)> {
    let session = &context.session;
    // The executor listens for Ctrl-C only once it has been used.
    session.executor.sleep(Duration::ZERO)?;
    let module = session.extension::<OpenStack>()?;
    module.connect(session.hiera()?, &session.project.root, &Map::new())
}

fn check(context: &Context, mut args: Args) -> Result<Value> {
    let options = args.options()?;
    let options = args.known(options, &["amount", "bootstrap", "down"])?;
    let goal = if options.get("down").is_true() {
        Goal::Deleted
    } else if let Some(amount) = options.get("amount").present() {
        Goal::Scaled(amount.clone())
    } else {
        Goal::Declared
    };
    let bootstrap = options.get("bootstrap").is_true();
    let (settings, cloud) = connect(context)?;
    let provisioning = Provisioning::check(context, settings, cloud, &goal, bootstrap)?;
    let mut checked = report::checked(&provisioning, context.noop);
    let handle = Value::object(Handle(Arc::new(provisioning)));
    checked.insert("work".into(), handle);
    Ok(checked.into())
}

fn apply(context: &Context, mut args: Args) -> Result<Value> {
    let provisioning = take_checked(&mut args)?;
    let options = args.options()?;
    let options = args.known(options, &["confirm"])?;
    let confirm = options.get("confirm").is_null() || args.flag(&options, "confirm")?;
    let cluster = &provisioning.settings.cluster_name;
    let (changes, resources) = if context.noop {
        (provisioning.planned.clone(), provisioning.resources.clone())
    } else {
        provisioning.apply(context, confirm)?
    };
    // A real pass notes each change as it makes it.
    if context.noop && !changes.is_empty() {
        context.session.executor.note_change();
    }
    Ok(report::applied(cluster, &resources, &changes, context.noop).into())
}

fn hosts(context: &Context, _args: Args) -> Result<Value> {
    let (settings, cloud) = connect(context)?;
    let resources = Resources::list_for_hosts(&cloud, &settings)?;
    Ok(targets::add_to_inventory(context, &resources, &settings)?.into())
}

fn record_host_keys(
    context: &Context,
    mut args: Args,
    metadata_for: fn(String) -> Map,
) -> Result<Value> {
    let keys = args.take("a map of public keys", |keys| keys.as_map().cloned())?;
    if !context.noop {
        let (settings, cloud) = connect(context)?;
        host_keys::record(&cloud, &settings, &keys, metadata_for)?;
    }
    if !keys.is_empty() {
        context.session.executor.note_change();
    }
    Ok(Value::Null)
}

fn sign_off(context: &Context, mut args: Args) -> Result<Value> {
    let provisioning = take_checked(&mut args)?;
    let targets = args.targets(context)?;
    let names: Vec<String> = targets.iter().map(|target| target.name.clone()).collect();
    if !context.noop {
        provisioning.sign_off(&names)?;
    }
    Ok(Value::Null)
}

fn judge(context: &Context, mut args: Args) -> Result<Value> {
    let policy = Policy::read(&args.value())?;
    let readings = args.value();
    let (settings, cloud) = connect(context)?;
    let cluster = &settings.cluster_name;
    let resources = Resources::list_all(&cloud, &settings)?;
    require_cluster(&settings, &resources)?;
    let slots = resources.filled_slots(Role::Worker);
    let workers: Vec<String> = slots.iter().map(|slot| slot.name(cluster)).collect();

    // The cool-down is checked even when there are readings, since another run may have scaled the
    // cluster while they were taken.
    let seconds_left = policy.cooldown_left(resources.record(tags::SCALED), tags::now());
    if seconds_left > 0 {
        let verdict = Verdict {
            workers: workers.len(),
            reason: format!("the cool-down has {seconds_left} s to go"),
        };
        return Ok(report::judged(cluster, &resources, None, &verdict).into());
    }
    if readings.is_null() {
        return Ok(Value::Null);
    }
    let mean = policy.mean(&readings, &workers)?;
    let verdict = policy.judge(mean, workers.len());
    Ok(report::judged(cluster, &resources, mean, &verdict).into())
}
