//! Drops the inputs that only served what was not imported, so that the user is not asked to fill
//! them in.

use indexmap::IndexSet;

use super::import::Import;
use super::keys::dotted;
use crate::base::value::Value;

/// keelbolt reads the keys of these modules. Any other key counts only if one of theirs looks it
/// up.
const MODULES: [&str; 5] = [
    "kube::",
    "dcae::",
    "kubernetes::",
    "openstack::",
    "monitoring::",
];

/// The inputs with which a node's scripts logged in to its master.
const MASTER_LOGIN: [&str; 2] = ["kubernetes_master_ip", "kubernetes_master_agent_user"];

pub fn drop_inputs(import: &mut Import) {
    let read = read_keys(import);
    let mut dropped: IndexSet<String> = IndexSet::new();
    for name in import.blueprint.inputs.keys() {
        let key = import.input_key(name);
        if MASTER_LOGIN.contains(&name.as_str()) && !read.contains(&key) {
            let advice = "a worker joins and labels itself without a login to the master, whose \
                address belongs in the inventory";
            import.leave_out(format!("the input {name}"), advice);
            dropped.insert(key);
        }
    }
    for key in import.to_fill_in.keys() {
        if !read.contains(key) && import.data.contains_key(key) && !dropped.contains(key) {
            dropped.insert(key.clone());
            let note = format!("{key} needs no value: nothing that was imported reads it");
            import.notes.insert(note);
        }
    }
    // A key that looks up a dropped one is dropped too. It is unread as well, and would be left
    // with nothing to find.
    let mut at = 0;
    while let Some(key) = dropped.get_index(at).cloned() {
        import.data.shift_remove(&key);
        import.to_fill_in.shift_remove(&key);
        for (other, value) in &import.data {
            if looks_up(value, &key) {
                dropped.insert(other.clone());
            }
        }
        at += 1;
    }
}

/// The modules' keys, and every key that those lead to.
fn read_keys(import: &Import) -> IndexSet<String> {
    let is_setting = |key: &&String| MODULES.iter().any(|module| key.starts_with(module));
    let mut read: IndexSet<String> = import.data.keys().filter(is_setting).cloned().collect();
    let mut at = 0;
    while let Some(value) = read.get_index(at).and_then(|key| import.data.get(key)) {
        for key in import.data.keys() {
            if looks_up(value, key) {
                read.insert(key.clone());
            }
        }
        at += 1;
    }
    read
}

/// Whether the value holds an `alias` or a `lookup` of the key, or of one of its members.
fn looks_up(value: &Value, key: &str) -> bool {
    match value {
        Value::String(text) => {
            let start = format!("('{}", dotted(key, &[]));
            text.split(&start)
                .skip(1)
                .any(|rest| rest.starts_with(['\'', '.']))
        }
        Value::Array(items) => items.iter().any(|item| looks_up(item, key)),
        Value::Map(members) => members.values().any(|member| looks_up(member, key)),
        _ => false,
    }
}
