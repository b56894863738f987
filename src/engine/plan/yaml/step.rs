//! The kinds of step. Each is a call of one of the functions that every plan has.

use std::collections::HashSet;

use super::{File, Form};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::base::yaml::Node;
use crate::engine::plan::Context;
use crate::engine::plan::functions::RESOURCES_STEP;
use crate::engine::plan::puppet::{Scope, library};
use crate::engine::project::content::is_word;
use crate::engine::resources::keep_spellings;

pub struct Action {
    /// The key that names the action, and then the other keys that it needs. Their values are the
    /// function's first arguments.
    pub needs: &'static [&'static str],
    /// Keys that become the function's options.
    options: &'static [&'static str],
    /// The function that the step calls. It is empty for a step that calls none.
    pub function: &'static str,
}

const fn action(
    needs: &'static [&str],
    options: &'static [&str],
    function: &'static str,
) -> Action {
    Action {
        needs,
        options,
        function,
    }
}

const ACTIONS: [Action; 10] = [
    action(
        &["command", "targets"],
        &["env_vars", "run_as", "catch_errors", "read_only"],
        "run_command",
    ),
    action(
        &["script", "targets"],
        &[
            "arguments",
            "pwsh_params",
            "env_vars",
            "run_as",
            "catch_errors",
            "read_only",
        ],
        "run_script",
    ),
    action(
        &["task", "targets"],
        &["parameters", "noop", "run_as", "catch_errors", "read_only"],
        "run_task",
    ),
    action(
        &["upload", "destination", "targets"],
        &["run_as", "catch_errors"],
        "upload_file",
    ),
    action(
        &["download", "destination", "targets"],
        &["run_as", "catch_errors", "read_only"],
        "download_file",
    ),
    action(
        &["plan"],
        &["parameters", "run_as", "catch_errors"],
        "run_plan",
    ),
    action(&["message"], &[], "out::message"),
    action(&["verbose"], &[], "out::verbose"),
    action(&["eval"], &[], ""),
    action(
        &["resources", "targets"],
        &["noop", "run_as", "catch_errors"],
        "resources",
    ),
];

pub struct Step {
    pub action: &'static Action,
    /// The value of the key that names the action.
    pub subject: Node,
    pub name: Option<String>,
    pub body: Form,
}

impl Step {
    /// Reads one step, and adds its mistakes to `problems`. `names` holds the variables that are
    /// taken.
    pub fn read(
        file: &File,
        node: &Node,
        names: &mut HashSet<String>,
        problems: &mut Vec<Error>,
    ) -> Option<Step> {
        let keys = ACTIONS.map(|action| action.needs[0]);
        let present: Vec<&Action> = ACTIONS
            .iter()
            .filter(|action| node.get(action.needs[0]).is_some())
            .collect();
        let [action] = present[..] else {
            let mut error = file.invalid(
                format!("a step needs exactly one of the keys {}", keys.join(", ")),
                node,
            );
            if present.is_empty() {
                for (key, _) in node.entries() {
                    error = error.suggest(key.text(), keys);
                }
            }
            problems.push(error);
            return None;
        };
        let kind = action.needs[0];
        let subject = node.get(action.needs[0])?.clone();
        let mut known = [&["name", "description"], action.needs, action.options].concat();
        if !known.contains(&"targets") {
            known.push("targets");
        }
        problems.extend(file.unknown_keys(node, &known, &format!("this {kind} step")));
        for key in action.needs {
            if node.get(key).is_none() {
                problems.push(file.invalid(format!("this {kind} step needs '{key}'"), node));
            }
        }

        let name = node.get("name");
        if let Some(name) = name
            && let Err(why) = claim_name(name, names)
        {
            problems.push(file.invalid(why, name));
        }
        let body = Form::read(file, node, Some(problems));
        check_shapes(file, &body, problems);
        Some(Step {
            action,
            subject,
            name: name.map(|name| name.text().to_owned()),
            body,
        })
    }

    pub fn run(&self, file: &File, context: &Context, scope: &mut Scope) -> Result<()> {
        context.proceed()?;
        let body = self.keep_spellings(self.body.evaluate(context, scope)?, context);
        let function = match self.action.function {
            "resources" => Some(&RESOURCES_STEP),
            name => library::find(&context.session, name),
        };
        let value = match function {
            Some(function) => {
                let locate = |error| match self.action.function {
                    "resources" => file.locate_in_resources(error, &self.subject),
                    _ => file.locate(error, &self.subject),
                };
                let arguments = self.arguments(&body).map_err(locate)?;
                function.call(context, arguments).map_err(locate)?
            }
            None => body.get("eval").clone(),
        };
        if let Some(name) = &self.name {
            scope.set(name, value)?;
        }
        Ok(())
    }

    /// Puts numbers such as 1.30 and 0644 back as they were typed, in a script's arguments, in
    /// environment variables, in resources, and in parameters that take text.
    fn keep_spellings(&self, body: Value, context: &Context) -> Value {
        let Value::Map(mut body) = body else {
            return body;
        };
        for key in ["arguments", "env_vars"] {
            if let Some(form) = self.body.get(key)
                && let Some(value) = body.get_mut(key)
            {
                *value = form.as_typed(value);
            }
        }
        if let Some(list) = body.get_mut("resources") {
            keep_spellings(list, &self.subject);
        }
        let name_of = |key: &str| body.get(key).and_then(Value::as_str);
        let of_task =
            name_of("task").and_then(|name| context.session.task(name).ok()?.parameters.clone());
        let of_plan = name_of("plan")
            .and_then(|name| Some(context.session.plan(name).ok()?.header.parameters.clone()));
        let declared = of_task.or(of_plan).unwrap_or_default();
        if let Some(forms) = self.body.get("parameters")
            && let Some(Value::Map(given)) = body.get_mut("parameters")
        {
            for (name, value) in given.iter_mut().filter(|(name, _)| !name.starts_with('_')) {
                let Some(form) = forms.get(name) else {
                    continue;
                };
                let typed = form.as_typed(value);
                if typed != *value {
                    *value = declared.prefer(name, typed, value.clone());
                }
            }
        }
        body.into()
    }

    fn arguments(&self, body: &Value) -> Result<Vec<Value>> {
        let given = |key: &str| body.get(key).present().cloned();
        let mut arguments: Vec<Value> = self
            .action
            .needs
            .iter()
            .map(|key| body.get(key).clone())
            .collect();
        if self.action.options.is_empty() {
            return Ok(arguments);
        }
        arguments.extend(match self.action.function {
            "run_plan" => given("targets"),
            _ => given("description").map(|text| text.to_string().into()),
        });
        let mut options = Map::new();
        if self.action.function == "resources" {
            arguments.swap(0, 1);
        }
        for &key in self.action.options {
            let Some(value) = given(key) else {
                continue;
            };
            match (key, value) {
                ("parameters", Value::Map(parameters)) => options.extend(parameters),
                ("parameters", other) => {
                    return Err(Error::call(format!(
                        "'parameters' should be a map, not {}",
                        other.type_name()
                    )));
                }
                ("arguments" | "pwsh_params", value) => {
                    options.insert(key.into(), value);
                }
                (_, value) => {
                    options.insert(format!("_{key}"), value);
                }
            }
        }
        arguments.push(options.into());
        Ok(arguments)
    }
}

/// Adds a step's name to the `taken` names, or says why the step cannot have that name.
fn claim_name(name: &Node, taken: &mut HashSet<String>) -> Result<(), String> {
    let is_name = name
        .to_value()
        .as_str()
        .is_some_and(|it| is_word(&it.replacen('_', "a", 1)));
    if !is_name {
        return Err("a step's name must start with a-z or _ and hold only those and 0-9".into());
    }
    if taken.contains(name.text()) {
        return Err(format!(
            "a parameter or step is named '{}' already",
            name.text()
        ));
    }
    taken.insert(name.text().to_owned());
    Ok(())
}

/// Finds the keys of a step whose values have the wrong shape, or that are given twice.
fn check_shapes(file: &File, body: &Form, problems: &mut Vec<Error>) {
    for (key, form) in body.entries() {
        let wanted = match (key.text(), form) {
            (_, Form::Code(_) | Form::Broken(_))
            | ("arguments", Form::List(_) | Form::Literal(Value::Null)) => None,
            ("arguments", _) => Some("a list"),
            ("parameters" | "env_vars", Form::Literal(_) | Form::Respelt(..) | Form::List(_)) => {
                Some("a map")
            }
            _ => None,
        };
        if let Some(wanted) = wanted {
            problems.push(file.invalid(format!("'{}' should be {wanted}", key.text()), key));
        }
        if let Some(parameters) = body.get("parameters")
            && parameters.get(&format!("_{}", key.text())).is_some()
        {
            problems.push(file.invalid(
                format!(
                    "'{0}' is given twice: also as the parameter _{0}",
                    key.text()
                ),
                key,
            ));
        }
    }
}
