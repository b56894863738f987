//! Whether a host that is to be removed, and could not be asked, is really dead. One that still runs would keep its
//! kubelet and its keys.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::plan::Context;
use crate::modules::kubernetes::ask;
use crate::modules::kubernetes::cluster::{Cluster, Unreachable};
use crate::modules::kubernetes::host::Host;

/// Kubernetes marks a silent node after 50 s, and starts counting again if its controller manager died with the node.
const NOTICE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_secs(3);

fn refusal(silent: &Unreachable, why: &str) -> Error {
    let problem = format!(
        "{} cannot be reset, and {why}: {}",
        silent.target, silent.error.msg
    );
    let hint = "mend that and run the plan again; abandon=true removes it as it is, with its kubelet and its keys";
    Error::new("kubernetes/not-dead", problem).hint(hint)
}

fn targets(cluster: &Cluster) -> impl Iterator<Item = &Unreachable> {
    cluster.unreachable.iter().filter(|silent| silent.chosen)
}

/// A host that refused the login or sudo, showed another host key, or failed the probe has answered.
pub fn answering(cluster: &Cluster) -> Vec<Error> {
    let answered = targets(cluster).filter(|silent| !silent.error.has_code("CONNECT_ERROR"));
    answered
        .map(|silent| refusal(silent, "it is not dead"))
        .collect()
}

/// Without the list of nodes, any of them may still be Ready.
fn maybe_ready(cluster: &Cluster) -> Vec<&Unreachable> {
    let is_ready = |silent: &&Unreachable| {
        let leaver = cluster
            .leavers
            .iter()
            .find(|leaver| leaver.target == silent.target);
        cluster.nodes.is_none()
            || leaver
                .and_then(|leaver| cluster.node(&leaver.name))
                .is_some_and(|node| node.ready)
    };
    targets(cluster).filter(is_ready).collect()
}

/// A host that takes no connection may only have lost its sshd, so the cluster must have lost it too.
pub fn wait_until_not_ready(context: &Context, cluster: &mut Cluster) -> Result<()> {
    let waiting = list(maybe_ready(cluster).iter().map(|silent| &silent.target));
    if waiting.is_empty() {
        return Ok(());
    }
    context.say(&format!(
        "Waiting up to {} s for the cluster to lose touch with {waiting} too",
        NOTICE.as_secs()
    ));
    let deadline = Instant::now() + NOTICE;
    while !maybe_ready(cluster).is_empty() && Instant::now() < deadline {
        context.session.executor.sleep(PAUSE)?;
        ask::refresh(context, cluster, Host::is_controller)?;
    }
    if cluster.nodes.is_none() {
        return Err(cluster.no_api());
    }
    Error::all(
        maybe_ready(cluster)
            .into_iter()
            .map(|silent| refusal(silent, "its node is still Ready")),
    )
}
