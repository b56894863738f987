//! Checks how a resource's attributes fit together, and gives them the form that its shell code
//! reads. That code is in `tasks/keelbolt/lib/resources/types`.

mod cron;
pub mod file;
pub mod pattern;

use std::collections::BTreeSet;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;

use super::resource::Resource;
use super::types::RELATIONS;
use crate::base::error::Result;
use crate::base::value::{Value, secret};
use crate::engine::transport::quote::{self, is_variable_name, quote};

/// The shell gets each as `r_NAME`.
pub type Variables = IndexMap<&'static str, String>;

/// `declared_paths` are all the paths that the host's resources name, and `secret_paths` those into
/// which one of them puts a secret.
pub fn variables(
    resource: &Resource,
    declared_paths: &BTreeSet<&str>,
    secret_paths: &BTreeSet<&str>,
) -> Result<Variables> {
    let mut variables = Variables::new();
    for (name, value) in &resource.attributes {
        let is_relation = RELATIONS.iter().any(|relation| relation.name == *name);
        if let Value::String(_) | Value::Array(_) = value
            && !is_relation
        {
            variables.insert(name, value.texts().join(" "));
        }
    }
    if resource.is_secret {
        variables.insert("is_secret", "true".into());
    }
    let gets_secret = file::path_of(resource).is_some_and(|path| secret_paths.contains(path));
    let new_mode = if gets_secret { "600" } else { "644" };
    match resource.kind.name {
        "file" => {
            variables.insert("new_mode", new_mode.into());
            file::prepare(resource, declared_paths, &mut variables)?;
        }
        "ini_setting" => {
            variables.insert("new_mode", new_mode.into());
            ini_setting(resource, &mut variables)?;
        }
        "file_line" => file_line(resource)?,
        "package" => package(resource, &mut variables)?,
        "service" => service(resource, &mut variables),
        "exec" => exec(resource, &mut variables)?,
        "ssh_authorized_key" => authorized_key(resource, &mut variables)?,
        "cron" => cron::prepare(resource, &mut variables)?,
        "host" => host(resource, &mut variables)?,
        "mount" => mount(resource, &mut variables)?,
        "user" => user(resource)?,
        "notify" if resource.is_secret => {
            variables.insert("message", "[redacted]".into());
        }
        _ => {}
    }
    Ok(variables)
}

fn file_line(resource: &Resource) -> Result<()> {
    resource.required("path")?;
    if resource.is_absent() && resource.is("match_for_absence") {
        resource.required("match")?;
    } else {
        resource.required("line")?;
    }
    Ok(())
}

fn ini_setting(resource: &Resource, variables: &mut Variables) -> Result<()> {
    resource.required("path")?;
    let setting = resource.required("setting")?.trim();
    let separator = resource.required("key_val_separator")?;
    if separator.is_empty() {
        return Err(resource.problem("key_val_separator", "is empty"));
    }
    if setting.is_empty() || setting.starts_with(['#', ';', '[']) {
        let why = format!("'{setting}' would not be read as the name of a setting");
        return Err(resource.problem("setting", why));
    }
    variables.insert("setting", setting.to_owned());
    if !resource.is_absent() {
        variables.insert("value", resource.required("value")?.trim().to_owned());
    }
    Ok(())
}

fn package(resource: &Resource, variables: &mut Variables) -> Result<()> {
    const STATES: [&str; 5] = ["present", "installed", "latest", "absent", "purged"];
    let given = resource.required("ensure")?.trim();
    let is_version = given.contains(|c: char| c.is_ascii_digit())
        && given.starts_with(|c: char| c.is_ascii_alphanumeric())
        && given
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.:+~^-".contains(c));
    let ensure = match given.to_lowercase().as_str() {
        "installed" => "present".to_owned(),
        state if STATES.contains(&state) => state.to_owned(),
        _ if is_version => given.to_owned(),
        _ => {
            let why = format!(
                "should be {}, or a version, not '{given}'",
                STATES.join(", ")
            );
            return Err(resource.problem("ensure", why).suggest(given, STATES));
        }
    };
    variables.insert("ensure", ensure);
    Ok(())
}

fn service(resource: &Resource, variables: &mut Variables) {
    match resource.text("ensure") {
        Some("true") => variables.insert("ensure", "running".into()),
        Some("false") => variables.insert("ensure", "stopped".into()),
        _ => None,
    };
}

fn exec(resource: &Resource, variables: &mut Variables) -> Result<()> {
    let mut setting = String::new();
    if let Some(folder) = resource.text("cwd") {
        setting += &format!("cd {} || exit\n", quote(folder));
    }
    if resource.has("path") {
        setting += &format!("export PATH={}\n", quote(&resource.list("path").join(":")));
    }
    for assignment in resource.list("environment") {
        match assignment.split_once('=') {
            Some((name, value)) if is_variable_name(name) => {
                setting += &format!("export {name}={}\n", quote(value));
            }
            _ => return Err(resource.problem("environment", "should have only NAME=VALUE")),
        }
    }
    if let Some(umask) = resource.text("umask") {
        setting += &format!("umask {}\n", quote(umask));
    }
    if resource.text("tries") == Some("0") {
        return Err(resource.problem("tries", "should be at least 1"));
    }
    for list in ["creates", "onlyif", "unless"] {
        variables.insert(list, quote::join(resource.list(list)));
    }
    variables.insert("setting", setting);
    variables.insert("title", resource.title.clone());
    Ok(())
}

fn authorized_key(resource: &Resource, variables: &mut Variables) -> Result<()> {
    resource.required("user")?;
    let name = resource.name().trim();
    variables.insert("name", name.to_owned());
    if resource.is_absent() && !resource.has("key") {
        return Ok(());
    }
    // A long key is often folded over several lines.
    let key: String = resource.required("key")?.split_whitespace().collect();
    let Some(own_type) = type_of_key(&key) else {
        let why = "should be only the part of a public key that starts with AAAA";
        return Err(resource.problem("key", why));
    };
    if !resource.is_absent() {
        let given = resource.required("type")?;
        let is_alias =
            given == "dsa" && own_type == "ssh-dss" || format!("ssh-{given}") == own_type;
        if given != own_type && !is_alias {
            return Err(resource.problem("type", format!("is {given}, but the key is {own_type}")));
        }
    }
    let options = resource.list("options").join(",");
    let entry = format!("{options} {own_type} {key} {name}");
    variables.insert("entry", entry.trim_start().to_owned());
    variables.insert("key", key);
    Ok(())
}

/// The type that a public key names in its first field.
fn type_of_key(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let (length, rest) = bytes.split_first_chunk()?;
    let name = rest.get(..u32::from_be_bytes(*length) as usize)?;
    let is_name = !name.is_empty() && name.iter().all(u8::is_ascii_graphic);
    is_name.then(|| String::from_utf8_lossy(name).into_owned())
}

fn host(resource: &Resource, variables: &mut Variables) -> Result<()> {
    if resource.is_absent() {
        return Ok(());
    }
    let address = resource.required("ip")?.trim();
    if address.parse::<IpAddr>().is_err() {
        return Err(resource.problem("ip", format!("should be an address, not '{address}'")));
    }
    variables.insert("ip", address.to_owned());
    if let Some(comment) = resource.text("comment") {
        variables.insert("comment", comment.trim().to_owned());
    }
    Ok(())
}

fn mount(resource: &Resource, variables: &mut Variables) -> Result<()> {
    let escaped = |field: &str| {
        field
            .replace('\\', r"\134")
            .replace(' ', r"\040")
            .replace('\t', r"\011")
    };
    variables.insert("point", escaped(resource.name()));
    for attribute in ["device", "fstype"] {
        if let Some(field) = resource.text(attribute) {
            variables.insert(attribute, escaped(field.trim()));
        }
    }
    if resource.has("options") {
        let words = resource.list("options");
        let options: Vec<&str> = words.iter().map(|word| word.trim_matches(',')).collect();
        variables.insert("options", options.join(","));
    }
    for attribute in ["device", "fstype", "options"] {
        if variables.get(attribute).is_some_and(String::is_empty) {
            return Err(resource.problem(attribute, "is empty"));
        }
    }
    if resource.text("ensure") == Some("defined") {
        variables.insert("ensure", "present".into());
    }
    Ok(())
}

fn user(resource: &Resource) -> Result<()> {
    for attribute in ["name", "comment", "home", "shell", "password"] {
        if resource
            .text(attribute)
            .is_some_and(|text| text.contains(':'))
        {
            return Err(resource.problem(attribute, "cannot hold a colon"));
        }
    }
    if let Some(password) = resource.text("password") {
        secret::remember(password);
        // Anything else is a password itself, which would stand in /etc/shadow as it is.
        if !password.starts_with(['$', '!', '*']) {
            let why = "should be a hash, such as `openssl passwd -6` makes, or ! for none";
            return Err(resource.problem("password", why));
        }
    }
    Ok(())
}
