//! Checks one hook, and runs it for one host.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, With, map};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, functions};
use crate::engine::task::Parameters;
use crate::engine::task::ResultSet;
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::settings::kinds::hooks::{Hook, Work};
use crate::modules::support::deadline;

/// What a hook is told. A command gets each as the variable `KEELBOLT_NAME`.
pub const TOLD: [&str; 6] = [
    "point",
    "node",
    "role",
    "old_version",
    "new_version",
    "file",
];

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Call<'a> {
    pub hook: &'a Hook,
    /// The host that it is about.
    pub target: &'a Target,
    /// By the names in [`TOLD`].
    pub told: &'a Map,
    pub wait_timeout: u32,
}

/// Fails unless the hook's target, its task or plan, and its parameters are all known.
pub fn check(context: &Context, hook: &Hook) -> Result<()> {
    let session = &context.session;
    if let Some(target) = &hook.target {
        let found = session.inventory.select(&target.into())?;
        if found.is_empty()
            || !found
                .iter()
                .all(|it| it.name == "localhost" || session.inventory.defines(&it.name))
        {
            return Err(bad_setting(format!(
                "its target '{target}' is not in the inventory"
            )));
        }
    }
    let check_parameters = |declared: &Parameters, owner: String, filled: Option<&str>| {
        let mut own = declared.clone();
        own.0.retain(|name, _| {
            hook.parameters.contains_key(name)
                || !(TOLD.contains(&name.as_str()) || filled == Some(name))
        });
        own.bind(hook.parameters.clone(), &owner).map(drop)
    };
    match &hook.work {
        Work::Command(_) => Ok(()),
        Work::Task(name) => {
            let task = session.task(name)?;
            // A task may take some of its parameters from the host's data.
            match task
                .parameters
                .as_ref()
                .filter(|_| task.extension.data.is_empty())
            {
                Some(declared) => check_parameters(declared, format!("task {name}"), None),
                None => Ok(()),
            }
        }
        Work::Plan(name) => {
            let plan = session.plan(name)?;
            plan.check(session)?;
            if plan.is_in_puppet_language() {
                return Ok(());
            }
            check_parameters(
                &plan.header.parameters,
                format!("plan {name}"),
                plan.targets_parameter(),
            )
        }
    }
}

/// Calls one of the functions that plans have, so that a hook is previewed and reported as their steps are.
fn call_function(context: &Context, name: &str, arguments: Vec<Value>) -> Result<Value> {
    let function = functions::all().find(|it| it.name() == name);
    function
        .ok_or_else(|| Error::call(format!("there is no function {name}")))?
        .call(context, arguments)
}

/// What a step's first failure has said.
fn failure_in(value: &Value) -> Option<String> {
    let failed = value
        .downcast::<ResultSet>()?
        .iter()
        .find(|result| !result.ok())?;
    let outputs = ["merged_output", "_output"].map(|key| failed.member(key));
    let last_lines: Vec<&str> = outputs
        .iter()
        .find_map(Value::as_str)
        .unwrap_or_default()
        .trim()
        .lines()
        .rev()
        .take(5)
        .collect();
    let last_lines = String::from_iter(
        last_lines
            .iter()
            .rev()
            .map(|line| format!("\n  {line:.400}")),
    );
    Some(format!(
        "{}: {}{last_lines}",
        failed.target,
        failed.error()?.msg
    ))
}

impl Call<'_> {
    fn title(&self) -> String {
        let (Work::Command(text) | Work::Task(text) | Work::Plan(text)) = &self.hook.work;
        let kind = if self.hook.until.is_some() {
            "gate"
        } else {
            "hook"
        };
        let first_line = text.lines().next().unwrap_or_default();
        format!(
            "{kind} {} of {}: {first_line}",
            self.told["point"], self.target
        )
    }

    pub fn run(&self, context: &Context) -> Result<()> {
        let title = self.title();
        let failed = |why: String| {
            Error::new("kubernetes/hook-failed", why)
                .hint("the next run of this plan goes on from here")
        };
        let Some(until) = self.hook.until.filter(|_| !context.noop) else {
            if matches!(self.hook.work, Work::Plan(_)) {
                context.say(&format!(
                    "{} the {title}",
                    if context.noop {
                        "Previewing"
                    } else {
                        "Running"
                    }
                ));
            }
            return match self.attempt(context, deadline(self.wait_timeout))? {
                Some(why) => Err(failed(format!("the {title} failed on {why}"))),
                None => Ok(()),
            };
        };

        context.say(&format!("Waiting up to {until} s for the {title}"));
        let mut quiet = context.clone();
        quiet.quiet = true;
        let started = Instant::now();
        let time_left = || Duration::from_secs(until.into()).saturating_sub(started.elapsed());
        loop {
            let Some(why) = self.attempt(&quiet, time_left())? else {
                return Ok(());
            };
            let pause = (started.elapsed() / 10).clamp(Duration::from_secs(1), LONGEST_PAUSE);
            // The last attempt gets a second at least.
            if time_left() < pause + Duration::from_secs(1) {
                return Err(failed(format!(
                    "the {title} did not pass within {until} s; it failed last on {why}"
                )));
            }
            context.session.executor.sleep(pause)?;
        }
    }

    /// Returns where and why it failed, if it did.
    fn attempt(&self, context: &Context, timeout: Duration) -> Result<Option<String>> {
        let place = self
            .hook
            .target
            .as_ref()
            .map_or_else(|| self.target.into(), Value::from);
        let options = map! { "_catch_errors" => true, "_timeout" => timeout.as_secs().max(1) };
        let step = |function: &str, work: &String, more: Map| {
            let arguments = vec![
                work.into(),
                place.clone(),
                self.title().into(),
                options.clone().with(more).into(),
            ];
            Ok(failure_in(&call_function(context, function, arguments)?))
        };
        match &self.hook.work {
            Work::Command(command) => {
                let variable = |(name, value): (&String, &Value)| {
                    (
                        format!("KEELBOLT_{}", name.to_uppercase()),
                        value.as_str().unwrap_or_default().into(),
                    )
                };
                let variables: Map = self.told.iter().map(variable).collect();
                step("run_command", command, map! { "_env_vars" => variables })
            }
            Work::Task(name) => {
                let task = context.session.task(name)?;
                step("run_task", name, self.parameters(task.parameters.as_ref()))
            }
            Work::Plan(name) => {
                let plan = context.session.plan(name)?;
                let mut parameters = self.parameters(Some(&plan.header.parameters));
                if let Some(targets) = plan.targets_parameter() {
                    parameters.entry(targets.into()).or_insert(place);
                }
                let outcome =
                    call_function(context, "run_plan", vec![name.into(), parameters.into()]);
                context.proceed()?;
                Ok(outcome
                    .err()
                    .map(|error| format!("this machine: {}", error.msg)))
            }
        }
    }

    /// The hook's own, and all that it is told and declares.
    fn parameters(&self, declared: Option<&Parameters>) -> Map {
        let mut told = self.told.clone();
        told.retain(|name, value| {
            !value.is_null() && declared.is_none_or(|it| it.0.contains_key(name))
        });
        told.with(self.hook.parameters.clone())
    }
}
