//! Handlebars, for text that is not YAML or JSON.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use handlebars::template::TemplateElement;
use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, Output, RenderContext, RenderError,
    RenderErrorReason, Renderable, Template, handlebars_helper,
};

use super::size::MAX_WEIGHT;
use super::unsupported;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::project::{Location, Project};
use crate::engine::transport::quote::quote;

const MAX_DEPTH: usize = 32;
const MAX_PARTIALS: usize = 100_000;

handlebars_helper!(shell: |value: Json| match value.as_str() {
    Some(text) => quote(text),
    None => quote(&value.to_string()),
});
handlebars_helper!(json: |value: Json| value.to_string());

/// Fills a template. A name that the data lacks is an error, and nothing is escaped for HTML.
pub fn render(template: &str, name: &str, data: &Value) -> Result<String> {
    let mut engine = Handlebars::new();
    engine.set_strict_mode(true);
    engine.register_escape_fn(handlebars::no_escape);
    engine.register_helper("shell_quote", Box::new(shell));
    engine.register_helper("json", Box::new(json));
    super::template_helpers::register(&mut engine);
    engine.register_helper("keelbolt_partial", Box::new(Counter::default()));
    let mut text = Text(Vec::new());
    let mut attempt = || -> Result<(), RenderError> {
        let mut template = Template::compile(template)?;
        let counter = Template::compile("{{#keelbolt_partial}}{{/keelbolt_partial}}")?;
        count_partials(&mut template, &counter);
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

/// Fills the template `module/file`, which may also be under `templates`, or a path from the project.
pub fn render_named(project: &Project, name: &str, data: &Value) -> Result<String> {
    let file = match project.module_file(&name.replacen('/', "/templates/", 1)) {
        Some(file) => file,
        None => project.find_file(name, &project.root)?,
    };
    render_file(&file, data)
}

/// Fills the template in a file. CRLF becomes LF, so that a template that was saved on Windows
/// still makes a file for Linux.
pub fn render_file(file: &Location, data: &Value) -> Result<String> {
    let text = file.text()?.replace("\r\n", "\n");
    let is_puppets = file
        .path()
        .extension()
        .is_some_and(|it| it == "epp" || it == "erb");
    if is_puppets && text.contains("<%") {
        let what = format!(
            "{}, a template in Puppet's or Ruby's syntax,",
            file.file_name()
        );
        return Err(unsupported::refusal(
            what,
            "write it in Handlebars, as {{name}}, or fill EPP with epp() in a .pp plan",
        ));
    }
    render(&text, &file.to_string(), data)
}

/// Puts the body of each partial inside the block of `counter`, as Handlebars has no limit of its
/// own on them.
fn count_partials(template: &mut Template, counter: &Template) {
    for element in &mut template.elements {
        match element {
            TemplateElement::HelperBlock(block) => {
                for body in block.template.iter_mut().chain(&mut block.inverse) {
                    count_partials(body, counter);
                }
            }
            TemplateElement::PartialBlock(block) => {
                if let Some(body) = &mut block.template {
                    count_partials(body, counter);
                }
            }
            TemplateElement::DecoratorBlock(block) => {
                let mut counted = counter.clone();
                counted.mapping.clear();
                if let Some(mut body) = block.template.take()
                    && let Some(TemplateElement::HelperBlock(frame)) = counted.elements.first_mut()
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

/// The helper that counts the uses of partials, and fails past the limits.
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
        let depth = self.depth.fetch_add(1, Ordering::Relaxed);
        let uses = self.uses.fetch_add(1, Ordering::Relaxed);
        if depth >= MAX_DEPTH || uses >= MAX_PARTIALS {
            let why = format!(
                "partials are nested more than {MAX_DEPTH} deep, \
                 or used more than {MAX_PARTIALS} times"
            );
            return Err(RenderErrorReason::Other(why).into());
        }
        if let Some(body) = helper.template() {
            body.render(engine, data, state, output)?;
        }
        self.depth.fetch_sub(1, Ordering::Relaxed);
        Ok(())
    }
}

/// Collects the output, up to the limit on a plan's values.
struct Text(Vec<u8>);

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_WEIGHT {
            return Err(std::io::Error::other(format!(
                "its text is larger than the limit of {} MiB",
                MAX_WEIGHT >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
