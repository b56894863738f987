//! The public key with which the controllers encrypt their scheduled backups.

use crate::base::error::Result;
use crate::engine::plan::Context;
use crate::modules::kubernetes::kubetool::project_keys;
use crate::modules::kubernetes::render::desired::Desired;

const OPT_OUT: &str = "set kubernetes::etcd_snapshot_schedule to never";

fn is_needed(cluster: &Desired) -> bool {
    let mut controllers = cluster.target_controllers();
    controllers.any(|host| cluster.safeguards(host).backup_schedule.is_some())
}

fn on_controllers(cluster: &Desired) -> Option<&String> {
    let mut controllers = cluster.controllers();
    controllers.find_map(|host| host.probe.scheduled.public_key.as_ref())
}

/// Fails if [`provide`] would.
pub fn check(context: &Context, cluster: &Desired) -> Result<()> {
    if !is_needed(cluster) || on_controllers(cluster).is_some() {
        return Ok(());
    }
    project_keys::require_way_to_encrypt(&context.session, OPT_OUT)
}

/// The project's key; else the controllers' own, which another checkout gave them; else that of a
/// new pair for the project. Nothing if no target has scheduled backups.
pub fn provide(context: &Context, cluster: &Desired, noop: bool) -> Result<Option<String>> {
    if !is_needed(cluster) {
        return Ok(None);
    }
    let session = &context.session;
    let existing = project_keys::keys(session)?.public;
    if let Some(key) = existing.or(on_controllers(cluster).cloned()) {
        return Ok(Some(crate::base::pki::tidy(&key)));
    }
    Ok(project_keys::provide(session, OPT_OUT, noop)?.public)
}
