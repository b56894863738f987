//! A host's catalog: its resources in order, as the task takes them, and the reading of its answer.

use std::collections::{BTreeSet, HashMap};

use super::order::Graph;
use super::prepare::file::{self, Contents};
use super::resource::Resource;
use super::sources::Sources;
use super::{prepare, written};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::secret::{scrub, scrub_all};
use crate::base::value::{Map, Object, Value, map};
use crate::engine::executor::Job;
use crate::engine::transport::quote::quote;
use crate::engine::transport::{Content, Payload};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    /// Each resource requires the one before it.
    Chained,
}

pub struct Catalog {
    /// In the order of their turns.
    resources: Vec<Resource>,
    input: Map,
    /// The files that a host gets only if it lacks them, by digest.
    uploads: HashMap<String, Content>,
}

impl Catalog {
    /// Reads and checks a list.
    pub fn read(list: &Value, form: Form, sources: &Sources, noop: bool) -> Result<Catalog> {
        let mut resources = written::read(list)?;
        let mut graph = Graph::declared(&resources, form == Form::Chained)?;
        let mut contents = Contents::new(noop);
        let written_at = file::resolve_all(&mut resources, &mut graph, sources, &mut contents)?;
        graph.add_implied(&resources);
        let order = graph.sorted_by(&resources, |position| written_at[position])?;

        let declared_paths: BTreeSet<&str> = resources.iter().filter_map(file::path_of).collect();
        let secrets = resources.iter().filter(|resource| resource.is_secret);
        let secret_paths: BTreeSet<&str> = secrets.filter_map(file::path_of).collect();
        let mut input = Input::default();
        let mut problems = Vec::new();
        for &position in &order {
            let resource = &resources[position];
            match prepare::variables(resource, &declared_paths, &secret_paths) {
                Ok(variables) => input.add(position, &resources, &graph, &variables),
                Err(problem) => problems.push(problem),
            }
        }
        Error::all(problems)?;
        Ok(Catalog {
            resources: order
                .iter()
                .map(|position| resources[*position].clone())
                .collect(),
            input: input.into_map(),
            uploads: contents.uploads,
        })
    }

    /// Names the first resources, and counts the rest.
    pub fn summary(&self) -> String {
        match &self.resources[..] {
            [] => "(none)".to_owned(),
            [first, second, rest @ ..] if !rest.is_empty() => {
                format!("{first}, {second} and {} more", rest.len())
            }
            few => list(few),
        }
    }

    /// Each resource in its turn, with what the task is told of it.
    pub(super) fn turns(&self) -> impl Iterator<Item = (&Resource, &Value)> {
        self.resources.iter().zip(self.input["resources"].items())
    }

    /// The resource that the task knows by this position.
    fn at(&self, position: &Value) -> Option<&Resource> {
        let items = self.input["resources"].items();
        let turn = items.iter().position(|it| it.get("position") == position)?;
        self.resources.get(turn)
    }

    /// The error of a run in which these resources failed, each with its reason.
    fn failure(&self, outcomes: &[&str], reasons: &HashMap<String, String>) -> Option<Error> {
        let with_outcome = |wanted: &'static str| {
            let all = self.resources.iter().zip(outcomes);
            all.filter(move |(_, outcome)| **outcome == wanted)
                .map(|(resource, _)| resource)
        };
        let mut lines = Vec::new();
        for resource in with_outcome("failed") {
            let reason = reasons
                .get(&resource.identity())
                .map_or("it was killed", String::as_str);
            lines.push(format!("{resource} failed: {reason}"));
        }
        if lines.is_empty() {
            return None;
        }
        if with_outcome("skipped").next().is_some() {
            lines.push(format!(
                "So these were skipped: {}",
                list(with_outcome("skipped"))
            ));
        }
        Some(Error::new("bolt/resource-failure", lines.join("\n")))
    }
}

impl Job for Catalog {
    fn input(&self) -> Map {
        self.input.clone()
    }

    fn upload(&self, digests: &[String]) -> Payload {
        let files = self
            .uploads
            .iter()
            .filter(|(digest, _)| digests.contains(digest));
        Payload::named_by_digest(files)
    }

    fn conclude(&self, answer: Map) -> Map {
        let answer = Value::Map(answer);
        let mut changes = Vec::new();
        let mut reasons = HashMap::new();
        let mut output = String::new();
        for report in answer.get("reports").items() {
            changes.extend(report.get("changes").items().iter().map(scrub_all));
            let Some(resource) = self.at(report.get("position")) else {
                continue;
            };
            if let Some(reason) = report.dig(&["error", "msg"]).as_str() {
                reasons.insert(resource.identity(), reason.trim_end().to_owned());
            }
            if let Some(text) = report.get("output").as_str() {
                output += &format!("{resource}:\n{}\n", scrub(text));
            }
        }
        let outcomes = answer.get("outcomes").as_str().unwrap_or_default();
        let outcomes: Vec<&str> = outcomes.split_whitespace().collect();
        let by_name = self.resources.iter().zip(&outcomes);
        let by_name: Map = by_name
            .map(|(it, outcome)| (it.to_string(), (*outcome).into()))
            .collect();
        let mut value = map! {
            "changed" => !changes.is_empty() || outcomes.contains(&"changed"),
            "changes" => changes,
            "resources" => by_name,
        };
        if !output.is_empty() {
            value.insert("_output".into(), output.into());
        }

        let is_cut_short = outcomes.len() < self.resources.len();
        let error = if let Some(error) = answer.get("_error").present() {
            Some(error.clone())
        } else if is_cut_short {
            let why = "the host did not say what became of its resources";
            Some(Error::new("bolt/invalid-report", why).to_data())
        } else {
            self.failure(&outcomes, &reasons)
                .map(|error| error.to_data())
        };
        value.extend(error.map(|error| ("_error".to_owned(), error)));
        value
    }

    fn describe(&self) -> Map {
        let describe = |resource: &Resource| {
            let attributes = resource.attributes.iter();
            let attributes = attributes.map(|(name, value)| ((*name).to_owned(), value.clone()));
            (resource.to_string(), Value::Map(attributes.collect()))
        };
        self.resources.iter().map(describe).collect()
    }
}

/// The lists that `tasks/keelbolt/resources.sh` reads.
#[derive(Default)]
struct Input {
    resources: Vec<Map>,
    /// The paths and the packages for its survey.
    files: Vec<Map>,
    packages: Vec<String>,
    uploads: Vec<Map>,
}

impl Input {
    fn add(
        &mut self,
        position: usize,
        all: &[Resource],
        graph: &Graph,
        variables: &prepare::Variables,
    ) {
        let resource = &all[position];
        let needs: Vec<String> = graph.needs[position].iter().map(usize::to_string).collect();
        let subscribers = graph.subscribers[position].iter().map(|it| &all[*it]);
        let subscribers = subscribers.filter(|it| it.kind.is_refreshable());
        let subscribers: Vec<String> = subscribers.map(Resource::key).collect();
        let assignment = |(name, value): (&&str, &String)| format!("r_{name}={}\n", quote(value));
        self.resources.push(map! {
            "position" => position,
            "type" => resource.kind.name,
            "key" => resource.key(),
            "needs" => needs.join(" "),
            "subscribers" => subscribers.join(" "),
            "settled" => file::settled_pattern(resource, variables),
            "attributes" => String::from_iter(variables.iter().map(assignment)),
        });
        match resource.kind.name {
            "package" => self.packages.push(resource.name().to_owned()),
            "file" => self.add_file(position, resource),
            _ => {}
        }
    }

    fn add_file(&mut self, position: usize, file: &Resource) {
        let compares = file.is("replace") && (file.has("digest") || file.has("host_source"));
        self.files
            .push(map! { "position" => position, "path" => file.name(), "compares" => compares });
        if let Some(digest) = file.text("digest").filter(|_| !file.has("text")) {
            self.uploads.push(map! {
                "position" => position,
                "path" => file.name(),
                "digest" => digest,
                "replace" => file.is("replace"),
            });
        }
    }

    fn into_map(self) -> Map {
        map! {
            "resources" => self.resources,
            "files" => self.files,
            "packages" => self.packages.join(" "),
            "uploads" => self.uploads,
        }
    }
}
