//! Translates a blueprint's functions into Hiera's interpolation.

use super::import::Import;
use super::keys::{alias, dotted, key_word};
use super::source::bad_blueprint;
use crate::base::text::did_you_mean;
use crate::base::value::{Map, Value, map};

/// How many functions may wait on one another.
const MAX_DEPTH: usize = 32;
/// How many values the functions may build. Each 64 bytes of text count as one more value.
const MAX_VALUES: usize = 500_000;

/// The functions of later releases of Cloudify. Their values are left to the user.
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

#[derive(Clone, Copy, PartialEq)]
enum Function {
    GetInput,
    GetSecret,
    GetProperty,
    GetAttribute,
    Concat,
    Later,
}

/// A call of a function, which a blueprint writes as a map of one member.
struct Call<'a> {
    function: Function,
    name: &'a str,
    arguments: &'a [Value],
}

impl Call<'_> {
    fn of(value: &Value) -> Option<Call<'_>> {
        let members = value.as_map()?;
        if members.len() != 1 {
            return None;
        }
        let (name, arguments) = members.first()?;
        let function = match name.as_str() {
            "get_input" => Function::GetInput,
            "get_secret" => Function::GetSecret,
            "get_property" => Function::GetProperty,
            "get_attribute" => Function::GetAttribute,
            "concat" => Function::Concat,
            other if LATER.contains(&other) => Function::Later,
            _ => return None,
        };
        Some(Call {
            function,
            name,
            arguments: arguments.items(),
        })
    }
}

/// Whether the value is a call of a function.
pub fn is_call(value: &Value) -> bool {
    Call::of(value).is_some()
}

/// What a call stands for.
enum Meaning {
    /// A key of the data, as `lookup` takes it, with the value that it has now if that is known.
    Key(String, Value),
    /// Another part of the blueprint.
    Same(Value),
    /// Text that is made of these parts.
    Text(Vec<Value>),
}

/// The arguments of a call that gets something.
struct Getter {
    /// The whole call, for messages.
    shown: String,
    /// All the arguments.
    path: Vec<Value>,
    /// The first argument, which names an input, a secret or a node.
    subject: String,
}

impl Getter {
    /// The path below the subject.
    fn below(&self) -> &[Value] {
        self.path.get(1..).unwrap_or_default()
    }
}

/// The text of a `concat`, while its parts are added.
#[derive(Default)]
struct Concatenation {
    /// Text that is ready for Hiera.
    done: String,
    /// The plain text that follows. It is escaped only once it is whole, since `%` and `{` may come
    /// in two parts.
    plain: String,
}

impl Concatenation {
    fn push_lookup(&mut self, key: &str) {
        self.done.push_str(&escaped(&self.plain));
        self.plain.clear();
        self.done.push_str(&format!("%{{lookup('{key}')}}"));
    }

    fn finish(self) -> String {
        format!("{}{}", self.done, escaped(&self.plain))
    }
}

impl Import<'_> {
    /// Translates a value of the blueprint into Hiera data that means the same.
    pub fn convert(&mut self, value: &Value) -> Value {
        self.convert_at(value, 0)
    }

    fn convert_at(&mut self, value: &Value, depth: usize) -> Value {
        self.count_built(value);
        if let Some(call) = Call::of(value) {
            return match self.meaning(&call, depth) {
                Meaning::Key(key, _) => alias(&key),
                Meaning::Same(value) => self.convert_at(&value, depth + 1),
                Meaning::Text(_) => {
                    let mut text = Concatenation::default();
                    self.append(value, &mut text, depth);
                    text.finish().into()
                }
            };
        }
        match value {
            Value::String(text) => escaped(text).into(),
            Value::Array(items) => items
                .iter()
                .map(|item| self.convert_at(item, depth))
                .collect(),
            Value::Map(members) => {
                let mut converted = Map::new();
                for (key, member) in members {
                    converted.insert(escaped(key), self.convert_at(member, depth));
                }
                converted.into()
            }
            scalar => scalar.clone(),
        }
    }

    /// Adds one part to the text of a `concat`.
    fn append(&mut self, part: &Value, text: &mut Concatenation, depth: usize) {
        self.count_built(part);
        let Some(call) = Call::of(part) else {
            text.plain.push_str(&python_text(part));
            return;
        };
        match self.meaning(&call, depth) {
            Meaning::Key(key, value) => {
                // A boolean is fixed at its value, as Hiera would write `true` for Python's `True`.
                if self.current(&value, depth + 1).as_bool().is_some() {
                    let fixed = self.resolve_at(part, depth);
                    text.plain.push_str(&python_text(&fixed));
                } else {
                    text.push_lookup(&key);
                }
            }
            Meaning::Same(value) => self.append(&value, text, depth + 1),
            Meaning::Text(parts) => {
                for part in &parts {
                    self.append(part, text, depth + 1);
                }
            }
        }
    }

    fn count_built(&mut self, value: &Value) {
        self.built += 1;
        if let Some(text) = value.as_str() {
            self.built += text.len() / 64;
        }
    }

    /// What a value is now, as far down as its first level. It is null if that is not known.
    pub fn current(&mut self, value: &Value, depth: usize) -> Value {
        let Some(call) = Call::of(value) else {
            return value.clone();
        };
        self.built += 1;
        match self.meaning(&call, depth) {
            Meaning::Key(_, value) | Meaning::Same(value) => self.current(&value, depth + 1),
            Meaning::Text(parts) => {
                let mut values = Vec::new();
                for part in &parts {
                    values.push(self.current(part, depth + 1));
                }
                if values.contains(&Value::Null) {
                    return Value::Null;
                }
                let text: String = values.iter().map(python_text).collect();
                self.built += text.len() / 64;
                text.into()
            }
        }
    }

    /// What a value is now, for the import itself to look into. It has to be known, and the data no
    /// longer follows the input that it came from.
    pub fn resolve(&mut self, value: &Value) -> Value {
        self.resolve_at(value, 0)
    }

    fn resolve_at(&mut self, value: &Value, depth: usize) -> Value {
        let Some(call) = Call::of(value) else {
            return value.clone();
        };
        let current = self.current(value, depth);
        if current.is_null() {
            self.refuse(format!(
                "the import needs the value of {value}; give it in --inputs, or in the blueprint"
            ));
        } else if call.function != Function::GetProperty {
            self.note(format!(
                "{value} is fixed at the value that it has now, where the import had to look \
                 into it"
            ));
        }
        current
    }

    /// Reports a problem, once, and goes on with null.
    fn refuse(&mut self, why: String) -> Meaning {
        if self.problems.iter().all(|known| known.msg != why) {
            self.problems.push(bad_blueprint(why));
        }
        Meaning::Same(Value::Null)
    }

    fn meaning(&mut self, call: &Call, depth: usize) -> Meaning {
        if depth > MAX_DEPTH || self.built > MAX_VALUES {
            // Every later call is refused too, so that the import ends soon.
            self.built = MAX_VALUES + 1;
            return self.refuse(format!(
                "its functions refer to themselves, go more than {MAX_DEPTH} deep or build more \
                 than {MAX_VALUES} values"
            ));
        }
        match call.function {
            Function::Concat => Meaning::Text(call.arguments.to_vec()),
            Function::GetInput => {
                let getter = self.getter(call, depth);
                self.get_input(&getter, depth)
            }
            Function::GetSecret => {
                let getter = self.getter(call, depth);
                self.get_secret(&getter)
            }
            Function::GetProperty | Function::GetAttribute => {
                let getter = self.getter(call, depth);
                self.get_of_node(call.function, &getter, depth)
            }
            Function::Later => {
                let getter = self.getter(call, depth);
                let mut words = vec![Value::from(call.name)];
                words.extend(getter.path);
                self.unknown(&words, &getter.shown)
            }
        }
    }

    /// Works out a call's arguments, which may be calls themselves.
    fn getter(&mut self, call: &Call, depth: usize) -> Getter {
        let mut path = Vec::new();
        for argument in call.arguments {
            path.push(self.resolve_at(argument, depth + 1));
        }
        Getter {
            shown: format!("{} {}", call.name, Value::from(path.clone())),
            subject: path.first().map(Value::to_string).unwrap_or_default(),
            path,
        }
    }

    fn get_input(&mut self, getter: &Getter, depth: usize) -> Meaning {
        let Getter { shown, subject, .. } = getter;
        let Some(input) = self.blueprint.inputs.get(subject) else {
            let near = did_you_mean(subject, self.blueprint.inputs.keys());
            return self.refuse(format!("{shown}: no such input is declared{near}"));
        };
        let value = dig(&input.value, getter.below(), depth);
        if value.is_none() && !input.value.is_null() {
            return self.refuse(format!("{shown}: the input has no such member"));
        }
        let key = dotted(&self.input_key(subject), getter.below());
        Meaning::Key(key, value.unwrap_or_default())
    }

    fn get_secret(&mut self, getter: &Getter) -> Meaning {
        let name = &getter.subject;
        let key = if self.is_openstack_setting(name) {
            self.input_key(name)
        } else if self.blueprint.inputs.contains_key(name) {
            format!("{}_secret", key_word(name))
        } else {
            key_word(name)
        };
        let what = "one of the blueprint's secrets; `keelbolt secret encrypt -` hides its value";
        self.ask_for(&key, what);
        Meaning::Key(dotted(&key, getter.below()), Value::Null)
    }

    /// A node's property or attribute. An attribute that is also a property has that property's
    /// value.
    fn get_of_node(&mut self, function: Function, getter: &Getter, depth: usize) -> Meaning {
        let Getter { shown, subject, .. } = getter;
        let Some(node) = self.blueprint.nodes.get(subject) else {
            let near = did_you_mean(subject, self.blueprint.nodes.keys());
            return self.refuse(format!("{shown}: no node has that name{near}"));
        };
        let mut path = getter.below().to_vec();
        if path == [Value::from("service_component_name")] {
            path = vec![Value::from("service_component_name_override")];
        }
        let properties = Value::from(node.properties.clone());
        if !path.is_empty()
            && let Some(value) = dig(&properties, &path, depth)
            && (function == Function::GetProperty || !value.is_null())
        {
            return Meaning::Same(value);
        }
        self.unknown(&getter.path, shown)
    }

    /// Asks the user for a value that is known only at run time, or only to a type that was not
    /// read. `words` make up its key.
    fn unknown(&mut self, words: &[Value], call: &str) -> Meaning {
        let words: Vec<String> = words.iter().map(Value::to_string).collect();
        let key = key_word(&words.join("_"));
        self.ask_for(&key, &format!("the value of {call}"));
        Meaning::Key(dotted(&key, &[]), Value::Null)
    }
}

/// The value at the end of a path. If the path leads into a call such as `get_input`, the result is
/// that call with the rest of the path added.
fn dig(mut value: &Value, path: &[Value], depth: usize) -> Option<Value> {
    for (at, step) in path.iter().enumerate() {
        if let Some(call) = Call::of(value)
            && call.function != Function::Concat
        {
            if depth > MAX_DEPTH {
                return None;
            }
            let arguments = [call.arguments, &path[at..]].concat();
            return Some(map! { call.name => arguments }.into());
        }
        value = match (value, step.as_int()) {
            (Value::Array(items), Some(index)) => items.get(usize::try_from(index).ok()?)?,
            _ => value.as_map()?.get(&step.to_string())?,
        };
    }
    Some(value.clone())
}

/// Escapes text, so that Hiera gives it back as it is.
fn escaped(text: &str) -> String {
    text.replace("%{", "%{literal('%')}{")
}

/// A value as Python writes it into text.
fn python_text(value: &Value) -> String {
    match value {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Null => "None".into(),
        other => other.to_string(),
    }
}
