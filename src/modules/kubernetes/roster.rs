//! Which of the inventory's hosts make up a cluster, by their data alone. It is for other modules.

use super::role::Role;
use super::survey::identify;
use crate::base::error::Result;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;

#[derive(Default)]
pub struct Roster {
    pub controllers: Vec<Target>,
    pub workers: Vec<Target>,
}

/// The cluster that the target's data names, whether or not the target has a role in it.
pub fn roster(context: &Context, target: &Target) -> Result<Roster> {
    let (session, hiera) = (&context.session, context.session.hiera()?);
    let identities = |targets: &[Target]| -> Result<Vec<_>> {
        let asked = session.with_scopes(targets, |target, scope| {
            identify(target, &mut hiera.node(scope))
        });
        // A host that is down still belongs, as far as its data says without its facts.
        let unasked = |target: &Target| {
            identify(
                target,
                &mut hiera.node(session.scope_without_asking(target)),
            )
        };
        let settle = |(target, answer): (&Target, Result<_>)| {
            answer
                .or_else(|_| unasked(target))
                .map_err(|error| error.within(target))
        };
        targets.iter().zip(asked).map(settle).collect()
    };
    let (_, name) = identities(std::slice::from_ref(target))?.remove(0);
    let (everyone, mut roster) = (session.inventory.select(&"all".into())?, Roster::default());
    for (other, (role, cluster)) in everyone.iter().zip(identities(&everyone)?) {
        match role.filter(|_| cluster == name) {
            Some(Role::Controller) => roster.controllers.push(other.clone()),
            Some(Role::Worker) => roster.workers.push(other.clone()),
            None => {}
        }
    }
    Ok(roster)
}

/// The name of the cluster that the target's data names.
pub fn cluster_name(context: &Context, target: &Target) -> Result<String> {
    let scope = context.session.scope_without_asking(target);
    identify(target, &mut context.session.hiera()?.node(scope)).map(|(_, name)| name)
}
