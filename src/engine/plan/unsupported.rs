//! What Bolt has and keelbolt refuses by name.

use crate::base::error::{Error, UNSUPPORTED};

/// `what` is the subject of the sentence.
pub fn refusal(what: impl std::fmt::Display, instead: &str) -> Error {
    Error::new(UNSUPPORTED, format!("{what} is not supported"))
        .hint(format!("{instead}: see docs/migrating.md"))
}

/// The refusal of one of Bolt's functions, or `None` for any other function.
pub fn function(name: &str) -> Option<Error> {
    if name == "apply" {
        return Some(refusal(
            "apply without a block of the Puppet language",
            "put the block in a .pp plan, or use the function resources",
        ));
    }
    if [
        "get_resources",
        "set_resources",
        "resource",
        "run_container",
    ]
    .contains(&name)
    {
        return Some(refusal(
            format!("Bolt's function {name}"),
            "use a command or a task",
        ));
    }
    if name.starts_with("puppetdb_") {
        let what = format!("{name}, which needs PuppetDB,");
        return Some(refusal(what, "use an inventory plugin"));
    }
    None
}
