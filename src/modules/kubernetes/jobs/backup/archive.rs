//! The backup file: a tar archive of `manifest.json`, etcd's snapshot and the cluster's keys.
//! docs/backups.md has the format, which every later release must go on reading.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::snapshot::Origin;
use super::streams::{MemberKey, copy};
use crate::base::error::{Error, Result};
use crate::base::pki::measure;
use crate::base::pki::pkcs7;
use crate::base::value::{Value, secret};
use crate::base::{files, random, user, yaml};
use crate::modules::kubernetes::kubetool::store::Keys;
use crate::modules::kubernetes::version::Version;

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
const SNAPSHOT: &str = "snapshot.db";
pub const CONFIGURATION: &str = "configuration.yaml";
/// No member but the snapshot is larger.
const LARGEST_TEXT: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    keelbolt_backup: u32,
    pub cluster: String,
    pub kubernetes_version: Option<String>,
    pub created: String,
    /// The members' AES key, in hexadecimal, as an `ENC[PKCS7,...]` value.
    key: Option<String>,
    members: IndexMap<String, Member>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    /// The digest of its plain content.
    sha256: String,
    iv: Option<String>,
}

/// An archive that has been read and verified, or a bare snapshot.
pub struct Backup {
    pub manifest: Option<Manifest>,
    pub snapshot: PathBuf,
    pub sha256: String,
    /// What a bare snapshot says of itself. An archive has its manifest and its keys instead.
    pub origin: Origin,
    texts: IndexMap<String, String>,
    /// Holds the snapshot.
    _folder: tempfile::TempDir,
}

impl Member {
    fn key<'a>(&'a self, key: Option<&'a str>) -> Option<MemberKey<'a>> {
        Some(MemberKey {
            key: key?,
            iv: self.iv.as_deref()?,
        })
    }
}

/// etcd ends a snapshot with the SHA-256 of the rest.
fn is_whole_snapshot(path: &Path) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let mut stated = [0; 32];
    let length = file.metadata()?.len().saturating_sub(stated.len() as u64);
    if length == 0 {
        return Ok(false);
    }
    let sum = measure((&file).take(length))?.1;
    file.read_exact(&mut stated)?;
    Ok(sum == hex::encode(stated))
}

/// Nothing if the file is no archive of keelbolt's.
pub fn manifest_of(path: &Path) -> Option<Value> {
    let mut archive = tar::Archive::new(File::open(path).ok()?);
    let first = archive.entries().ok()?.next()?.ok()?;
    let text = io::read_to_string(first.take(LARGEST_TEXT)).ok()?;
    let manifest = Value::from_json(&text).ok()?;
    if manifest.get("keelbolt_backup").is_null() {
        return None;
    }
    Some(manifest)
}

impl Manifest {
    pub fn new(cluster: &str, version: Option<Version>) -> Manifest {
        Manifest {
            keelbolt_backup: FORMAT,
            cluster: cluster.into(),
            kubernetes_version: version.map(|version| version.to_string()),
            created: user::timestamp(OffsetDateTime::now_utc()),
            key: None,
            members: IndexMap::new(),
        }
    }
}

/// Writes the archive with mode 0600. It is read back before it takes the place of any older one.
pub fn write(
    path: &Path,
    mut manifest: Manifest,
    snapshot: &Path,
    texts: &IndexMap<String, String>,
    public_key: Option<&str>,
) -> Result<()> {
    let mut key = None;
    if let Some(public_key) = public_key {
        let new_key = random::hex::<32>();
        let encrypted = pkcs7::encrypt(&new_key, public_key)
            .map_err(|why| Error::file(pkcs7::PUBLIC_KEY, why))?;
        manifest.key = Some(encrypted);
        key = Some(new_key);
    }
    pack(path, manifest, snapshot, texts, key.as_deref())
        .map_err(|error| files::unwritten(path, error))
}

fn pack(
    path: &Path,
    mut manifest: Manifest,
    snapshot: &Path,
    texts: &IndexMap<String, String>,
    key: Option<&str>,
) -> io::Result<()> {
    if !is_whole_snapshot(snapshot)? {
        return Err(io::Error::other(
            "etcd's snapshot does not match its own checksum",
        ));
    }
    let open = |name: &str| -> io::Result<Box<dyn Read>> {
        match texts.get(name) {
            Some(text) => Ok(Box::new(text.as_bytes())),
            None => Ok(Box::new(File::open(snapshot)?)),
        }
    };
    for name in texts.keys().map(String::as_str).chain([SNAPSHOT]) {
        let member = Member {
            sha256: measure(open(name)?)?.1,
            iv: key.map(|_| random::hex::<16>()),
        };
        manifest.members.insert(name.to_owned(), member);
    }

    let staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    let mut archive = tar::Builder::new(staged.as_file());
    let manifest_text = serde_json::to_string_pretty(&manifest)?;
    append(&mut archive, MANIFEST, &mut manifest_text.as_bytes(), None)?;
    for (name, member) in &manifest.members {
        append(&mut archive, name, &mut open(name)?, member.key(key))?;
    }
    archive.into_inner()?.sync_all()?;
    unpack(staged.path(), &manifest, key, snapshot)?;
    staged.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn append(
    archive: &mut tar::Builder<&File>,
    name: &str,
    content: &mut dyn Read,
    key: Option<MemberKey>,
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o600);
    header.set_mtime(OffsetDateTime::now_utc().unix_timestamp().unsigned_abs());
    let mut entry = archive.append_writer(&mut header, name)?;
    copy(content, &mut entry, key)?;
    entry.finish()
}

/// Checks every member, writes the snapshot to `snapshot`, and returns the other members.
fn unpack(
    path: &Path,
    manifest: &Manifest,
    key: Option<&str>,
    snapshot: &Path,
) -> io::Result<IndexMap<String, String>> {
    let missing = |name: &str| io::Error::other(format!("{name} is missing"));
    let mut archive = tar::Archive::new(File::open(path)?);
    let mut entries = archive.entries()?.skip(1);
    let mut texts = IndexMap::new();
    for (name, member) in &manifest.members {
        let mut entry = entries.next().ok_or_else(|| missing(name))??;
        let sum = if name == SNAPSHOT {
            copy(&mut entry, &mut File::create(snapshot)?, member.key(key))?;
            measure(File::open(snapshot)?)?.1
        } else {
            let mut bytes = Vec::new();
            copy(&mut entry.take(LARGEST_TEXT), &mut bytes, member.key(key))?;
            texts.insert(name.clone(), String::from_utf8_lossy(&bytes).into_owned());
            measure(bytes.as_slice())?.1
        };
        if sum != member.sha256 {
            return Err(io::Error::other(format!(
                "{name} does not match its checksum"
            )));
        }
    }
    if !manifest.members.contains_key(SNAPSHOT) {
        return Err(missing(SNAPSHOT));
    }
    Ok(texts)
}

/// The AES key of the archive at `path`, from its form in the manifest.
fn decrypt_key(path: &Path, encrypted: &str, keys: &Keys) -> Result<String> {
    let decrypted = match &keys.private {
        Some(private) => private.decrypt(encrypted),
        None => Err(format!("{} is not there", pkcs7::PRIVATE_KEY)),
    };
    let with_retired_key = || {
        keys.retired
            .iter()
            .find_map(|key| key.decrypt(encrypted).ok())
    };
    decrypted
        .or_else(|why| with_retired_key().ok_or(why))
        .map_err(|why| {
            let problem = Error::file(path, format!("is encrypted, and cannot be opened: {why}"));
            problem.hint("it needs the keys of the project that made it")
        })
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::file(path, format!("cannot be read: {error}"))
}

impl Backup {
    pub fn open(path: &Path, keys: &Keys) -> Result<Backup> {
        let folder = private_folder(&std::env::temp_dir())?;
        let mut backup = Backup {
            manifest: None,
            snapshot: folder.path().join(SNAPSHOT),
            sha256: String::new(),
            origin: Origin::default(),
            texts: IndexMap::new(),
            _folder: folder,
        };
        match manifest_of(path) {
            Some(manifest) => backup.read_archive(path, &manifest, keys)?,
            None => backup.read_bare_snapshot(path)?,
        }
        let unreadable = |error| unreadable(path, error);
        // An upload keeps the file's mode.
        std::fs::set_permissions(&backup.snapshot, PermissionsExt::from_mode(0o600))
            .map_err(unreadable)?;
        backup.sha256 = File::open(&backup.snapshot)
            .and_then(|file| Ok(measure(file)?.1))
            .map_err(unreadable)?;
        Ok(backup)
    }

    fn read_archive(&mut self, path: &Path, manifest: &Value, keys: &Keys) -> Result<()> {
        let format = manifest.get("keelbolt_backup");
        if format.as_int() != Some(FORMAT.into()) {
            let problem = format!("has format {format}, and this keelbolt reads format {FORMAT}");
            return Err(
                Error::file(path, problem).hint("use the release that made it, or a later one")
            );
        }
        let damaged = |why: String| Error::file(path, format!("is damaged: {why}"));
        let manifest: Manifest = manifest.decode().map_err(damaged)?;
        let key = match &manifest.key {
            Some(encrypted) => Some(decrypt_key(path, encrypted, keys)?),
            None => None,
        };
        self.texts = unpack(path, &manifest, key.as_deref(), &self.snapshot)
            .map_err(|error| damaged(error.to_string()))?;
        self.manifest = Some(manifest);
        for (name, text) in &self.texts {
            if name.ends_with(".key") {
                secret::remember(text);
            }
        }
        Ok(())
    }

    fn read_bare_snapshot(&mut self, path: &Path) -> Result<()> {
        let unreadable = |error| unreadable(path, error);
        if !is_whole_snapshot(path).map_err(unreadable)? {
            return Err(Error::file(
                path,
                "is neither a backup that keelbolt made nor a whole snapshot of etcd",
            ));
        }
        std::fs::copy(path, &self.snapshot).map_err(unreadable)?;
        self.origin = File::open(&self.snapshot)
            .and_then(Origin::of)
            .map_err(unreadable)?;
        Ok(())
    }

    pub fn file(&self, name: &str) -> Option<&str> {
        self.texts.get(name).map(String::as_str)
    }

    pub fn version(&self) -> Option<Version> {
        match &self.manifest {
            Some(manifest) => Version::find(manifest.kubernetes_version.as_ref()?),
            None => self.origin.version,
        }
    }

    /// The ClusterConfiguration of the cluster that it came from.
    pub fn configuration(&self) -> Value {
        let text = self.file(CONFIGURATION).unwrap_or_default();
        yaml::parse(text, CONFIGURATION.as_ref()).unwrap_or_default()
    }
}

/// For a snapshot on its way, which holds every Secret.
pub fn private_folder(parent: &Path) -> Result<tempfile::TempDir> {
    let private = PermissionsExt::from_mode(0o700);
    let made = tempfile::Builder::new()
        .prefix(".keelbolt-")
        .permissions(private)
        .tempdir_in(parent);
    made.map_err(|error| files::unwritten(parent, error))
}
