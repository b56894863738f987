//! EPP templates. One is turned into code, line for line, in which a call prints each piece.

use std::sync::{Arc, Mutex};

use super::eval::Evaluator;
use super::scope::Scope;
use super::{Source, mistake, parser, text};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::literal::single_quoted;
use crate::base::value::{Map, Value};
use crate::engine::plan::{Context, size};

/// The function that prints. No plan can spell a call of it by mistake.
pub const PRINT: &str = "epp__print";

/// What a template has printed so far.
#[derive(Default)]
pub struct Printed {
    text: String,
    has_secret: bool,
}

impl Printed {
    pub fn add(&mut self, value: &Value) -> Result<()> {
        let mut value = value;
        if let Value::Sensitive(secret) = value {
            self.has_secret = true;
            value = secret;
        }
        self.text += &text::interpolated(value);
        size::allow_in_expression(self.text.len())
    }
}

/// Fills a template that sees these `variables`. The text is Sensitive if a part of it is.
pub fn render(
    context: &Context,
    name: String,
    template: &str,
    variables: &Map,
    arguments: Map,
) -> Result<Value> {
    let mut source = Source::of_file(name, template);
    source.text = to_code(&source.text).map_err(|error| error.within(&source.file))?;
    let (parameters, body) =
        parser::template_code(&source).map_err(|error| error.with_kind(super::LANGUAGE))?;

    let mut outer = Scope::default();
    for (name, value) in variables {
        outer.set(name, value.clone())?;
    }
    let printed = Arc::new(Mutex::new(Printed::default()));
    outer.printed = Some(printed.clone());
    let owner = format!("the template {}", source.file);
    let mut evaluator = Evaluator {
        context: &context.deeper()?,
        source: &Arc::new(source),
        scope: outer.inner(),
    };
    match parameters {
        Some(parameters) => evaluator.bind_by_name(&owner, &parameters, arguments)?,
        None => arguments
            .into_iter()
            .try_for_each(|(name, value)| evaluator.scope.set(&name, value))?,
    }
    evaluator.value(&body)?;
    let Printed { text, has_secret } = std::mem::take(&mut *printed.locked());
    // Only the secrets in it are redacted elsewhere, not each of its lines.
    Ok(if has_secret {
        Value::Sensitive(Box::new(text.into()))
    } else {
        text.into()
    })
}

pub(super) fn to_code(template: &str) -> Result<String> {
    let mut code = String::new();
    let mut plain = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("<%") {
        plain += &before.replace("%%>", "%>");
        if let Some(after) = after.strip_prefix('%') {
            plain += "<%";
            rest = after;
            continue;
        }
        let Some((mut tag, after)) = after.split_once("%>") else {
            let line = template[..template.len() - after.len()].lines().count();
            return Err(mistake(format!("the <% in line {line} has no %>")));
        };
        rest = after;
        if let Some(untrimmed) = tag.strip_prefix('-') {
            tag = untrimmed;
            plain.truncate(plain.trim_end_matches([' ', '\t']).len());
        }
        let mut line_break = "";
        if let Some(untrimmed) = tag.strip_suffix('-') {
            tag = untrimmed;
            rest = rest.trim_start_matches([' ', '\t']);
            if let Some(next_line) = rest.strip_prefix('\n') {
                (line_break, rest) = ("\n", next_line);
            }
        }
        code += &print_call(&std::mem::take(&mut plain));
        code += &tag_code(tag);
        code += line_break;
    }
    Ok(code + print_call(&(plain + rest.replace("%%>", "%>").as_str())).as_str())
}

fn print_call(plain: &str) -> String {
    if plain.is_empty() {
        return String::new();
    }
    format!(";{PRINT}({});", single_quoted(plain))
}

fn tag_code(tag: &str) -> String {
    // A comment in the code ends with its tag.
    let may_end_in_comment = tag
        .rsplit('\n')
        .next()
        .is_some_and(|line| line.contains('#'));
    let end = if may_end_in_comment { "\n" } else { " " };
    match tag.split_at_checked(1) {
        Some(("#", comment)) => "\n".repeat(comment.matches('\n').count()),
        Some(("=", expression)) => format!(";{PRINT}({expression}{end});"),
        _ => format!(" {tag}{end}"),
    }
}
