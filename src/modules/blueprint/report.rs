//! What an import tells the user.

use super::import::Import;
use super::keys::COLLECTIONS;
use crate::base::value::{Value, map};

/// The command's value. `written` holds the files that were written, or would be.
pub fn report(import: &Import, written: Vec<String>) -> Value {
    let imported = imported(import);
    let mut to_fill_in = Vec::new();
    for (key, what) in &import.to_fill_in {
        to_fill_in.push(format!("{key}: {what}"));
    }
    let not_imported = Vec::from_iter(import.not_imported.clone());
    let notes = Vec::from_iter(import.notes.clone());

    let mut text = String::new();
    if written.is_empty() {
        text.push_str("Nothing to write.\n");
    }
    let wrote = if import.request.noop {
        "Would write"
    } else {
        "Wrote"
    };
    let sections = [
        (wrote, &written),
        ("Imported", &imported),
        ("To fill in before use", &to_fill_in),
        ("Not imported", &not_imported),
        ("Notes", &notes),
    ];
    for (title, lines) in sections {
        if !lines.is_empty() {
            text.push_str(&format!("{title}:\n  {}\n", lines.join("\n  ")));
        }
    }
    let report = map! {
        "changed" => !written.is_empty(),
        "files" => written,
        "imported" => imported,
        "to_fill_in" => import.to_fill_in.keys().collect::<Value>(),
        "not_imported" => not_imported,
        "notes" => notes,
        "_output" => text,
    };
    report.into()
}

/// The imported workloads, and then the settings that have a value.
fn imported(import: &Import) -> Vec<String> {
    let mut lines = Vec::new();
    for collection in COLLECTIONS {
        let Some(members) = import.data.get(collection) else {
            continue;
        };
        for (name, _) in members.entries() {
            lines.push(format!("{collection}: {name}"));
        }
    }
    for key in import.data.keys() {
        let is_setting = ["openstack::", "kubernetes::", "monitoring::"]
            .iter()
            .any(|module| key.starts_with(module));
        if is_setting && !import.to_fill_in.contains_key(key) {
            lines.push(key.clone());
        }
    }
    lines
}
