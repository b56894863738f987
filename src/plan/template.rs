//! Handlebars, for text that is not YAML or JSON.

use handlebars::{Handlebars, handlebars_helper};

use crate::error::{Error, Result};
use crate::project::Location;
use crate::transport::quote::quote;
use crate::value::Value;

handlebars_helper!(shell: |value: Json| quote(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
handlebars_helper!(json: |value: Json| value.to_string());

/// A name that the data lacks is an error, and nothing is escaped for HTML.
pub fn render(template: &str, name: &str, data: &Value) -> Result<String> {
    let mut engine = Handlebars::new();
    engine.set_strict_mode(true);
    engine.register_escape_fn(handlebars::no_escape);
    engine.register_helper("shell_quote", Box::new(shell));
    engine.register_helper("json", Box::new(json));
    engine.render_template(template, &data.reveal()).map_err(|error| {
        let line = error.line_no.map(|line| format!(", line {line}")).unwrap_or_default();
        Error::new("keelbolt/template-error", format!("template {name}{line}: {}", error.reason()))
    })
}

/// A template saved on Windows still makes a file for Linux.
pub fn render_file(file: &Location, data: &Value) -> Result<String> {
    render(&file.text()?.replace("\r\n", "\n"), &file.to_string(), data)
}
