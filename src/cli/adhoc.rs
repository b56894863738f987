//! `run command`, `run script`, `run task`, `file upload` and `file download`.

use std::path::Path;
use std::time::Instant;

use super::Ending;
use super::app::{App, indirect, pairs};
use super::grammar::Call;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Object, Value, map};
use crate::engine::executor::event::{Event, Listener};
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, TaskCall, TaskParameters, environment};
use crate::engine::report::results;
use crate::engine::task::{Parameters, ResultSet, TargetResult};
use crate::engine::transport::{Attributes, Invocation, Payload};

impl App {
    pub fn run_command(&self, command: &str) -> Result<Ending> {
        self.refuse_noop()?;
        let (mut text, env) = (indirect(command)?, self.environment()?);
        if text != command {
            text = text.replace("\r\n", "\n");
        }
        if text.trim().is_empty() {
            return Err(Error::usage("the command is empty"));
        }
        self.adhoc("command", |context, targets, options| {
            Ok(context.perform(
                &Action::Command {
                    text: &text,
                    env: &env,
                },
                targets,
                &options,
            ))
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
            let mut given = self.parameters(call, &task.parameters.clone().unwrap_or_default())?;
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

    pub fn upload(&self, name: &str, destination: &str) -> Result<Ending> {
        self.refuse_noop().and(self.refuse_environment())?;
        self.adhoc("upload", |context, targets, options| {
            let source = self.project.find_file(name, &files::here())?;
            let payload = &Payload::read(&source, name, Attributes::default())?;
            Ok(context.perform(
                &Action::Upload {
                    name,
                    payload,
                    destination,
                },
                targets,
                &options,
            ))
        })
    }

    pub fn download(&self, source: &str, folder: &Path) -> Result<Ending> {
        self.refuse_noop().and(self.refuse_environment())?;
        let action = Action::Download {
            source,
            folder: &files::typed(folder),
        };
        self.adhoc("download", |context, targets, options| {
            Ok(context.perform(&action, targets, &options))
        })
    }

    fn adhoc(
        &self,
        action: &'static str,
        work: impl FnOnce(&Context, &[Target], StepOptions) -> Result<ResultSet>,
    ) -> Result<Ending> {
        let (context, started) = (Context::new(self.session(None)?, false), Instant::now());
        let attempt = |chosen: super::targets::Chosen| {
            if action != "task" {
                self.executor.expect_last_step();
            }
            self.outdate_rerun();
            let results =
                context
                    .session
                    .finish(work(&context, &chosen.targets, context.step_options()))?;
            let unknown: Vec<_> = chosen
                .unknown
                .iter()
                .map(|(target, error)| TargetResult::failed(target, action, error))
                .collect();
            unknown
                .iter()
                .for_each(|result| self.reporter.hear(Event::finished("facts", result)));
            Ok(results
                .iter()
                .cloned()
                .chain(unknown)
                .collect::<ResultSet>())
        };
        let results = match self.required_targets(&context.session).and_then(attempt) {
            Ok(results) => results,
            Err(error)
                if error
                    .details
                    .get("path")
                    .is_some_and(|path| path.to_string().ends_with("rerun.json")) =>
            {
                return Err(error);
            }
            Err(error) if self.reporter.json => {
                self.reporter.document(
                    &map! { "items" => Value::Array(Vec::new()), "_error" => error.to_data() }
                        .into(),
                );
                return Ok(Ending::Failure);
            }
            Err(error) => return Err(error),
        };
        self.reporter.flush(self.flags.run.noop);
        self.remember(Some(&results), true);
        let elapsed = started.elapsed();
        let document = map! { "items" => Value::object(results.clone()), "target_count" => results.len(), "elapsed_time" => elapsed.as_secs() };
        self.print(document, |_| {
            results::summary(&results, elapsed.as_secs_f64())
        });
        Ok(if results.ok() {
            Ending::Success
        } else {
            Ending::Failure
        })
    }

    /// From `--params`, as it is, or from `NAME=VALUE` words, read by their declared types.
    pub fn parameters(&self, call: &Call, declared: &Parameters) -> Result<Map> {
        let words = pairs(&call.parameters, "a parameter")?;
        if let Some((key, _)) = words.iter().find(|(name, _)| name.contains("::")) {
            return Err(
                Error::usage(format!("'{key}' is a data key, not a parameter"))
                    .hint(format!("write --set {key}=...")),
            );
        }
        match &self.flags.run.params {
            None => Ok(words
                .into_iter()
                .map(|(name, text)| (name.clone(), declared.parse_word(&name, &text)))
                .collect()),
            Some(_) if !words.is_empty() => Err(Error::usage(
                "parameters are given both by --params and as NAME=VALUE; use one way",
            )),
            Some(source) => match Value::from_json(&indirect(source)?) {
                Ok(Value::Map(given)) => Ok(given),
                Ok(other) => Err(Error::usage(format!(
                    "--params should be a JSON object, not {}",
                    other.type_name()
                ))),
                Err(error) => Err(Error::usage(format!("--params is not valid JSON: {error}"))),
            },
        }
    }

    fn environment(&self) -> Result<Vec<(String, String)>> {
        let given = pairs(&self.flags.run.env_var, "--env-var")?;
        environment(&Value::Map(
            given
                .into_iter()
                .map(|(name, value)| (name, value.into()))
                .collect(),
        ))
    }

    fn refuse_noop(&self) -> Result<()> {
        if self.flags.run.noop {
            Err(Error::usage("--noop works only for tasks and plans"))
        } else {
            Ok(())
        }
    }

    pub fn refuse_environment(&self) -> Result<()> {
        if self.flags.run.env_var.is_empty() {
            Ok(())
        } else {
            Err(Error::usage(
                "--env-var works only for commands and scripts",
            ))
        }
    }
}
