//! Uploads and downloads through a [`Shell`], so they need neither SFTP nor scp, and honour `run-as`.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::pipe::Stream;
use super::program::{INLINE, inline};
use super::quote::{self, quote};
use super::shell::Shell;
use super::{Complaint, file_error};
use crate::error::{Error, Result};
use crate::project::Location;
use crate::project::content::stays_inside;
use crate::random;

const DEEPEST: usize = 64;

pub enum Payload<'a> {
    File(&'a Location),
    /// The content, and the file's mode.
    Text(&'a str, u32),
}

impl Shell {
    /// Builds the copy beside `destination` and renames it into place, so a full disk leaves the old file.
    /// A destination that is a folder receives the source under its own name.
    pub async fn upload(&mut self, payload: &Payload<'_>, destination: &str) -> Result<()> {
        let name = if let Payload::File(source) = payload { source.file_name() } else { "content".into() };
        let mut code = vec![
            format!("kb_to={}", quote::path(destination)),
            format!("if [ -d \"$kb_to\" ]; then kb_to=$kb_to/{}; fi", quote(&name)),
            "case $kb_to in */*) kb_in=${kb_to%/*} ;; *) kb_in=. ;; esac".into(),
            r#"{ [ -d "$kb_in/" ] || { echo "there is no folder $kb_in" >&2; false; }; }"#.into(),
            // A private folder hides the content until it has its final mode.
            format!("kb_box=$kb_in/.keelbolt-{} && mkdir -m 700 \"$kb_box\"", random::hex::<8>()),
        ];
        let built = match payload {
            Payload::File(source) => self.copy(source, "\"$kb_box\"/new", 0, &mut code).await,
            Payload::Text(text, _) => self.write("\"$kb_box\"/new", text.as_bytes(), &mut code).await,
        };
        if let Payload::Text(_, mode) = payload {
            code.push(format!("chmod {mode:o} \"$kb_box\"/new"));
        }
        code.push("mv -fT \"$kb_box\"/new \"$kb_to\" && rmdir \"$kb_box\" && kb_box=".into());
        let placed = match built {
            Ok(()) => self.flush(&mut code, "MV_ERROR").await,
            failed => failed,
        };
        if placed.is_err() && self.settled {
            self.step("rm -rf \"$kb_box\"; kb_box=", &mut |_, _| {}).await?;
        }
        placed.map_err(|error| error.within(destination))
    }

    async fn flush(&mut self, code: &mut Vec<String>, issue_code: &str) -> Result<()> {
        let commands: Vec<String> = code.drain(..).chain([":".into()]).collect();
        self.checked(&commands.join(" &&\n"), issue_code, "upload").await.map(drop)
    }

    async fn write(&mut self, path: &str, content: &[u8], code: &mut Vec<String>) -> Result<()> {
        let Some(write) = inline(path, content) else {
            self.flush(code, "WRITE_ERROR").await?;
            return self.send_raw(path, content.len() as u64, content).await;
        };
        code.push(write);
        if code.iter().map(String::len).sum::<usize>() > INLINE {
            self.flush(code, "WRITE_ERROR").await
        } else {
            Ok(())
        }
    }

    async fn copy(&mut self, source: &Location, path: &str, depth: usize, code: &mut Vec<String>) -> Result<()> {
        let local = source.path();
        let metadata = local.metadata().ok().filter(|_| !source.is_bundled());
        if depth > DEEPEST || !source.exists() {
            return Err(file_error(
                "COPY_ERROR",
                format!("{source} is not a plain file or folder, or is a loop of links"),
            ));
        } else if source.is_dir() {
            code.push(format!("mkdir {path}"));
            for child in source.children() {
                Box::pin(self.copy(&child, &format!("{path}/{}", quote(&child.file_name())), depth + 1, code)).await?;
            }
        } else if let Some(size) = metadata.as_ref().map(|it| it.len()).filter(|size| *size > INLINE as u64) {
            let file = tokio::fs::File::open(local).await.map_err(|error| Error::file(local, error))?;
            self.flush(code, "WRITE_ERROR").await?;
            self.send_raw(path, size, file).await?;
        } else {
            self.write(path, &source.bytes()?, code).await?;
        }
        code.extend(metadata.map(|metadata| format!("chmod {:o} {path}", metadata.permissions().mode() & 0o777)));
        Ok(())
    }

    /// Copies a file or folder into `folder`, and returns the copy's path.
    pub async fn download(&mut self, source: &str, folder: &Path) -> Result<PathBuf> {
        let (from, doing) = (quote::path(source), format!("download {source}"));
        let copy = folder.join(Path::new(source).file_name().unwrap_or("root".as_ref()));
        let list = format!(
            "if [ -d {from} ]; then (cd {from} && find -L . -type d -print0 && printf '\\0' && find -L . -type f -print0); fi"
        );
        let listing = String::from_utf8(self.checked(&list, "DOWNLOAD_ERROR", &doing).await?);
        let listing =
            listing.map_err(|_| file_error("DOWNLOAD_ERROR", format!("cannot {doing}: a name in it is not UTF-8")))?;
        let Some((folders, files)) = listing.split_once("\0\0") else {
            return self.fetch(&from, &copy, &doing).await.map(|()| copy);
        };
        // The host wrote these names.
        if let Some(name) = listing.split('\0').find(|name| !stays_inside(name)) {
            return Err(file_error(
                "DOWNLOAD_ERROR",
                format!("cannot {doing}: the host named {name:?}, which is outside it"),
            ));
        }
        for name in folders.split('\0') {
            let inner: PathBuf = copy.join(name).components().collect();
            std::fs::create_dir_all(&inner).map_err(|error| Error::file(&inner, error))?;
        }
        for name in files.split_terminator('\0') {
            self.fetch(&format!("{from}/{}", quote(name)), &copy.join(name), &doing).await?;
        }
        Ok(copy)
    }

    /// The copy can be read only by its owner, as the source may be a secret.
    async fn fetch(&mut self, from: &str, to: &Path, doing: &str) -> Result<()> {
        let local =
            |error: std::io::Error| file_error("DOWNLOAD_ERROR", format!("cannot write {}: {error}", to.display()));
        let folder = to.parent().unwrap_or(to);
        std::fs::create_dir_all(folder).map_err(local)?;
        let mut file = tempfile::NamedTempFile::new_in(folder).map_err(local)?;
        let (mut written, mut said) = (Ok(()), Complaint::default());
        let mut receive = |stream, bytes: &[u8]| match stream {
            Stream::Out if written.is_ok() => written = file.write_all(bytes),
            _ => said.hear(bytes),
        };
        if self.step(&format!("cat {from} </dev/null"), &mut receive).await? != 0 {
            return Err(file_error("DOWNLOAD_ERROR", format!("cannot {doing}: {said}")));
        }
        written.and_then(|()| file.persist(to).map(drop).map_err(Into::into)).map_err(local)
    }
}
