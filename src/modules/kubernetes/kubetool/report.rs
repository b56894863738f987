//! What kubetool says that it wrote.

use super::store::DataFile;
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::engine::plan::Session;

/// Lists each file with the settings that change in it, both as data and as text.
pub fn report(session: &Session, files: &[DataFile], noop: bool) -> Value {
    let verb = if noop { "would write" } else { "wrote" };
    let mut changed = false;
    let mut listed = Vec::new();
    let mut output = String::new();
    for file in files {
        let path = file.path.as_path();
        let name = path.strip_prefix(&session.project.root).unwrap_or(path);
        let changes = file.changes();
        if changes.is_empty() {
            output += &format!("kept {}\n", name.display());
        } else {
            changed = true;
            output += &format!("{verb} {}: {}\n", name.display(), list(&changes));
        }
        listed.push(map! { "path" => path, "changed" => changes });
    }
    if changed {
        session.executor.note_change();
    }
    map! { "changed" => changed, "files" => listed, "_output" => output }.into()
}
