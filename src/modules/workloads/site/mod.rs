//! The site of a plan: the one target that it works through, with that target's data and the plan's
//! parameters.

mod data;
mod project;
mod report;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::fields::{Fields, Problems};
use super::json::Json;
use super::names;
use super::object::Owner;
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::executor::Action;
use crate::engine::executor::limits::Limits;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::support::input::TaskInput;

pub use data::{declared_names, read_data};
pub use project::STARTER_NAME;
pub use report::{ChangeLog, announce_deletions};

/// The keys of `kube::` that say what to deploy, and not where.
const CONTENT_KEYS: [&str; 3] = ["microservices", "attributes", "management_ip"];
const DEFAULT_MAX_WAIT: u64 = 300;

/// How kubectl on the target reaches the cluster.
#[derive(Clone)]
pub struct Login {
    pub program: String,
    /// A path on the target.
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
}

/// A target, as a plan reaches it. A site holds no session, so that the session can hold the site.
#[derive(Clone)]
pub struct Site {
    pub target: Target,
    /// The value of the owner label.
    pub project: String,
    /// The fingerprint of the project's public key, if the owner label is one that many projects
    /// have.
    pub project_key: Option<String>,
    /// The targets that were named before this one, and do not reach the API server.
    pub passed_over: Vec<Target>,
    pub login: Login,
    pub namespace: Option<String>,
    /// Seconds; 0 is no limit.
    pub max_wait: u64,
    /// The plan's parameters.
    pub options: Json,
    changes: Arc<Mutex<Vec<Value>>>,
    notes: Arc<Mutex<Vec<String>>>,
}

/// The plan's parameters that take the place of keys of `kube::`.
struct Overrides {
    namespace: Option<String>,
    kubeconfig: Option<String>,
    context: Option<String>,
    max_wait: Option<u64>,
}

impl Overrides {
    fn read(options: &Json) -> Result<Overrides> {
        let problems = Problems::default();
        let overrides = problems.read("", options, |given| {
            given.allow_others();
            Overrides {
                namespace: given.valid("namespace", names::label_problem),
                kubeconfig: given.text("kubeconfig"),
                context: given.text("context"),
                max_wait: given.count("max_wait"),
            }
        });
        problems.finish(overrides)
    }
}

impl Site {
    /// Reads a target's `kube::` keys. `options` are the plan's parameters.
    pub fn of(context: &Context, target: &Target, options: &Json) -> Result<Site> {
        let overrides = Overrides::read(options)?;
        read_data(context, target, "kube::", |data| {
            data.allow(&CONTENT_KEYS);
            let project = match data.valid("project", project::name_problem) {
                Some(name) => name,
                None => project::default_name(context),
            };
            let project_key = if project == STARTER_NAME {
                project::public_key_fingerprint(context)
            } else {
                None
            };
            // Each key is read even if a parameter overrides it, so that it is known and checked.
            let program = data.text("kubectl");
            let kubeconfig = data.text("kubeconfig");
            let kube_context = data.text("context");
            let namespace = data.valid("namespace", names::label_problem);
            let max_wait = data.count("max_wait");
            Site {
                target: target.clone(),
                project,
                project_key,
                passed_over: Vec::new(),
                login: Login {
                    program: program.unwrap_or_else(|| "kubectl".into()),
                    kubeconfig: overrides.kubeconfig.or(kubeconfig),
                    context: overrides.context.or(kube_context),
                },
                namespace: overrides.namespace.or(namespace),
                max_wait: overrides.max_wait.or(max_wait).unwrap_or(DEFAULT_MAX_WAIT),
                options: options.clone(),
                changes: Arc::default(),
                notes: Arc::default(),
            }
        })
    }

    pub fn owner(&self, module: &str) -> Owner {
        Owner {
            project: self.project.clone(),
            module: module.to_owned(),
        }
    }

    /// Whether a boolean parameter of the plan is true.
    pub fn is_set(&self, option: &str) -> bool {
        self.options[option] == true
    }

    /// Whether the plan waits for rollouts and deletions.
    pub fn waits(&self) -> bool {
        self.options["wait"] != false
    }

    /// How many seconds to wait for a rollout or a deletion, if the plan waits at all.
    pub fn wait_timeout(&self) -> Option<u64> {
        self.waits().then_some(self.max_wait)
    }

    /// Reads the plan's own parameters.
    pub fn read_options<T>(&self, read: impl FnOnce(&Fields) -> T) -> Result<T> {
        let problems = Problems::default();
        let typed = problems.read("the parameter ", &self.options, |fields| {
            fields.allow_others();
            read(fields)
        });
        problems.finish(typed)
    }

    /// Runs one of the module's tasks without reporting it. The task runs in a no-op run too, so
    /// the caller decides what such a run may do.
    pub fn run<T: TaskInput>(
        &self,
        context: &Context,
        input: &T,
        timeout: Duration,
    ) -> Result<Arc<Value>> {
        let task = context.session.bundled_task(T::TASK)?;
        let input = input.to_map();
        let input_of = |_: &Target| input.clone();
        let action = Action::task(&task, &input_of);
        let options = context.step_options().for_query(Limits::within(timeout));
        let targets = std::slice::from_ref(&self.target);
        let results = context.session.executor.run(&action, targets, &options);
        match results[0].error() {
            Some(error) => Err(error.within(&self.target)),
            None => Ok(results[0].value.clone()),
        }
    }
}
