//! Functions that act on targets, and `run_plan`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::control::caught;
use super::step_args::{PARAMETERS, StepArgs};
use super::{Args, Function};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value};
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, EACH_COMMAND, StepOptions, Upload};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, TaskParameters, environment};
use crate::engine::project::content::stays_inside;
use crate::engine::resources::Form;
use crate::engine::task::TargetResult;
use crate::engine::transport::{EXCEPTION, Invocation, Payload};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "run_command(command, targets, [description], [options])",
        doc: "Runs a shell command, and returns a ResultSet. Also takes `_env_vars`.",
        body: run_command,
    },
    Function {
        signature: "run_command_with(targets, [description], [options], block)",
        doc: "Runs on each target the command that the block returns for it, all in one step.",
        body: run_command_with,
    },
    Function {
        signature: "resources(targets, list, [description], [options])",
        doc: "Brings [resources](resources.md) to their declared state. `list` may also be a block \
              that returns a target's list, or the name of a Hiera key that holds it. Also takes \
              `_noop`, and `_chained`, with which each resource requires the one before it.",
        body: resources,
    },
    Function {
        signature: "run_script(script, targets, [description], [options])",
        doc: "Copies a script (`module/file`, or a path from the project) and runs it. Also takes \
              `arguments` and `_env_vars`.",
        body: run_script,
    },
    Function {
        signature: "run_task(task, targets, [description], [parameters])",
        doc: "Runs a task. Options share the map with its parameters. Also takes `_noop`.",
        body: |context, mut args| {
            let name = args.text()?;
            let step = StepArgs::read(context, &mut args, &["_noop", PARAMETERS])?;
            step.task(&name, TaskParameters::Same(&step.parameters))
        },
    },
    Function {
        signature: "run_task_with(task, targets, [description], [options], block)",
        doc: "Runs a task with the parameters that the block returns for each target.",
        body: run_task_with,
    },
    Function {
        signature: "run_plan(plan, [targets], [parameters])",
        doc: "Runs another plan, and returns its value. `_catch_errors` returns its Error; \
              `_run_as` is the default inside it.",
        body: run_plan,
    },
    Function {
        signature: "upload_file(source, destination, targets, [description], [options])",
        doc: "Uploads a file or folder: `module/file`, or a path from the project. Also takes \
              `_mode` and `_owner`.",
        body: upload_file,
    },
    Function {
        signature: "write_file(text, destination, targets, [description], [options])",
        doc: "Writes text, or a binary secret, to a file on the targets. `_mode` is a string such as \"0644\", and \
              `_owner` one such as \"app:app\". Without them a file keeps its own, and a new one \
              has mode 0600.",
        body: write_file,
    },
    Function {
        signature: "download_file(source, destination, targets, [description], [options])",
        doc: "Downloads to `downloads/<destination>/<target>/` in the project. That destination is \
              emptied first.",
        body: download_file,
    },
    Function {
        signature: "wait_until_available(targets, [options])",
        doc: "Waits until steps can run on the targets, for `wait_time` (120) seconds, trying \
              every `retry_interval` (1).",
        body: wait_until_available,
    },
];

fn run_command(context: &Context, mut args: Args) -> Result<Value> {
    let text = args.secret_text()?;
    let step = StepArgs::read(context, &mut args, &["_env_vars"])?;
    let action = Action::Command {
        text: &text,
        env: &environment(step.given.get("_env_vars"))?,
    };
    step.conclude(step.perform(&action), &text)
}

fn run_command_with(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?;
    let step = StepArgs::read(context, &mut args, &["_env_vars"])?;
    let env = environment(step.given.get("_env_vars"))?;
    let mut texts = HashMap::new();
    for target in &step.targets {
        let command = block.call(context, vec![target.into()])?;
        let Some(text) = command.reveal().as_str().map(str::to_owned) else {
            let found = command.type_name();
            return Err(args.problem(format!("its block should return a string, not {found}")));
        };
        texts.insert(target.name.as_str(), args.refuse_pasted_secret(text)?);
    }
    let results = context.run_commands(&texts, &env, &step.targets, &step.options);
    step.conclude(results, EACH_COMMAND)
}

fn resources(context: &Context, mut args: Args) -> Result<Value> {
    let list = args.second();
    let step = StepArgs::read(context, &mut args, &["_noop", "_chained"])?;
    let form = if args.flag(&step.given, "_chained")? {
        Form::Chained
    } else {
        Form::Plain
    };
    let results = step.context_for_noop().apply_resources(
        &step.targets,
        &list,
        form,
        false,
        &step.options,
    )?;
    step.conclude_resources(results)
}

fn run_script(context: &Context, mut args: Args) -> Result<Value> {
    let script = args.text()?;
    let step = StepArgs::read(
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
    let root = &context.session.project.root;
    let results = context.run_script(&script, root, invocation, &step.targets, &step.options)?;
    step.conclude(results, &script)
}

fn run_task_with(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?;
    let name = args.text()?;
    let step = StepArgs::read(context, &mut args, &["_noop"])?;
    let mut each = Vec::new();
    for target in &step.targets {
        match block.call(context, vec![target.into()])? {
            Value::Map(parameters) => each.push(parameters),
            other => {
                let why = format!("its block should return a map, not {}", other.type_name());
                return Err(args.problem(why));
            }
        }
    }
    step.task(&name, TaskParameters::Each(&each))
}

fn upload_file(context: &Context, mut args: Args) -> Result<Value> {
    let name = args.text()?;
    let destination = args.text()?;
    let project = &context.session.project;
    let source = project.find_file(&name, &project.root)?;
    let step = StepArgs::read(context, &mut args, &["_mode", "_owner"])?;
    let payload = &Payload::read(&source, &name, step.attributes(&args)?)?;
    let upload = Upload {
        name: &source.to_string(),
        payload,
        destination: &destination,
        is_secret: false,
    };
    step.conclude(context.upload(upload, &step.targets, &step.options), &name)
}

fn write_file(context: &Context, mut args: Args) -> Result<Value> {
    let binary = args.maybe_binary();
    // Binary data comes only from a secret, and has no lines to show.
    let is_secret = binary.is_some() || args.next_is_sensitive();
    let content = &match binary {
        Some(bytes) => bytes,
        None => args.secret_text()?.into_bytes(),
    };
    let destination = &args.text()?;
    let step = StepArgs::read(context, &mut args, &["_mode", "_owner"])?;
    let attributes = step.attributes(&args)?;
    let upload = Upload {
        name: destination,
        payload: &Payload::bytes(content, attributes),
        destination,
        is_secret,
    };
    let results = context.upload(upload, &step.targets, &step.options);
    step.conclude(results, destination)
}

fn run_plan(context: &Context, mut args: Args) -> Result<Value> {
    let plan = context.session.plan(&args.text()?)?;
    let targets = args.maybe(|value| match value {
        Value::Map(_) => None,
        other => Some(other.clone()),
    });
    let (options, mut parameters): (Map, Map) = args
        .options()?
        .into_iter()
        .partition(|(key, _)| key.starts_with('_'));
    let options = args.known(options, &["_catch_errors", "_run_as", "_noop"])?;
    if let Some(targets) = targets {
        let name = plan
            .targets_parameter()
            .ok_or_else(|| args.problem(format!("plan {} takes no targets", plan.name)))?;
        if parameters.contains_key(name) {
            return Err(args.problem(format!(
                "the targets are given both as an argument and as '{name}'"
            )));
        }
        parameters.insert(name.into(), targets);
    }
    let mut inner = context.clone();
    inner.run_as = args.run_as(&options)?.or(inner.run_as);
    let catches_errors = args.flag(&options, "_catch_errors")?;
    inner.noop |= args.flag(&options, "_noop")?;
    let stubbed = context
        .rehearsal()
        .and_then(|it| it.plan(&plan.name, &parameters.clone().into()));
    let outcome = match stubbed {
        Some(outcome) => outcome,
        None => plan
            .check(&context.session)
            .and_then(|()| inner.run_plan(&plan, parameters)),
    };
    if catches_errors {
        outcome.or_else(caught)
    } else {
        outcome
    }
}

fn download_file(context: &Context, mut args: Args) -> Result<Value> {
    let source = args.text()?;
    let destination = args.text()?;
    if !stays_inside(&destination) || destination.trim_matches(['.', '/', ' ']).is_empty() {
        return Err(args.problem(format!(
            "the destination '{destination}' must be a relative path with no '..'"
        )));
    }
    let step = StepArgs::read(context, &mut args, &[])?;
    let root = &context.session.project.root;
    let folder = root.join("downloads").join(destination);
    let will_run = context.rehearsal().is_none() && (!context.noop || step.options.read_only);
    if will_run && folder.exists() {
        files::remove_tree(&folder)?;
    }
    let action = Action::Download {
        source: &source,
        folder: &folder,
    };
    step.conclude(step.perform(&action), &source)
}

fn wait_until_available(context: &Context, mut args: Args) -> Result<Value> {
    let step = StepArgs::read(
        context,
        &mut args,
        &["wait_time", "retry_interval", "description"],
    )?;
    let timeout = args
        .seconds(step.given.get("wait_time"))?
        .unwrap_or(Duration::from_secs(120));
    let interval = args
        .seconds(step.given.get("retry_interval"))?
        .unwrap_or(Duration::from_secs(1));
    let limits = Limits::within(timeout.max(Duration::from_secs(10)));
    let options = StepOptions {
        quiet: true,
        limits,
        ..step.options.clone()
    };
    let deadline = Instant::now() + timeout;
    let try_to_reach = |targets: &[Target]| {
        let results = context.perform(&Action::Reach, targets, &options);
        results.filter(|result| !result.ok())
    };
    let mut failed = try_to_reach(&step.targets);
    while !failed.is_empty() && Instant::now() + interval < deadline {
        context
            .session
            .executor
            .sleep(interval.max(Duration::from_millis(50)))?;
        let targets: Vec<Target> = failed.iter().map(|result| result.target.clone()).collect();
        failed = try_to_reach(&targets);
    }
    let object = step
        .options
        .description
        .as_deref()
        .unwrap_or("wait until available");
    let result = |target: &Target| {
        let failure = failed.iter().find(|result| result.target == *target);
        let Some(cause) = failure.and_then(TargetResult::error) else {
            return TargetResult::new(target, args.name(), object, Map::new());
        };
        let seconds = timeout.as_secs_f64();
        let why = format!("timed out after {seconds} s waiting for it: {cause}");
        let error = Error::new(EXCEPTION, why).code("EXCEPTION");
        TargetResult::failed(target, args.name(), &error)
    };
    step.conclude(step.targets.iter().map(result).collect(), object)
}
