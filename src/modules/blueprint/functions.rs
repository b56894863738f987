//! A blueprint's functions, as Hiera's interpolation.

use super::{Import, bad_blueprint, openstack};
use crate::base::text::did_you_mean;
use crate::base::value::{Map, Value, map};
use crate::modules::workloads::FILL_IN;

/// How many functions may wait on one another, and how many values they may build.
const DEEPEST: usize = 32;
const MOST_VALUES: usize = 500_000;

const KNOWN: [&str; 5] = [
    "get_input",
    "get_secret",
    "get_property",
    "get_attribute",
    "concat",
];
/// Those of later releases of Cloudify. Their values are left to the user.
const LATER: [&str; 13] = [
    "get_capability",
    "get_environment_capability",
    "get_group_capability",
    "get_label",
    "get_sys",
    "get_attributes_list",
    "get_attributes_dict",
    "string_find",
    "string_replace",
    "string_split",
    "string_lower",
    "string_upper",
    "get_consumers",
];

pub fn function(value: &Value) -> Option<(&str, &Value)> {
    let (name, arguments) = value.as_map().filter(|map| map.len() == 1)?.first()?;
    KNOWN
        .iter()
        .chain(&LATER)
        .any(|known| known == name)
        .then_some((name, arguments))
}

/// Text that Hiera gives back as it is.
fn escaped(text: &str) -> String {
    text.replace("%{", "%{literal('%')}{")
}

fn key_word(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"_-.".contains(c), "_")
}

/// A key and the path below it, as `lookup` takes them.
pub fn dotted(key: &str, path: &[Value]) -> String {
    let segment = |text: String, is_index: bool| {
        if !is_index && (text.contains('.') || text.parse::<i64>().is_ok()) {
            format!("\"{text}\"")
        } else {
            text
        }
    };
    let below = path
        .iter()
        .map(|step| segment(step.to_string(), step.as_int().is_some()));
    [segment(key.to_owned(), false)]
        .into_iter()
        .chain(below)
        .collect::<Vec<_>>()
        .join(".")
}

/// What a function stands for.
enum Meaning {
    /// A key of the data, as `lookup` takes it, with the value that it has now if that is known.
    Key(String, Value),
    /// Another part of the blueprint.
    Same(Value),
    Text(Vec<Value>),
}

impl Import<'_> {
    pub fn input_key(&self, name: &str) -> String {
        match self.is_openstack && openstack::KEYS.contains(&name) {
            true => format!("openstack::{name}"),
            false => format!("{}{}", self.prefix, key_word(name)),
        }
    }

    pub fn inputs(&mut self) {
        for (name, input) in &self.blueprint.inputs {
            let key = self.input_key(name);
            self.data.insert(key.clone(), Value::Null);
            if input.value.is_null() {
                self.ask_for(&key, "a required input");
            } else {
                // It must not come to rest on itself.
                self.current(&input.value, 0);
                let value = self.convert(&input.value);
                if value != format!("%{{alias('{}')}}", dotted(&key, &[])).into() {
                    self.data.insert(key.clone(), value);
                }
            }
            let is_text = self
                .blueprint
                .whole
                .get("inputs")
                .get(name)
                .get("type")
                .as_str()
                == Some("string");
            if is_text && matches!(input.value, Value::Float(_)) {
                self.notes.insert(format!(
                    "the input {name} reads as the number {}; if it is a version such as 1.10, quote it in {key}",
                    input.value
                ));
            }
            let origin = input.is_given.then_some("From the inputs file.");
            let comment = input
                .description
                .split_whitespace()
                .chain(origin)
                .collect::<Vec<_>>()
                .join(" ");
            self.comments
                .extend((!comment.is_empty()).then_some((key, comment)));
        }
    }

    /// Adds a key that only the user can give a value.
    pub fn ask_for(&mut self, key: &str, what: &str) {
        if self.data.get(key).is_none_or(Value::is_null) {
            // The openstack module takes an unset key from clouds.yaml, or asks for it.
            let marker = (!key.starts_with("openstack::")).then(|| format!("{FILL_IN}{key})"));
            self.data.insert(key.to_owned(), marker.into());
            self.to_fill_in.insert(key.to_owned(), what.to_owned());
            self.comments
                .entry(key.to_owned())
                .or_insert(format!("Fill this in: {what}."));
        }
    }

    fn refuse(&mut self, why: String) -> Meaning {
        if self.problems.iter().all(|known| known.msg != why) {
            self.problems.push(bad_blueprint(why));
        }
        Meaning::Same(Value::Null)
    }

    fn meaning(&mut self, name: &str, arguments: &Value, depth: usize) -> Meaning {
        if depth > DEEPEST || self.built > MOST_VALUES {
            self.built = MOST_VALUES + 1;
            return self.refuse(format!(
                "its functions refer to themselves, go more than {DEEPEST} deep or build more than {MOST_VALUES} values"
            ));
        } else if name == "concat" {
            return Meaning::Text(arguments.items().to_vec());
        }
        let path: Vec<Value> = arguments
            .items()
            .iter()
            .map(|step| self.shape_at(step, depth + 1))
            .collect();
        let (first, rest) = path
            .split_first()
            .map_or((String::new(), &[][..]), |(first, rest)| {
                (first.to_string(), rest)
            });
        let call = format!("{name} {}", Value::from(path.clone()));
        let near = |names: Vec<&String>| did_you_mean(&first, names);
        match (
            name,
            self.blueprint.inputs.get(&first),
            self.blueprint.nodes.get(&first),
        ) {
            ("get_input", None, _) => self.refuse(format!(
                "{call}: no such input is declared{}",
                near(self.blueprint.inputs.keys().collect())
            )),
            ("get_input", Some(input), _) => match self.dig(input.value.clone(), rest, depth) {
                None if !input.value.is_null() => {
                    self.refuse(format!("{call}: the input has no such member"))
                }
                value => Meaning::Key(
                    dotted(&self.input_key(&first), rest),
                    value.unwrap_or_default(),
                ),
            },
            ("get_secret", input, _) => {
                let is_setting = self.is_openstack && openstack::KEYS.contains(&first.as_str());
                let key = if is_setting {
                    self.input_key(&first)
                } else {
                    key_word(&first) + if input.is_some() { "_secret" } else { "" }
                };
                self.ask_for(
                    &key,
                    "one of the blueprint's secrets; `keelbolt secret encrypt -` hides its value",
                );
                Meaning::Key(dotted(&key, rest), Value::Null)
            }
            ("get_property" | "get_attribute", _, None) => self.refuse(format!(
                "{call}: no node has that name{}",
                near(self.blueprint.nodes.keys().collect())
            )),
            ("get_property" | "get_attribute", _, Some(node)) => {
                let fixed_name = [Value::from("service_component_name_override")];
                let rest = if rest == ["service_component_name".into()] {
                    &fixed_name
                } else {
                    rest
                };
                // An attribute that is also a property has that property's value.
                match self
                    .dig(node.properties.clone().into(), rest, depth)
                    .filter(|it| !rest.is_empty() && (name == "get_property" || !it.is_null()))
                {
                    Some(value) => Meaning::Same(value),
                    None => self.unknown(&path, &call),
                }
            }
            _ => self.unknown(&[&[name.into()], &path[..]].concat(), &call),
        }
    }

    /// A value that is known only at run time, or only to a type that was not read.
    fn unknown(&mut self, words: &[Value], call: &str) -> Meaning {
        let key = key_word(
            &words
                .iter()
                .map(Value::to_string)
                .collect::<Vec<_>>()
                .join("_"),
        );
        self.ask_for(&key, &format!("the value of {call}"));
        Meaning::Key(dotted(&key, &[]), Value::Null)
    }

    /// A path that leads into an input goes on in that input's key.
    fn dig(&mut self, mut value: Value, path: &[Value], depth: usize) -> Option<Value> {
        for (at, step) in path.iter().enumerate() {
            if let Some((name, start)) = function(&value).filter(|(name, _)| *name != "concat") {
                return Some(map! { name => [start.items(), &path[at..]].concat() }.into())
                    .filter(|_| depth <= DEEPEST);
            }
            value = match (&value, step.as_int()) {
                (Value::Array(items), Some(index)) => {
                    items.get(usize::try_from(index).ok()?)?.clone()
                }
                _ => value.as_map()?.get(&step.to_string())?.clone(),
            };
        }
        Some(value)
    }

    /// The value that it has now, as far down as its first level. Null if that is not known.
    pub fn current(&mut self, value: &Value, depth: usize) -> Value {
        let Some((name, arguments)) = function(value) else {
            return value.clone();
        };
        self.built += 1;
        match self.meaning(name, arguments, depth) {
            Meaning::Key(_, value) | Meaning::Same(value) => self.current(&value, depth + 1),
            Meaning::Text(parts) => {
                let parts: Vec<Value> = parts
                    .iter()
                    .map(|part| self.current(part, depth + 1))
                    .collect();
                let text = (!parts.contains(&Value::Null))
                    .then(|| parts.iter().map(python_text).collect::<String>());
                self.built += text.as_ref().map_or(0, |text| text.len() / 64);
                text.into()
            }
        }
    }

    /// For a value that the import itself has to look into, and which so stops following its input.
    pub fn shape(&mut self, value: &Value) -> Value {
        self.shape_at(value, 0)
    }

    fn shape_at(&mut self, value: &Value, depth: usize) -> Value {
        let Some((name, _)) = function(value) else {
            return value.clone();
        };
        let current = self.current(value, depth);
        if current.is_null() {
            self.refuse(format!(
                "the import needs the value of {value}; give it in --inputs, or in the blueprint"
            ));
        } else if name != "get_property" {
            self.notes
                .insert(format!("{value} is fixed at the value that it has now, where the import had to look into it"));
        }
        current
    }

    /// A value of the blueprint, as Hiera data that means the same.
    pub fn convert(&mut self, value: &Value) -> Value {
        self.convert_at(value, 0)
    }

    fn convert_at(&mut self, value: &Value, depth: usize) -> Value {
        self.built += 1 + value.as_str().map_or(0, |text| text.len() / 64);
        match (function(value), value) {
            (Some((name, arguments)), _) => match self.meaning(name, arguments, depth) {
                Meaning::Key(key, _) => format!("%{{alias('{key}')}}").into(),
                Meaning::Same(value) => self.convert_at(&value, depth + 1),
                Meaning::Text(_) => {
                    let (mut done, mut plain) = (String::new(), String::new());
                    self.paste(value, &mut done, &mut plain, depth);
                    (done + escaped(&plain).as_str()).into()
                }
            },
            (_, Value::String(text)) => escaped(text).into(),
            (_, Value::Array(items)) => items
                .iter()
                .map(|item| self.convert_at(item, depth))
                .collect(),
            (_, Value::Map(members)) => members
                .iter()
                .map(|(key, it)| (escaped(key), self.convert_at(it, depth)))
                .collect::<Map>()
                .into(),
            (_, scalar) => scalar.clone(),
        }
    }

    /// Adds a part of a `concat`. Text is escaped only once it is whole, since `%` and `{` may come apart.
    fn paste(&mut self, part: &Value, done: &mut String, plain: &mut String, depth: usize) {
        self.built += 1 + part.as_str().map_or(0, |text| text.len() / 64);
        let Some((name, arguments)) = function(part) else {
            return plain.push_str(&python_text(part));
        };
        match self.meaning(name, arguments, depth) {
            // Hiera would write `true`.
            Meaning::Key(_, value) if self.current(&value, depth + 1).as_bool().is_some() => {
                plain.push_str(&python_text(&self.shape_at(part, depth)))
            }
            Meaning::Key(key, _) => {
                *done += &format!("{}%{{lookup('{key}')}}", escaped(&std::mem::take(plain)))
            }
            Meaning::Same(value) => self.paste(&value, done, plain, depth + 1),
            Meaning::Text(parts) => parts
                .iter()
                .for_each(|part| self.paste(part, done, plain, depth + 1)),
        }
    }
}

fn python_text(value: &Value) -> String {
    match value {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Null => "None".into(),
        other => other.to_string(),
    }
}
