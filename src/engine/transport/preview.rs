//! What an upload would change on a host.

use std::os::unix::ffi::OsStrExt;

use similar::{ChangeTag, TextDiff};

use super::codes;
use super::delivery::place;
use super::payload::{Attributes, Content, Entry, Kind, Payload};
use super::shell::Shell;
use super::upload::choose_top;
use crate::base::error::Result;
use crate::base::value::secret::{holds_private_key, is_secret_name};

/// The largest file that has a diff.
const MAX_TEXT: u64 = 1 << 20;
const MAX_DIFFS: usize = 100;
const ENTRIES_PER_STEP: usize = 500;

/// Each prints one record that ends with NUL, and is empty if the path is absent. `kb_see` prints a
/// line from `stat`, and the digest of a file.
const LOOKS: &str = r#"kb_see() {
  if [ -e "$1" ]; then stat -L -c '%a:%U:%u:%G:%g' "$1" || return; fi
  if [ -f "$1" ]; then sha256sum <"$1" || return; fi
  printf '\0'
}
kb_see_link() { if [ -h "$1" ]; then readlink "$1"; elif [ -e "$1" ]; then echo; fi; printf '\0'; }"#;

pub struct Difference {
    pub path: String,
    pub is_new: bool,
    /// Old lines are hidden in it, as they may hold a secret that nobody has marked.
    pub diff: String,
}

impl Shell {
    /// With `is_secret`, no text is shown.
    pub async fn preview(
        &mut self,
        payload: &Payload,
        destination: &str,
        is_secret: bool,
    ) -> Result<Vec<Difference>> {
        let goes_inside = payload.is_folder() && self.goes_inside(payload, destination).await?;
        let top = choose_top(payload, destination, goes_inside);
        let doing = format!("read {destination}");
        let mut differences = Vec::new();
        for entries in payload.entries.chunks(ENTRIES_PER_STEP) {
            let mut code = format!("{LOOKS}\n{top} && printf '%s\\0' \"$kb_top\"");
            for entry in entries {
                let look = if let Kind::Link(_) = entry.kind {
                    "kb_see_link"
                } else {
                    "kb_see"
                };
                code += &format!(" && {look} {}", place(&entry.path));
            }
            let output = self.checked(&code, codes::DOWNLOAD_ERROR, &doing).await?;
            let mut records = output.split(|byte| *byte == 0);
            let top_path = String::from_utf8_lossy(records.next().unwrap_or_default());
            for (entry, record) in entries.iter().zip(records) {
                let Some((mut diff, has_new_content)) = compare(entry, record, &payload.attributes)
                else {
                    continue;
                };
                let is_new = record.is_empty();
                let may_show = has_new_content && !is_secret && differences.len() < MAX_DIFFS;
                if may_show && let Some(new) = text_to_show(entry, &payload.attributes, is_new)? {
                    let mut old = Vec::new();
                    if !is_new {
                        // Read little more than twice the new length. What follows changes little in the diff.
                        let code = format!(
                            "{top} && head -c {} {}",
                            new.len() * 2 + 4096,
                            place(&entry.path)
                        );
                        old = self.checked(&code, codes::DOWNLOAD_ERROR, &doing).await?;
                    }
                    diff += &text_diff(&String::from_utf8_lossy(&old), &new);
                }
                let path = match entry.path.to_string_lossy() {
                    inner if inner.is_empty() => top_path.to_string(),
                    inner => format!("{}/{inner}", top_path.trim_end_matches('/')),
                };
                differences.push(Difference { path, is_new, diff });
            }
        }
        Ok(differences)
    }
}

/// Compares an entry with the host's record of it. Unless they agree, it returns a line for each
/// attribute that would change, and whether the content would.
fn compare(entry: &Entry, record: &[u8], attributes: &Attributes) -> Option<(String, bool)> {
    if let Kind::Link(target) = &entry.kind {
        let is_same = record.strip_suffix(b"\n") == Some(target.as_os_str().as_bytes());
        return (!is_same).then(|| (format!("+{}\n", target.display()), false));
    }
    let record = String::from_utf8_lossy(record);
    let Some((status, found_digest)) = record.split_once('\n') else {
        return Some((String::new(), true));
    };
    let (mode, has_new_content) = match &entry.kind {
        Kind::File { digest, .. } => (attributes.mode, !found_digest.starts_with(digest)),
        _ => (None, false),
    };
    let changes = attribute_changes(status, mode, attributes.owner.as_deref());
    (has_new_content || !changes.is_empty()).then_some((changes, has_new_content))
}

/// The entry's content, if it is text that shows no sign of being a secret.
fn text_to_show(entry: &Entry, attributes: &Attributes, is_new: bool) -> Result<Option<String>> {
    let Kind::File { content, .. } = &entry.kind else {
        return Ok(None);
    };
    // A text has no mode of its own, so its private one says nothing about a file that exists.
    let has_own_mode = is_new || matches!(content, Content::Disk { .. });
    let is_private = has_own_mode && attributes.mode.unwrap_or(entry.mode) & 0o044 == 0;
    if is_private || content.size() > MAX_TEXT {
        return Ok(None);
    }
    let text = String::from_utf8(content.read()?.into_owned()).ok();
    Ok(text.filter(|text| !text.contains('\0') && !holds_private_key(text)))
}

fn text_diff(old: &str, new: &str) -> String {
    let lines = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(old, new);
    let mut diff = String::new();
    for change in lines.iter_all_changes() {
        let line = change.value().trim_end_matches('\n');
        let name = line.split(['=', ':']).next().unwrap_or_default();
        let sets_secret = name != line && is_secret_name(name.trim_end_matches([' ', '"', '\'']));
        match change.tag() {
            ChangeTag::Insert if sets_secret => {
                diff += &format!("+{}[redacted]\n", &line[..=name.len()])
            }
            ChangeTag::Insert => diff += &format!("+{line}\n"),
            ChangeTag::Delete => diff += "-[hidden]\n",
            ChangeTag::Equal => {}
        }
    }
    diff
}

/// A line for each attribute that would change. `status` is the line that `stat` printed: the mode,
/// the user's name and id, and the group's name and id.
fn attribute_changes(status: &str, mode: Option<u32>, owner: Option<&str>) -> String {
    const USER: usize = 1;
    const GROUP: usize = 3;
    let status: Vec<&str> = status.split(':').collect();
    let is_unchanged = |wanted: &str, field: usize| {
        let mut name_and_id = status.iter().skip(field).take(2);
        wanted.is_empty() || name_and_id.any(|found| *found == wanted)
    };
    let mut changes = String::new();
    if let Some(mode) = mode {
        let mode = format!("{mode:o}");
        if mode != status[0] {
            changes += &format!("mode {} becomes {mode}\n", status[0]);
        }
    }
    if let Some(owner) = owner {
        let (user, group) = owner.split_once(':').unwrap_or((owner, ""));
        if !is_unchanged(user, USER) || !is_unchanged(group, GROUP) {
            changes += &format!("the owner becomes {owner}\n");
        }
    }
    changes
}
