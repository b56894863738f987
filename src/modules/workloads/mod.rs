//! The `kube` and `dcae` modules: what runs on a cluster.
//!
//! Data is read into types, and the types into manifests. Everything is compared with the cluster and tried in a
//! server-side dry run before a plan changes anything. The target only runs kubectl and curl.

mod changes;
mod dcae;
mod diff;
mod fields;
mod functions;
mod http;
mod kube;
mod kubectl;
mod names;
mod object;
mod objects;
mod ownership;
mod pruning;
mod rollout;
mod secrets;
mod site;
mod work;

use std::sync::{Arc, Mutex};

pub use dcae::Kind;
pub use fields::FILL_IN;

use crate::base::error::{Error, Result};
use crate::engine::inventory::Target;
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Context, Extension};

/// Manifests and replies are plain JSON: they hold no secrets' marks and no handles.
type Json = serde_json::Value;

/// The deploys and undeploys that plans have prepared. A plan names one by its position.
#[derive(Default)]
pub struct Workloads(Mutex<Vec<Arc<work::Work>>>);

impl Extension for Workloads {
    fn name(&self) -> &'static str {
        "workloads"
    }

    fn functions(&self) -> &'static [Function] {
        functions::FUNCTIONS
    }

    fn check_data(&self, context: &Context, target: &Target) -> Result<()> {
        let keys = context
            .session
            .hiera()?
            .node(context.session.scope(target))
            .own_keys()?;
        let has = |prefix: &str| keys.iter().any(|key| key.starts_with(prefix));
        if !has("kube::") && !has("dcae::") {
            return Ok(());
        }
        let site = site::Site::choose(
            context,
            std::slice::from_ref(target),
            &serde_json::json!({}),
        )?;
        let components = has("dcae::")
            .then(|| dcae::deploy::render(context, &site).err())
            .flatten();
        Error::all(
            kube::deploy::render(context, &site)
                .err()
                .into_iter()
                .chain(components),
        )
    }
}
