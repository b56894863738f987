//! Tries a cluster as a workload would: a pod on each node, in a namespace that lasts as long as the trial.

pub mod objects;
pub mod verdict;

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use objects::{PORT, SERVICE};
use verdict::Subject;

use super::cluster::Cluster;
use super::host::Host;
use super::steps::errand_of;
use crate::base::error::{Error, Result};
use crate::base::text::{list, plural};
use crate::base::value::{Map, Value, map};
use crate::engine::plan::Context;

pub const IN_POD: &str = include_str!("in-pod.sh");
/// Each pod asks this many others. With two, one bad node stands out, and the work grows only as the cluster does.
const PEERS: usize = 2;
/// Seconds after which a trial that is still there was abandoned, beyond its own timeout.
const LIFE: u64 = 7200;

struct Trial<'a> {
    context: &'a Context,
    cluster: &'a Cluster,
    controller: &'a Host,
    namespace: String,
    seconds: u64,
}

pub fn run(context: &Context, cluster: &Cluster, seconds: u64) -> Result<Value> {
    let controller = cluster.api_host().ok_or_else(|| cluster.no_api())?;
    let subject = |(at, host): (usize, &Host)| {
        Subject::new(&host.name, format!("verify-{at}"), cluster.node(&host.name))
    };
    let mut subjects: Vec<Subject> = cluster.chosen().enumerate().map(subject).collect();
    let mut problems: Vec<String> = cluster
        .failures()
        .into_iter()
        .map(|error| error.msg.clone())
        .collect();
    let fit = list(
        subjects
            .iter()
            .filter(|subject| subject.is_sound())
            .map(|subject| &subject.node),
    );
    if context.noop {
        problems.extend(subjects.iter().flat_map(Subject::problems));
        let said = format!(
            "Would run a pod of {} on {fit}, and remove it.",
            cluster.settings().verify_image
        );
        return Ok(
            map! { "nodes" => Value::Array(Vec::new()), "problems" => problems, "_output" => said }
                .into(),
        );
    }
    if !fit.is_empty() {
        let namespace = format!("keelbolt-verify-{}", crate::base::random::hex::<4>());
        context.say(&format!(
            "Starting a pod on {fit}, in the namespace {namespace}"
        ));
        let trial = Trial {
            context,
            cluster,
            controller,
            namespace,
            seconds,
        };
        let outcome = trial
            .start(&subjects)
            .and_then(|()| trial.examine(&mut subjects));
        let left = trial.job("discard", Map::new()).err();
        match outcome {
            Ok(()) => problems.extend(left.map(|error| error.msg.clone())),
            Err(error) => Error::all([error].into_iter().chain(left))?,
        }
    }
    Ok(verdict::report(&subjects, problems))
}

impl Trial<'_> {
    fn job(&self, name: &str, more: Map) -> Result<String> {
        let mut job =
            map! { "job" => name, "namespace" => &self.namespace, "seconds" => self.seconds };
        job.extend(more);
        errand_of(
            "kubernetes::trial",
            self.context,
            self.cluster,
            self.controller,
            job,
        )
    }

    fn ask(&self, name: &str, more: Map) -> Result<Value> {
        let unreadable = |why| {
            Error::call(format!(
                "{}: kubectl's answer is not JSON: {why}",
                self.controller.target
            ))
        };
        Value::from_json(&self.job(name, more)?).map_err(unreadable)
    }

    fn start(&self, subjects: &[Subject]) -> Result<()> {
        let (now, life) = (
            time::OffsetDateTime::now_utc().unix_timestamp(),
            LIFE + self.seconds,
        );
        let pod = |it: &Subject| objects::pod(self.cluster, &it.pod, &it.node, life);
        let items: Value = subjects
            .iter()
            .filter(|it| it.is_sound())
            .map(pod)
            .chain([objects::service()])
            .collect();
        let job = map! {
            "now" => now, "home" => objects::namespace(&self.namespace, now.saturating_add_unsigned(life)).to_json(),
            "objects" => Value::from(map! { "apiVersion" => "v1", "kind" => "List", "items" => items }).to_json(),
        };
        self.job("start", job).map(drop)
    }

    /// Returns the namespace's objects, once no pod is still starting or the time is up.
    fn settle(&self) -> Result<Value> {
        let deadline = Instant::now() + Duration::from_secs(self.seconds);
        loop {
            let found = self.ask("look", Map::new())?;
            if Instant::now() >= deadline
                || !verdict::of_kind(&found, "Pod").any(verdict::is_starting)
            {
                return Ok(found);
            }
            self.context
                .session
                .executor
                .sleep(Duration::from_secs(1))?;
        }
    }

    fn examine(&self, subjects: &mut [Subject]) -> Result<()> {
        let found = self.settle()?;
        subjects
            .iter_mut()
            .filter(|it| it.is_sound())
            .for_each(|subject| subject.see_pod(&found, self.seconds));
        let running: Vec<(&str, IpAddr)> = subjects
            .iter()
            .filter_map(|it| Some((&*it.pod, it.address?)))
            .collect();
        if running.is_empty() {
            return Ok(());
        }
        let service: IpAddr = verdict::of_kind(&found, "Service")
            .find_map(|service| service.get("spec").get("clusterIP").as_str()?.parse().ok())
            .ok_or_else(|| {
                Error::call(format!("the Service in {} has no address", self.namespace))
            })?;
        let seconds = self.seconds.div_ceil(4);
        let name = format!(
            "{SERVICE}.{}.svc.{}",
            self.namespace,
            self.cluster.settings().dns_domain
        );
        let question = |at: usize| {
            let peers = running
                .iter()
                .cycle()
                .skip(at + 1)
                .take(PEERS.min(running.len() - 1));
            let peers: String = peers
                .map(|(pod, address)| format!(" {pod} {}", SocketAddr::new(*address, PORT)))
                .collect();
            map! { "name" => running[at].0, "words" => format!("{seconds} {name} {service} {}{peers}", SocketAddr::new(service, PORT)) }
        };
        self.context
            .say(&format!("Asking {}", plural(running.len(), "pod")));
        let pods: Value = (0..running.len()).map(question).collect();
        let answers = self.ask(
            "question",
            map! { "pods" => pods, "script" => IN_POD, "seconds" => seconds },
        )?;
        verdict::judge(subjects, &answers);
        Ok(())
    }
}
