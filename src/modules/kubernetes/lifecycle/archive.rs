//! The backup file: a tar archive of `manifest.json`, etcd's snapshot and the cluster's keys. docs/backups.md
//! has the format, which every later release must go on reading.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::cipher::{AES_256, EncryptionContext, StreamingEncryptingKey, UnboundCipherKey};
use aws_lc_rs::digest;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::snapshot::Origin;
use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::value::{Value, secret};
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
    /// Of its plain content.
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

/// Copies through AES-256 in counter mode, which encrypts and decrypts alike.
fn copy(from: &mut dyn Read, to: &mut dyn Write, key: Option<(&str, &str)>) -> io::Result<()> {
    let Some((key, iv)) = key else {
        return io::copy(from, to).map(drop);
    };
    let start = || {
        let (key, iv) = (
            hex::decode(key).ok()?,
            <[u8; 16]>::try_from(hex::decode(iv).ok()?).ok()?,
        );
        StreamingEncryptingKey::less_safe_ctr(
            UnboundCipherKey::new(&AES_256, &key).ok()?,
            EncryptionContext::Iv128(iv.into()),
        )
        .ok()
    };
    let mut cipher = start().ok_or_else(|| io::Error::other("its key is damaged"))?;
    let (mut input, mut output) = (vec![0; 1 << 16], vec![0; (1 << 16) + 32]);
    loop {
        match from.read(&mut input)? {
            0 => return Ok(()),
            count => to.write_all(
                cipher
                    .update(&input[..count], &mut output)
                    .map_err(io::Error::other)?
                    .written(),
            )?,
        }
    }
}

fn sha256(mut from: impl Read) -> io::Result<String> {
    let (mut sum, mut piece) = (digest::Context::new(&digest::SHA256), vec![0; 1 << 16]);
    loop {
        match from.read(&mut piece)? {
            0 => return Ok(hex::encode(sum.finish())),
            count => sum.update(&piece[..count]),
        }
    }
}

/// etcd ends a snapshot with the SHA-256 of the rest.
fn is_whole_snapshot(path: &Path) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let Some(length) = file
        .metadata()?
        .len()
        .checked_sub(32)
        .filter(|length| *length > 0)
    else {
        return Ok(false);
    };
    let (sum, mut stated) = (sha256((&file).take(length))?, [0; 32]);
    file.read_exact(&mut stated)
        .map(|()| sum == hex::encode(stated))
}

/// Nothing if the file is no archive of ours.
pub fn manifest_of(path: &Path) -> Option<Value> {
    let mut archive = tar::Archive::new(File::open(path).ok()?);
    let first = archive.entries().ok()?.next()?.ok()?;
    let manifest = Value::from_json(&io::read_to_string(first.take(LARGEST_TEXT)).ok()?).ok()?;
    Some(manifest).filter(|manifest| !manifest.get("keelbolt_backup").is_null())
}

impl Manifest {
    pub fn new(cluster: &str, version: Option<Version>) -> Manifest {
        let created = crate::modules::kubernetes::timestamp(time::OffsetDateTime::now_utc());
        let kubernetes_version = version.map(|version| version.to_string());
        Manifest {
            keelbolt_backup: FORMAT,
            cluster: cluster.into(),
            kubernetes_version,
            created,
            key: None,
            members: IndexMap::new(),
        }
    }
}

/// Writes the archive with mode 0600, and reads it back, before it takes the place of any older one.
pub fn write(
    path: &Path,
    mut manifest: Manifest,
    snapshot: &Path,
    texts: &IndexMap<String, String>,
    public_key: Option<&str>,
) -> Result<()> {
    let key = public_key.map(|_| crate::base::random::hex::<32>());
    let sealed = key
        .as_ref()
        .zip(public_key)
        .map(|(key, public)| pkcs7::encrypt(key, public));
    manifest.key = sealed
        .transpose()
        .map_err(|why| Error::file(pkcs7::PUBLIC_KEY, why))?;
    let folder = path.parent().unwrap_or(path);
    let mut attempt = || {
        if !is_whole_snapshot(snapshot)? {
            return Err(io::Error::other(
                "etcd's snapshot does not match its own checksum",
            ));
        }
        let open = |name: &str| -> io::Result<Box<dyn Read>> {
            Ok(match texts.get(name) {
                Some(text) => Box::new(text.as_bytes()),
                None => Box::new(File::open(snapshot)?),
            })
        };
        for name in texts.keys().map(String::as_str).chain([SNAPSHOT]) {
            let member = Member {
                sha256: sha256(open(name)?)?,
                iv: key.as_ref().map(|_| crate::base::random::hex::<16>()),
            };
            manifest.members.insert(name.to_owned(), member);
        }
        let staged = tempfile::NamedTempFile::new_in(folder)?;
        let mut archive = tar::Builder::new(staged.as_file());
        let mut add = |name: &str, from: &mut dyn Read, key: Option<(&str, &str)>| {
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o600);
            header.set_mtime(
                time::OffsetDateTime::now_utc()
                    .unix_timestamp()
                    .unsigned_abs(),
            );
            let mut entry = archive.append_writer(&mut header, name)?;
            copy(from, &mut entry, key).and_then(|()| entry.finish())
        };
        add(
            MANIFEST,
            &mut serde_json::to_string_pretty(&manifest)?.as_bytes(),
            None,
        )?;
        for (name, member) in &manifest.members {
            add(
                name,
                &mut open(name)?,
                key.as_deref().zip(member.iv.as_deref()),
            )?;
        }
        archive.into_inner()?.sync_all()?;
        unpack(staged.path(), &manifest, key.as_deref(), snapshot)?;
        staged
            .persist(path)
            .map(drop)
            .map_err(|failure| failure.error)
    };
    attempt().map_err(|error| crate::base::files::unwritten(path, error))
}

/// Checks every member, puts the snapshot in its place, and returns the others.
fn unpack(
    path: &Path,
    manifest: &Manifest,
    key: Option<&str>,
    snapshot: &Path,
) -> io::Result<IndexMap<String, String>> {
    let (mut archive, mut texts) = (tar::Archive::new(File::open(path)?), IndexMap::new());
    let mut entries = archive.entries()?.skip(1);
    let damaged = |name: &str, how: &str| io::Error::other(format!("{name} {how}"));
    for (name, member) in &manifest.members {
        let mut entry = entries
            .next()
            .ok_or_else(|| damaged(name, "is missing"))??;
        let (key, mut text) = (key.zip(member.iv.as_deref()), Vec::new());
        let sum = if name == SNAPSHOT {
            let mut file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .open(snapshot)?;
            copy(&mut entry, &mut file, key)?;
            file.rewind().and_then(|()| sha256(&file))?
        } else {
            copy(&mut entry.take(LARGEST_TEXT), &mut text, key).and_then(|()| sha256(&text[..]))?
        };
        if sum != member.sha256 {
            return Err(damaged(name, "does not match its checksum"));
        }
        texts.insert(name.clone(), String::from_utf8_lossy(&text).into_owned());
    }
    texts
        .shift_remove(SNAPSHOT)
        .map(|_| texts)
        .ok_or_else(|| damaged(SNAPSHOT, "is missing"))
}

impl Backup {
    pub fn open(path: &Path, keys: &Keys) -> Result<Backup> {
        let unreadable = |error: io::Error| Error::file(path, format!("cannot be read: {error}"));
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
            None if is_whole_snapshot(path).map_err(unreadable)? => {
                std::fs::copy(path, &backup.snapshot).map_err(unreadable)?;
                backup.origin = Origin::of(&std::fs::read(&backup.snapshot).map_err(unreadable)?);
            }
            None => {
                return Err(Error::file(
                    path,
                    "is neither a backup that keelbolt made nor a whole snapshot of etcd",
                ));
            }
            Some(found) if found.get("keelbolt_backup").as_int() != Some(FORMAT.into()) => {
                let problem = format!(
                    "has format {}, and this keelbolt reads format {FORMAT}",
                    found.get("keelbolt_backup")
                );
                return Err(
                    Error::file(path, problem).hint("use the release that made it, or a later one")
                );
            }
            Some(found) => {
                let damaged = |why: String| Error::file(path, format!("is damaged: {why}"));
                let manifest: Manifest = found.decode().map_err(damaged)?;
                let open = |sealed: &String| {
                    let private = keys
                        .private
                        .as_ref()
                        .ok_or(format!("{} is not there", pkcs7::PRIVATE_KEY));
                    private
                        .and_then(|private| private.decrypt(sealed))
                        .map_err(|why| {
                            Error::file(path, format!("is encrypted, and cannot be opened: {why}"))
                                .hint("it needs the keys of the project that made it")
                        })
                };
                let key = manifest.key.as_ref().map(open).transpose()?;
                backup.texts = unpack(path, &manifest, key.as_deref(), &backup.snapshot)
                    .map_err(|error| damaged(error.to_string()))?;
                backup.manifest = Some(manifest);
            }
        }
        backup
            .texts
            .iter()
            .filter(|(name, _)| name.ends_with(".key"))
            .for_each(|(_, key)| secret::remember(key));
        // An upload keeps the file's mode.
        std::fs::set_permissions(&backup.snapshot, PermissionsExt::from_mode(0o600))
            .map_err(unreadable)?;
        backup.sha256 = File::open(&backup.snapshot)
            .and_then(sha256)
            .map_err(unreadable)?;
        Ok(backup)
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
        crate::base::yaml::parse(
            self.file(CONFIGURATION).unwrap_or_default(),
            CONFIGURATION.as_ref(),
        )
        .unwrap_or_default()
    }
}

/// For a snapshot on its way, which holds every Secret.
pub fn private_folder(parent: &Path) -> Result<tempfile::TempDir> {
    let private = PermissionsExt::from_mode(0o700);
    let made = tempfile::Builder::new()
        .prefix(".keelbolt-")
        .permissions(private)
        .tempdir_in(parent);
    made.map_err(|error| crate::base::files::unwritten(parent, error))
}
