//! Turns an Ansible inventory into ours, once. Whatever has no place there is reported by name.
//!
//! `ini` and `yaml` fill a `Source`, and `var_files` adds what lies beside it. `connection` and
//! `options` translate a host's variables, `kubespray` finds the roles, and `layout` arranges the file.

mod connection;
mod ini;
mod kubespray;
mod layout;
mod options;
mod pattern;
mod report;
mod source;
mod var_files;
mod yaml;

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::Value;
pub use report::Report;
use source::Source;

const EXPORT: &str =
    "save it with `ansible-inventory -i SOURCE --list --yaml --export`, and import that";

/// Reads an Ansible inventory, and returns ours.
pub fn import(file: &Path) -> Result<(Value, Report)> {
    let mut report = Report::default();
    let mut source = read(file, &mut report)?;
    if source.hosts.is_empty() {
        return Err(Error::file(file, "it has no hosts"));
    }
    kubespray::complete_groups(&mut source);
    var_files::read(file.parent().unwrap_or(file), &mut source, &mut report)?;
    let inventory = layout::inventory(&source, &mut report)
        .map_err(|error| error.map_each(|it| it.within(file.display())))?;
    Ok((inventory, report))
}

fn read(file: &Path, report: &mut Report) -> Result<Source> {
    if file.is_dir() {
        return Err(Error::file(file, "it is a folder")
            .hint(format!("name the file of hosts in it, or {EXPORT}")));
    }
    let text = files::read_text(file)?;
    let mut lines = text.lines().map(str::trim);
    let first_line = lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let first_line = first_line.unwrap_or_default();
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    if text.starts_with("#!") || is_vault(&text) || extension == "toml" {
        return Err(Error::file(file, "it is not plain INI or YAML").hint(EXPORT));
    }
    let first_word = first_line.split_whitespace().next().unwrap_or_default();
    let is_yaml = extension == "yml"
        || extension == "yaml"
        || first_word.starts_with(['{', '-'])
        || first_word.ends_with(':');
    if is_yaml {
        yaml::read(&text, file, report)
    } else {
        ini::read(&text, file)
    }
}

fn is_vault(text: &str) -> bool {
    text.starts_with("$ANSIBLE_VAULT")
}
