//! The jobs that one run of keelbolt has begun, and the lease under which they change clusters.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::begun::targets_of;
use super::install::{self, InstallTask};
use super::memory::Memory;
use super::run::{Handle, Job, JobName, Run, TaskName};
use super::step::Latest;
use super::{
    adopt, hooks, maintain, moving, remove, renew, reset, restore, rollback, rotate, rotate_keys,
    surveying, upgrade,
};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::text::list;
use crate::base::value::{Map, Value, With, map};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, TaskCall};
use crate::engine::task::ResultSet;
use crate::modules::kubernetes::hosts::{Hosts, Remote};
use crate::modules::kubernetes::lease::Lease;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::members::{Roles, discover};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::role::Role;

pub struct Runs {
    hosts: Arc<dyn Hosts>,
    /// Held from the first survey that leads to a change, until keelbolt ends.
    lease: Mutex<Option<Arc<Lease>>>,
    /// By the cluster's name.
    memories: Mutex<HashMap<String, Arc<Memory>>>,
    /// The job that each cluster is in. A later one takes the place of an earlier, whose survey
    /// would no longer be true.
    current: Mutex<Vec<Arc<Run>>>,
}

impl Runs {
    pub fn new(hosts: Arc<dyn Hosts>) -> Runs {
        Runs {
            hosts,
            lease: Mutex::default(),
            memories: Mutex::default(),
            current: Mutex::default(),
        }
    }

    pub fn remote(&self, context: &Context) -> Remote {
        Remote::new(context, &self.hosts)
    }

    /// Begins an install, and returns the value that its plan holds.
    pub fn check(&self, context: &Context, targets: &[Target], roles: Roles) -> Result<Value> {
        context.say(&format!("Checking {}", list(targets)));
        let remote = &self.remote(context);
        self.with_survey(remote, targets, roles, Query::SETUP, |survey, memory| {
            let (cluster, answer) = install::begin(remote, survey, memory)?;
            Ok(self.start(
                Job::Install,
                Latest::new(cluster, Query::SETUP),
                memory,
                answer,
            ))
        })
    }

    /// Begins any other job. `options` are the parameters of its plan.
    pub fn begin(
        &self,
        context: &Context,
        name: JobName,
        targets: &[Target],
        options: &Value,
    ) -> Result<Value> {
        let remote = &self.remote(context);
        // A file that cannot be restored is refused before any host is asked.
        let backup = match name {
            JobName::Restore => restore::open_local(context, options)?,
            _ => None,
        };
        let (roles, query) = match name {
            JobName::Upgrade => (Roles::Declared, upgrade::QUERY),
            JobName::Maintain | JobName::Reset => (Roles::Declared, Query::DETAILS),
            // A host that has already left the inventory has no role.
            JobName::Remove => (Roles::Default(Role::Worker), remove::QUERY),
            JobName::Renew => (Roles::Declared, renew::QUERY),
            JobName::RotateCa => (Roles::Declared, rotate::QUERY),
            JobName::RotateKeys => (Roles::Declared, rotate_keys::QUERY),
            JobName::Restore | JobName::Rollback => (Roles::Declared, restore::QUERY),
            JobName::Adopt => (Roles::Declared, adopt::QUERY),
            JobName::Move => (Roles::Declared, moving::QUERY),
        };
        context.say(&format!("Checking {}", list(targets)));
        self.with_survey(remote, targets, roles, query, |survey, memory| {
            let (job, cluster, answer) = match (name, backup) {
                (JobName::Upgrade, _) => {
                    upgrade::begin(remote, survey, memory, options)?.into_parts(Job::Upgrade)
                }
                (JobName::Maintain, _) => {
                    maintain::begin(remote, survey, options)?.into_parts(Job::Maintain)
                }
                (JobName::Remove, _) => {
                    remove::begin(remote, survey, memory, options)?.into_parts(Job::Remove)
                }
                (JobName::Reset, _) => reset::begin(survey)?.into_parts(|()| Job::Reset),
                (JobName::Renew, _) => renew::begin(survey)?.into_parts(|()| Job::Renew),
                (JobName::RotateCa, _) => rotate::begin(context, survey)?.into_parts(Job::RotateCa),
                (JobName::RotateKeys, _) => {
                    rotate_keys::begin(context, survey, options)?.into_parts(Job::RotateKeys)
                }
                (JobName::Adopt, _) => {
                    adopt::begin(remote, survey, memory, options)?.into_parts(Job::Adopt)
                }
                (JobName::Move, _) => moving::begin(context, survey, memory)?.into_parts(Job::Move),
                (JobName::Rollback, _) => rollback::begin(context, survey, options)?
                    .into_parts(|rollback| Job::Rollback(Box::new(rollback))),
                (JobName::Restore, backup) => {
                    let backup = match backup {
                        Some(backup) => backup,
                        None => restore::open_stored(context, &survey, options)?,
                    };
                    restore::begin(context, survey, memory, backup, options)?
                        .into_parts(|restore| Job::Restore(Box::new(restore)))
                }
            };
            Ok(self.start(job, Latest::new(cluster, query), memory, answer))
        })
    }

    /// Takes the cluster's lease and its turn, surveys it, and calls `then` while both are held.
    fn with_survey<T>(
        &self,
        remote: &Remote,
        targets: &[Target],
        roles: Roles,
        query: Query,
        then: impl FnOnce(Survey, &Arc<Memory>) -> Result<T>,
    ) -> Result<T> {
        let membership = discover(&remote.context, targets, roles, query.others)?;
        let memory = self
            .memories
            .locked()
            .entry(membership.cluster_name.clone())
            .or_default()
            .clone();
        let _turn = memory.turn.locked();
        let mut lease = None;
        if !remote.context.noop {
            lease = Some(
                self.lease
                    .locked()
                    .get_or_insert_with(|| Lease::start(remote))
                    .clone(),
            );
        }
        let survey = surveying::take(remote, membership, query, lease.as_deref())?;
        surveying::require_idle_hosts(&survey)?;
        hooks::check(&remote.context, &survey)?;
        then(survey, &memory)
    }

    /// Makes the job its cluster's current one. `answer` is what the job tells its plan.
    fn start(&self, job: Job, latest: Latest, memory: &Arc<Memory>, answer: Map) -> Value {
        let cluster = latest.get();
        let run = Arc::new(Run {
            job,
            latest,
            memory: memory.clone(),
            imports: Default::default(),
        });
        let mut current = self.current.locked();
        current.retain(|other| !Arc::ptr_eq(&other.memory, memory));
        current.push(run.clone());

        let workers = cluster.targets().filter(|host| !host.is_controller());
        let common = map! {
            "name" => cluster.name(),
            "hosts" => targets_of(cluster.targets()),
            "controllers" => targets_of(cluster.target_controllers()),
            "workers" => targets_of(workers),
            "handle" => Value::object(Handle(run)),
        };
        common.with(answer).into()
    }

    /// The current job that `fits`: the one in the value that a plan gave, or else an install.
    fn find(&self, given: &Value, fits: impl Fn(&Run) -> bool) -> Option<Arc<Run>> {
        let given = given.get("handle").downcast::<Handle>();
        let is_given = |run: &Arc<Run>| given.is_some_and(|handle| Arc::ptr_eq(&handle.0, run));
        let current = self.current.locked();
        let run = current
            .iter()
            .find(|run| (is_given(run) || matches!(run.job, Job::Install)) && fits(run))?;
        Some(run.clone())
    }

    /// The job that a plan gave, if it knows these targets.
    pub fn job(&self, given: &Value, targets: &[Target]) -> Option<Arc<Run>> {
        self.find(given, |run| run.knows(targets))
    }

    /// The job's cluster, as it is known now.
    pub fn cluster(&self, given: &Value, targets: &[Target]) -> Option<Arc<Desired>> {
        Some(self.job(given, targets)?.latest.get())
    }

    /// Ends the job, and returns its cluster.
    pub fn end(&self, given: &Value, targets: &[Target]) -> Option<Arc<Desired>> {
        let run = self.job(given, targets)?;
        self.current
            .locked()
            .retain(|other| !Arc::ptr_eq(other, &run));
        Some(run.latest.get())
    }

    /// Runs one of the module's tasks, as a step of its plan's job or else by itself.
    pub fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        let name = Value::from(call.task.name.strip_prefix("kubernetes::"));
        let task: TaskName = name.decode().map_err(|_| call.not_for_users())?;
        if call.targets.is_empty() {
            return Ok(ResultSet::default());
        }
        let given = call.given(0).get("cluster").unwrap_or(&Value::Null);
        let fits = |run: &Run| {
            run.covers(task, call.targets) && (call.context.noop || !run.has_stand_in_keys())
        };
        while let Some(run) = self.find(given, fits) {
            if let TaskName::Install(task) = task
                && task.only_prepares_new_workers(&run.latest.get(), call.targets)
            {
                return self.perform(&run, TaskName::Install(task), call);
            }
            let _turn = run.memory.turn.locked();
            // Another job may have begun while this step waited for its turn.
            if self
                .current
                .locked()
                .iter()
                .any(|other| Arc::ptr_eq(other, &run))
            {
                return self.perform(&run, task, call);
            }
        }
        match task {
            TaskName::Install(task) => self.drive_alone(task, call),
            _ => Err(call.not_for_users()),
        }
    }

    /// A task that no job has checked for makes its own survey, and its own checks.
    fn drive_alone(&self, task: InstallTask, call: &TaskCall) -> Result<ResultSet> {
        let mut context = call.context.clone();
        context.noop |= call.noop;
        let remote = &self.remote(&context);
        let roles = Roles::Default(task.default_role());
        self.with_survey(
            remote,
            call.targets,
            roles,
            Query::SETUP,
            |survey, memory| {
                let cluster = install::check_alone(remote, task, survey, memory)?;
                let run = Run {
                    job: Job::Install,
                    latest: Latest::new(cluster, Query::SETUP),
                    memory: memory.clone(),
                    imports: Default::default(),
                };
                self.perform(&run, TaskName::Install(task), call)
            },
        )
    }

    fn perform(&self, run: &Run, task: TaskName, call: &TaskCall) -> Result<ResultSet> {
        let lease = self.lease.locked().clone();
        if let Some(lease) = lease {
            lease.confirm();
        }
        run.perform(&self.remote(call.context), task, call)
    }

    pub fn release_lease(&self) {
        let lease = self.lease.locked().take();
        if let Some(lease) = lease {
            lease.release();
        }
    }
}
