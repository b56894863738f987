//! A file or folder that is either on disk or embedded in the binary.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::base::error::{Error, Result};
use crate::base::files;

static TASKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/tasks");
static PLANS: Dir = include_dir!("$CARGO_MANIFEST_DIR/plans");
static HIERA: Dir = include_dir!("$CARGO_MANIFEST_DIR/hiera");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Disk(PathBuf),
    /// A path that starts with `tasks`, `plans` or `hiera`.
    Bundled(PathBuf),
}

/// The embedded folder that a path starts with, and the rest of the path.
fn split(path: &Path) -> Option<(&'static Dir<'static>, &Path)> {
    let tops = [("tasks", &TASKS), ("plans", &PLANS), ("hiera", &HIERA)];
    tops.into_iter()
        .find_map(|(name, top)| Some((top, path.strip_prefix(name).ok()?)))
}

fn bundled_file(path: &Path) -> Option<&'static [u8]> {
    let (top, rest) = split(path)?;
    Some(top.get_file(rest)?.contents())
}

fn bundled_dir(path: &Path) -> Option<&'static Dir<'static>> {
    let (top, rest) = split(path)?;
    if rest.as_os_str().is_empty() {
        return Some(top);
    }
    top.get_dir(rest)
}

impl Location {
    pub fn path(&self) -> &Path {
        let (Location::Disk(path) | Location::Bundled(path)) = self;
        path
    }

    pub fn is_bundled(&self) -> bool {
        matches!(self, Location::Bundled(_))
    }

    pub fn join(&self, rest: impl AsRef<Path>) -> Location {
        match self {
            Location::Disk(path) => Location::Disk(path.join(rest)),
            Location::Bundled(path) => Location::Bundled(path.join(rest)),
        }
    }

    pub fn file_name(&self) -> String {
        self.path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn is_file(&self) -> bool {
        match self {
            Location::Disk(path) => path.is_file(),
            Location::Bundled(path) => bundled_file(path).is_some(),
        }
    }

    pub fn is_dir(&self) -> bool {
        match self {
            Location::Disk(path) => path.is_dir(),
            Location::Bundled(path) => bundled_dir(path).is_some(),
        }
    }

    pub fn exists(&self) -> bool {
        self.is_file() || self.is_dir()
    }

    /// The entries of a folder, sorted by name.
    pub fn children(&self) -> Vec<Location> {
        let names = match self {
            Location::Disk(path) => files::children(path),
            Location::Bundled(path) => {
                let entries = bundled_dir(path).map(Dir::entries).unwrap_or_default();
                entries
                    .iter()
                    .filter_map(|entry| Some(entry.path().file_name()?.to_str()?.to_owned()))
                    .collect()
            }
        };
        names.iter().map(|name| self.join(name)).collect()
    }

    pub fn bytes(&self) -> Result<Cow<'static, [u8]>> {
        match self {
            Location::Disk(path) => std::fs::read(path)
                .map(Cow::Owned)
                .map_err(|error| Error::file(path, error)),
            Location::Bundled(path) => bundled_file(path)
                .map(Cow::Borrowed)
                .ok_or_else(|| Error::file(path, "is not bundled")),
        }
    }

    pub fn text(&self) -> Result<String> {
        match self {
            Location::Disk(path) => files::read_text(path),
            Location::Bundled(path) => files::read_from(self.bytes()?.as_ref(), path),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::Disk(path) => path.display().fmt(f),
            Location::Bundled(path) => write!(f, "(bundled)/{}", path.display()),
        }
    }
}
