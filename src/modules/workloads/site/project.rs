//! The name and the key by which a project marks its objects.

use crate::base::files;
use crate::base::pki::pkcs7::PUBLIC_KEY;
use crate::engine::plan::Context;
use crate::modules::workloads::names;

/// The owner label of every project that `init` made without an `id`.
pub const STARTER_NAME: &str = "site";

/// Why the text cannot be the value of `kube::project`.
pub fn name_problem(text: &str) -> Option<String> {
    if names::label_value(text) == text {
        return None;
    }
    Some(format!("'{text}' cannot be a label's value"))
}

/// The default of `kube::project`: the project's name, or else its folder's, followed by its id.
pub fn default_name(context: &Context) -> String {
    let project = &context.session.project;
    let folder = project.root.iter().rfind(|folder| *folder != "Boltdir");
    let mut name = match &project.name {
        Some(name) => names::label_value(name),
        None => names::label_value(&folder.unwrap_or_default().to_string_lossy()),
    };
    if name.is_empty() {
        name = "keelbolt".to_owned();
    }
    match project.setting("id").as_str() {
        Some(id) => format!("{name:.40}-{id}"),
        None => name,
    }
}

pub fn public_key_fingerprint(context: &Context) -> Option<String> {
    let project = &context.session.project;
    let configured = project.setting("plugins").get("pkcs7").get("public_key");
    let path = files::expand(configured.as_str().unwrap_or(PUBLIC_KEY), &project.root);
    let key = files::read_text(&path).ok()?;
    // Only the words count, because line ends differ between checkouts.
    let words: Vec<&str> = key
        .trim_start_matches('\u{feff}')
        .split_whitespace()
        .collect();
    Some(names::fingerprint(&words, 16))
}
