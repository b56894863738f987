//! Runs calls of kubectl against one cluster.

use std::time::Duration;

use serde::Serialize;

use super::call::{Call, Reply, get};
use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use crate::engine::transport::quote;
use crate::modules::support::input::TaskInput;
use crate::modules::workloads::json::{Json, items, string};
use crate::modules::workloads::object::Id;
use crate::modules::workloads::site::{Login, Site};

/// The input of the task `kube::kubectl`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct KubectlInput {
    program: String,
    kubeconfig: Option<String>,
    context: Option<String>,
    calls: Vec<CallInput>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct CallInput {
    /// The arguments, quoted for the shell.
    arguments: String,
    /// What kubectl reads on stdin.
    input: String,
}

impl TaskInput for KubectlInput {
    const TASK: &str = "kube::kubectl";
}

/// What kubectl printed for one object, if anything, or else its error.
pub type ObjectReply = Result<Option<Json>, String>;

pub struct Contexts {
    pub names: Vec<String>,
    /// The context in use.
    pub current: String,
    /// The default namespace of the context in use.
    pub namespace: String,
}

pub struct Cluster<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub login: Login,
}

impl<'a> Cluster<'a> {
    /// The cluster that the site's own login reaches.
    pub fn new(context: &'a Context, site: &'a Site) -> Cluster<'a> {
        Cluster {
            context,
            site,
            login: site.login.clone(),
        }
    }

    /// Runs the calls in one round trip to the target, and returns a reply for each.
    pub fn calls(&self, calls: &[Call]) -> Result<Vec<Reply>> {
        let mut input = KubectlInput {
            program: self.login.program.clone(),
            kubeconfig: self.login.kubeconfig.clone(),
            context: self.login.context.clone(),
            calls: Vec::new(),
        };
        let mut seconds: u64 = 0;
        for call in calls {
            input.calls.push(CallInput {
                arguments: quote::join(&call.words),
                input: call.input.clone(),
            });
            seconds += call.timeout;
        }
        let timeout = Duration::from_secs(seconds.max(60));
        let answer = self.site.run(self.context, &input, timeout)?;

        let printed = answer.get("replies").items();
        let mut replies = Vec::new();
        for at in 0..calls.len() {
            let reply = printed.get(at).cloned().unwrap_or_default();
            replies.push(Reply {
                ok: reply.get("status").as_int() == Some(0),
                out: reply.get("out").as_str().unwrap_or_default().to_owned(),
                err: reply.get("err").as_str().unwrap_or_default().to_owned(),
            });
        }
        Ok(replies)
    }

    pub fn call(&self, call: Call) -> Result<Reply> {
        Ok(self.calls(&[call])?.remove(0))
    }

    /// The error for a call that failed while keelbolt was `doing` something.
    pub fn failure(&self, doing: &str, why: &str) -> Error {
        let target = &self.site.target;
        let message = match &self.login.context {
            Some(name) => format!("{target} (context {name}): cannot {doing}: {why}"),
            None => format!("{target}: cannot {doing}: {why}"),
        };
        Error::new("kube/kubectl-failed", message)
    }

    fn succeed(&self, doing: &str, call: Call) -> Result<Reply> {
        let reply = self.call(call)?;
        if reply.ok {
            Ok(reply)
        } else {
            Err(self.failure(doing, &reply.error_text()))
        }
    }

    /// Runs a call that has to succeed, and returns the text that it printed.
    pub fn must(&self, doing: &str, call: Call) -> Result<String> {
        self.succeed(doing, call).map(|reply| reply.out)
    }

    /// Runs a call that has to succeed, and returns the objects that it printed.
    pub fn objects(&self, doing: &str, call: Call) -> Result<Vec<Json>> {
        self.succeed(doing, call).map(|reply| reply.objects())
    }

    /// Reads the objects that `words` name. One that is absent is left out.
    pub fn get(&self, words: impl IntoIterator<Item = impl ToString>) -> Result<Vec<Json>> {
        self.objects("read from the cluster", get().with(words))
    }

    /// Reads an object as it is now.
    pub fn reread(&self, object: &Json) -> Result<Json> {
        let id = Id::of(object);
        let mut found = self.objects(&format!("read {id}"), get().with(id.words()))?;
        found
            .pop()
            .ok_or_else(|| Error::new("kube/not-found", format!("{id} has been deleted")))
    }

    /// Runs `verb` on the objects, and returns a reply for each.
    ///
    /// One call takes them all. If that fails, each object gets a call of its own, which shows
    /// whose the error is.
    pub fn each(&self, verb: &[&str], objects: &[Json]) -> Result<Vec<ObjectReply>> {
        let mut outcomes = Vec::new();
        if objects.is_empty() {
            return Ok(outcomes);
        }
        let together = self.call(Call::new(verb).on(objects))?;
        if together.ok {
            let printed = together.objects();
            for object in objects {
                outcomes.push(Ok(find_object(&printed, object)));
            }
            return Ok(outcomes);
        }
        if objects.len() == 1 {
            return Ok(vec![Err(together.error_text())]);
        }
        let mut calls = Vec::new();
        for object in objects {
            calls.push(Call::new(verb).on(std::slice::from_ref(object)));
        }
        for (reply, object) in self.calls(&calls)?.iter().zip(objects) {
            if reply.ok {
                outcomes.push(Ok(find_object(&reply.objects(), object)));
            } else {
                outcomes.push(Err(reply.error_text()));
            }
        }
        Ok(outcomes)
    }

    /// Reads the contexts of the kubeconfig.
    pub fn contexts(&self) -> Result<Contexts> {
        let output = r#"--output=jsonpath={.current-context}{"\n"}{.contexts}"#;
        let text = self.must("read the kubeconfig", Call::new(["config", "view", output]))?;
        let (default_context, listed) = text.split_once('\n').unwrap_or((&text, ""));
        let current = self.login.context.as_deref().unwrap_or(default_context);
        let listed: Json = serde_json::from_str(listed).unwrap_or_default();
        let all = items(&listed);

        let in_use = all.iter().find(|it| it["name"] == current);
        let namespace = in_use.and_then(|it| it["context"]["namespace"].as_str());
        let names = all.iter().map(|it| string(&it["name"]).to_owned());
        Ok(Contexts {
            names: names.collect(),
            current: current.to_owned(),
            namespace: namespace.unwrap_or("default").to_owned(),
        })
    }

    /// The namespace for objects that name none.
    pub fn namespace(&self) -> Result<String> {
        match &self.site.namespace {
            Some(namespace) => Ok(namespace.clone()),
            None => Ok(self.contexts()?.namespace),
        }
    }
}

/// The one of the printed objects that a manifest means.
fn find_object(printed: &[Json], manifest: &Json) -> Option<Json> {
    let wanted = Id::of(manifest);
    printed
        .iter()
        .find(|object| Id::of(object).matches(&wanted))
        .cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_task_reads_its_input() {
        crate::testing::scripts::assert_reads_its_input::<KubectlInput>();
    }
}
