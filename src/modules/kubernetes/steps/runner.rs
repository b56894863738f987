//! Runs a step's task on hosts: all at once where that is safe, and in turn where they serve a cluster.

use super::{input, privacy};
use crate::base::error::{Error, Result, SKIPPED};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::event::Event;
use crate::engine::executor::limits::{Amount, Limits};
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, TaskCall};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::ask;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::support::deadline;

/// The share of running workers that are changed at once.
const WORKER_BATCH: Amount = Amount::Percent(25);

pub struct Runner<'a> {
    pub call: &'a TaskCall<'a>,
    pub cluster: &'a mut Cluster,
}

pub trait Input: Fn(&Cluster, &Host) -> Result<Map> + Copy {}
impl<F: Fn(&Cluster, &Host) -> Result<Map> + Copy> Input for F {}

impl Runner<'_> {
    /// The task's targets.
    pub fn hosts(&self) -> Vec<&Host> {
        let targets: std::collections::HashSet<&str> = self
            .call
            .targets
            .iter()
            .map(|target| target.name.as_str())
            .collect();
        self.cluster
            .hosts
            .iter()
            .filter(|host| targets.contains(host.target.name.as_str()))
            .collect()
    }

    /// The `stage` parameter of a task that has several.
    pub fn stage(&self) -> String {
        self.call
            .given(0)
            .get("stage")
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    pub fn noop(&self) -> bool {
        self.call.noop
    }

    fn execute(
        &self,
        hosts: &[&Host],
        input: impl Input,
        noop: bool,
        options: StepOptions,
    ) -> Vec<TargetResult> {
        let targets: Vec<Target> = hosts.iter().map(|host| host.target.clone()).collect();
        let limits = options.limits.or(Limits {
            timeout: hosts
                .iter()
                .map(|host| deadline(host.settings.wait_timeout))
                .max(),
            ..Limits::default()
        });
        let call = TaskCall {
            targets: &targets,
            noop,
            options: StepOptions { limits, ..options },
            ..self.call.clone()
        };
        let prepare = |host: &&Host| {
            let prepared = input(self.cluster, host).map(privacy::protect_files);
            prepared.map_err(|error| TargetResult::failed(&host.target, "task", &error))
        };
        call.execute(hosts.iter().map(prepare).collect()).to_vec()
    }

    pub fn together(&self, hosts: &[&Host], input: impl Input) -> Vec<TargetResult> {
        self.execute(hosts, input, self.noop(), self.call.options.clone())
    }

    /// For hosts that wait for each other, so that `--batch` must not part them.
    pub fn all_at_once(&self, hosts: &[&Host], input: impl Input) -> Vec<TargetResult> {
        let limits = Limits {
            timeout: self.call.options.limits.timeout,
            ..Limits::default()
        };
        self.execute(
            hosts,
            input,
            self.noop(),
            StepOptions {
                limits,
                ..self.call.options.clone()
            },
        )
    }

    /// Stops at the first batch that has a failure.
    pub fn in_turn(&self, hosts: &[&Host], batch: Amount, input: impl Input) -> Vec<TargetResult> {
        let limits = Limits {
            batch: Some(batch).filter(|_| !self.noop()),
            max_failures: None,
            ..self.call.options.limits
        };
        self.execute(
            hosts,
            input,
            self.noop(),
            StepOptions {
                limits,
                ..self.call.options.clone()
            },
        )
    }

    /// For hosts that serve a cluster. All look at once; then those that would change do so, controllers
    /// one at a time and workers in batches. The task itself checks the host's health before it ends.
    pub fn rolling(&self, hosts: &[&Host], input: impl Input) -> Vec<TargetResult> {
        if self.noop() {
            return self.together(hosts, input);
        }
        let quiet = self.call.options.clone().for_query(Limits::default());
        let (mut results, mut due) = (Vec::new(), Vec::new());
        for (host, preview) in hosts.iter().zip(self.execute(hosts, input, true, quiet)) {
            if preview.ok() && preview.changed() {
                due.push(*host)
            } else {
                results.push(preview)
            }
        }
        self.report(&results);
        let done = if results.iter().all(TargetResult::ok) {
            self.by_role(&due, input)
        } else {
            self.skip(&due)
        };
        [results, done].concat()
    }

    /// Controllers one at a time, and then workers in batches.
    pub fn by_role(&self, hosts: &[&Host], input: impl Input) -> Vec<TargetResult> {
        let (controllers, workers): (Vec<&Host>, Vec<&Host>) =
            hosts.iter().partition(|host| host.is_controller());
        let mut results = Vec::new();
        for (hosts, batch) in [
            (controllers, Amount::Count(1)),
            (
                workers,
                self.call.options.limits.batch.unwrap_or(WORKER_BATCH),
            ),
        ] {
            let done = if results.iter().all(TargetResult::ok) {
                self.in_turn(&hosts, batch, input)
            } else {
                self.skip(&hosts)
            };
            results.extend(done);
        }
        results
    }

    /// For hosts whose turn never came, because an earlier one failed.
    pub fn skip(&self, hosts: &[&Host]) -> Vec<TargetResult> {
        let skipped = Error::new(SKIPPED, "not started: another host failed first");
        let results: Vec<_> = hosts
            .iter()
            .map(|host| TargetResult::failed(&host.target, "task", &skipped))
            .collect();
        self.report(&results);
        results
    }

    /// Announces results that no visible step produced.
    pub fn report(&self, results: &[TargetResult]) {
        let listener = &self.call.context.session.executor.listener;
        results
            .iter()
            .filter(|_| !self.call.options.quiet)
            .for_each(|result| listener.hear(Event::finished(&self.call.title(), result)));
    }

    pub fn unchanged(&self, target: &Target) -> TargetResult {
        TargetResult::new(
            target,
            "task",
            &self.call.task.name,
            map! { "changed" => false, "changes" => Value::Array(Vec::new()) },
        )
    }

    /// Asks again the hosts that these results changed, and with `controllers` every controller too.
    pub fn refresh(&mut self, results: &[TargetResult], controllers: bool) -> Result<()> {
        let changed: Vec<&Target> = results
            .iter()
            .filter(|result| result.changed())
            .map(|result| &result.target)
            .collect();
        if self.noop() || changed.is_empty() || !results.iter().all(TargetResult::ok) {
            return Ok(());
        }
        ask::refresh(self.call.context, self.cluster, |host| {
            changed.contains(&&host.target) || (controllers && host.is_controller())
        })
    }

    /// The same as a step's last act.
    pub fn conclude(
        &mut self,
        results: Vec<TargetResult>,
        controllers: bool,
    ) -> Result<Vec<TargetResult>> {
        self.refresh(&results, controllers).map(|()| results)
    }

    /// A controller to run kubectl on. In a no-op run, one that would have founded the cluster will do.
    pub fn api_host(&self) -> Result<&Host> {
        let founder = || {
            self.cluster
                .controllers()
                .find(|host| host.chosen)
                .filter(|_| self.noop() && !self.cluster.exists())
        };
        self.cluster
            .api_host()
            .or_else(founder)
            .ok_or_else(|| self.cluster.no_api())
    }
}

/// Runs one job of the errand task, unreported, and returns the text that it fetched.
pub fn errand(context: &Context, cluster: &Cluster, host: &Host, job: Map) -> Result<String> {
    errand_of("kubernetes::errand", context, cluster, host, job)
}

/// The same for another task that is made of jobs.
pub fn errand_of(
    task: &str,
    context: &Context,
    cluster: &Cluster,
    host: &Host,
    job: Map,
) -> Result<String> {
    let task = context.session.bundled_task(task)?;
    let mut parameters = input::online(cluster, host);
    let cleanup = matches!(
        job.get("job").and_then(Value::as_str),
        Some("delete" | "discard")
    );
    let description = job.get("job").map(|name| format!("{} {name}", task.name));
    parameters.extend(job);
    let input_of = |_: &Target| parameters.clone();
    let action = Action::task(&task, &input_of);
    let limits = Limits::within(deadline(host.settings.wait_timeout));
    let options = StepOptions {
        cleanup,
        description,
        ..context.step_options().for_query(limits)
    };
    let result =
        &context
            .session
            .executor
            .run(&action, std::slice::from_ref(&host.target), &options)[0];
    match result.error() {
        Some(error) => Err(error.within(&host.target)),
        None => Ok(result
            .value
            .get("text")
            .as_str()
            .unwrap_or_default()
            .to_owned()),
    }
}
