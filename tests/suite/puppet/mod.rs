//! Plans in the Puppet language, `apply`, and modules.

mod apply;
mod bundled;
mod forge;
mod install;
mod language;

use crate::support::Project;

/// A project whose plan `demo` has this body.
fn with_plan(body: &str) -> Project {
    Project::demo().file("plans/init.pp", format!("plan demo() {{\n{body}\n}}\n"))
}
