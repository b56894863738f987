//! Changes a running workload's number of replicas.

use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::support::settings::size::Size;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::{Call, Cluster, messages, pods_of};
use crate::modules::workloads::object::Id;
use crate::modules::workloads::site::ChangeLog;
use crate::modules::workloads::{object, wait};

/// The seconds that surplus pods get to end: a pod's default grace period, and a little more.
const GRACE_SECONDS: u64 = 35;
/// How often a scale is tried while others change the object first.
const MAX_ATTEMPTS: usize = 30;

/// Scales an object as one reported step, and returns the plan's value.
///
/// `declared` is the number of replicas that the data of `module` gives the object.
pub fn resize(
    cluster: &Cluster,
    live: &Json,
    amount: Size,
    declared: Option<i64>,
    module: &str,
    timeout: Option<u64>,
) -> Result<Value> {
    let Cluster { context, site, .. } = cluster;
    let id = Id::of(live);
    let (from, to) = site.step(context, &format!("scale {id}"), |log| {
        let counts = scale(cluster, live, amount, log)?;
        if let Some(seconds) = timeout {
            wait_until_scaled(cluster, live, seconds)?;
        }
        Ok(counts)
    })?;

    let verb = if context.noop { "would have" } else { "has" };
    let mut notes = vec![format!("{id} {verb} {to} replicas.")];
    if let Some(count) = declared
        && count != to
    {
        notes.push(format!(
            "The data says {count}, and wins at the next {module}::deploy: change its replicas \
             to keep this."
        ));
    }
    let mut summary = site.summary(context, &notes);
    summary.insert("previous".into(), from.into());
    summary.insert("replicas".into(), to.into());
    Ok(summary.into())
}

/// Scales an object, and returns its numbers of replicas before and after.
///
/// The server refuses a number that was worked out from a stale one, and the scale then starts
/// again.
pub fn scale(
    cluster: &Cluster,
    object: &Json,
    amount: Size,
    log: &mut ChangeLog,
) -> Result<(i64, i64)> {
    let id = Id::of(object);
    let mut why = String::new();
    for _ in 0..MAX_ATTEMPTS {
        let Some(from) = cluster.reread(object)?["spec"]["replicas"].as_i64() else {
            return Err(Error::new(
                "kube/not-scalable",
                format!("{id} has no replicas"),
            ));
        };
        let to = amount.after(from);
        if to < 0 {
            let message = format!("{id} has {from} replicas, so it cannot lose {}", from - to);
            return Err(Error::usage(message));
        }
        if to == from {
            return Ok((from, to));
        }
        let counts = [
            format!("--current-replicas={from}"),
            format!("--replicas={to}"),
        ];
        let mut call = Call::new(["scale"]).with(id.words()).with(counts);
        if cluster.context.noop {
            call = call.with(["--dry-run=server"]);
        }
        let reply = cluster.call(call)?;
        if reply.ok {
            log.add("scale", &id, &format!("-replicas: {from}\n+replicas: {to}"));
            return Ok((from, to));
        }
        why = reply.error_text();
        if !messages::is_scale_conflict(&why) {
            break;
        }
    }
    Err(cluster.failure(&format!("scale {id}"), &why))
}

/// Waits until the object is ready, and then gives its surplus pods time to end. A pod on a dead
/// node never ends, so that second wait cannot fail.
fn wait_until_scaled(cluster: &Cluster, object: &Json, seconds: u64) -> Result<()> {
    if cluster.context.noop {
        return Ok(());
    }
    wait::until_ready(cluster, std::slice::from_ref(object), seconds)?;
    wait::until(cluster.context, GRACE_SECONDS, || {
        let pods = cluster.call(pods_of(object))?.objects();
        Ok(!pods.iter().any(object::is_terminating))
    })?;
    Ok(())
}
