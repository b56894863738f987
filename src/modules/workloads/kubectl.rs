//! Asking one cluster, through kubectl on the site's target.

use std::time::Duration;

use serde_json::json;

use super::Json;
use super::fields::{items, string};
use super::object::{self, Id, Owner};
use super::site::Site;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::secret::scrub;
use crate::base::value::{Value, map};
use crate::engine::plan::Context;
use crate::engine::transport::quote;

pub const FIELD_MANAGER: &str = "keelbolt";
pub const APPLY: [&str; 5] = [
    "apply",
    "--server-side",
    "--force-conflicts",
    "--field-manager=keelbolt",
    "--output=json",
];

#[derive(Clone)]
pub struct Login {
    pub program: String,
    /// A path on the target.
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
}

pub struct Cluster<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub login: Login,
}

pub struct Call {
    words: Vec<String>,
    input: String,
    /// How long it may take.
    seconds: u64,
}

pub struct Reply {
    pub ok: bool,
    pub out: String,
    pub err: String,
}

impl Call {
    pub fn new(words: impl IntoIterator<Item = impl ToString>) -> Call {
        Call {
            words: Vec::new(),
            input: String::new(),
            seconds: 200,
        }
        .with(words)
    }

    pub fn with(mut self, words: impl IntoIterator<Item = impl ToString>) -> Call {
        self.words
            .extend(words.into_iter().map(|word| word.to_string()));
        self
    }

    /// The objects go on stdin.
    pub fn on(self, objects: &[Json]) -> Call {
        let input = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        Call {
            input,
            seconds: self.seconds + objects.len() as u64,
            ..self
        }
        .with(["--filename=-"])
    }

    /// For a call that waits. 0 is no limit, which a year stands for.
    pub fn lasting(self, seconds: u64) -> Call {
        Call {
            seconds: self.seconds + if seconds == 0 { 365 * 86400 } else { seconds },
            ..self
        }
    }
}

impl Reply {
    /// The objects that it printed, with a List opened.
    pub fn objects(&self) -> Vec<Json> {
        let printed = serde_json::Deserializer::from_str(&self.out)
            .into_iter::<Json>()
            .map_while(|it| it.ok());
        printed
            .flat_map(|it| {
                items(if it["kind"] == "List" {
                    &it["items"]
                } else {
                    &it
                })
                .to_vec()
            })
            .collect()
    }

    /// The kinds that `api-resources` printed, less events, as `get` takes them.
    pub fn kinds(&self) -> String {
        let kinds: Vec<&str> = self
            .out
            .lines()
            .filter(|kind| !["events", "events.events.k8s.io"].contains(kind))
            .collect();
        kinds.join(",")
    }

    /// kubectl's own words, less its warnings and its log of retries.
    pub fn why(&self) -> String {
        let is_noise = |line: &&str| line.starts_with("Warning:") || line.contains("memcache.go");
        let lines: Vec<&str> = self
            .err
            .lines()
            .filter(|line| !is_noise(line))
            .take(12)
            .collect();
        // A secret that is cut in two could no longer be recognised.
        let short = lines
            .iter()
            .map(|line| shortened(&scrub(line.trim_start_matches("error: "))));
        short.collect::<Vec<_>>().join("\n")
    }
}

/// The server quotes a refused value in full, and gives the reason after it. So a long line loses its middle.
fn shortened(line: &str) -> String {
    const START: usize = 450;
    const END: usize = 150;
    let length = line.chars().count();
    if length <= START + END {
        return line.to_owned();
    }
    let end: String = line.chars().skip(length - END).collect();
    format!("{line:.START$} ... {end}")
}

impl Cluster<'_> {
    /// One round trip.
    pub fn calls(&self, calls: &[Call]) -> Result<Vec<Reply>> {
        let arguments = |call: &Call| quote::join(&call.words);
        let listed = calls
            .iter()
            .map(|call| map! { "arguments" => arguments(call), "input" => &call.input });
        let Login {
            program,
            kubeconfig,
            context,
        } = self.login.clone();
        let input = map! {
            "program" => program, "kubeconfig" => kubeconfig, "context" => context, "calls" => listed.collect::<Value>(),
        };
        let timeout =
            Duration::from_secs(calls.iter().map(|call| call.seconds).sum::<u64>().max(60));
        let answer = self
            .site
            .run(self.context, "kube::kubectl", &input, timeout)?;
        let reply = |at: usize| {
            let reply = answer
                .get("replies")
                .items()
                .get(at)
                .cloned()
                .unwrap_or_default();
            let text = |key: &str| reply.get(key).as_str().unwrap_or_default().to_owned();
            Reply {
                ok: reply.get("status").as_int() == Some(0),
                out: text("out"),
                err: text("err"),
            }
        };
        Ok((0..calls.len()).map(reply).collect())
    }

    pub fn call(&self, call: Call) -> Result<Reply> {
        Ok(self.calls(&[call])?.remove(0))
    }

    pub fn failure(&self, doing: &str, why: &str) -> Error {
        let place = self
            .login
            .context
            .as_ref()
            .map(|name| format!(" (context {name})"))
            .unwrap_or_default();
        Error::new(
            "kube/kubectl-failed",
            format!("{}{place}: cannot {doing}: {why}", self.site.target),
        )
    }

    fn succeed(&self, doing: &str, call: Call) -> Result<Reply> {
        let reply = self.call(call)?;
        if reply.ok {
            Ok(reply)
        } else {
            Err(self.failure(doing, &reply.why()))
        }
    }

    /// What a call that has to succeed printed.
    pub fn must(&self, doing: &str, call: Call) -> Result<String> {
        self.succeed(doing, call).map(|reply| reply.out)
    }

    pub fn objects(&self, doing: &str, call: Call) -> Result<Vec<Json>> {
        self.succeed(doing, call).map(|reply| reply.objects())
    }

    /// `words` say which objects. One that is absent is left out.
    pub fn get(&self, words: impl IntoIterator<Item = impl ToString>) -> Result<Vec<Json>> {
        self.objects("read from the cluster", get().with(words))
    }

    /// What `verb` answers for each object, or why it failed. They go one by one only if some fail together.
    pub fn each(
        &self,
        verb: &[&str],
        objects: &[Json],
    ) -> Result<Vec<Result<Option<Json>, String>>> {
        let pick = |answers: &[Json], object: &Json| {
            answers
                .iter()
                .find(|it| Id::of(it).answers(&Id::of(object)))
                .cloned()
        };
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let together = self.call(Call::new(verb).on(objects))?;
        if together.ok {
            let answers = together.objects();
            return Ok(objects
                .iter()
                .map(|object| Ok(pick(&answers, object)))
                .collect());
        }
        let calls: Vec<Call> = objects
            .chunks(1)
            .map(|object| Call::new(verb).on(object))
            .collect();
        let replies = if objects.len() == 1 {
            vec![together]
        } else {
            self.calls(&calls)?
        };
        let outcome = |(reply, object): (&Reply, _)| {
            if reply.ok {
                Ok(pick(&reply.objects(), object))
            } else {
                Err(reply.why())
            }
        };
        Ok(replies.iter().zip(objects).map(outcome).collect())
    }

    /// The kubeconfig's contexts, the one in use, and its namespace.
    pub fn contexts(&self) -> Result<(Vec<String>, String, String)> {
        let ask = Call::new([
            "config",
            "view",
            r#"--output=jsonpath={.current-context}{"\n"}{.contexts}"#,
        ]);
        let text = self.must("read the kubeconfig", ask)?;
        let (current, listed) = text.split_once('\n').unwrap_or((&text, ""));
        let (current, listed) = (
            self.login.context.as_deref().unwrap_or(current),
            serde_json::from_str(listed).unwrap_or_default(),
        );
        let chosen = items(&listed).iter().find(|it| it["name"] == current);
        let namespace = chosen
            .and_then(|it| it["context"]["namespace"].as_str())
            .unwrap_or("default");
        Ok((
            items(&listed)
                .iter()
                .map(|it| string(&it["name"]).to_owned())
                .collect(),
            current.to_owned(),
            namespace.to_owned(),
        ))
    }

    /// For objects that name none.
    pub fn namespace(&self) -> Result<String> {
        self.site
            .namespace
            .clone()
            .map_or_else(|| self.contexts().map(|(.., namespace)| namespace), Ok)
    }

    /// Every kind that can be listed and deleted. One broken extension of the API does not hide the others.
    pub fn kinds(&self) -> Result<String> {
        let reply = self.call(Call::new([
            "api-resources",
            "--verbs=list,delete",
            "--output=name",
        ]))?;
        let kinds = reply.kinds();
        if kinds.is_empty() {
            return Err(self.failure("reach the API server", &reply.why()));
        }
        if !reply.ok {
            self.site.note(format!(
                "Some kinds were not searched for objects to delete: {}",
                reply.why()
            ));
        }
        Ok(kinds)
    }

    /// The owner's objects of these kinds. A user who may not search the whole cluster searches `namespaces`.
    pub fn owned(&self, owner: &Owner, kinds: &str, namespaces: &[String]) -> Result<Vec<Json>> {
        let search = |place: String| get().with([kinds.to_owned(), owner.selector(), place]);
        let mut replies = vec![self.call(search("--all-namespaces".into()))?];
        if !replies[0].ok {
            let calls: Vec<Call> = namespaces
                .iter()
                .map(|name| search(format!("--namespace={name}")))
                .collect();
            replies.extend(self.calls(&calls)?);
        }
        let is_excused = |line: &str| line.starts_with("Warning:") || line.contains("(Forbidden)");
        if let Some(reply) = replies
            .iter()
            .find(|reply| !reply.ok && !reply.err.lines().all(is_excused))
        {
            return Err(self.failure("list this project's objects", &reply.why()));
        }
        if !replies[0].ok {
            self.site.note(format!(
                "This user may not list everything. Only the kinds that it may list in {} were searched for objects \
                 to delete.",
                list(namespaces)
            ));
        }
        let mut seen = std::collections::HashSet::new();
        let found = replies
            .iter()
            .flat_map(Reply::objects)
            .filter(|it| object::workload(it).is_some());
        Ok(found
            .filter(|it| seen.insert(it["metadata"]["uid"].to_string()))
            .collect())
    }
}

pub const GET: [&str; 3] = ["get", "--ignore-not-found", "--output=json"];

pub fn get() -> Call {
    Call::new(GET)
}
