//! Where a plan works: one target, its data, and the way that its steps are reported.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::fields::{Fields, Problems, entries};
use super::kubectl::{Call, Cluster, Login};
use super::object::{Owner, to_json};
use super::ownership::STARTER_NAME;
use super::{Json, names};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::pki::pkcs7::PUBLIC_KEY;
use crate::base::text::{list, plural};
use crate::base::value::{Map, Object, Value, map, secret};
use crate::engine::executor::Action;
use crate::engine::executor::event::{Event, StepInfo};
use crate::engine::executor::limits::Limits;
use crate::engine::hiera::Scope;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;

/// The keys of `kube::` that say what to deploy, and not where.
const CONTENT: [&str; 3] = ["microservices", "attributes", "management_ip"];

/// A target, as a plan reaches it. It holds no session, so that the session can hold it.
#[derive(Clone)]
pub struct Site {
    pub target: Target,
    /// The value of the owner label.
    pub project: String,
    /// The fingerprint of the project's public key, if the owner label is one that many projects have.
    pub project_key: Option<String>,
    /// The targets that were named before this one, and do not reach the API server.
    pub passed_over: Vec<Target>,
    pub login: Login,
    pub namespace: Option<String>,
    /// Seconds; 0 is no limit.
    pub max_wait: u64,
    /// The plan's parameters.
    pub options: Json,
    changes: Arc<Mutex<Vec<Value>>>,
    notes: Arc<Mutex<Vec<String>>>,
}

/// The changes of one reported step.
#[derive(Default)]
pub struct Log(Vec<Value>);

impl Log {
    pub fn add(&mut self, action: &str, resource: impl ToString, diff: &str) {
        let mut change =
            map! { "resource" => secret::scrub(&resource.to_string()), "action" => action };
        change.extend((!diff.is_empty()).then(|| ("diff".into(), diff.into())));
        self.0.push(change.into());
    }
}

impl Site {
    /// Of several targets, the first that reaches the API server does the work.
    pub fn choose(context: &Context, targets: &[Target], options: &Json) -> Result<Site> {
        if let [only] = targets {
            return Site::of(context, only, options);
        }
        let (mut reached, mut failures) = (Vec::new(), Vec::new());
        for target in targets {
            let site = Site::of(context, target, options)?;
            let ask = Call::new([
                "get",
                "namespace/kube-system",
                "--output=jsonpath={.metadata.uid}",
            ]);
            match site.cluster(context).must("reach the API server", ask) {
                Ok(identity) => reached.push((identity, site)),
                Err(error) => failures.push(error),
            }
        }
        if reached
            .iter()
            .any(|(identity, _)| *identity != reached[0].0)
        {
            let names = list(reached.iter().map(|(_, site)| &site.target));
            return Err(
                Error::usage(format!("{names} are of more than one cluster"))
                    .hint("run the plan for each"),
            );
        }
        match reached.into_iter().next() {
            Some((_, mut site)) => {
                site.passed_over = targets
                    .iter()
                    .take_while(|it| it.name != site.target.name)
                    .cloned()
                    .collect();
                Ok(site)
            }
            None => Error::all(failures).and(Err(Error::usage("there are no targets"))),
        }
    }

    fn of(context: &Context, target: &Target, options: &Json) -> Result<Site> {
        let problems = Problems::default();
        let given = problems.read("", options, |given| {
            given.allow_others();
            let namespace = given.valid("namespace", names::label_problem);
            (
                given.text("kubeconfig"),
                given.text("context"),
                namespace,
                given.count("max_wait"),
            )
        });
        let (kubeconfig, kube_context, namespace, max_wait) = problems.finish(given)?;
        read_data(context, target, "kube::", |data| {
            CONTENT.iter().for_each(|key| _ = data.any(key));
            let exact = |text: &str| {
                (names::label_value(text) != text)
                    .then(|| format!("'{text}' cannot be a label's value"))
            };
            let project = data
                .valid("project", exact)
                .unwrap_or_else(|| project_name(context));
            Site {
                target: target.clone(),
                project_key: if project == STARTER_NAME {
                    public_key_fingerprint(context)
                } else {
                    None
                },
                project,
                passed_over: Vec::new(),
                login: Login {
                    program: data.text("kubectl").unwrap_or_else(|| "kubectl".into()),
                    kubeconfig: kubeconfig.or(data.text("kubeconfig")),
                    context: kube_context.or(data.text("context")),
                },
                namespace: namespace.or(data.valid("namespace", names::label_problem)),
                max_wait: max_wait.or(data.count("max_wait")).unwrap_or(300),
                options: options.clone(),
                changes: Arc::default(),
                notes: Arc::default(),
            }
        })
    }

    pub fn cluster<'a>(&'a self, context: &'a Context) -> Cluster<'a> {
        Cluster {
            context,
            site: self,
            login: self.login.clone(),
        }
    }

    pub fn owner(&self, module: &str) -> Owner {
        Owner {
            project: self.project.clone(),
            module: module.to_owned(),
        }
    }

    pub fn is_set(&self, option: &str) -> bool {
        self.options[option] == true
    }

    /// How long to wait for a rollout or a deletion, if the plan waits at all.
    pub fn patience(&self) -> Option<u64> {
        (self.options["wait"] != false).then_some(self.max_wait)
    }

    pub fn declared(&self, context: &Context, prefix: &str, key: &str) -> Vec<String> {
        declared(context, &self.target, prefix, key)
    }

    /// Adds a line to the plan's summary.
    pub fn note(&self, note: String) {
        let mut notes = self.notes.locked();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Reads the plan's own parameters.
    pub fn read_options<T>(&self, read: impl FnOnce(&Fields) -> T) -> Result<T> {
        let problems = Problems::default();
        let typed = problems.read("the parameter ", &self.options, |fields| {
            fields.allow_others();
            read(fields)
        });
        problems.finish(typed)
    }

    /// Runs one of the module's tasks, unreported. The caller decides what a no-op run may do.
    pub fn run(
        &self,
        context: &Context,
        task: &str,
        input: &Map,
        timeout: Duration,
    ) -> Result<Arc<Value>> {
        let task = context.session.bundled_task(task)?;
        let input_of = |_: &Target| input.clone();
        let action = Action::task(&task, &input_of);
        let limits = Limits::within(timeout);
        let options = context.step_options().for_query(limits);
        let result =
            &context
                .session
                .executor
                .run(&action, std::slice::from_ref(&self.target), &options)[0];
        result.error().map_or_else(
            || Ok(result.value.clone()),
            |error| Err(error.within(&self.target)),
        )
    }

    /// Reports `work` as one step, with the changes that it made before it ended or failed.
    pub fn step<T>(
        &self,
        context: &Context,
        title: &str,
        work: impl FnOnce(&mut Log) -> Result<T>,
    ) -> Result<T> {
        let (executor, started, mut log) =
            (&context.session.executor, Instant::now(), Log::default());
        let tell = |event: Event| (!context.quiet).then(|| executor.listener.hear(event));
        let step = StepInfo {
            title,
            noop: context.noop,
        };
        tell(Event::StepStarted {
            step: &step,
            targets: std::slice::from_ref(&self.target),
        });
        let outcome = work(&mut log);
        let mut value = map! { "changed" => !log.0.is_empty(), "changes" => log.0.clone() };
        value.extend(
            outcome
                .as_ref()
                .err()
                .map(|error| ("_error".into(), error.to_data())),
        );
        let result = TargetResult::new(&self.target, "task", title, value);
        if result.changed() {
            executor.note_change();
        }
        // Held while the step is drawn, so that parallel steps' diffs do not run into each other.
        let mut all = self.changes.locked();
        tell(Event::finished(title, &result));
        tell(Event::StepEnded {
            step: &step,
            results: &[result],
            elapsed: started.elapsed(),
        });
        all.extend(log.0);
        outcome
    }

    /// A plan's value: every change so far, and then the notes.
    pub fn summary(&self, context: &Context, notes: &[String]) -> Map {
        let changes = self.changes.locked().clone();
        let notes = [self.notes.locked().as_slice(), notes].concat();
        let outcome = match (changes.len(), context.noop) {
            (0, _) => "Nothing to change.".to_owned(),
            (count, true) => format!("{} would be made.", plural(count, "change")),
            (count, false) => format!("{} made.", plural(count, "change")),
        };
        let text = [std::slice::from_ref(&outcome), &notes].concat().join("\n");
        map! { "changed" => !changes.is_empty(), "changes" => changes, "notes" => notes, "_output" => text }
    }
}

/// The project's name, or else its folder's, and then its id.
fn project_name(context: &Context) -> String {
    let project = &context.session.project;
    let folder = project
        .root
        .iter()
        .rfind(|folder| *folder != "Boltdir")
        .unwrap_or_default();
    let name = project
        .name
        .clone()
        .unwrap_or_else(|| folder.to_string_lossy().into_owned());
    let mut name = names::label_value(&name);
    if name.is_empty() {
        name = "keelbolt".to_owned();
    }
    match project.setting("id").as_str() {
        Some(id) => format!("{name:.40}-{id}"),
        None => name,
    }
}

fn public_key_fingerprint(context: &Context) -> Option<String> {
    let project = &context.session.project;
    let path = project
        .setting("plugins")
        .get("pkcs7")
        .get("public_key")
        .as_str()
        .unwrap_or(PUBLIC_KEY);
    let key = files::read_text(&files::expand(path, &project.root)).ok()?;
    // Line ends differ between checkouts.
    let words: Vec<&str> = key
        .trim_start_matches('\u{feff}')
        .split_whitespace()
        .collect();
    Some(names::fingerprint(&words, 16))
}

/// The names in a map of a target's data, for a plan that works even if the data cannot be read.
pub fn declared(context: &Context, target: &Target, prefix: &str, key: &str) -> Vec<String> {
    let names = |data: &Fields| {
        data.allow_others();
        entries(data.any(key))
            .filter(|(_, entry)| !entry.is_null())
            .map(|(name, _)| name.clone())
            .collect()
    };
    read_data(context, target, prefix, names).unwrap_or_default()
}

/// Reads every key of the target's that starts with `prefix`.
pub fn read_data<T>(
    context: &Context,
    target: &Target,
    prefix: &str,
    read: impl FnOnce(&Fields) -> T,
) -> Result<T> {
    let hiera = context.session.hiera()?;
    let gather = |target: &Target, scope: Scope| {
        let mut view = hiera.node(keeping_placeholders(target, &scope));
        let (mut values, mut origins) = (Map::new(), IndexMap::new());
        for key in view.own_keys()? {
            let Some(name) = key.strip_prefix(prefix) else {
                continue;
            };
            let answer = view.lookup_whole(&key)?;
            origins.insert(key.clone(), answer.sources().join(", "));
            values.insert(name.to_owned(), answer.value.unwrap_or_default());
        }
        Ok((to_json(&values.into())?, origins))
    };
    let (values, origins) = context
        .session
        .with_scopes(std::slice::from_ref(target), gather)
        .remove(0)?;
    let problems = Problems::with_origins(origins);
    let typed = problems.read(prefix, &values, read);
    problems.finish(typed)
}

/// Hiera would take the placeholders of overrides for its own, and leave nothing of them.
fn keeping_placeholders(target: &Target, scope: &Scope) -> Scope {
    let profile = target.profile();
    let id = |name: &str| map! { "id" => format!("%{{{name}.id}}") };
    let mut vars = map! {
        "deployment" => id("deployment"), "node" => id("node"), "instance" => id("instance"),
        "management_ip" => "%{management_ip}",
    };
    vars.retain(|name, _| !profile.data.facts.contains_key(name));
    vars.extend(profile.data.vars.clone());
    let gathered = scope.variable("facts").unwrap_or_default();
    Scope::node(
        &target.safe_name,
        &profile.groups,
        &vars,
        &profile.data.facts,
        gathered.as_map(),
    )
}
