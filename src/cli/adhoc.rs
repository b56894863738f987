//! `run command`, `run script`, `run task`, `file upload` and `file download`.

use std::path::Path;
use std::time::Instant;

use super::Ending;
use super::app::App;
use super::grammar::{Apply, Call};
use super::rerun;
use super::words::{indirect, pairs, text_map};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Object, Value, map};
use crate::engine::executor::event::{Event, Listener};
use crate::engine::executor::{Action, StepOptions, Upload};
use crate::engine::inventory::Target;
use crate::engine::plan::{
    Context, Manifest, TaskCall, TaskParameters, environment, require_puppet,
};
use crate::engine::report::results;
use crate::engine::task::{Parameters, ResultSet, TargetResult};
use crate::engine::transport::{Attributes, Invocation, Payload};

impl App {
    pub fn run_command(&self, command: &str) -> Result<Ending> {
        self.refuse_noop()?;
        let mut text = indirect(command)?;
        let env = self.environment()?;
        if text != command {
            text = text.replace("\r\n", "\n");
        }
        if text.trim().is_empty() {
            return Err(Error::usage("the command is empty"));
        }
        let action = Action::Command {
            text: &text,
            env: &env,
        };
        self.adhoc("command", |context, targets, options| {
            Ok(context.perform(&action, targets, &options))
        })
    }

    pub fn run_script(&self, script: &str, arguments: &[String]) -> Result<Ending> {
        self.refuse_noop()?;
        let env = self.environment()?;
        let invocation = Invocation {
            arguments,
            env: &env,
            ..Invocation::default()
        };
        self.adhoc("script", |context, targets, options| {
            context.run_script(script, &files::here(), invocation, targets, &options)
        })
    }

    pub fn run_task(&self, call: &Call) -> Result<Ending> {
        self.refuse_environment()?;
        self.adhoc("task", |context, targets, options| {
            let task = &context.session.task(&call.name)?;
            if task.extension.driver.is_none() {
                self.executor.expect_last_step();
            }
            let declared = task.parameters.clone().unwrap_or_default();
            let mut given = self.parameters(call, &declared)?;
            // Names that start with _ are options, and never reach the task.
            let noop = self.flags.run.noop || given.get("_noop").is_some_and(Value::is_true);
            let run_as = given
                .get("_run_as")
                .and_then(Value::as_str)
                .map(str::to_owned);
            given.retain(|name, _| !name.starts_with('_'));
            TaskCall {
                context,
                task,
                targets,
                parameters: TaskParameters::Same(&given),
                options: StepOptions { run_as, ..options },
                noop,
            }
            .run()
        })
    }

    pub fn apply(&self, apply: &Apply) -> Result<Ending> {
        self.refuse_environment()?;
        let manifest = match (&apply.manifest, &apply.execute) {
            (Some(name), _) => Manifest {
                text: self
                    .project
                    .find_file(name, &files::here())?
                    .text()?
                    .replace("\r\n", "\n"),
                file: name.as_str().into(),
            },
            (None, code) => Manifest {
                text: code.clone().unwrap_or_default(),
                file: "--execute".into(),
            },
        };
        self.adhoc("apply", |context, targets, options| {
            require_puppet(&context.session)?;
            let context = Context::new(context.session.clone(), self.flags.run.noop);
            let prepared = context.prepare_for_apply(targets, &options)?;
            let mut ready = Vec::new();
            for result in prepared.iter() {
                if result.ok() {
                    ready.push(result.target.clone());
                } else {
                    self.reporter.hear(Event::finished("facts", result));
                }
            }
            let applied = context.apply(&manifest, &ready, None, &options)?;
            let mut applied = applied.iter();
            Ok(prepared
                .iter()
                .filter_map(|it| if it.ok() { applied.next() } else { Some(it) })
                .cloned()
                .collect())
        })
    }

    pub fn upload(&self, name: &str, destination: &str) -> Result<Ending> {
        self.refuse_environment()?;
        self.adhoc("upload", |context, targets, options| {
            let source = self.project.find_file(name, &files::here())?;
            let payload = &Payload::read(&source, name, Attributes::default())?;
            let upload = Upload {
                name,
                payload,
                destination,
                is_secret: false,
            };
            let action = if self.flags.run.noop {
                Action::Preview(upload)
            } else {
                Action::Upload(upload)
            };
            Ok(context.perform(&action, targets, &options))
        })
    }

    pub fn download(&self, source: &str, folder: &Path) -> Result<Ending> {
        self.refuse_noop()?;
        self.refuse_environment()?;
        let action = Action::Download {
            source,
            folder: &files::typed(folder),
        };
        self.adhoc("download", |context, targets, options| {
            Ok(context.perform(&action, targets, &options))
        })
    }

    /// Runs one step on the chosen targets, prints its results and records them for `--rerun`.
    fn adhoc(
        &self,
        action: &'static str,
        step: impl FnOnce(&Context, &[Target], StepOptions) -> Result<ResultSet>,
    ) -> Result<Ending> {
        let context = Context::new(self.session(None)?, false);
        let started = Instant::now();
        let results = match self.run_step(&context, action, step) {
            Ok(results) => results,
            Err(error) if self.reporter.json && !rerun::is_about_record(&error) => {
                let no_items = Value::Array(Vec::new());
                let document = map! { "items" => no_items, "_error" => error.to_data() };
                self.reporter.document(&document.into());
                return Ok(Ending::Failure);
            }
            Err(error) => return Err(error),
        };
        self.reporter.flush(self.flags.run.noop);
        self.save_rerun(Some(&results), true);
        let elapsed = started.elapsed();
        let document = map! {
            "items" => Value::object(results.clone()),
            "target_count" => results.len(),
            "elapsed_time" => elapsed.as_secs(),
        };
        // Bolt's `apply` prints only the items.
        let document: Value = if action == "apply" {
            document["items"].clone()
        } else {
            document.into()
        };
        self.print(document, |_| {
            results::summary(&results, elapsed.as_secs_f64())
        });
        Ok(Ending::success_if(results.ok()))
    }

    /// Returns the step's results, and a failure for each host that `--where` could not ask.
    fn run_step(
        &self,
        context: &Context,
        action: &'static str,
        step: impl FnOnce(&Context, &[Target], StepOptions) -> Result<ResultSet>,
    ) -> Result<ResultSet> {
        let chosen = self.required_targets(&context.session)?;
        if !["task", "apply"].contains(&action) {
            self.executor.expect_last_step();
        }
        self.outdate_rerun();
        let outcome = step(context, &chosen.targets, context.step_options());
        let mut results = context.session.finish(outcome)?.to_vec();
        for (target, error) in &chosen.unknown {
            let result = TargetResult::failed(target, action, error);
            self.reporter.hear(Event::finished("facts", &result));
            results.push(result);
        }
        Ok(ResultSet::from_iter(results))
    }

    /// Reads a call's parameters: from `--params` as they are, or from `NAME=VALUE` words by their
    /// declared types.
    pub fn parameters(&self, call: &Call, declared: &Parameters) -> Result<Map> {
        let words = pairs(&call.parameters, "a parameter")?;
        if let Some((key, _)) = words.iter().find(|(name, _)| name.contains("::")) {
            let error = Error::usage(format!("'{key}' is a data key, not a parameter"));
            return Err(error.hint(format!("write --set {key}=...")));
        }
        let Some(json) = &self.flags.run.params else {
            let mut given = Map::new();
            for (name, text) in words {
                let value = declared.parse_word(&name, &text);
                given.insert(name, value);
            }
            return Ok(given);
        };
        if !words.is_empty() {
            return Err(Error::usage(
                "parameters are given both by --params and as NAME=VALUE; use one way",
            ));
        }
        match Value::from_json(&indirect(json)?) {
            Ok(Value::Map(given)) => Ok(given),
            Ok(other) => Err(Error::usage(format!(
                "--params should be a JSON object, not {}",
                other.type_name()
            ))),
            Err(error) => Err(Error::usage(format!("--params is not valid JSON: {error}"))),
        }
    }

    fn environment(&self) -> Result<Vec<(String, String)>> {
        let given = text_map(&self.flags.run.env_var, "--env-var")?;
        environment(&Value::Map(given))
    }

    fn refuse_noop(&self) -> Result<()> {
        if self.flags.run.noop {
            return Err(Error::usage(
                "--noop works only for tasks, plans and uploads",
            ));
        }
        Ok(())
    }

    pub fn refuse_environment(&self) -> Result<()> {
        if !self.flags.run.env_var.is_empty() {
            return Err(Error::usage(
                "--env-var works only for commands and scripts",
            ));
        }
        Ok(())
    }
}
