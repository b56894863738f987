//! Expands the `%h` tokens and `${NAME}` variables in the values of an ssh config.

use std::path::PathBuf;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::config::Settings;
use crate::base::files;
use crate::engine::transport::options::LOCAL_USER;
use crate::engine::transport::quote::quote;

/// What the tokens stand for in one connection.
pub struct Tokens<'a> {
    alias: &'a str,
    host: &'a str,
    port: u16,
    user: &'a str,
    config: &'a Settings,
    home: PathBuf,
    machine: String,
    /// The config's `ProxyJump`, or nothing.
    jump: String,
}

impl<'a> Tokens<'a> {
    pub fn new(
        alias: &'a str,
        host: &'a str,
        port: u16,
        user: &'a str,
        config: &'a Settings,
    ) -> Tokens<'a> {
        let jump = config.word("proxyjump").filter(|hops| hops != "none");
        Tokens {
            alias,
            host,
            port,
            user,
            config,
            home: files::home(),
            machine: crate::base::user::machine(),
            jump: jump.unwrap_or_default(),
        }
    }

    pub fn fill(&self, template: &str) -> String {
        self.fill_escaped(template, str::to_owned)
    }

    /// Fills in a command line, in which each value must stay one shell word.
    pub fn fill_quoted(&self, template: &str) -> String {
        self.fill_escaped(template, quote)
    }

    /// Expands variables, tokens and `~` in the names of files. The name `none` stands for no file.
    pub fn paths(&self, names: &[impl AsRef<str>]) -> Vec<PathBuf> {
        names
            .iter()
            .map(AsRef::as_ref)
            .filter(|name| *name != "none")
            .map(|name| files::expand(self.fill(&with_variables(name)), &self.home))
            .collect()
    }

    /// An unknown token stays as it is written.
    fn fill_escaped(&self, template: &str, escape: fn(&str) -> String) -> String {
        let mut filled = String::new();
        let mut characters = template.chars();
        while let Some(character) = characters.next() {
            if character != '%' {
                filled.push(character);
                continue;
            }
            match characters.next() {
                None | Some('%') => filled.push('%'),
                Some(letter) => match self.value(letter) {
                    Some(value) => filled += &escape(&value),
                    None => filled += &format!("%{letter}"),
                },
            }
        }
        filled
    }

    fn value(&self, letter: char) -> Option<String> {
        let Tokens {
            alias,
            host,
            port,
            user,
            machine,
            jump,
            ..
        } = self;
        Some(match letter {
            'h' => host.to_string(),
            'n' => alias.to_string(),
            'p' => port.to_string(),
            'r' => user.to_string(),
            'u' => LOCAL_USER.clone(),
            'd' => self.home.display().to_string(),
            'i' => rustix::process::getuid().as_raw().to_string(),
            'j' => jump.clone(),
            'k' => self
                .config
                .word("hostkeyalias")
                .unwrap_or_else(|| alias.to_string()),
            'l' => machine.clone(),
            'L' => machine.split('.').next()?.to_owned(),
            'C' => {
                let connection = format!("{machine}{host}{port}{user}{jump}");
                hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, connection.as_bytes()))
            }
            _ => return None,
        })
    }
}

/// Fills in each `${NAME}` that the environment has. A `%` in a value starts no token.
fn with_variables(text: &str) -> String {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if let Some((name, rest)) = piece.split_once('}')
            && let Ok(value) = std::env::var(name)
        {
            filled += &value.replace('%', "%%");
            filled += rest;
        } else {
            filled += "${";
            filled += piece;
        }
    }
    filled
}
