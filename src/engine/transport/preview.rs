//! What writing a text to a host would change.

use similar::{ChangeTag, TextDiff};

use super::codes;
use super::payload::Attributes;
use super::quote;
use super::shell::Shell;
use crate::base::error::Result;

pub enum Preview {
    Same,
    Create,
    /// Holds the diff. Old lines are hidden in it, as they may hold a secret that nobody has
    /// marked.
    Update(String),
}

impl Shell {
    pub async fn preview(
        &mut self,
        content: &[u8],
        attributes: &Attributes,
        destination: &str,
    ) -> Result<Preview> {
        let to = quote::path(destination);
        // Read little more than twice the new length. What follows changes little in the diff.
        let limit = content.len() * 2 + 4096;
        let code = format!(
            "[ ! -e {to} ] || {{ stat -L -c '%a %U %u %G %g' {to} && head -c {limit} {to}; }}"
        );
        let found = self
            .checked(&code, codes::DOWNLOAD_ERROR, &format!("read {destination}"))
            .await?;
        let Some(end) = found.iter().position(|byte| *byte == b'\n') else {
            return Ok(Preview::Create);
        };
        let status = String::from_utf8_lossy(&found[..end]);
        let old = &found[end + 1..];
        let mut difference = attribute_changes(&status, attributes);
        if old == content && difference.is_empty() {
            return Ok(Preview::Same);
        }
        let old = String::from_utf8_lossy(old);
        let new = String::from_utf8_lossy(content);
        let lines = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&*old, &*new);
        for change in lines.iter_all_changes() {
            match change.tag() {
                ChangeTag::Insert => {
                    difference += &format!("+{}\n", change.value().trim_end_matches('\n'))
                }
                ChangeTag::Delete => difference += "-[hidden]\n",
                ChangeTag::Equal => {}
            }
        }
        Ok(Preview::Update(difference))
    }
}

/// A line for each attribute that would change. `status` is the line that `stat` printed: the mode,
/// the user's name and id, and the group's name and id.
fn attribute_changes(status: &str, attributes: &Attributes) -> String {
    const USER: usize = 1;
    const GROUP: usize = 3;
    let status: Vec<&str> = status.split(' ').collect();
    let is_unchanged = |wanted: &str, field: usize| {
        let mut name_and_id = status.iter().skip(field).take(2);
        wanted.is_empty() || name_and_id.any(|found| *found == wanted)
    };
    let mut changes = String::new();
    if let Some(mode) = attributes.mode {
        let mode = format!("{mode:o}");
        if mode != status[0] {
            changes += &format!("mode {} becomes {mode}\n", status[0]);
        }
    }
    if let Some(owner) = &attributes.owner {
        let (user, group) = owner.split_once(':').unwrap_or((owner, ""));
        if !is_unchanged(user, USER) || !is_unchanged(group, GROUP) {
            changes += &format!("the owner becomes {owner}\n");
        }
    }
    changes
}
