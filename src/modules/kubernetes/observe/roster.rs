//! Which of the inventory's hosts make up a cluster, by their data alone. No host is probed.

use super::members::{Identity, identify};
use crate::base::error::Result;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;

#[derive(Default)]
pub struct Roster {
    pub controllers: Vec<Target>,
    pub workers: Vec<Target>,
}

fn identities(context: &Context, targets: &[Target]) -> Result<Vec<Identity>> {
    let answers = context.session.with_data(targets, identify)?;
    let mut identities = Vec::new();
    for (target, answer) in targets.iter().zip(answers) {
        // A host that is down still belongs, as far as its data says without its facts.
        let identity = answer.or_else(|_| identity_without_asking(context, target));
        identities.push(identity.map_err(|error| error.within(target))?);
    }
    Ok(identities)
}

fn identity_without_asking(context: &Context, target: &Target) -> Result<Identity> {
    let scope = context.session.scope_without_asking(target);
    identify(target, &mut context.session.hiera()?.node(scope))
}

/// The cluster that the target's data names, whether or not the target has a role in it.
pub fn roster(context: &Context, target: &Target) -> Result<Roster> {
    let name = identities(context, std::slice::from_ref(target))?
        .remove(0)
        .cluster_name;
    let everyone = context.session.inventory.select(&"all".into())?;
    let mut roster = Roster::default();
    for (host, identity) in everyone.iter().zip(identities(context, &everyone)?) {
        if identity.cluster_name != name {
            continue;
        }
        match identity.role {
            Some(Role::Controller) => roster.controllers.push(host.clone()),
            Some(Role::Worker) => roster.workers.push(host.clone()),
            None => {}
        }
    }
    Ok(roster)
}

/// The name of the cluster that the target's data names.
pub fn cluster_name(context: &Context, target: &Target) -> Result<String> {
    Ok(identity_without_asking(context, target)?.cluster_name)
}
