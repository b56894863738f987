//! Chooses the target that a plan works through.

use std::collections::HashSet;

use super::{Cluster, get_cluster_identity};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::site::Site;

/// The site of the first target that reaches the API server. All the targets have to be of one
/// cluster.
pub fn choose_site(context: &Context, targets: &[Target], options: &Json) -> Result<Site> {
    if let [only] = targets {
        return Site::of(context, only, options);
    }
    let mut reached = Vec::new();
    let mut identities = HashSet::new();
    let mut failures = Vec::new();
    for target in targets {
        let site = Site::of(context, target, options)?;
        let cluster = Cluster::new(context, &site);
        match cluster.must("reach the API server", get_cluster_identity()) {
            Ok(identity) => {
                identities.insert(identity);
                reached.push(site);
            }
            Err(error) => failures.push(error),
        }
    }
    if identities.len() > 1 {
        let names = list(reached.iter().map(|site| &site.target));
        let problem = Error::usage(format!("{names} are of more than one cluster"));
        return Err(problem.hint("run the plan for each"));
    }
    let Some(mut site) = reached.into_iter().next() else {
        Error::all(failures)?;
        return Err(Error::usage("there are no targets"));
    };
    let earlier = targets.iter().take_while(|it| it.name != site.target.name);
    site.passed_over = earlier.cloned().collect();
    Ok(site)
}
