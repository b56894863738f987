//! Uploads through a [`Shell`], so they need neither SFTP nor scp, and honour `run-as`.
//!
//! Every file first goes to a private box on the host, and is checked there. Only then is each
//! renamed into its place, so a full disk or a cut connection leaves the old files.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::payload::{Content, Entry, Kind, Payload};
use super::program::{MAX_INLINE, inline};
use super::quote::{self, quote};
use super::shell::Shell;
use super::{codes, file_error};
use crate::base::error::Result;
use crate::base::random;

/// A file above this size is worth a process of its own to check it.
const LARGE_FILE: u64 = 4 << 20;

pub struct Uploaded {
    /// The destination, with the source's name if a folder went into it.
    pub path: String,
    pub changed: bool,
}

/// Commands that must all succeed. They are sent in as few steps as their size allows.
struct Commands<'a> {
    shell: &'a mut Shell,
    waiting: Vec<String>,
    size: usize,
    issue_code: &'static str,
    changed: bool,
}

impl Commands<'_> {
    async fn add(&mut self, command: String) -> Result<()> {
        self.size += command.len();
        self.waiting.push(command);
        if self.size > MAX_INLINE {
            self.send().await?;
        }
        Ok(())
    }

    /// Runs the waiting commands. They print something only if they change something.
    async fn send(&mut self) -> Result<()> {
        let mut commands = std::mem::take(&mut self.waiting);
        commands.push(":".into());
        self.size = 0;
        let code = commands.join(" &&\n");
        let output = self.shell.checked(&code, self.issue_code, "upload").await?;
        self.changed |= !output.is_empty();
        Ok(())
    }

    /// Writes one file into the box under its number, and checks it or adds its digest to the box's list.
    async fn fill_box(&mut self, number: usize, content: &Content, digest: &str) -> Result<()> {
        let path = format!("\"$kb_box\"/{number}");
        match content {
            Content::Disk { size, .. } if *size > MAX_INLINE as u64 => {
                let file = content.open().await?;
                self.send().await?;
                self.shell.send_raw(&path, *size, file).await?;
            }
            _ => self.write(&path, &content.read()?).await?,
        }
        if content.size() > LARGE_FILE {
            return self.add(format!("kb_verify {path} {digest}")).await;
        }
        self.add(format!("echo '{digest}  {number}' >>\"$kb_box\"/sums"))
            .await
    }

    async fn write(&mut self, path: &str, content: &[u8]) -> Result<()> {
        if let Some(command) = inline(path, content) {
            return self.add(command).await;
        }
        self.send().await?;
        self.shell
            .send_raw(path, content.len() as u64, content)
            .await
    }

    /// Checks every destination, fills and verifies the box, and then moves each entry into place.
    /// `$kb_top` is where the payload goes, and `$kb_home` is the folder that holds the box.
    async fn deliver(&mut self, payload: &Payload) -> Result<()> {
        for entry in payload.entries.iter().skip(1) {
            let kind = match entry.kind {
                Kind::Folder => "folder",
                Kind::Link(_) => "link",
                Kind::File { .. } => "file",
            };
            self.add(format!("kb_check {kind} {}", place(entry)))
                .await?;
        }
        self.add("kb_within \"$kb_home\" mkdir -m 700 \"$kb_box\"".into())
            .await?;
        let mut has_small_files = false;
        for (number, entry) in payload.entries.iter().enumerate() {
            if let Kind::File { content, digest } = &entry.kind {
                self.fill_box(number, content, digest).await?;
                has_small_files |= content.size() <= LARGE_FILE;
            }
        }
        if has_small_files {
            let damaged = "kb_refuse 'what arrived is not what was sent'";
            self.add(format!(
                "{{ (cd \"$kb_box\" && sha256sum -c sums >/dev/null) || {damaged}; }}"
            ))
            .await?;
        }
        self.issue_code = codes::MV_ERROR;
        for (number, entry) in payload.entries.iter().enumerate() {
            let place = place(entry);
            let mode = entry.mode;
            let command = match &entry.kind {
                Kind::Folder => format!("kb_put_folder {place} {mode:04o}"),
                Kind::Link(target) => format!(
                    "kb_put_link {place} {}",
                    quote::bytes(target.as_os_str().as_bytes())
                ),
                Kind::File { digest, .. } => {
                    format!("kb_put_file {place} {mode:o} {number} {digest}")
                }
            };
            self.add(command).await?;
        }
        self.add(EMPTY_BOX.into()).await?;
        self.send().await
    }
}

const EMPTY_BOX: &str =
    "{ [ -z \"$kb_box\" ] || kb_within \"$kb_home\" rm -rf \"$kb_box\"; } && kb_box=";

/// An entry's path on the host, as a shell word.
pub(super) fn place(entry: &Entry) -> String {
    match entry.path.as_os_str().as_bytes() {
        b"" => "\"$kb_top\"".into(),
        path => format!("\"$kb_top\"/{}", quote::bytes(path)),
    }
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
        let mut commands = Commands {
            shell: self,
            waiting: opening_commands(payload, destination, goes_inside),
            size: 0,
            issue_code: codes::WRITE_ERROR,
            changed: false,
        };
        let delivered = commands.deliver(payload).await;
        let changed = commands.changed;
        if delivered.is_err() && self.is_between_steps {
            self.step(EMPTY_BOX, &mut |_, _| {}).await?;
        }
        delivered?;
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
