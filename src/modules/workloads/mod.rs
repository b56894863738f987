//! The `kube` and `dcae` modules, which deploy workloads to a cluster.
//!
//! The data is read into types, and the types are turned into manifests. Every manifest is compared
//! with the cluster and tried in a server-side dry run before a plan changes anything. The target
//! only runs kubectl and curl.
//!
//! Each part uses only the parts that stand above it in this table.
//!
//! | Part | Job |
//! |---|---|
//! | `json`, `names`, `error_kind` | Small helpers |
//! | `fields` | Reads users' data into types |
//! | `object` | Reads, marks and compares Kubernetes objects, and asks no cluster |
//! | `site` | The target that a plan works through, its data and its report |
//! | `kubectl`, `http` | Run kubectl and curl on that target |
//! | `wait` | Waits until objects are ready |
//! | `changes` | Previews, applies and deletes objects |
//! | `rollout` | Replaces pods, scales, and rolls back |
//! | `deploy` | Decides what a deploy owns and prunes, and in which order it works |
//! | `kube`, `dcae` | The two modules' own data and jobs |
//! | `functions` | What plans call |

mod changes;
mod dcae;
mod deploy;
mod error_kind;
mod fields;
mod functions;
mod http;
mod json;
mod kube;
mod kubectl;
mod names;
mod object;
mod rollout;
mod site;
mod wait;

use crate::base::error::{Error, Result};
use crate::engine::inventory::Target;
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Context, Extension};
use site::Site;

pub use dcae::Kind;
pub use fields::FILL_IN;
pub use site::STARTER_NAME;

#[derive(Default)]
pub struct Workloads {}

impl Extension for Workloads {
    fn name(&self) -> &'static str {
        "workloads"
    }

    fn functions(&self) -> &'static [Function] {
        functions::FUNCTIONS
    }

    fn check_data(&self, context: &Context, target: &Target) -> Result<()> {
        let hiera = context.session.hiera()?;
        let keys = hiera.node(context.session.scope(target)).own_keys()?;
        let has_kube = keys.iter().any(|key| key.starts_with("kube::"));
        let has_dcae = keys.iter().any(|key| key.starts_with("dcae::"));
        if !has_kube && !has_dcae {
            return Ok(());
        }
        let site = Site::of(context, target, &serde_json::json!({}))?;
        let mut dcae_problem = None;
        if has_dcae {
            dcae_problem = dcae::deploy::render(context, &site).err();
        }
        let kube_problem = kube::deploy::render(context, &site).err();
        Error::all([kube_problem, dcae_problem].into_iter().flatten())
    }
}
