//! One task of a plan, on its way to the hosts: all at once where that is safe, and in turn where
//! they serve a cluster.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;

use super::gate::Gate;
use super::helper::{self, Request};
use super::memory::Memory;
use crate::base::error::{Error, Result, SKIPPED};
use crate::base::mutex::Locked;
use crate::base::value::Value;
use crate::engine::executor::StepOptions;
use crate::engine::executor::event::Event;
use crate::engine::executor::limits::{Amount, Limits};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, TaskCall};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::checks::quorum::Etcd;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::ask::{self, Query};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

/// The share of the running workers that is changed at once.
const WORKER_BATCH: Amount = Amount::Percent(25);

/// A job's newest knowledge of its cluster. Each new answer from a host replaces the whole value,
/// so a step that holds an earlier one is not disturbed.
pub struct Latest {
    query: Query<'static>,
    cluster: Mutex<Arc<Desired>>,
}

impl Latest {
    pub fn new(cluster: Desired, query: Query<'static>) -> Latest {
        Latest {
            query,
            cluster: Mutex::new(Arc::new(cluster)),
        }
    }

    pub fn get(&self) -> Arc<Desired> {
        self.cluster.locked().clone()
    }

    fn refresh(
        &self,
        remote: &Remote,
        query: Query<'static>,
        is_stale: impl Fn(&Host) -> bool,
    ) -> Result<()> {
        let before = self.get();
        let answers = ask::probe_again(
            remote,
            before.hosts.iter().filter(|host| is_stale(host)),
            query,
        )?;
        // Another step may have learnt of other hosts meanwhile.
        let mut latest = self.cluster.locked();
        let mut cluster = Desired::clone(&latest);
        cluster.survey = cluster.survey.with_probes(&answers.probes);
        *latest = Arc::new(cluster);
        Error::all(answers.failures)
    }
}

pub struct Step<'a> {
    pub call: &'a TaskCall<'a>,
    /// Those of the call's targets that the step may touch.
    pub targets: Vec<Target>,
    pub remote: &'a Remote,
    pub memory: &'a Memory,
    pub latest: &'a Latest,
}

pub type Results = Vec<TargetResult>;

pub fn all_ok(results: &[TargetResult]) -> bool {
    results.iter().all(TargetResult::ok)
}

impl Step<'_> {
    /// The cluster as it is known now. After a refresh, ask for it again.
    pub fn cluster(&self) -> Arc<Desired> {
        self.latest.get()
    }

    /// The step's targets that answered, controllers first.
    pub fn hosts<'c>(&self, survey: &'c Survey) -> Vec<&'c Host> {
        let names: HashSet<&str> = self
            .targets
            .iter()
            .map(|target| target.name.as_str())
            .collect();
        survey
            .hosts
            .iter()
            .filter(|host| names.contains(host.target.name.as_str()))
            .collect()
    }

    pub fn noop(&self) -> bool {
        self.call.noop
    }

    pub fn context(&self) -> &Context {
        self.call.context
    }

    /// One of the parameters that the plan or the command line gave the task.
    pub fn parameter<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let given = self.call.given(0).get(name).unwrap_or(&Value::Null);
        given
            .decode()
            .map_err(|why| Error::call(format!("{name}: {why}")))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.call.given(0).get(name).is_some_and(Value::is_true)
    }

    /// A controller to run kubectl on. In a no-op run, the one that would have founded the cluster
    /// will do.
    pub fn api_host<'c>(&self, survey: &'c Survey) -> Result<&'c Host> {
        if self.noop()
            && !survey.exists()
            && let Some(founder) = survey.target_controllers().next()
        {
            return Ok(founder);
        }
        survey.require_api_host()
    }

    pub fn ask(&self, host: &Host, request: Request) -> Result<String> {
        helper::ask(self.remote, &self.cluster(), host, request)
    }

    /// Runs the task on all of the hosts, within the limits that the user has set.
    pub fn together<T: TaskInput>(
        &self,
        hosts: &[&Host],
        input: impl Fn(&Host) -> Result<T>,
    ) -> Results {
        self.execute(hosts, input, self.noop(), self.call.options.clone())
    }

    /// Runs the task on a controller, on the targets' behalf.
    pub fn on_controller<T: TaskInput>(&self, input: impl Fn(&Host) -> T) -> Result<Results> {
        let cluster = self.cluster();
        Ok(self.together(&[self.api_host(&cluster)?], |host| Ok(input(host))))
    }

    /// For hosts that wait for each other, so that `--batch` must not part them.
    pub fn all_at_once<T: TaskInput>(
        &self,
        hosts: &[&Host],
        input: impl Fn(&Host) -> Result<T>,
    ) -> Results {
        let mut options = self.call.options.clone();
        options.limits = Limits {
            timeout: options.limits.timeout,
            ..Limits::default()
        };
        self.execute(hosts, input, self.noop(), options)
    }

    /// Controllers one at a time, and then workers in batches, with the judge of health between
    /// them. It stops at the first failure.
    pub fn in_turn<T: TaskInput>(
        &self,
        hosts: &[&Host],
        input: impl Fn(&Host) -> Result<T>,
    ) -> Results {
        if self.noop() {
            return self.all_at_once(hosts, input);
        }
        self.through_gate(Gate::default(), hosts, input)
    }

    fn through_gate<T: TaskInput>(
        &self,
        mut gate: Gate,
        hosts: &[&Host],
        input: impl Fn(&Host) -> Result<T>,
    ) -> Results {
        let (controllers, workers): (Vec<&Host>, Vec<&Host>) =
            hosts.iter().partition(|host| host.is_controller());
        let share = self.call.options.limits.batch.unwrap_or(WORKER_BATCH);
        let mut batches: Vec<&[&Host]> = controllers.chunks(1).collect();
        batches.extend(workers.chunks(share.of(workers.len()).max(1)));

        let mut results = Vec::new();
        for (position, batch) in batches.iter().enumerate() {
            let later = &batches[position + 1..];
            results.extend(self.as_judged_batch(&mut gate, batch, later.is_empty(), &input));
            if !all_ok(&results) {
                results.extend(self.skip(&later.concat()));
                break;
            }
        }
        results
    }

    /// The last batch is not judged afterwards, because the end of its plan judges every target.
    fn as_judged_batch<T: TaskInput>(
        &self,
        gate: &mut Gate,
        batch: &[&Host],
        is_last: bool,
        input: impl Fn(&Host) -> Result<T>,
    ) -> Results {
        if is_last && gate.is_open() {
            return self.as_one_batch(batch, input);
        }
        let cluster = self.cluster();
        if let Err(error) = gate.before(self.remote, &cluster, batch) {
            return self.fail(batch, &error);
        }
        let mut results = self.as_one_batch(batch, input);
        if is_last || !all_ok(&results) {
            return results;
        }
        let targets: Vec<Target> = batch.iter().map(|host| host.target.clone()).collect();
        if let Err(error) = gate.after(self.remote, &cluster, &targets) {
            results.extend(self.fail(batch, &error));
        }
        results
    }

    /// For hosts that serve a cluster. All look at once, and then those that would change do so in
    /// turn. The task itself checks its host's health before it ends.
    pub fn rolling<T: TaskInput>(
        &self,
        hosts: &[&Host],
        input: impl Fn(&Host) -> Result<T>,
    ) -> Results {
        if self.noop() {
            return self.together(hosts, input);
        }
        let (due, mut results) = self.find_due(hosts, &input);
        if all_ok(&results) {
            let cluster = self.cluster();
            let up_to_date = results.iter().filter_map(|it| cluster.host(&it.target));
            let gate = Gate::new(up_to_date);
            results.extend(self.through_gate(gate, &due, input));
        } else {
            results.extend(self.skip(&due));
        }
        results
    }

    /// Previews the task. Returns the hosts that it would change, and the results of the others.
    pub fn find_due<'c, T: TaskInput>(
        &self,
        hosts: &[&'c Host],
        input: impl Fn(&Host) -> Result<T>,
    ) -> (Vec<&'c Host>, Results) {
        let options = self.call.options.clone().for_query(Limits::default());
        let mut due = Vec::new();
        let mut results = Vec::new();
        for (host, preview) in hosts.iter().zip(self.execute(hosts, input, true, options)) {
            if preview.ok() && preview.changed() {
                due.push(*host);
            } else {
                results.push(preview);
            }
        }
        self.report(&results);
        (due, results)
    }

    fn as_one_batch<T: TaskInput>(
        &self,
        hosts: &[&Host],
        input: impl Fn(&Host) -> Result<T>,
    ) -> Results {
        let mut options = self.call.options.clone();
        options.limits.batch = Some(Amount::Percent(100));
        options.limits.max_failures = None;
        self.execute(hosts, input, false, options)
    }

    /// Returns a result for each host, in order. A host whose input cannot be made fails by itself.
    pub(super) fn execute<T: TaskInput>(
        &self,
        hosts: &[&Host],
        input: impl Fn(&Host) -> Result<T>,
        noop: bool,
        mut options: StepOptions,
    ) -> Results {
        if hosts.is_empty() {
            return Vec::new();
        }
        let mut inputs = Vec::new();
        let mut failures = Vec::new();
        for (position, host) in hosts.iter().enumerate() {
            match input(host) {
                Ok(input) => inputs.push((host.target.clone(), input.to_map())),
                Err(error) => {
                    failures.push((position, TargetResult::failed(&host.target, "task", &error)))
                }
            }
        }
        let longest = hosts
            .iter()
            .map(|host| deadline(host.settings.wait_timeout))
            .max();
        options.limits.timeout = options.limits.timeout.or(longest);
        let mut results = self
            .remote
            .run_task(self.call.task, inputs, noop, &options)
            .to_vec();
        for (position, failure) in failures {
            if !options.quiet {
                self.report(std::slice::from_ref(&failure));
            }
            results.insert(position, failure);
        }
        results
    }

    /// The results of hosts whose turn never came, because an earlier one failed.
    pub fn skip(&self, hosts: &[&Host]) -> Results {
        let skipped = Error::new(SKIPPED, "not started: another host failed first");
        self.fail(hosts, &skipped)
    }

    fn fail(&self, hosts: &[&Host], error: &Error) -> Results {
        let results: Results = hosts
            .iter()
            .map(|host| TargetResult::failed(&host.target, "task", error))
            .collect();
        self.report(&results);
        results
    }

    /// Announces results that no reported action has produced.
    pub fn report(&self, results: &[TargetResult]) {
        if self.call.options.quiet {
            return;
        }
        let listener = &self.context().session.executor.listener;
        for result in results {
            listener.hear(Event::finished(&self.call.title(), result));
        }
    }

    /// Probes these hosts again.
    pub fn refresh(&self, is_stale: impl Fn(&Host) -> bool) -> Result<()> {
        self.latest
            .refresh(self.remote, self.latest.query, is_stale)
    }

    /// Probes the hosts that these results changed.
    pub fn refresh_changed(&self, results: &[TargetResult]) -> Result<()> {
        self.refresh_after(results, |_| false)
    }

    /// If these results changed any host, probes those hosts and every controller.
    pub fn refresh_changed_and_controllers(&self, results: &[TargetResult]) -> Result<()> {
        self.refresh_after(results, Host::is_controller)
    }

    fn refresh_after(
        &self,
        results: &[TargetResult],
        is_affected: impl Fn(&Host) -> bool,
    ) -> Result<()> {
        let changed: HashSet<&String> = results
            .iter()
            .filter(|it| it.changed())
            .map(|it| &it.target.name)
            .collect();
        if self.noop() || changed.is_empty() || !all_ok(results) {
            return Ok(());
        }
        self.refresh(|host| changed.contains(&host.target.name) || is_affected(host))
    }

    /// etcd as its members describe it now. A no-op run has changed nothing, and does not ask
    /// again.
    pub fn etcd_now(&self) -> Result<Etcd> {
        if !self.noop() {
            let query = Query {
                detailed: true,
                ..self.latest.query
            };
            self.latest
                .refresh(self.remote, query, Host::is_controller)?;
        }
        Ok(Etcd::of(&self.cluster()))
    }

    /// Fails if etcd would lose its quorum while the members on these targets are down.
    pub fn guard_quorum(&self, targets: &[Target]) -> Result<()> {
        let has_member =
            |host: &Host| targets.contains(&host.target) && host.probe.etcd.is_set_up();
        if !self.cluster().controllers().any(has_member) {
            return Ok(());
        }
        self.etcd_now()?
            .may_pause(|member| targets.iter().any(|target| member.runs_on(target)))
    }
}
