//! A value in a plan. The way that each string is written decides whether it is evaluated.

use super::File;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::base::yaml::{Kind, Node, Style};
use crate::engine::plan::puppet::{Code, EVALUATION, Scope, Source};
use crate::engine::plan::{Context, INVALID};

pub enum Form {
    Literal(Value),
    /// A number that would print differently, such as 1.30 or 0644, and its text.
    Respelt(Value, String),
    Code(Code),
    /// Code that stops a run, but not `plan show`.
    Broken(Error),
    List(Vec<Form>),
    Map(Vec<(Node, Form)>),
}

impl Form {
    /// Reads a node. Bad syntax in a step's code goes to `malformed`. Bad syntax in a quoted string
    /// or in `return` is an evaluation error, as it is in Bolt.
    pub fn read(file: &File, node: &Node, mut malformed: Option<&mut Vec<Error>>) -> Form {
        match &node.kind {
            Kind::List(items) => {
                let item = |it| Form::read(file, it, malformed.as_deref_mut());
                Form::List(items.iter().map(item).collect())
            }
            Kind::Map(entries) => {
                let entry = |(key, it): &(Node, Node)| {
                    (key.clone(), Form::read(file, it, malformed.as_deref_mut()))
                };
                Form::Map(entries.iter().map(entry).collect())
            }
            Kind::Scalar(text, style) => Form::read_scalar(file, node, text, *style, malformed),
        }
    }

    fn read_scalar(
        file: &File,
        node: &Node,
        text: &str,
        style: Style,
        malformed: Option<&mut Vec<Error>>,
    ) -> Form {
        let is_block = style == Style::Literal;
        let mut line = node.line;
        if is_block {
            // The parser places a block at its first line that is not blank.
            let blank_lines = text.chars().take_while(|c| *c == '\n').count();
            line = line.saturating_sub(blank_lines);
        }
        let source = Source {
            file: file.name.clone(),
            whole: file.text.clone(),
            line,
            is_block,
            text: text.to_owned(),
        };
        let code = match style {
            Style::DoubleQuoted if text.contains('$') => Code::template(source),
            Style::Plain if text.starts_with('$') => Code::statements(source),
            Style::Literal => Code::statements(source),
            _ if node.to_value().is_respelt(text) => {
                return Form::Respelt(node.to_value(), text.to_owned());
            }
            _ => return Form::Literal(node.to_value()),
        };
        let mut error = match code {
            Ok(code) => return Form::Code(code),
            Err(error) if error.kind != INVALID => return Form::Broken(error),
            Err(error) => error,
        };
        match malformed {
            Some(malformed) if style != Style::DoubleQuoted => {
                if is_block && error.hint.is_none() {
                    let hint = "a block under | is code; for text, write > or use single quotes";
                    error = error.hint(hint);
                }
                malformed.push(error);
                Form::Literal(Value::Null)
            }
            _ => Form::Broken(error.with_kind(EVALUATION)),
        }
    }

    pub fn evaluate(&self, context: &Context, scope: &Scope) -> Result<Value> {
        match self {
            Form::Literal(value) | Form::Respelt(value, _) => Ok(value.clone()),
            Form::Code(code) => code.evaluate(context, scope),
            Form::Broken(error) => Err(error.clone()),
            Form::List(items) => items
                .iter()
                .map(|item| item.evaluate(context, scope))
                .collect(),
            Form::Map(entries) => {
                let mut map = Map::new();
                for (key, item) in entries {
                    map.insert(key.text().to_owned(), item.evaluate(context, scope)?);
                }
                Ok(Value::Map(map))
            }
        }
    }

    /// Returns `value`, which this form gave, with each number that would print differently put
    /// back as it was typed.
    pub fn as_typed(&self, value: &Value) -> Value {
        match (self, value) {
            (Form::Respelt(_, text), _) => text.into(),
            (Form::List(forms), Value::Array(items)) => forms
                .iter()
                .zip(items)
                .map(|(it, item)| it.as_typed(item))
                .collect(),
            (Form::Map(entries), Value::Map(_)) => {
                let member = |(key, form): &(Node, Form)| {
                    (key.text().to_owned(), form.as_typed(value.get(key.text())))
                };
                Value::Map(entries.iter().map(member).collect())
            }
            _ => value.clone(),
        }
    }

    /// Its value, with null for each part that only a run can work out.
    pub fn known_parts(&self) -> Value {
        match self {
            Form::Literal(value) | Form::Respelt(value, _) => value.clone(),
            Form::Code(_) | Form::Broken(_) => Value::Null,
            Form::List(items) => items.iter().map(Form::known_parts).collect(),
            Form::Map(entries) => {
                let member =
                    |(key, form): &(Node, Form)| (key.text().to_owned(), form.known_parts());
                Value::Map(entries.iter().map(member).collect())
            }
        }
    }

    pub fn entries(&self) -> &[(Node, Form)] {
        if let Form::Map(entries) = self {
            entries
        } else {
            &[]
        }
    }

    pub fn get(&self, key: &str) -> Option<&Form> {
        self.entries()
            .iter()
            .find(|(name, _)| name.text() == key)
            .map(|(_, form)| form)
    }
}
