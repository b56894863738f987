//! Plans in the Puppet language.

use indexmap::IndexMap;

use super::callable::Defined;
use super::eval::Evaluator;
use super::scope::{Jump, Scope};
use super::{LANGUAGE, require_returnable};
use crate::base::error::Result;
use crate::base::value::types::Type;
use crate::base::value::{Map, Value};
use crate::engine::plan::context::MISTAKE;
use crate::engine::plan::{Context, Header, Session};
use crate::engine::task::{Parameter, Parameters};

impl Defined {
    /// What the plan's signature and the comment above it say. A default is given as its code.
    pub fn header(&self, session: &Session) -> Header {
        let comment = Comment::above(&self.source.text[..self.definition.at]);
        let mut parameters = Parameters::default();
        for declared in &self.definition.lambda.parameters {
            let text = declared.kind.as_deref().unwrap_or("Any");
            // A plan whose types are in a module that is not installed can still be shown.
            let kind = session
                .project
                .parse_type(text)
                .unwrap_or_else(|_| Type::unknown(text));
            let parameter = Parameter {
                description: comment.parameters.get(&declared.name).cloned(),
                default: declared.default.as_ref().map(|(_, code)| code.into()),
                sensitive: kind.is_sensitive(),
                kind,
            };
            parameters.0.insert(declared.name.clone(), parameter);
        }
        Header {
            summary: comment.summary,
            description: Some(comment.text).filter(|text| !text.is_empty()),
            private: comment.is_private,
            parameters,
        }
    }

    pub fn run_as_plan(
        &self,
        context: &Context,
        header: &Header,
        mut parameters: Map,
    ) -> Result<Value> {
        for (name, value) in &mut parameters {
            if let Some(declared) = header.parameters.0.get(name) {
                *value = declared.wrap(std::mem::take(value));
            }
        }
        let mut context = context.clone();
        context.lenient = true;
        let value = self
            .run_body(&context, header, parameters)
            .map_err(|error| match error.kind.as_str() {
                MISTAKE => error.with_kind(LANGUAGE),
                _ => error,
            })?;
        require_returnable(&value).map_err(|error| error.within(&self.source.file))?;
        Ok(value)
    }

    fn run_body(&self, context: &Context, header: &Header, parameters: Map) -> Result<Value> {
        let mut evaluator = Evaluator {
            context,
            source: &self.source,
            scope: Scope::default(),
        };
        let lambda = &self.definition.lambda;
        let owner = format!("plan {}", self.definition.name);
        evaluator.bind_by_name(&owner, &lambda.parameters, parameters)?;
        for (name, declared) in &header.parameters.0 {
            declared.admit_targets(evaluator.scope.get(name)?, &context.session.inventory)?;
        }
        // A plan answers only through `return`.
        let outcome = evaluator.value(&lambda.body).map(|_| Value::Null);
        outcome.or_else(Jump::leave_plan)
    }
}

/// A comment in the form of Puppet Strings.
#[derive(Default)]
struct Comment {
    text: String,
    summary: Option<String>,
    parameters: IndexMap<String, String>,
    is_private: bool,
}

impl Comment {
    /// Reads the lines of `#` with which `code` ends.
    fn above(code: &str) -> Comment {
        let lines = code.trim_end_matches([' ', '\t']).lines().rev();
        let mut lines: Vec<&str> = lines
            .map_while(|line| line.trim_start().strip_prefix('#'))
            .collect();
        lines.reverse();

        let mut text = Vec::new();
        let mut tags: Vec<Vec<&str>> = Vec::new();
        let mut is_in_tag = false;
        for line in lines {
            let line = line.strip_prefix(' ').unwrap_or(line);
            // A tag goes on while its lines are indented.
            is_in_tag =
                line.starts_with('@') || (is_in_tag && (line.is_empty() || line.starts_with(' ')));
            match tags.last_mut() {
                _ if line.starts_with('@') => tags.push(vec![line]),
                Some(tag) if is_in_tag => tag.push(line.trim()),
                _ => text.push(line),
            }
        }
        let mut comment = Comment {
            text: text.join("\n").trim().to_owned(),
            ..Comment::default()
        };
        for tag in tags {
            comment.add(&tag.join("\n"));
        }
        comment
    }

    fn add(&mut self, tag: &str) {
        let (name, rest) = first_word(tag);
        match (name, rest) {
            ("@summary", _) => self.summary = Some(rest.replace('\n', " ")),
            ("@api", "private") | ("@private", "true") => self.is_private = true,
            ("@param", _) => {
                // A type in brackets may stand before the name or after it.
                let (parameter, text) = first_word(without_type(rest));
                let text = without_type(text).to_owned();
                self.parameters
                    .insert(parameter.trim_start_matches('$').to_owned(), text);
            }
            _ => {}
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}

fn without_type(text: &str) -> &str {
    let after = text
        .strip_prefix('[')
        .and_then(|inside| Type::skip(inside).ok()?.strip_prefix(']'));
    after.unwrap_or(text).trim_start()
}
