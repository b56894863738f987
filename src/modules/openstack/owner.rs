//! The id that tells one keelbolt project's resources from another's, in an OpenStack project that
//! the two share.

use std::path::Path;

use super::settings::fits_a_tag;
use crate::base::error::{Error, Result};
use crate::base::{files, random};

/// The file in the project that holds the id, unless the data does.
pub const FILE: &str = "openstack-owner";
const COMMENT: &str = "\
# This id marks the OpenStack resources of this project. Commit it with the project.
# Whoever has it manages those resources, so do not copy it into another project.";

/// It starts with a letter, so that YAML never reads it as a number.
pub fn new_id() -> String {
    format!("k{}", random::hex::<8>())
}

pub fn read(project: &Path) -> Result<Option<String>> {
    let path = project.join(FILE);
    let Some(text) = files::read_if_there(&path)? else {
        return Ok(None);
    };
    let mut lines: Vec<&str> = text.lines().map(str::trim).collect();
    lines.retain(|line| !line.is_empty() && !line.starts_with('#'));
    match lines[..] {
        [id] if fits_a_tag(id) => Ok(Some(id.to_lowercase())),
        _ => Err(Error::file(&path, "it should hold one id")
            .hint("the tag keelbolt-owner of the cluster's servers has the id")),
    }
}

/// Fails if another run has written the file meanwhile.
pub fn write(project: &Path, id: &str) -> Result<()> {
    let text = format!("{COMMENT}\n{id}\n");
    files::write_new(&project.join(FILE), text.as_bytes(), 0o644).map_err(|error| {
        error.hint("run the plan again, or set openstack::owner to a name of your own")
    })
}
