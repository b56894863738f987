//! Handlebars, for text that is not YAML or JSON.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use handlebars::template::TemplateElement;
use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, Output, RenderContext, RenderError,
    RenderErrorReason, Renderable, Template, handlebars_helper,
};

use super::size::HEAVIEST;
use super::unsupported;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::project::Location;
use crate::engine::transport::quote::quote;

const DEEPEST: usize = 32;
const MOST_PARTIALS: usize = 100_000;

handlebars_helper!(shell: |value: Json| quote(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
handlebars_helper!(json: |value: Json| value.to_string());

/// A name that the data lacks is an error, and nothing is escaped for HTML.
pub fn render(template: &str, name: &str, data: &Value) -> Result<String> {
    let mut engine = Handlebars::new();
    engine.set_strict_mode(true);
    engine.register_escape_fn(handlebars::no_escape);
    engine.register_helper("shell_quote", Box::new(shell));
    engine.register_helper("json", Box::new(json));
    engine.register_helper("keelbolt_partial", Box::new(Counter::default()));
    let mut text = Text(Vec::new());
    let mut attempt = || -> Result<(), RenderError> {
        let mut template = Template::compile(template)?;
        count_partials(
            &mut template,
            &Template::compile("{{#keelbolt_partial}}{{/keelbolt_partial}}")?,
        );
        engine.register_template(name, template);
        engine.render_to_write(name, &data.reveal(), &mut text)
    };
    attempt().map_err(|error| {
        let line = error
            .line_no
            .map(|line| format!(", line {line}"))
            .unwrap_or_default();
        let why = match error.reason() {
            RenderErrorReason::MissingVariable(Some(path)) => format!("the data has no '{path}'"),
            RenderErrorReason::Other(why) => why.clone(),
            other => other.to_string(),
        };
        Error::new(
            "keelbolt/template-error",
            format!("template {name}{line}: {why}"),
        )
    })?;
    Ok(String::from_utf8_lossy(&text.0).into_owned())
}

/// A template saved on Windows still makes a file for Linux.
pub fn render_file(file: &Location, data: &Value) -> Result<String> {
    let text = file.text()?.replace("\r\n", "\n");
    if file
        .path()
        .extension()
        .is_some_and(|it| it == "epp" || it == "erb")
        && text.contains("<%")
    {
        let what = format!(
            "{}, a template in Puppet's or Ruby's syntax,",
            file.file_name()
        );
        return Err(unsupported::refusal(
            what,
            "write it in Handlebars, as {{name}}",
        ));
    }
    render(&text, &file.to_string(), data)
}

/// Puts the body of each partial inside the block of `counter`, as Handlebars has no limit of its own on them.
fn count_partials(template: &mut Template, counter: &Template) {
    for element in &mut template.elements {
        match element {
            TemplateElement::HelperBlock(block) => {
                block
                    .template
                    .iter_mut()
                    .chain(&mut block.inverse)
                    .for_each(|it| count_partials(it, counter));
            }
            TemplateElement::PartialBlock(block) => block
                .template
                .iter_mut()
                .for_each(|it| count_partials(it, counter)),
            TemplateElement::DecoratorBlock(block) => {
                let mut counted = counter.clone();
                counted.mapping.clear();
                if let (Some(mut body), Some(TemplateElement::HelperBlock(frame))) =
                    (block.template.take(), counted.elements.first_mut())
                {
                    count_partials(&mut body, counter);
                    frame.template = Some(body);
                }
                block.template = Some(counted);
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct Counter {
    depth: AtomicUsize,
    uses: AtomicUsize,
}

impl HelperDef for Counter {
    fn call<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        engine: &'reg Handlebars<'reg>,
        data: &'rc Context,
        state: &mut RenderContext<'reg, 'rc>,
        output: &mut dyn Output,
    ) -> HelperResult {
        let (depth, uses) = (
            self.depth.fetch_add(1, Ordering::Relaxed),
            self.uses.fetch_add(1, Ordering::Relaxed),
        );
        if depth >= DEEPEST || uses >= MOST_PARTIALS {
            let why = format!(
                "partials are nested more than {DEEPEST} deep, or used more than {MOST_PARTIALS} times"
            );
            return Err(RenderErrorReason::Other(why).into());
        }
        helper
            .template()
            .map_or(Ok(()), |body| body.render(engine, data, state, output))?;
        self.depth.fetch_sub(1, Ordering::Relaxed);
        Ok(())
    }
}

/// The output, which is a plan's value and has its limit.
struct Text(Vec<u8>);

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > HEAVIEST {
            return Err(std::io::Error::other(format!(
                "its text is larger than the limit of {} MiB",
                HEAVIEST >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
