//! The parameters that a task or plan declares, and checking values against them.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::value::types::Type;
use crate::base::value::{Map, Value, secret};
use crate::base::yaml::Node;
use crate::engine::inventory::Inventory;
use crate::engine::project::Project;
use crate::engine::project::content::is_word;

#[derive(Clone)]
pub struct Parameter {
    pub kind: Type,
    pub description: Option<String>,
    pub default: Option<Value>,
    pub sensitive: bool,
}

#[derive(Clone, Default)]
pub struct Parameters(pub IndexMap<String, Parameter>);

impl Parameters {
    /// Reads a map of name to `{type, description, default, sensitive}`.
    pub fn read(
        project: &Project,
        declared: &Value,
        default_type: &str,
    ) -> Result<Parameters, String> {
        if !matches!(declared, Value::Map(_) | Value::Null) {
            return Err(format!(
                "'parameters' should be a map, not {}",
                declared.type_name()
            ));
        }
        let mut parameters = IndexMap::new();
        for (name, spec) in declared.entries() {
            parameters.insert(
                name.clone(),
                Parameter::read(project, name, spec, default_type)?,
            );
        }
        Ok(Parameters(parameters))
    }

    /// The value of `name=text` on the command line: JSON if that fits the declared type, else the
    /// text.
    pub fn parse_word(&self, name: &str, text: &str) -> Value {
        let is_secret_text =
            |it: &Parameter| it.kind.is_sensitive() && self.accepts(name, &text.into());
        match Value::from_json(text) {
            // A password such as 1234 stays text.
            Ok(Value::Int(_) | Value::Float(_) | Value::Bool(_))
                if self.0.get(name).is_some_and(is_secret_text) =>
            {
                text.into()
            }
            Ok(value) if !self.accepts(name, &value) => text.into(),
            Ok(value) if value.is_respelt(text) => self.prefer(name, text.into(), value),
            Ok(value) => value,
            Err(_) => text.into(),
        }
    }

    /// Returns `spelt` if the parameter accepts it, and otherwise `value`. In `spelt`, a number
    /// such as 1.30 is the text that was typed.
    pub fn prefer(&self, name: &str, spelt: Value, value: Value) -> Value {
        if self.accepts(name, &spelt) {
            spelt
        } else {
            value
        }
    }

    /// Applies `prefer` to each default, from the YAML that declares the parameters.
    pub fn keep_spellings(&mut self, declared: &Node) {
        for (name, spec) in declared.entries() {
            let Some(node) = spec.get("default") else {
                continue;
            };
            let name = name.text();
            let default = self.prefer(name, node.to_spelt_value(), node.to_value());
            if let Some(parameter) = self.0.get_mut(name) {
                parameter.default = default.present().cloned();
            }
        }
    }

    fn accepts(&self, name: &str, value: &Value) -> bool {
        self.0
            .get(name)
            .is_none_or(|parameter| parameter.kind.accepts(&parameter.wrap(value.clone())))
    }

    /// The error for a name that is not declared.
    pub fn stranger(&self, name: &str, owner: &str) -> Option<Error> {
        if self.0.contains_key(name) {
            return None;
        }
        let error = Error::call(format!("{owner} has no parameter named '{name}'"));
        Some(error.suggest(name, self.0.keys()))
    }

    /// Adds defaults and checks every value. `owner` is such as "task service".
    pub fn bind(&self, mut given: Map, owner: &str) -> Result<Map> {
        let mut problems: Vec<Error> = given
            .keys()
            .filter_map(|name| self.stranger(name, owner))
            .collect();
        for (name, parameter) in &self.0 {
            let value = match (given.get(name), &parameter.default) {
                (None | Some(Value::Null), Some(default)) => default.clone(),
                (Some(value), _) => value.clone(),
                (None, None) => {
                    if !parameter.kind.accepts(&Value::Null) {
                        problems.push(parameter.missing(name, owner));
                    }
                    continue;
                }
            };
            let value = parameter.wrap(value);
            if let Some(why) = parameter.mismatch(&value) {
                problems.push(Error::call(format!("{owner}: parameter '{name}' {why}")));
            }
            if parameter.sensitive {
                secret::remember_all(&value);
            }
            given.insert(name.clone(), value);
        }
        Error::all(problems)?;
        Ok(given)
    }
}

impl Parameter {
    fn read(
        project: &Project,
        name: &str,
        spec: &Value,
        default_type: &str,
    ) -> Result<Parameter, String> {
        if !is_word(name) {
            return Err(format!(
                "the parameter name '{name}' must start with a-z and hold only a-z, 0-9 and _"
            ));
        }
        let type_text = match (spec, spec.get("type")) {
            (Value::Map(_), Value::String(text)) => text,
            (Value::Map(_) | Value::Null, Value::Null) => default_type,
            _ => {
                return Err(format!(
                    "parameter '{name}' should be a map such as {{type: String}}"
                ));
            }
        };
        let kind = project
            .parse_type(type_text)
            .map_err(|why| format!("parameter '{name}': {why}"))?;
        Ok(Parameter {
            description: spec.get("description").as_str().map(str::to_owned),
            default: spec.get("default").present().cloned(),
            sensitive: spec.get("sensitive").is_true() || kind.is_sensitive(),
            kind,
        })
    }

    /// Why a value does not fit. A secret or a target may stand wherever its plain form may.
    fn mismatch(&self, value: &Value) -> Option<String> {
        if self.kind.accepts(value) {
            return None;
        }
        let plain = if self.kind.is_sensitive() {
            value.clone()
        } else {
            value.reveal()
        };
        let is_secret = self.sensitive || plain != *value;
        self.kind.mismatch(&plain, is_secret)
    }

    pub fn missing(&self, name: &str, owner: &str) -> Error {
        Error::call(format!(
            "{owner} needs the parameter '{name}' ({})",
            self.kind
        ))
    }

    pub fn takes_targets(&self) -> bool {
        self.kind.resolved().canonical().contains("TargetSpec")
    }

    /// Selects the targets that the value names, so that ad hoc ones join `all` as the plan starts.
    pub fn admit_targets(&self, value: &Value, inventory: &Inventory) -> Result<()> {
        if self.takes_targets() && Type::target_spec().accepts(value) {
            inventory.select(value)?;
        }
        Ok(())
    }

    /// Marks a value as sensitive if the parameter's type is.
    pub fn wrap(&self, value: Value) -> Value {
        if self.kind.is_sensitive() && !value.is_null() {
            Value::sensitive(value)
        } else {
            value
        }
    }
}
