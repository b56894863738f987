//! Functions that act on targets, and `run_plan`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::control::caught;
use super::{Args, Function};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value, secret};
use crate::engine::executor::event::Event;
use crate::engine::executor::limits::{Limits, batch_size};
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::left_out::LeftOut;
use crate::engine::plan::{Context, TaskCall, TaskParameters, environment};
use crate::engine::project::content::stays_inside;
use crate::engine::task::{ResultSet, TargetResult};
use crate::engine::transport::{Attributes, EXCEPTION, Invocation, Payload};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "run_command(command, targets, [description], [options])",
        doc: "Runs a shell command, and returns a ResultSet. Also takes `_env_vars`.",
        body: |context, mut args| {
            let text = args.secret_text()?;
            let step = Step::read(context, &mut args, &["_env_vars"])?;
            let action = Action::Command {
                text: &text,
                env: &environment(step.given.get("_env_vars"))?,
            };
            step.conclude(
                context.perform(&action, &step.targets, &step.options),
                &text,
            )
        },
    },
    Function {
        signature: "run_script(script, targets, [description], [options])",
        doc: "Copies a script (`module/file`, or a path from the project) and runs it. Also takes `arguments` and `_env_vars`.",
        body: |context, mut args| {
            let script = args.text()?;
            let step = Step::read(
                context,
                &mut args,
                &["_env_vars", "arguments", "pwsh_params"],
            )?;
            let arguments = step.given.get("arguments").reveal().texts();
            let env = environment(step.given.get("_env_vars"))?;
            let invocation = Invocation {
                arguments: &arguments,
                env: &env,
                ..Invocation::default()
            };
            step.conclude(
                context.run_script(
                    &script,
                    &context.session.project.root,
                    invocation,
                    &step.targets,
                    &step.options,
                )?,
                &script,
            )
        },
    },
    Function {
        signature: "run_task(task, targets, [description], [parameters])",
        doc: "Runs a task. Options share the map with its parameters. Also takes `_noop`.",
        body: |context, mut args| {
            let name = args.text()?;
            let step = Step::read(context, &mut args, &["_noop", PARAMETERS])?;
            step.task(&name, TaskParameters::Same(&step.parameters))
        },
    },
    Function {
        signature: "run_task_with(task, targets, [description], [options], block)",
        doc: "Runs a task with the parameters that the block returns for each target.",
        body: |context, mut args| {
            let (block, name) = (args.block()?, args.text()?);
            let step = Step::read(context, &mut args, &["_noop"])?;
            let of = |target: &Target| match block.call(context, vec![target.into()])? {
                Value::Map(parameters) => Ok(parameters),
                other => Err(args.problem(format!(
                    "its block should return a map, not {}",
                    other.type_name()
                ))),
            };
            step.task(
                &name,
                TaskParameters::Each(&step.targets.iter().map(of).collect::<Result<Vec<_>>>()?),
            )
        },
    },
    Function {
        signature: "run_plan(plan, [targets], [parameters])",
        doc: "Runs another plan, and returns its value. `_catch_errors` returns its Error; `_run_as` is the default inside it.",
        body: run_plan,
    },
    Function {
        signature: "upload_file(source, destination, targets, [description], [options])",
        doc: "Uploads a file or folder: `module/file`, or a path from the project. Also takes `_mode` and `_owner`.",
        body: |context, mut args| {
            let (name, destination) = (args.text()?, args.text()?);
            let source = context
                .session
                .project
                .find_file(&name, &context.session.project.root)?;
            let step = Step::read(context, &mut args, &["_mode", "_owner"])?;
            let payload = &Payload::read(&source, &name, step.attributes(&args)?)?;
            let action = Action::Upload {
                name: &source.to_string(),
                payload,
                destination: &destination,
            };
            step.conclude(
                context.perform(&action, &step.targets, &step.options),
                &name,
            )
        },
    },
    Function {
        signature: "write_file(text, destination, targets, [description], [options])",
        doc: "Writes text to a file on the targets. `_mode` is a string such as \"0644\", and `_owner` one such as \"app:app\". \
              Without them a file keeps its own, and a new one has mode 0600.",
        body: write_file,
    },
    Function {
        signature: "download_file(source, destination, targets, [description], [options])",
        doc: "Downloads to `downloads/<destination>/<target>/` in the project. That destination is emptied first.",
        body: download_file,
    },
    Function {
        signature: "wait_until_available(targets, [options])",
        doc: "Waits until steps can run on the targets, for `wait_time` (120) seconds, trying every `retry_interval` (1).",
        body: wait_until_available,
    },
];

const OPTIONS: [&str; 7] = [
    "_catch_errors",
    "_run_as",
    "_read_only",
    "_timeout",
    "_concurrency",
    "_batch",
    "_max_failures",
];
/// Among a step's extra options, it lets every key without a leading `_` through.
const PARAMETERS: &str = "its parameters";

/// The arguments from the targets onward, which all steps share.
struct Step<'a> {
    context: &'a Context,
    function: &'static str,
    /// All that the plan named.
    named: Vec<Target>,
    /// Those, less the ones that are left out.
    targets: Vec<Target>,
    options: StepOptions,
    given: Value,
    parameters: Map,
}

impl<'a> Step<'a> {
    fn read(context: &'a Context, args: &mut Args, extra: &[&str]) -> Result<Step<'a>> {
        let (named, description) = (args.targets(context)?, args.maybe_text());
        let targets: Vec<Target> = named
            .iter()
            .filter(|it| !context.session.left_out.has(it))
            .cloned()
            .collect();
        let is_parameter =
            |(key, _): &(String, Value)| extra.contains(&PARAMETERS) && !key.starts_with('_');
        let (parameters, given): (Map, Map) = args.options()?.into_iter().partition(is_parameter);
        let given = args.known(given, &[&OPTIONS, extra].concat())?;
        let amount = |key: &str, parse: fn(&str) -> Result<_, String>| {
            let value = given.get(key).present();
            value
                .map(|value| {
                    parse(&value.to_string()).map_err(|why| args.problem(format!("{key}: {why}")))
                })
                .transpose()
        };
        let flag = |key: &str| args.flag(&given, key);
        flag("_noop").and(flag("_catch_errors"))?;
        let limits = Limits {
            timeout: args.seconds(given.get("_timeout"))?,
            concurrency: amount("_concurrency", batch_size)?.map(|amount| amount.of(targets.len())),
            batch: amount("_batch", batch_size)?,
            max_failures: amount("_max_failures", str::parse)?,
        };
        let inherited = context.step_options();
        let options = StepOptions {
            description: description.or(given.get("description").as_str().map(str::to_owned)),
            run_as: given
                .get("_run_as")
                .as_str()
                .map(str::to_owned)
                .or(inherited.run_as),
            read_only: flag("_read_only")?,
            limits: limits.or(inherited.limits),
            ..inherited
        };
        // As Bolt names the action in a failure.
        let function = match args.name() {
            "run_task_with" => "run_task",
            "write_file" => "upload_file",
            name => name,
        };
        Ok(Step {
            context,
            function,
            named,
            targets,
            options,
            given,
            parameters,
        })
    }

    fn attributes(&self, args: &Args) -> Result<Attributes> {
        let read_mode = |given: &Value| {
            let mode = given
                .as_str()
                .and_then(|digits| u32::from_str_radix(digits, 8).ok());
            mode.filter(|mode| *mode <= 0o7777)
                .ok_or_else(|| args.problem("_mode should be a string such as \"0644\""))
        };
        let read_owner = |given: &Value| {
            let owner = Some(given.to_string())
                .filter(|owner| !owner.is_empty() && !owner.starts_with('-'));
            owner.ok_or_else(|| {
                args.problem("_owner should be a string such as \"app\" or \"app:www\"")
            })
        };
        Ok(Attributes {
            mode: self
                .given
                .get("_mode")
                .present()
                .map(read_mode)
                .transpose()?,
            owner: self
                .given
                .get("_owner")
                .present()
                .map(read_owner)
                .transpose()?,
        })
    }

    fn task(&self, name: &str, parameters: TaskParameters) -> Result<Value> {
        let context = self.context;
        let (task, noop) = (
            &context.session.task(name)?,
            self.given.get("_noop").is_true(),
        );
        let call = TaskCall {
            context,
            task,
            targets: &self.targets,
            parameters,
            options: self.options.clone(),
            noop,
        };
        let has_nobody_left = self.targets.is_empty() && !self.named.is_empty();
        self.conclude(
            if has_nobody_left {
                ResultSet::default()
            } else {
                call.run()?
            },
            name,
        )
    }

    fn conclude(&self, results: ResultSet, object: &str) -> Result<Value> {
        let tolerated = self
            .options
            .limits
            .max_failures
            .map_or(0, |amount| amount.of(results.len()));
        let failures = results.filter(|result| !result.ok());
        if !failures.is_empty() && !self.given.get("_catch_errors").is_true() {
            if failures.len() > tolerated || self.context.proceed().is_err() {
                return results
                    .or_fail(self.function, &secret::scrub(object))
                    .map(Value::object);
            }
            self.context.session.left_out.add(&results);
            self.context
                .session
                .executor
                .listener
                .hear(Event::LeftOut { results: &failures });
        }
        Ok(Value::object(self.with_left_out(results)))
    }

    fn with_left_out(&self, results: ResultSet) -> ResultSet {
        if self.named.len() == self.targets.len() {
            return results;
        }
        let by_name: HashMap<&str, &TargetResult> = results
            .iter()
            .map(|it| (it.target.name.as_str(), it))
            .collect();
        let action = self
            .function
            .trim_start_matches("run_")
            .trim_end_matches("_file");
        let result = |target: &Target| match by_name.get(target.name.as_str()) {
            Some(result) => (*result).clone(),
            None => LeftOut::skipped(target, action),
        };
        self.named.iter().map(result).collect()
    }
}

fn write_file(context: &Context, mut args: Args) -> Result<Value> {
    let is_secret = args.next_is_sensitive();
    let (text, destination) = (&args.secret_text()?, &args.text()?);
    let step = Step::read(context, &mut args, &["_mode", "_owner"])?;
    let attributes = step.attributes(&args)?;
    let results = if context.noop && !step.options.read_only && context.rehearsal().is_none() {
        let preview = Action::Preview {
            text,
            is_secret,
            attributes: &attributes,
            destination,
        };
        context.preview(&preview, &step.targets, &step.options)
    } else {
        let action = Action::Upload {
            name: destination,
            payload: &Payload::text(text, attributes),
            destination,
        };
        context.perform(&action, &step.targets, &step.options)
    };
    step.conclude(results, destination)
}

fn run_plan(context: &Context, mut args: Args) -> Result<Value> {
    let plan = context.session.plan(&args.text()?)?;
    let targets = args.maybe(|value| value.as_map().is_none().then(|| value.clone()));
    let (options, mut parameters): (Map, Map) = args
        .options()?
        .into_iter()
        .partition(|(key, _)| key.starts_with('_'));
    let options = args.known(options, &["_catch_errors", "_run_as", "_noop"])?;
    if let Some(targets) = targets {
        let name = plan
            .targets_parameter()
            .ok_or_else(|| args.problem(format!("plan {} takes no targets", plan.name)))?;
        if parameters.insert(name.into(), targets).is_some() {
            return Err(args.problem(format!(
                "the targets are given both as an argument and as '{name}'"
            )));
        }
    }
    let mut inner = context.clone();
    inner.run_as = options
        .get("_run_as")
        .as_str()
        .map(str::to_owned)
        .or(inner.run_as);
    inner.noop |= args.flag(&options, "_noop")?;
    let stubbed = context
        .rehearsal()
        .and_then(|it| it.plan(&plan.name, &parameters.clone().into()));
    let outcome = stubbed.unwrap_or_else(|| {
        plan.check(&context.session)
            .and_then(|()| inner.run_plan(&plan, parameters))
    });
    if options.get("_catch_errors").is_true() {
        outcome.or_else(caught)
    } else {
        outcome
    }
}

fn download_file(context: &Context, mut args: Args) -> Result<Value> {
    let (source, destination) = (args.text()?, args.text()?);
    if !stays_inside(&destination) || destination.trim_matches(['.', '/', ' ']).is_empty() {
        return Err(args.problem(format!(
            "the destination '{destination}' must be a relative path with no '..'"
        )));
    }
    let step = Step::read(context, &mut args, &[])?;
    let folder = context
        .session
        .project
        .root
        .join("downloads")
        .join(destination);
    if folder.exists() && context.rehearsal().is_none() && (!context.noop || step.options.read_only)
    {
        files::remove_tree(&folder)?;
    }
    step.conclude(
        context.perform(
            &Action::Download {
                source: &source,
                folder: &folder,
            },
            &step.targets,
            &step.options,
        ),
        &source,
    )
}

fn wait_until_available(context: &Context, mut args: Args) -> Result<Value> {
    let step = Step::read(
        context,
        &mut args,
        &["wait_time", "retry_interval", "description"],
    )?;
    let patience = args
        .seconds(step.given.get("wait_time"))?
        .unwrap_or(Duration::from_secs(120));
    let interval = args
        .seconds(step.given.get("retry_interval"))?
        .unwrap_or(Duration::from_secs(1));
    let limits = Limits::within(patience.max(Duration::from_secs(10)));
    let (options, deadline) = (
        StepOptions {
            quiet: true,
            limits,
            ..step.options.clone()
        },
        Instant::now() + patience,
    );
    let mut failed = context
        .perform(&Action::Reach, &step.targets, &options)
        .filter(|result| !result.ok());
    while !failed.is_empty() && Instant::now() + interval < deadline {
        context
            .session
            .executor
            .sleep(interval.max(Duration::from_millis(50)))?;
        let targets: Vec<Target> = failed.iter().map(|result| result.target.clone()).collect();
        failed = context
            .perform(&Action::Reach, &targets, &options)
            .filter(|result| !result.ok());
    }
    let object = step
        .options
        .description
        .as_deref()
        .unwrap_or("wait until available");
    let result = |target: &Target| match failed
        .iter()
        .find(|result| result.target == *target)
        .and_then(TargetResult::error)
    {
        Some(cause) => {
            let error = Error::new(
                EXCEPTION,
                format!(
                    "timed out after {} s waiting for it: {cause}",
                    patience.as_secs_f64()
                ),
            );
            TargetResult::failed(target, args.name(), &error.code("EXCEPTION"))
        }
        None => TargetResult::new(target, args.name(), object, Map::new()),
    };
    step.conclude(step.targets.iter().map(result).collect(), object)
}
