//! `secret edit`: a file in the user's editor, with its encrypted values in the clear.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use fancy_regex::Regex;

use super::keys::KeyPair;
use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::{files, terminal, yaml};
use crate::cli::Ending;
use crate::cli::app::App;
use crate::engine::report::text;

/// How a value in the clear begins and ends. hiera-eyaml writes it in the same way.
const OPENING: &str = "DEC::PKCS7[";
const CLOSING: &str = "]!";
/// An opening, however it was typed. One that went unrecognised would be saved in the clear.
const ANY_OPENING: &str = r"(?i)\bDEC(\(\d*\))?:+\w*\s*\[|\bDEC\[";

/// A value that was opened: its text, and the token that it had.
type Opened = (String, String);

impl App {
    pub(super) fn edit_secrets(&self, named: &Path) -> Result<Ending> {
        let path = files::typed(named);
        // A link stays a link.
        let path = path.canonicalize().unwrap_or(path);
        let keys = self.keys_for(&path)?;
        let certificate = keys.read_public()?;
        let original = files::read_if_there(&path)?;
        let (clear, opened) = open(original.as_deref().unwrap_or_default(), &path, &keys)?;

        // From here on Ctrl-C only ends the editor, so that the copy in the clear is always removed.
        self.executor.sleep(Duration::ZERO)?;
        let parent = std::env::var_os("XDG_RUNTIME_DIR").map_or(std::env::temp_dir(), Into::into);
        let mut builder = tempfile::Builder::new();
        let folder = builder
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&parent);
        let folder = folder.map_err(|error| files::unwritten(&parent, error))?;
        let copy = folder.path().join(path.file_name().unwrap_or_default());
        files::write(&copy, clear.as_bytes(), 0o600)?;
        let sealed = loop {
            run_editor(&copy)?;
            let edited = files::read_text(&copy)?;
            if edited == clear {
                self.list_written(&[]);
                text::err("Nothing was changed.\n");
                return Ok(Ending::Success);
            }
            match seal(&edited, &path, opened.clone(), &certificate) {
                Ok(sealed) => break sealed,
                Err(error) if wants_to_mend(&error) => {}
                Err(error) => return Err(error),
            }
        };

        if files::read_if_there(&path)? != original {
            let beside = path.with_added_extension("edited");
            files::write_new(&beside, sealed.as_bytes(), 0o600)?;
            let hint = format!("your version is in {}, encrypted", beside.display());
            return Err(Error::file(&path, "has changed while you edited it").hint(hint));
        }
        files::write(
            &path,
            sealed.as_bytes(),
            files::mode(&path).unwrap_or(0o644),
        )?;
        self.list_written(&[path]);
        Ok(Ending::Success)
    }
}

/// The text with its values in the clear. A value that an editor could damage stays encrypted.
fn open(text: &str, path: &Path, keys: &KeyPair) -> Result<(String, Vec<Opened>)> {
    let mut opened = Vec::new();
    if !pkcs7::has_token(text) {
        return Ok((text.to_owned(), opened));
    }
    let key = keys.read_private()?;
    let clear = pkcs7::replace_tokens(text, |token| {
        let plain = key
            .open_whole(token)
            .ok()
            .and_then(|it| String::from_utf8(it).ok());
        let is_editable = |it: &String| !it.contains(CLOSING) && !it.contains(['\r', '\0']);
        let Some(plain) = plain.filter(is_editable) else {
            return Ok(token.to_owned());
        };
        opened.push((plain.clone(), token.to_owned()));
        Ok(format!("{OPENING}{plain}{CLOSING}"))
    });
    Ok((clear.map_err(|why| Error::file(path, why))?, opened))
}

fn run_editor(file: &Path) -> Result<()> {
    let mut chosen = ["VISUAL", "EDITOR"]
        .iter()
        .filter_map(|name| std::env::var(name).ok());
    let editor = chosen
        .find(|it| !it.trim().is_empty())
        .unwrap_or("vi".into());
    let mut shell = Command::new("sh");
    let status = shell
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(file)
        .status();
    if status.is_ok_and(|status| status.success()) {
        return Ok(());
    }
    let error = Error::usage(format!("the editor '{editor}' failed, so nothing is saved"));
    Err(error.hint("VISUAL or EDITOR names the editor"))
}

/// Encrypts each value in the clear. One that is unchanged gets its old token back.
fn seal(edited: &str, path: &Path, mut opened: Vec<Opened>, certificate: &str) -> Result<String> {
    let opening = Regex::new(ANY_OPENING).map_err(|error| Error::invalid(error.to_string()))?;
    let mut sealed = String::new();
    let mut rest = edited;
    while let Ok(Some(found)) = opening.find(rest) {
        let closed = rest[found.end()..].split_once(CLOSING);
        let is_one_value = |(plain, _): &(&str, &str)| !opening.is_match(*plain).unwrap_or(true);
        let Some((plain, after)) = closed.filter(is_one_value) else {
            let start = edited.len() - rest.len() + found.end();
            let line = edited[..start].lines().count();
            return Err(Error::in_line(
                path,
                line,
                format!("a {OPENING} has no {CLOSING}"),
            ));
        };
        let plain = plain.replace("\r\n", "\n");
        sealed += &rest[..found.start()];
        sealed += &match opened.iter().position(|(text, _)| *text == plain) {
            Some(position) => opened.remove(position).1,
            None => pkcs7::encrypt(&plain, certificate).map_err(Error::invalid)?,
        };
        rest = after;
    }
    sealed += rest;
    let extension = path.extension().unwrap_or_default();
    if ["yaml", "yml", "eyaml"].iter().any(|it| extension == *it) {
        yaml::parse(&sealed, path)?;
    }
    Ok(sealed)
}

fn wants_to_mend(error: &Error) -> bool {
    let question = format!("{error}\nEdit it again? Otherwise your changes are dropped. [Y/n] ");
    let answer = terminal::ask(&question, false);
    answer.is_ok_and(|answer| !answer.trim().to_lowercase().starts_with('n'))
}
