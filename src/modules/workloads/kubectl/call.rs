//! One run of kubectl: its arguments, and its reply.

use serde_json::json;

use super::messages;
use crate::base::value::secret::scrub;
use crate::modules::workloads::json::{Json, entries, items, string};
use crate::modules::workloads::object::{Id, pod_labels};

pub const GET: [&str; 3] = ["get", "--ignore-not-found", "--output=json"];

pub const APPLY: [&str; 5] = [
    "apply",
    "--server-side",
    "--force-conflicts",
    "--field-manager=keelbolt",
    "--output=json",
];

const DEFAULT_TIMEOUT: u64 = 200;
/// The timeout that stands for no limit.
const ONE_YEAR: u64 = 365 * 86400;
/// How many lines of kubectl's errors a message quotes.
const MAX_ERROR_LINES: usize = 12;

pub struct Call {
    pub(super) words: Vec<String>,
    /// What kubectl reads on stdin.
    pub(super) input: String,
    /// How many seconds the call may take.
    pub(super) timeout: u64,
}

pub struct Reply {
    pub ok: bool,
    pub out: String,
    pub err: String,
}

impl Call {
    pub fn new(words: impl IntoIterator<Item = impl ToString>) -> Call {
        let call = Call {
            words: Vec::new(),
            input: String::new(),
            timeout: DEFAULT_TIMEOUT,
        };
        call.with(words)
    }

    /// Adds arguments.
    pub fn with(mut self, words: impl IntoIterator<Item = impl ToString>) -> Call {
        for word in words {
            self.words.push(word.to_string());
        }
        self
    }

    /// Gives kubectl these objects on stdin.
    pub fn on(mut self, objects: &[Json]) -> Call {
        self.input = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        self.timeout += objects.len() as u64;
        self.with(["--filename=-"])
    }

    /// Lengthens the timeout of a call that waits for this many seconds. 0 is no limit.
    pub fn lasting(mut self, seconds: u64) -> Call {
        self.timeout += if seconds == 0 { ONE_YEAR } else { seconds };
        self
    }
}

pub fn get() -> Call {
    Call::new(GET)
}

/// The call that prints the UID of the namespace kube-system, which tells clusters apart.
pub fn get_cluster_identity() -> Call {
    Call::new([
        "get",
        "namespace/kube-system",
        "--output=jsonpath={.metadata.uid}",
    ])
}

/// The call that lists an object's pods.
pub fn pods_of(object: &Json) -> Call {
    let id = Id::of(object);
    let mut terms: Vec<String> = entries(pod_labels(object))
        .map(|(name, value)| format!("{name}={}", string(value)))
        .collect();
    for expression in items(&object["spec"]["selector"]["matchExpressions"]) {
        let key = string(&expression["key"]);
        let values: Vec<&str> = items(&expression["values"]).iter().map(string).collect();
        terms.push(match string(&expression["operator"]) {
            "In" => format!("{key} in ({})", values.join(",")),
            "NotIn" => format!("{key} notin ({})", values.join(",")),
            "DoesNotExist" => format!("!{key}"),
            _ => key.to_owned(),
        });
    }
    if terms.is_empty() || id.is(&["Pod"]) {
        return get().with(id.words());
    }
    get().with([
        format!("--namespace={}", id.namespace),
        "pods".into(),
        format!("--selector={}", terms.join(",")),
    ])
}

impl Reply {
    /// The objects that kubectl printed. A List stands for its items.
    pub fn objects(&self) -> Vec<Json> {
        let mut objects = Vec::new();
        let mut documents = serde_json::Deserializer::from_str(&self.out).into_iter::<Json>();
        while let Some(Ok(document)) = documents.next() {
            if document["kind"] == "List" {
                objects.extend_from_slice(items(&document["items"]));
            } else {
                objects.extend_from_slice(items(&document));
            }
        }
        objects
    }

    /// The kinds that `api-resources` printed, except events, as one argument for `get`.
    pub fn kinds(&self) -> String {
        let kinds: Vec<&str> = self
            .out
            .lines()
            .filter(|kind| !["events", "events.events.k8s.io"].contains(kind))
            .collect();
        kinds.join(",")
    }

    /// kubectl's errors, without its warnings and its log of retries.
    pub fn error_text(&self) -> String {
        let errors = self.err.lines().filter(|line| !messages::is_noise(line));
        let mut lines = Vec::new();
        for line in errors.take(MAX_ERROR_LINES) {
            // Secrets are redacted first, because one that is cut in two is no longer recognised.
            let redacted = scrub(messages::without_error_prefix(line));
            lines.push(shortened(&redacted));
        }
        lines.join("\n")
    }
}

/// Cuts the middle out of a long line. The server quotes a refused value in full, and gives the
/// reason after it.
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
