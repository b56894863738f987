//! What writing a text to a host would change.

use similar::{ChangeTag, TextDiff};

use super::payload::Attributes;
use super::quote;
use super::shell::Shell;
use crate::base::error::Result;

pub enum Preview {
    Same,
    Create,
    /// With the difference, in which old lines are hidden: they may hold a secret that nobody has marked.
    Update(String),
}

impl Shell {
    pub async fn preview(
        &mut self,
        text: &str,
        attributes: &Attributes,
        destination: &str,
    ) -> Result<Preview> {
        let to = quote::path(destination);
        // Beyond twice the new length, what follows changes little in the difference.
        let most = text.len() * 2 + 4096;
        let code = format!(
            "[ ! -e {to} ] || {{ stat -L -c '%a %U %u %G %g' {to} && head -c {most} {to}; }}"
        );
        let found = self
            .checked(&code, "DOWNLOAD_ERROR", &format!("read {destination}"))
            .await?;
        let Some(end) = found.iter().position(|byte| *byte == b'\n') else {
            return Ok(Preview::Create);
        };
        let (status, old) = (String::from_utf8_lossy(&found[..end]), &found[end + 1..]);
        let status: Vec<&str> = status.split(' ').collect();
        let has = |part: &str, at: usize| {
            part.is_empty() || status.iter().skip(at).take(2).any(|it| *it == part)
        };
        let mut difference = String::new();
        if let Some(mode) = attributes
            .mode
            .map(|mode| format!("{mode:o}"))
            .filter(|mode| mode != status[0])
        {
            difference += &format!("mode {} becomes {mode}\n", status[0]);
        }
        if let Some(owner) = &attributes.owner {
            let (user, group) = owner.split_once(':').unwrap_or((owner, ""));
            difference.extend(
                (!has(user, 1) || !has(group, 3)).then(|| format!("the owner becomes {owner}\n")),
            );
        }
        if old == text.as_bytes() && difference.is_empty() {
            return Ok(Preview::Same);
        }
        let old = String::from_utf8_lossy(old);
        let lines = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&*old, text);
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
