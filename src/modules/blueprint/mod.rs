//! Turns a Cloudify blueprint into Hiera data, once. Whatever has no place in the data is reported
//! by name.
//!
//! `source` reads the blueprint. `inputs` and `nodes` add its parts to an `Import`, and `functions`
//! translates their values. `datafile` then adds the new keys to the user's file.

mod datafile;
mod functions;
mod import;
mod inputs;
mod keys;
mod nodes;
mod report;
mod source;
mod unread;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::Value;
use datafile::DataFile;
use import::{Import, NO_COUNTERPART};
use keys::COLLECTIONS;
use source::Blueprint;

pub use import::Request;

/// A blueprint whose file is named like one of these gets another prefix for its inputs, so that
/// they are not taken for that module's settings.
const MODULES: [&str; 6] = [
    "kube",
    "dcae",
    "kubernetes",
    "openstack",
    "nfs",
    "monitoring",
];

/// Imports a blueprint, and returns the report.
pub fn import(request: &Request) -> Result<Value> {
    let blueprint = Blueprint::read(request.file, request.inputs)?;
    let mut file = DataFile::open(request.data_file)?;
    let mut import = Import::new(&blueprint, request);
    import.is_openstack = blueprint.nodes.values().any(nodes::openstack::is_part);

    let prefix = input_prefix(&blueprint);
    let follows_another = holds_another_blueprint(&file.values, &blueprint);
    let needs_prefix = |key: &String| {
        key.starts_with(&prefix) || (follows_another && blueprint.inputs.contains_key(key))
    };
    if file.values.entries().any(|(key, _)| needs_prefix(key)) {
        import.prefix = prefix.clone();
        import.note(format!(
            "its inputs' keys start with {prefix}, because another blueprint has those names"
        ));
    }

    inputs::import(&mut import);
    nodes::import(&mut import);
    leave_out_sections(&mut import);
    unread::drop_inputs(&mut import);
    Error::all(std::mem::take(&mut import.problems))?;

    // The user is not asked again for a key that the file already gives another value.
    for (key, value) in file.values.entries() {
        if import.data.get(key) != Some(value) {
            import.to_fill_in.shift_remove(key);
        }
    }
    let origin = request.file.file_name().unwrap_or_default();
    let kept = file.add(&import.data, &import.comments, &origin.to_string_lossy())?;
    for key in kept {
        if follows_another && !import.is_openstack && key.starts_with(&prefix) {
            let problem = Error::file(request.data_file, format!("{key} is another blueprint's"));
            return Err(problem.hint("give this blueprint's file another name, or give --out DIR"));
        }
        import.note(format!("{key} keeps the value that the data has already"));
    }
    let written = write_files(&import, &file)?;
    Ok(report::report(&import, written))
}

/// What goes before the keys of the blueprint's inputs, if they need a prefix.
fn input_prefix(blueprint: &Blueprint) -> String {
    let stem = &blueprint.stem;
    if MODULES.contains(&stem.as_str()) {
        format!("{stem}_inputs::")
    } else {
        format!("{stem}::")
    }
}

/// Whether the data holds workloads that do not come from an earlier import of this blueprint.
fn holds_another_blueprint(data: &Value, blueprint: &Blueprint) -> bool {
    let mut names = Vec::new();
    for collection in COLLECTIONS {
        names.extend(data.get(collection).entries().map(|(name, _)| name));
    }
    // Blueprints share topics, feeds and masters, so one of those does not show that this blueprint
    // was imported before.
    let has_node_in = |collection: &str| {
        let mut members = data.get(collection).entries();
        members.any(|(name, _)| blueprint.nodes.contains_key(name))
    };
    let was_imported = has_node_in("kube::microservices")
        || has_node_in("dcae::components")
        || blueprint.nodes.keys().all(|node| names.contains(&node));
    !names.is_empty() && !was_imported
}

/// Reports the sections that have no place in the data, and the imports that were not read.
fn leave_out_sections(import: &mut Import) {
    let blueprint = import.blueprint;
    for (section, name) in &blueprint.other_sections {
        let sets_workers = import.is_openstack && nodes::openstack::is_scaling(blueprint, name);
        let why = match section.as_str() {
            "groups" | "policies" if sets_workers => continue,
            "outputs" if import.is_openstack => "openstack::up returns outputs of its own",
            "outputs" => "a plan returns its changes",
            _ => NO_COUNTERPART,
        };
        import.leave_out(format!("{section}: {name}"), why);
    }
    for (file, why) in &blueprint.unread {
        import.note(format!("{file} was not read: {why}"));
    }
}

/// Writes the copied manifests and the data file, except in a no-op run. Returns their paths.
fn write_files(import: &Import, file: &DataFile) -> Result<Vec<String>> {
    let request = import.request;
    let mut writes = Vec::new();
    for (path, text) in &import.copies {
        match files::read_if_there(path)? {
            None => writes.push((path.as_path(), text.as_str())),
            Some(old) if old == *text => {}
            Some(_) => {
                let problem = Error::file(path, "it exists, with other content");
                return Err(problem.hint("nothing was written"));
            }
        }
    }
    if let Some(text) = file.changed_text() {
        writes.push((request.data_file, text));
    }

    // New files are private if there is an inputs file, since that is where passwords are.
    let default_mode = if request.inputs.is_some() {
        0o600
    } else {
        0o644
    };
    let mut written = Vec::new();
    for (path, text) in writes {
        if !request.noop {
            files::rewrite(path, text.as_bytes(), default_mode)?;
        }
        written.push(path.display().to_string());
    }
    Ok(written)
}
