//! The course of one upload: check each place, fill the box, verify it, and move its files into place.
//!
//! A process for each file would be most of the cost. So small files travel in one archive, and new
//! ones wait in the box's folder `new` under their own paths, from where one `mv` takes many.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::archive::{Archive, UNPACK};
use super::payload::{Content, Entry, Kind, Payload};
use super::program::{MAX_INLINE, inline};
use super::shell::Shell;
use super::standing::{NAMES_PER_COMMAND, Standing, Survey};
use super::{codes, quote};
use crate::base::error::Result;

/// A file above this size is worth a process of its own to check it.
const LARGE_FILE: u64 = 4 << 20;
/// The bits of a mode that a change of owner clears.
const SPECIAL_BITS: u32 = 0o7000;

const MAKE_BOX: &str = "kb_within \"$kb_home\" mkdir -m 700 \"$kb_box\"";
const CHECK_SUMS: &str = "{ (cd \"$kb_box\" && sha256sum -c sums >/dev/null) || \
    kb_refuse 'what arrived is not what was sent'; }";
pub const EMPTY_BOX: &str =
    "{ [ -z \"$kb_box\" ] || kb_within \"$kb_home\" rm -rf \"$kb_box\"; } && kb_box=";

/// How an entry gets to its place.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    IsThere,
    WithOthers,
    Alone,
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
    async fn add(&mut self, command: impl Into<String>) -> Result<()> {
        let command = command.into();
        self.size += command.len();
        self.waiting.push(command);
        if self.size > MAX_INLINE {
            self.send().await?;
        }
        Ok(())
    }

    /// Runs the waiting commands. They print something only if they change something.
    async fn send(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        self.size = 0;
        let code = std::mem::take(&mut self.waiting).join(" &&\n");
        let output = self.shell.checked(&code, self.issue_code, "upload").await?;
        self.changed |= !output.is_empty();
        Ok(())
    }

    /// Writes one file into the box under its number, and checks it or adds its digest to the box's list.
    async fn fill_box(&mut self, number: usize, content: &Content, digest: &str) -> Result<()> {
        let path = format!("\"$kb_box\"/{number}");
        let is_short = content.size() <= MAX_INLINE as u64;
        if is_short && let Some(command) = inline(&path, &content.read()?) {
            self.add(command).await?;
        } else {
            let reader = content.open().await?;
            self.send().await?;
            self.shell.send_raw(&path, content.size(), reader).await?;
        }
        if content.size() > LARGE_FILE {
            return self.add(format!("kb_verify {path} {digest}")).await;
        }
        self.add(format!("echo '{digest}  {number}' >>\"$kb_box\"/sums"))
            .await
    }
}

/// `$kb_top` is where the payload goes, and `$kb_home` is the folder that holds the box.
pub struct Delivery<'a> {
    commands: Commands<'a>,
    payload: &'a Payload,
    routes: Vec<Route>,
    has_tar: bool,
}

impl<'a> Delivery<'a> {
    /// `waiting` are commands that have yet to run first.
    pub fn new(
        shell: &'a mut Shell,
        payload: &'a Payload,
        survey: Survey,
        waiting: Vec<String>,
    ) -> Delivery<'a> {
        let route = |(entry, standing): (&Entry, &Standing)| match standing {
            Standing::Same => Route::IsThere,
            Standing::New if survey.has_tar && goes_with_others(entry, payload) => {
                Route::WithOthers
            }
            Standing::New | Standing::Open => Route::Alone,
        };
        Delivery {
            commands: Commands {
                shell,
                waiting,
                size: 0,
                issue_code: codes::WRITE_ERROR,
                changed: false,
            },
            payload,
            routes: payload
                .entries
                .iter()
                .zip(&survey.standings)
                .map(route)
                .collect(),
            has_tar: survey.has_tar,
        }
    }

    /// Returns whether anything changed.
    pub async fn run(mut self) -> Result<bool> {
        self.check_places().await?;
        self.fill_box().await?;
        self.commands.issue_code = codes::MV_ERROR;
        self.put_in_place().await?;
        self.commands.add(EMPTY_BOX).await?;
        self.commands.send().await?;
        Ok(self.commands.changed)
    }

    /// The entries that take this route, each with its number.
    fn taking(&self, route: Route) -> Vec<(usize, &'a Entry)> {
        let numbered = self.payload.entries.iter().enumerate();
        numbered
            .filter(|(at, _)| self.routes[*at] == route)
            .collect()
    }

    async fn check_places(&mut self) -> Result<()> {
        for (_, entry) in self.taking(Route::Alone).into_iter().skip(1) {
            let kind = match entry.kind {
                Kind::Folder => "folder",
                Kind::Link(_) => "link",
                Kind::File { .. } => "file",
            };
            let command = format!("kb_check {kind} {}", place(&entry.path));
            self.commands.add(command).await?;
        }
        Ok(())
    }

    async fn fill_box(&mut self) -> Result<()> {
        let mut archive = Archive::default();
        let mut sums = String::new();
        for (_, entry) in self.taking(Route::WithOthers) {
            let path = Path::new("new").join(&entry.path);
            if let Kind::File { content, digest } = &entry.kind {
                archive.add_file(&path, mode_of(entry, self.payload), content)?;
                sums += &format!("{digest}  {}\n", path.display());
            } else {
                archive.add_folder(&path, mode_in_box(entry))?;
            }
        }
        let mut unpacked = Vec::new();
        for (number, entry) in self.taking(Route::Alone) {
            let Kind::File { content, digest } = &entry.kind else {
                continue;
            };
            if self.has_tar && content.size() <= LARGE_FILE {
                archive.add_file(number.to_string().as_ref(), 0o600, content)?;
                sums += &format!("{digest}  {number}\n");
            } else {
                unpacked.push((number, content, digest));
            }
        }

        if !archive.is_empty() {
            archive.add_file(
                "sums".as_ref(),
                0o600,
                &Content::Bytes(sums.as_bytes().into()),
            )?;
            let unpack = format!("{MAKE_BOX} && cd \"$kb_box\" && {UNPACK}");
            self.commands.send().await?;
            self.commands
                .shell
                .feed(&unpack, &archive.finish(), "upload")
                .await?;
        } else if unpacked.is_empty() {
            return self.commands.add("kb_box=").await;
        } else {
            self.commands.add(MAKE_BOX).await?;
        }
        let mut has_sums = !sums.is_empty();
        for (number, content, digest) in unpacked {
            self.commands.fill_box(number, content, digest).await?;
            has_sums |= content.size() <= LARGE_FILE;
        }
        if has_sums {
            self.commands.add(CHECK_SUMS).await?;
        }
        Ok(())
    }

    async fn put_in_place(&mut self) -> Result<()> {
        let alone = self.taking(Route::Alone);
        self.commands.add(put(0, &self.payload.entries[0])).await?;
        self.move_new_entries().await?;
        for (number, entry) in alone.into_iter().skip(1) {
            self.commands.add(put(number, entry)).await?;
        }
        let attributes = &self.payload.attributes;
        if attributes.owner.is_none() && attributes.mode.is_none() {
            return Ok(());
        }
        for (_, entry) in self.taking(Route::IsThere) {
            let is_file = matches!(entry.kind, Kind::File { .. });
            let mode = if is_file { "\"$kb_mode\"" } else { "" };
            let command = format!("kb_tell {} {mode}", place(&entry.path));
            self.commands.add(command).await?;
        }
        Ok(())
    }

    /// A new folder moves with all that is in it.
    async fn move_new_entries(&mut self) -> Result<()> {
        let entries = self.taking(Route::WithOthers);
        let new: HashSet<&Path> = entries.iter().map(|(_, it)| it.path.as_path()).collect();
        let mut by_folder: BTreeMap<&Path, Vec<String>> = BTreeMap::new();
        for (_, entry) in &entries {
            if let Some(folder) = entry.path.parent().filter(|it| !new.contains(it)) {
                let path = quote::bytes(entry.path.as_os_str().as_bytes());
                by_folder
                    .entry(folder)
                    .or_default()
                    .push(format!("\"$kb_box\"/new/{path}"));
            }
        }
        if !entries.is_empty() && self.payload.attributes.owner.is_some() {
            self.commands
                .add("chown -R \"$kb_owner\" \"$kb_box\"/new")
                .await?;
        }
        for (folder, paths) in by_folder {
            for batch in paths.chunks(NAMES_PER_COMMAND) {
                let command = format!("kb_put_new {} {}", place(folder), batch.join(" "));
                self.commands.add(command).await?;
            }
        }
        for (_, entry) in entries.iter().rev() {
            if matches!(entry.kind, Kind::Folder) && entry.mode != mode_in_box(entry) {
                let command = format!("chmod {:05o} {}", entry.mode, place(&entry.path));
                self.commands.add(command).await?;
            }
        }
        Ok(())
    }
}

fn goes_with_others(entry: &Entry, payload: &Payload) -> bool {
    match &entry.kind {
        Kind::Folder => true,
        Kind::Link(_) => false,
        Kind::File { content, .. } => {
            content.size() <= LARGE_FILE && mode_of(entry, payload) & SPECIAL_BITS == 0
        }
    }
}

/// The mode of a new file.
fn mode_of(file: &Entry, payload: &Payload) -> u32 {
    payload.attributes.mode.unwrap_or(file.mode)
}

/// A folder can be moved or removed only while its owner can write to it.
fn mode_in_box(folder: &Entry) -> u32 {
    folder.mode & !SPECIAL_BITS | 0o700
}

/// The command that puts one entry in its place, whatever is there.
fn put(number: usize, entry: &Entry) -> String {
    let place = place(&entry.path);
    let mode = entry.mode;
    match &entry.kind {
        Kind::Folder => format!("kb_put_folder {place} {mode:04o}"),
        Kind::Link(target) => {
            let target = quote::bytes(target.as_os_str().as_bytes());
            format!("kb_put_link {place} {target}")
        }
        Kind::File { digest, .. } => format!("kb_put_file {place} {mode:o} {number} {digest}"),
    }
}

/// An entry's path on the host, as a shell word.
pub(super) fn place(path: &Path) -> String {
    match path.as_os_str().as_bytes() {
        b"" => "\"$kb_top\"".into(),
        path => format!("\"$kb_top\"/{}", quote::bytes(path)),
    }
}
