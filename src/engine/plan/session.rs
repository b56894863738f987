//! Everything that one run of the program shares: the project, its hosts, and what has been loaded
//! or learnt.

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::functions::{self, Function};
use super::left_out::LeftOut;
use super::puppet::Defined;
use super::task_call::TaskCall;
use super::{Context, Plan, Rehearsal, rhai};
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value};
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, Executor, StepOptions};
use crate::engine::hiera::{Hiera, NEEDS_FACTS, Scope, View};
use crate::engine::inventory::{Inventory, Target};
use crate::engine::project::{Location, Project};
use crate::engine::task::{ResultSet, Task};

const UNKNOWN_TASK: &str = "bolt/unknown-task";

/// A part of the program, above the engine, that offers functions to plans and prepares its own
/// tasks.
pub trait Extension: Any + Send + Sync {
    /// What tasks name under `extensions.keelbolt.driver`.
    fn name(&self) -> &'static str;
    fn functions(&self) -> &'static [Function] {
        &[]
    }
    /// The bundled task that runs for a name which no file has. That task gets the parameters
    /// unchecked.
    fn stand_in(&self, _task: &str) -> Option<&'static str> {
        None
    }
    /// Runs one of its tasks, whether a plan or the command line asked for it.
    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        Err(call.not_for_users())
    }
    /// Every data key that it reads, with what that means. Any other key of their module is a
    /// mistake.
    fn settings(&self) -> Vec<(String, String)> {
        Vec::new()
    }
    /// Why one of those keys cannot take this value, whatever the others are.
    fn check_setting(&self, _key: &str, _value: &Value) -> Result<(), String> {
        Ok(())
    }
    /// Checks the rest of what it reads from a target's data, without connecting.
    fn check_data(&self, _context: &Context, _target: &Target) -> Result<()> {
        Ok(())
    }
    /// Gives back what it holds on hosts. The run is over, however it went.
    fn finish(&self) {}
}

/// What the command line chose.
#[derive(Default)]
pub struct Choices {
    pub hiera_file: Option<PathBuf>,
    /// Data that beats every file.
    pub overrides: Map,
    /// The limits of steps that set none of their own.
    pub limits: Limits,
    /// Whether confirmations are taken as given.
    pub yes: bool,
    /// Facts to use in place of asking any host.
    pub facts: Option<Map>,
    /// Answers every step in place of the hosts.
    pub rehearsal: Option<Arc<Rehearsal>>,
}

pub struct Session {
    pub project: Arc<Project>,
    pub inventory: Inventory,
    pub executor: Arc<Executor>,
    pub choices: Choices,
    pub extensions: Vec<Box<dyn Extension>>,
    pub left_out: LeftOut,
    pub(super) engine: OnceLock<Arc<rhai::Engine>>,
    /// How many steps a no-op run has left out.
    pub(super) skipped: AtomicUsize,
    /// How many steps `--batch` has cut into batches.
    batched_steps: AtomicUsize,
    hiera: OnceLock<Result<Hiera>>,
    tasks: Mutex<HashMap<String, Arc<Task>>>,
    plans: Mutex<HashMap<String, Arc<Plan>>>,
    puppet_functions: Mutex<HashMap<String, Arc<Defined>>>,
    /// The facts that each host has been asked for, by the target's name.
    gathered: Mutex<HashMap<String, Arc<Value>>>,
}

impl Session {
    pub fn new(
        project: Arc<Project>,
        inventory: Inventory,
        executor: Arc<Executor>,
        choices: Choices,
        extensions: Vec<Box<dyn Extension>>,
    ) -> Session {
        Session {
            project,
            inventory,
            executor,
            choices,
            extensions,
            left_out: LeftOut::default(),
            engine: OnceLock::new(),
            skipped: AtomicUsize::new(0),
            batched_steps: AtomicUsize::new(0),
            hiera: OnceLock::new(),
            tasks: Mutex::default(),
            plans: Mutex::default(),
            puppet_functions: Mutex::default(),
            gathered: Mutex::default(),
        }
    }

    pub fn extension<T: Extension>(&self) -> Result<&T> {
        let found = self
            .extensions
            .iter()
            .find_map(|extension| (extension.as_ref() as &dyn Any).downcast_ref());
        found.ok_or_else(|| Error::call("that function's module is not loaded"))
    }

    /// Warns at the second step that `--batch` cuts up, as its user may expect a roll.
    pub(super) fn note_batched_step(&self) {
        if self.batched_steps.fetch_add(1, Ordering::Relaxed) == 1 {
            log::warn!(
                "--batch takes each step through all targets before the next step begins; \
                 to run the whole plan on one batch after another, give --serial"
            );
        }
    }

    /// Ends a run. A run that was halted fails with the reason for that.
    pub fn finish<T>(&self, outcome: Result<T>) -> Result<T> {
        for extension in &self.extensions {
            extension.finish();
        }
        match self.executor.halted() {
            Some(reason) => Err(reason.clone()),
            None => outcome,
        }
    }

    /// Every function that plans can call.
    pub fn functions(&self) -> impl Iterator<Item = &'static Function> {
        functions::all().chain(
            self.extensions
                .iter()
                .flat_map(|extension| extension.functions()),
        )
    }

    pub fn task(&self, name: &str) -> Result<Arc<Task>> {
        cached(&self.tasks, name, || self.load_task(name))
    }

    /// Loads a task. If no file has that name, an extension may have a stand-in for it.
    fn load_task(&self, name: &str) -> Result<Arc<Task>> {
        let unknown = match Task::load(&self.project, name, false) {
            Err(error) if error.kind == UNKNOWN_TASK => error,
            outcome => return outcome,
        };
        let Some(stand_in) = self.extensions.iter().find_map(|it| it.stand_in(name)) else {
            return Err(unknown);
        };
        let stand_in = Task::load(&self.project, stand_in, true)?;
        let stand_in = Arc::into_inner(stand_in).ok_or(unknown)?;
        Ok(Arc::new(Task {
            name: name.to_owned(),
            parameters: None,
            ..stand_in
        }))
    }

    /// A task of our own, which no project can hide.
    pub fn bundled_task(&self, name: &str) -> Result<Arc<Task>> {
        cached(&self.tasks, &format!("bundled {name}"), || {
            Task::load(&self.project, name, true)
        })
    }

    pub fn plan(&self, name: &str) -> Result<Arc<Plan>> {
        cached(&self.plans, name, || Plan::load(self, name).map(Arc::new))
    }

    /// A module's function in the Puppet language.
    pub(super) fn puppet_function(&self, name: &str, file: &Location) -> Result<Arc<Defined>> {
        cached(&self.puppet_functions, name, || {
            Defined::read(self, file, "function", name).map(Arc::new)
        })
    }

    pub fn hiera(&self) -> Result<&Hiera> {
        let load = || {
            Hiera::load(
                self.project.clone(),
                self.choices.hiera_file.as_deref(),
                self.choices.overrides.clone(),
            )
        };
        self.hiera.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// The variables of a target, with the host's own facts if it has been asked for them.
    pub fn scope(&self, target: &Target) -> Scope {
        let profile = target.profile();
        let gathered = self.gathered.locked().get(&target.name).cloned();
        let gathered = self
            .choices
            .facts
            .as_ref()
            .or(gathered.as_deref().and_then(Value::as_map));
        Scope::node(
            &target.safe_name,
            &profile.groups,
            &profile.data.vars,
            &profile.data.facts,
            gathered,
        )
    }

    /// The variables that a target would have if it gave these facts.
    pub fn scope_with_facts(&self, target: &Target, facts: &Map) -> Scope {
        let profile = target.profile();
        let data = &profile.data;
        Scope::node(
            &target.safe_name,
            &profile.groups,
            &data.vars,
            &data.facts,
            Some(facts),
        )
    }

    /// The variables of a target, with every fact that is not known yet taken as absent.
    pub fn scope_without_asking(&self, target: &Target) -> Scope {
        self.scope(target).settled()
    }

    /// Works something out from each target's variables. Only the hosts whose facts turn out to be
    /// needed are asked for them, all at once, and `work` then runs again for those.
    pub fn with_scopes<T>(
        &self,
        targets: &[Target],
        work: impl Fn(&Target, Scope) -> Result<T>,
    ) -> Vec<Result<T>> {
        let mut answers: Vec<Result<T>> = targets
            .iter()
            .map(|target| work(target, self.scope(target)))
            .collect();
        let mut indexes = Vec::new();
        let mut to_ask = Vec::new();
        for (index, answer) in answers.iter().enumerate() {
            if answer
                .as_ref()
                .is_err_and(|error| error.has_code(NEEDS_FACTS))
            {
                indexes.push(index);
                to_ask.push(targets[index].clone());
            }
        }
        for (index, gathered) in indexes.into_iter().zip(self.gather(&to_ask)) {
            let target = &targets[index];
            answers[index] = gathered.and_then(|()| work(target, self.scope(target)));
        }
        answers
    }

    /// Like [`Session::with_scopes`], but `work` gets each target's Hiera data.
    pub fn with_data<T>(
        &self,
        targets: &[Target],
        work: impl Fn(&Target, &mut View) -> Result<T>,
    ) -> Result<Vec<Result<T>>> {
        let hiera = self.hiera()?;
        Ok(self.with_scopes(targets, |target, scope| {
            work(target, &mut hiera.node(scope))
        }))
    }

    /// Asks the targets for their facts and stores those. Returns each target's outcome, in order.
    fn gather(&self, targets: &[Target]) -> Vec<Result<()>> {
        if targets.is_empty() {
            return Vec::new();
        }
        let task = match self.bundled_task("facts") {
            Ok(task) => task,
            Err(error) => return vec![Err(error); targets.len()],
        };
        // A device behind the remote transport has no shell to ask.
        let (devices, hosts): (Vec<Target>, Vec<Target>) = targets
            .iter()
            .cloned()
            .partition(|it| it.profile().transport == "remote");
        let action = Action::task(&task, &|_| Map::new());
        let limits = Limits::within(std::time::Duration::from_secs(300));
        let results = self
            .executor
            .run(&action, &hosts, &StepOptions::default().for_query(limits));
        let mut gathered = self.gathered.locked();
        for device in devices {
            gathered.insert(device.name.clone(), Arc::new(Map::new().into()));
        }
        for result in results.iter().filter(|result| result.ok()) {
            gathered.insert(result.target.name.clone(), result.value.clone());
        }
        let failures: HashMap<&str, Error> = results
            .iter()
            .filter_map(|it| Some((it.target.name.as_str(), it.error()?)))
            .collect();
        let outcome = |target: &Target| match failures.get(target.name.as_str()) {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        };
        targets.iter().map(outcome).collect()
    }
}

fn cached<T>(
    cache: &Mutex<HashMap<String, Arc<T>>>,
    name: &str,
    load: impl FnOnce() -> Result<Arc<T>>,
) -> Result<Arc<T>> {
    if let Some(known) = cache.locked().get(name) {
        return Ok(known.clone());
    }
    let loaded = load()?;
    let mut cache = cache.locked();
    Ok(cache.entry(name.to_owned()).or_insert(loaded).clone())
}
