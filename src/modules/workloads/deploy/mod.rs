//! What the deploys and undeploys of `kube` and `dcae` have in common.

mod choice;
mod objects;
pub mod order;
pub mod ownership;
mod pruning;

use super::json::{Json, to_value};
use super::object::diff;
use super::site::{ChangeLog, Site, declared_names};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::base::yaml::writer;
use crate::engine::plan::Context;

pub use choice::Choice;
pub use objects::Objects;
pub use order::Graph;
pub use ownership::{Holder, Holdings, is_declared};

/// How a module installs and removes one workload.
pub trait Installer: Send + Sync {
    fn install(
        &self,
        context: &Context,
        site: &Site,
        name: &str,
        log: &mut ChangeLog,
    ) -> Result<()>;
    fn remove(&self, context: &Context, site: &Site, name: &str, log: &mut ChangeLog)
    -> Result<()>;
}

/// A deploy or an undeploy that has been checked, and can be carried out.
pub struct Work {
    pub site: Site,
    /// The workloads to install, in waves. A workload needs only those of earlier waves.
    pub installs: Vec<Vec<String>>,
    /// The workloads of which something is removed, in waves.
    pub removals: Vec<Vec<String>>,
    /// A line for each thing that would be destroyed.
    pub deletions: Vec<String>,
    pub installer: Box<dyn Installer>,
}

/// Refuses a deploy whose data is missing, since that deploy would prune all that runs.
///
/// `key` is the map of workloads in the data of `module`, and `names` are the workloads in it.
pub fn require_data(
    context: &Context,
    site: &Site,
    module: &str,
    key: &str,
    names: &[&String],
) -> Result<()> {
    if names.is_empty() {
        let problem = Error::new(
            "kube/no-data",
            format!("{module}::{key} is empty for {}", site.target),
        );
        let hint = format!(
            "check the target and its data; to remove all that is deployed, run {module}::undeploy"
        );
        return Err(problem.hint(hint));
    }
    for target in &site.passed_over {
        let mut lacking = declared_names(context, target, &format!("{module}::"), key);
        lacking.retain(|name| !names.contains(&name));
        if !lacking.is_empty() {
            let problem = format!(
                "{target} does not reach the API server, and the data of {} lacks its {}",
                site.target,
                list(lacking)
            );
            let hint = format!("give every target the same {module}::{key}, or name one target");
            return Err(Error::new("kube/no-data", problem).hint(hint));
        }
    }
    Ok(())
}

/// The chosen manifests as a plan's value: YAML for people, and a List in JSON.
pub fn show_manifests(manifests: &[Json], choice: &Choice) -> Value {
    let mut objects = Vec::new();
    let mut text = String::new();
    for manifest in manifests {
        if choice.covers(manifest) {
            let object = to_value(diff::redacted(manifest));
            text.push_str("---\n");
            text.push_str(&writer::document(&object));
            objects.push(object);
        }
    }
    map! { "apiVersion" => "v1", "kind" => "List", "items" => objects, "_output" => text }.into()
}
