//! The kinds of step. Each is a call of one of the functions that every plan has.

use std::collections::HashSet;

use super::{File, Form};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::base::yaml::Node;
use crate::engine::plan::puppet::{Scope, library};
use crate::engine::plan::{Context, unsupported};
use crate::engine::project::content::is_word;

pub struct Action {
    /// The key that names it, and then the others that it needs: the function's first arguments.
    pub needs: &'static [&'static str],
    /// Keys that become the function's options.
    options: &'static [&'static str],
    /// Empty for a step that calls none.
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
        "",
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
    /// `names` holds the variables that are taken.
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
            let error = file.invalid(
                format!("a step needs exactly one of the keys {}", keys.join(", ")),
                node,
            );
            let slips = node
                .entries()
                .iter()
                .map(|(key, _)| key.text())
                .filter(|_| present.is_empty());
            problems.push(slips.fold(error, |error, key| error.suggest(key, keys)));
            return None;
        };
        let (kind, subject) = (action.needs[0], node.get(action.needs[0])?.clone());
        let mut known = [&["name", "description"], action.needs, action.options].concat();
        known.extend((!known.contains(&"targets")).then_some("targets"));
        problems.extend(file.strangers(node, &known, &format!("this {kind} step")));
        let missing = action.needs.iter().filter(|key| node.get(key).is_none());
        problems.extend(
            missing.map(|key| file.invalid(format!("this {kind} step needs '{key}'"), node)),
        );

        let name = node.get("name").inspect(|name| {
            let is_name = name
                .to_value()
                .as_str()
                .is_some_and(|it| is_word(&it.replacen('_', "a", 1)));
            if !is_name {
                problems.push(file.invalid(
                    "a step's name must start with a-z or _ and hold only those and 0-9",
                    name,
                ));
            } else if !names.insert(name.text().to_owned()) {
                problems.push(file.invalid(
                    format!("a parameter or step is named '{}' already", name.text()),
                    name,
                ));
            }
        });
        let body = match kind {
            "resources" => {
                Form::Broken(file.blame(unsupported::resources("a resources step"), node))
            }
            _ => Form::read(file, node, Some(problems)),
        };
        for (key, form) in body.entries() {
            let wanted = match (key.text(), form) {
                (_, Form::Code(_) | Form::Broken(_))
                | ("arguments", Form::List(_) | Form::Literal(Value::Null)) => None,
                ("arguments", _) => Some("a list"),
                (
                    "parameters" | "env_vars",
                    Form::Literal(_) | Form::Respelt(..) | Form::List(_),
                ) => Some("a map"),
                _ => None,
            };
            problems.extend(
                wanted.map(|wanted| {
                    file.invalid(format!("'{}' should be {wanted}", key.text()), key)
                }),
            );
            if body
                .get("parameters")
                .and_then(|all| all.get(&format!("_{}", key.text())))
                .is_some()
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
        let value = match library::find(&context.session, self.action.function) {
            Some(function) => (self
                .arguments(&body)
                .and_then(|arguments| function.call(context, arguments)))
            .map_err(|error| file.blame(error, &self.subject))?,
            None => body.get("eval").clone(),
        };
        self.name
            .as_ref()
            .map_or(Ok(()), |name| scope.set(name, value))
    }

    /// A script, a variable and a parameter that takes text get 1.30 and 0644 as they were typed.
    fn keep_spellings(&self, body: Value, context: &Context) -> Value {
        let Value::Map(mut body) = body else {
            return body;
        };
        for key in ["arguments", "env_vars"] {
            if let (Some(form), Some(value)) = (self.body.get(key), body.get_mut(key)) {
                *value = form.as_typed(value);
            }
        }
        let name_of = |key: &str| body.get(key).and_then(Value::as_str);
        let of_task =
            name_of("task").and_then(|name| context.session.task(name).ok()?.parameters.clone());
        let of_plan = name_of("plan")
            .and_then(|name| Some(context.session.plan(name).ok()?.header.parameters.clone()));
        let declared = of_task.or(of_plan).unwrap_or_default();
        if let (Some(forms), Some(Value::Map(given))) =
            (self.body.get("parameters"), body.get_mut("parameters"))
        {
            for (name, value) in given.iter_mut().filter(|(name, _)| !name.starts_with('_')) {
                let spelt = forms
                    .get(name)
                    .map(|form| form.as_typed(value))
                    .filter(|spelt| spelt != value);
                spelt
                    .into_iter()
                    .for_each(|spelt| *value = declared.prefer(name, spelt, value.clone()));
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
        for (key, value) in self
            .action
            .options
            .iter()
            .filter_map(|key| Some((*key, given(key)?)))
        {
            match (key, value) {
                ("parameters", Value::Map(parameters)) => options.extend(parameters),
                ("parameters", other) => {
                    return Err(Error::call(format!(
                        "'parameters' should be a map, not {}",
                        other.type_name()
                    )));
                }
                ("arguments" | "pwsh_params", value) => drop(options.insert(key.into(), value)),
                (_, value) => drop(options.insert(format!("_{key}"), value)),
            }
        }
        arguments.push(options.into());
        Ok(arguments)
    }
}
