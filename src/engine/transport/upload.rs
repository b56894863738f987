//! Uploads through a [`Shell`], so they need neither SFTP nor scp, and honour `run-as`.
//!
//! Every file first goes to a private box on the host, and is checked there. Only then is each
//! renamed into its place, so a full disk or a cut connection leaves the old files.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::delivery::{Delivery, EMPTY_BOX};
use super::payload::Payload;
use super::quote::{self, quote};
use super::shell::Shell;
use super::standing::Survey;
use super::{codes, file_error};
use crate::base::error::Result;
use crate::base::random;

pub struct Uploaded {
    /// The destination, with the source's name if a folder went into it.
    pub path: String,
    pub changed: bool,
}

/// The command that sets `$kb_top` to the place of the payload.
pub(super) fn choose_top(payload: &Payload, destination: &str, goes_inside: bool) -> String {
    let to = quote::path(destination);
    let name = quote::bytes(payload.name.as_bytes());
    if !payload.is_folder() {
        format!("if [ -d {to} ]; then kb_top={to}/{name}; else kb_top={to}; fi")
    } else if goes_inside {
        format!("kb_top={to}/{name}")
    } else {
        format!("kb_top={to}")
    }
}

/// The first commands of an upload. They define the functions of upload.sh, and choose the place
/// of the payload (`$kb_top`) and of the box (`$kb_box`).
fn opening_commands(payload: &Payload, destination: &str, goes_inside: bool) -> Vec<String> {
    let mode = payload
        .attributes
        .mode
        .map(|mode| format!("{mode:o}"))
        .unwrap_or_default();
    let owner = quote(payload.attributes.owner.as_deref().unwrap_or_default());
    let kind = if payload.is_folder() {
        "folder"
    } else {
        "file"
    };
    let mut commands = vec![
        format!(
            "{}kb_tree= kb_mode={mode} kb_owner={owner}",
            include_str!("upload.sh")
        ),
        choose_top(payload, destination, goes_inside),
        format!("kb_check {kind} \"$kb_top\""),
        "{ [ -d \"$kb_in\" ] || kb_refuse \"there is no folder ${kb_in%/}\"; }".into(),
        "kb_home=$kb_in".into(),
    ];
    if payload.is_folder() {
        // The box must be on the same filesystem, and in a folder that the user can write to.
        let choose_home = "if [ -d \"$kb_top\" ]; then kb_home=$kb_top/; \
                           else [ -w \"$kb_in\" ] || kb_refuse \"$kb_in is not writable\"; fi";
        commands.push("kb_tree=$(readlink -f \"$kb_top\" || echo /)".into());
        commands.push(choose_home.into());
    }
    commands.push(format!("kb_box=$kb_home.keelbolt-{}", random::hex::<8>()));
    commands
}

impl Shell {
    pub async fn upload(&mut self, payload: &Payload, destination: &str) -> Result<Uploaded> {
        self.try_upload(payload, destination)
            .await
            .map_err(|error| error.within(destination))
    }

    async fn try_upload(&mut self, payload: &Payload, destination: &str) -> Result<Uploaded> {
        let goes_inside = payload.is_folder() && self.goes_inside(payload, destination).await?;
        let mut opening = opening_commands(payload, destination, goes_inside);
        let survey = if payload.is_folder() {
            let opening = std::mem::take(&mut opening).join(" &&\n");
            self.survey(payload, &opening).await?
        } else {
            Survey::unasked(payload)
        };
        let delivered = Delivery::new(self, payload, survey, opening).run().await;
        if delivered.is_err() && self.is_between_steps {
            self.step(EMPTY_BOX, &mut |_, _| {}).await?;
        }
        let changed = delivered?;
        let path = if goes_inside {
            let inner = Path::new(destination).join(&payload.name);
            inner.display().to_string()
        } else {
            destination.into()
        };
        Ok(Uploaded { path, changed })
    }

    /// Whether a folder goes into the destination under its own name, or the destination is its
    /// copy.
    pub(super) async fn goes_inside(
        &mut self,
        payload: &Payload,
        destination: &str,
    ) -> Result<bool> {
        if payload.is_contents {
            return Ok(false);
        }
        if destination.ends_with('/') {
            return Ok(true);
        }
        if Path::new(destination).file_name() == Some(&payload.name) {
            return Ok(false);
        }
        // Decide by the names in the destination. The listing is empty if that is no folder.
        let to = quote::path(destination);
        let patterns = format!("{to}/* {to}/.[!.]* {to}/..?*");
        let print = r#"printf '%s\0' "${kb_to##*/}""#;
        let code = format!(
            r#"if [ -d {to} ]; then printf '.\0'; for kb_to in {patterns}; do
            if [ -e "$kb_to" ] || [ -h "$kb_to" ]; then {print}; fi; done; fi"#
        );
        let listing = self
            .checked(&code, codes::WRITE_ERROR, "look at it")
            .await?;
        let theirs: HashSet<&[u8]> = listing
            .split(|byte| *byte == 0)
            .skip(1)
            .filter(|it| !it.is_empty())
            .collect();
        let ours: HashSet<&[u8]> = payload
            .entries
            .iter()
            .map(|entry| entry.path.as_os_str().as_bytes())
            .collect();
        if theirs.is_disjoint(&ours) {
            return Ok(!listing.is_empty());
        }
        if theirs.is_subset(&ours) && !theirs.contains(payload.name.as_bytes()) {
            return Ok(false);
        }
        let name = payload.name.display();
        let why = format!(
            "it has names in common with '{name}', and others too, so it may or may not be its copy"
        );
        let hint = format!(
            "to update it, upload '{name}/.'; \
             to put the folder inside it, upload to '{destination}/'"
        );
        Err(file_error(codes::COPY_ERROR, why).hint(hint))
    }
}
