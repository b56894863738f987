//! What Bolt does through Puppet itself, and keelbolt refuses by name.

use crate::base::error::{Error, UNSUPPORTED};

/// `what` is the subject of the sentence.
pub fn refusal(what: impl std::fmt::Display, instead: &str) -> Error {
    Error::new(UNSUPPORTED, format!("{what} is not supported"))
        .hint(format!("{instead}: see docs/migrating.md"))
}

/// The refusal of a function that needs Puppet or PuppetDB, or `None` for any other function.
pub fn function(name: &str) -> Option<Error> {
    if ["apply", "apply_prep", "get_resources", "set_resources"].contains(&name) {
        let what = format!("{name}, which needs Puppet on the targets,");
        return Some(refusal(what, "use the function resources"));
    }
    if name.starts_with("puppetdb_") {
        let what = format!("{name}, which needs PuppetDB,");
        return Some(refusal(what, "use an inventory plugin"));
    }
    None
}
