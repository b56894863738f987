//! `apply`: the operator's Puppet compiles a manifest for each target. The resource engine applies a
//! catalog if it can, and otherwise the target's own Puppet agent does.

mod agent;
mod compiler;
mod native;
mod prep;
mod private_files;
mod relations;
mod rich;

use std::sync::Arc;

use agent::{AgentJob, Plugins};
use compiler::Compiled;
pub use compiler::{NEEDS_PUPPET, require_puppet};

use super::Context;
use super::resources::Prepared;
use crate::base::error::{Error, Result};
use crate::base::value::{Object, Value};
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::resources::{self, Sources};
use crate::engine::task::ResultSet;

/// The kind of a target's error if its catalog does not compile, or nothing can apply it.
const APPLY_ERROR: &str = "bolt/apply-error";

/// Code for Puppet to compile.
#[derive(Clone)]
pub struct Manifest {
    pub text: String,
    /// The file that Puppet's errors name.
    pub file: Arc<str>,
}

impl Object for Manifest {
    fn type_name(&self) -> &'static str {
        "Manifest"
    }

    fn to_data(&self) -> Value {
        self.text.trim().into()
    }
}

impl Context {
    /// Compiles the manifest with this context's variables, and applies it. An agent gets the plugins of
    /// the `required_modules`, or of all modules.
    pub fn apply(
        &self,
        manifest: &Manifest,
        targets: &[Target],
        required_modules: Option<Vec<String>>,
        options: &StepOptions,
    ) -> Result<ResultSet> {
        if self.rehearsal().is_some() || targets.is_empty() {
            let action = Action::Resources {
                kind: "apply",
                summary: options.description.as_deref().unwrap_or(&manifest.file),
                jobs: &Default::default(),
                noop: self.noop,
                is_behind: false,
            };
            return Ok(self.perform(&action, targets, options));
        }
        let session = &self.session;
        let (compiled, modules) = compiler::compile(self, manifest, targets)?;
        let no_templates =
            |_: &str, _: &Value| Err(Error::call("Puppet fills a catalog's templates"));
        let sources = Sources::new(&session.project, &no_templates).with_modules(modules.clone());
        let plugins = Plugins::new(modules, required_modules);
        let prepare = |compiled: Compiled| -> Result<Prepared> {
            Ok(match native::read(&compiled, &sources, self.noop) {
                Ok(job) => Prepared {
                    task: session.bundled_task(resources::TASK)?,
                    job: Arc::new(job),
                },
                Err(reason) => Prepared {
                    task: session.bundled_task(agent::TASK)?,
                    job: Arc::new(AgentJob::new(compiled, reason, &plugins)?),
                },
            })
        };
        let prepared = compiled.into_iter().map(|it| prepare(it?)).collect();
        Ok(self.run_jobs("apply", &manifest.file, targets, prepared, options))
    }
}
