//! Tries a cluster as a workload would: a pod on each node, in a namespace that lasts as long as
//! the trial.

pub mod founding;
pub mod objects;
pub mod pod;
pub mod verdict;

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use serde::Serialize;
use time::OffsetDateTime;

use super::helper::fetch_text;
use crate::base::error::{Error, Result};
use crate::base::random;
use crate::base::text::{list, plural};
use crate::base::value::{Value, map};
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::input::Local;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::support::input::TaskInput;
use objects::{PORT, SERVICE};
use verdict::Subject;

pub const IN_POD: &str = include_str!("in-pod.sh");
/// Each pod asks this many others. With two, one bad node stands out, and the work grows only as
/// the cluster does.
const PEERS: usize = 2;
/// A trial that is still there this many seconds after its own timeout was abandoned.
const ABANDONED_AFTER: u64 = 7200;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrialInput {
    #[serde(flatten)]
    local: Local,
    namespace: String,
    seconds: u64,
    #[serde(flatten)]
    request: TrialRequest,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "job", rename_all = "lowercase")]
enum TrialRequest {
    /// Makes the namespace, which is the manifest `home`, and the objects in it.
    Start {
        now: i64,
        home: String,
        objects: String,
    },
    /// Lists the namespace's pods, Services and events.
    Look,
    /// Runs the script in each pod.
    Question {
        pods: Vec<PodQuestion>,
        script: &'static str,
    },
    Discard,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PodQuestion {
    name: String,
    /// The script's arguments.
    words: String,
}

impl TaskInput for TrialInput {
    const TASK: &str = "kubernetes::trial";
}

struct Trial<'a> {
    remote: &'a Remote,
    settings: &'a Settings,
    controller: &'a Host,
    namespace: String,
    seconds: u64,
}

pub fn run(remote: &Remote, survey: &Survey, seconds: u64) -> Result<Value> {
    let failures = survey.failures();
    let mut problems: Vec<String> = failures.iter().map(|error| error.msg.clone()).collect();
    if remote.context.noop {
        survey.require_api_host()?;
        let subjects = subjects_of(survey);
        problems.extend(subjects.iter().flat_map(Subject::problems));
        let said = format!(
            "Would run a pod of {} on {}, and remove it.",
            survey.settings().verify_image,
            sound_nodes(&subjects)
        );
        return Ok(Value::Map(map! {
            "nodes" => Value::Array(Vec::new()),
            "problems" => problems,
            "_output" => said,
        }));
    }
    let (subjects, others) = try_targets(remote, survey, seconds)?;
    problems.extend(others);
    Ok(verdict::report(&subjects, problems))
}

fn subjects_of(survey: &Survey) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for (number, host) in survey.targets().enumerate() {
        let pod = format!("verify-{number}");
        subjects.push(Subject::new(&host.name, pod, survey.node(&host.name)));
    }
    subjects
}

fn sound_nodes(subjects: &[Subject]) -> String {
    list(
        subjects
            .iter()
            .filter(|it| it.is_sound())
            .map(|it| &it.node),
    )
}

/// Returns what was seen of each target, and the problems that concern none of them.
fn try_targets(
    remote: &Remote,
    survey: &Survey,
    seconds: u64,
) -> Result<(Vec<Subject>, Vec<String>)> {
    let controller = survey.require_api_host()?;
    let mut subjects = subjects_of(survey);
    let mut problems = Vec::new();
    let nodes = sound_nodes(&subjects);
    if nodes.is_empty() {
        return Ok((subjects, problems));
    }
    let namespace = format!("keelbolt-verify-{}", random::hex::<4>());
    remote.context.say(&format!(
        "Starting a pod on {nodes}, in the namespace {namespace}"
    ));
    let trial = Trial {
        remote,
        settings: survey.settings(),
        controller,
        namespace,
        seconds,
    };
    let outcome = trial
        .start(&subjects)
        .and_then(|()| trial.examine(&mut subjects));
    let not_discarded = trial.request(TrialRequest::Discard, seconds).err();
    match outcome {
        Ok(()) => problems.extend(not_discarded.map(|error| error.msg.clone())),
        Err(error) => Error::all([error].into_iter().chain(not_discarded))?,
    }
    Ok((subjects, problems))
}

impl Trial<'_> {
    fn request(&self, request: TrialRequest, seconds: u64) -> Result<String> {
        let is_cleanup = matches!(request, TrialRequest::Discard);
        let input = TrialInput {
            local: Local::of(self.controller),
            namespace: self.namespace.clone(),
            seconds,
            request,
        };
        fetch_text(self.remote, self.controller, input, is_cleanup)
    }

    fn request_json(&self, request: TrialRequest, seconds: u64) -> Result<Value> {
        Value::from_json(&self.request(request, seconds)?).map_err(|why| {
            Error::call(format!(
                "{}: kubectl's answer is not JSON: {why}",
                self.controller.target
            ))
        })
    }

    fn start(&self, subjects: &[Subject]) -> Result<()> {
        let now = OffsetDateTime::now_utc().unix_timestamp();
        let life = ABANDONED_AFTER + self.seconds;
        let mut items = Vec::new();
        for subject in subjects.iter().filter(|it| it.is_sound()) {
            items.push(objects::pod(
                self.settings,
                &subject.pod,
                &subject.node,
                life,
            ));
        }
        items.push(objects::service());
        let list = map! { "apiVersion" => "v1", "kind" => "List", "items" => items };
        let request = TrialRequest::Start {
            now,
            home: objects::namespace(&self.namespace, now.saturating_add_unsigned(life)).to_json(),
            objects: Value::Map(list).to_json(),
        };
        self.request(request, self.seconds)?;
        Ok(())
    }

    /// Returns the namespace's objects, once no pod is still starting or the time is up.
    fn wait_for_pods(&self) -> Result<Value> {
        let deadline = Instant::now() + Duration::from_secs(self.seconds);
        loop {
            let found = self.request_json(TrialRequest::Look, self.seconds)?;
            let is_starting = pod::of_kind(&found, "Pod").any(pod::is_starting);
            if !is_starting || Instant::now() >= deadline {
                return Ok(found);
            }
            self.remote.sleep(Duration::from_secs(1))?;
        }
    }

    fn examine(&self, subjects: &mut [Subject]) -> Result<()> {
        let found = self.wait_for_pods()?;
        for subject in subjects.iter_mut().filter(|it| it.is_sound()) {
            subject.see_pod(&found, self.seconds);
        }
        let running: Vec<(&str, IpAddr)> = subjects
            .iter()
            .filter_map(|it| Some((&*it.pod, it.address?)))
            .collect();
        if running.is_empty() {
            return Ok(());
        }
        let service: IpAddr = pod::of_kind(&found, "Service")
            .find_map(|service| service.get("spec").get("clusterIP").as_str()?.parse().ok())
            .ok_or_else(|| {
                Error::call(format!("the Service in {} has no address", self.namespace))
            })?;

        let seconds = self.seconds.div_ceil(4);
        let service_name = format!(
            "{SERVICE}.{}.svc.{}",
            self.namespace, self.settings.dns_domain
        );
        let mut pods = Vec::new();
        for (position, (name, _)) in running.iter().enumerate() {
            let mut words = format!(
                "{seconds} {service_name} {service} {}",
                SocketAddr::new(service, PORT)
            );
            for distance in 1..=PEERS.min(running.len() - 1) {
                let (peer, address) = running[(position + distance) % running.len()];
                words += &format!(" {peer} {}", SocketAddr::new(address, PORT));
            }
            pods.push(PodQuestion {
                name: (*name).to_owned(),
                words,
            });
        }
        self.remote
            .context
            .say(&format!("Asking {}", plural(running.len(), "pod")));
        let answers = self.request_json(
            TrialRequest::Question {
                pods,
                script: IN_POD,
            },
            seconds,
        )?;
        verdict::judge(subjects, &answers);
        Ok(())
    }
}
