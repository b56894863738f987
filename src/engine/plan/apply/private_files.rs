//! Has an agent make a new file with a secret private, as the resource engine does.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};

use super::agent::with_deferred;
use super::compiler::Modules;
use crate::base::value::Value;
use crate::engine::project::content::stays_inside;
use crate::engine::resources::{MAX_TEXT, holds_secret};

/// The catalog's resources, with what keeps each such file private.
pub fn protect(resources: &[Value], modules: &Modules) -> Value {
    let secrets = resources.iter().filter(|it| is_secret(it, modules));
    let secret_paths: HashSet<String> = secrets.filter_map(path_of).collect();
    let protected = |resource: &Value| {
        let path = path_of(resource).filter(|path| secret_paths.contains(path))?;
        let (attribute, function) = match resource.get("type").as_str()? {
            "File" if makes_a_file_without_a_mode(resource) => ("mode", "keelbolt::private_mode"),
            "Ini_setting" => ("path", "keelbolt::private_path"),
            _ => return None,
        };
        Some(with_deferred(resource, attribute, function, vec![path]))
    };
    let each = |resource: &Value| protected(resource).unwrap_or_else(|| resource.clone());
    resources.iter().map(each).collect()
}

fn path_of(resource: &Value) -> Option<String> {
    let path = resource.dig(&["parameters", "path"]);
    let path = match resource.get("type").as_str()? {
        "File" => path.present().unwrap_or(resource.get("title")),
        "File_line" | "Ini_setting" => path,
        _ => return None,
    };
    path.as_str().map(str::to_owned)
}

fn is_secret(resource: &Value, modules: &Modules) -> bool {
    let attributes = resource.get("parameters");
    let sources = attributes.get("source").texts();
    let mut served = sources.iter().filter_map(|it| served_text(it, modules));
    !resource.get("sensitive_parameters").items().is_empty()
        || attributes.get("show_diff").to_string() == "false"
        || holds_secret(attributes)
        || served.any(|text| holds_secret(&text.into()))
}

/// The start of a module's file, if it is text.
fn served_text(source: &str, modules: &Modules) -> Option<String> {
    let reference = source.strip_prefix("puppet:///modules/");
    let (module, rest) = reference.filter(|it| stays_inside(it))?.split_once('/')?;
    let file = File::open(modules.get(module)?.join("files").join(rest)).ok()?;
    io::read_to_string(file.take(MAX_TEXT)).ok()
}

fn makes_a_file_without_a_mode(resource: &Value) -> bool {
    let attributes = resource.get("parameters");
    let has_content = !attributes.get("content").is_null() || !attributes.get("source").is_null();
    let makes_a_file = match attributes.get("ensure").as_str() {
        Some(ensure) => ["file", "present"].contains(&ensure),
        None => has_content,
    };
    makes_a_file && attributes.get("mode").is_null()
}
