//! The parameters that a task or plan declares, and checking values against them.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::value::types::Type;
use crate::base::value::{Map, Value, secret};
use crate::base::yaml::Node;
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
    /// Reads a map of name to `{type, description, default, sensitive}`. `untyped` stands for a missing type.
    pub fn read(declared: &Value, untyped: &str) -> Result<Parameters, String> {
        if !matches!(declared, Value::Map(_) | Value::Null) {
            return Err(format!(
                "'parameters' should be a map, not {}",
                declared.type_name()
            ));
        }
        let parameter = |(name, spec): (&String, &Value)| {
            if !is_word(name) {
                return Err(format!(
                    "the parameter name '{name}' must start with a-z and hold only a-z, 0-9 and _"
                ));
            } else if !matches!(
                (spec, spec.get("type")),
                (Value::Map(_) | Value::Null, Value::String(_) | Value::Null)
            ) {
                return Err(format!(
                    "parameter '{name}' should be a map such as {{type: String}}"
                ));
            }
            let kind = Type::parse(spec.get("type").as_str().unwrap_or(untyped))
                .map_err(|why| format!("parameter '{name}': {why}"))?;
            let parameter = Parameter {
                description: spec.get("description").as_str().map(str::to_owned),
                default: spec.get("default").present().cloned(),
                sensitive: spec.get("sensitive").is_true() || kind.is_sensitive(),
                kind,
            };
            Ok((name.clone(), parameter))
        };
        declared
            .entries()
            .map(parameter)
            .collect::<Result<_, _>>()
            .map(Parameters)
    }

    /// The value of `name=text` on the command line: JSON if that fits the declared type, else the text.
    pub fn parse_word(&self, name: &str, text: &str) -> Value {
        match Value::from_json(text)
            .ok()
            .filter(|value| self.accepts(name, value))
        {
            Some(value) if value.is_respelt(text) => self.prefer(name, text.into(), value),
            Some(value) => value,
            None => text.into(),
        }
    }

    /// `spelt` has numbers such as 1.30 as the text that was typed. It is taken if the parameter accepts it.
    pub fn prefer(&self, name: &str, spelt: Value, value: Value) -> Value {
        if self.accepts(name, &spelt) {
            spelt
        } else {
            value
        }
    }

    /// The same for each default, from the YAML that declares the parameters.
    pub fn keep_spellings(&mut self, declared: &Node) {
        for (name, node) in declared
            .entries()
            .iter()
            .filter_map(|(name, it)| Some((name.text(), it.get("default")?)))
        {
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
        let error = || {
            Error::call(format!("{owner} has no parameter named '{name}'"))
                .suggest(name, self.0.keys())
        };
        (!self.0.contains_key(name)).then(error)
    }

    /// Adds defaults and checks every value. `owner` is such as "task service".
    pub fn bind(&self, mut given: Map, owner: &str) -> Result<Map> {
        let mut problems: Vec<Error> = given
            .keys()
            .filter_map(|name| self.stranger(name, owner))
            .collect();
        for (name, parameter) in &self.0 {
            let value = given
                .get(name)
                .filter(|value| !value.is_null())
                .or(parameter.default.as_ref());
            let Some(value) = value
                .or(given.get(name))
                .cloned()
                .map(|value| parameter.wrap(value))
            else {
                let missing = parameter.missing(name, owner);
                problems.extend((!parameter.kind.accepts(&Value::Null)).then_some(missing));
                continue;
            };
            // A secret or a target may stand wherever its plain form may.
            if !parameter.kind.accepts(&value) {
                let plain = if parameter.kind.is_sensitive() {
                    value.clone()
                } else {
                    value.reveal()
                };
                let why = parameter
                    .kind
                    .mismatch(&plain, parameter.sensitive || plain != value);
                problems.extend(
                    why.map(|why| Error::call(format!("{owner}: parameter '{name}' {why}"))),
                );
            }
            if parameter.sensitive {
                secret::remember_all(&value);
            }
            given.insert(name.clone(), value);
        }
        Error::all(problems).map(|()| given)
    }
}

impl Parameter {
    pub fn missing(&self, name: &str, owner: &str) -> Error {
        Error::call(format!(
            "{owner} needs the parameter '{name}' ({})",
            self.kind
        ))
    }

    pub fn takes_targets(&self) -> bool {
        self.kind.to_string().contains("TargetSpec")
    }

    fn wrap(&self, value: Value) -> Value {
        if self.kind.is_sensitive() && !value.is_null() {
            Value::sensitive(value)
        } else {
            value
        }
    }
}
