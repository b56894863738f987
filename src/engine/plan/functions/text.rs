//! Functions for regular expressions and digests.

use aws_lc_rs::digest::{self, Algorithm};

use super::{Args, Function};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::base::value::pattern::Pattern;
use crate::engine::plan::puppet::library::substitute;
use crate::engine::plan::size;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "regex::matches(text, pattern)",
        doc: "Whether the pattern matches anywhere in the text. A pattern is written as in Ruby, so \
              `^` and `$` match at every line. In Rhai, backticks spare doubled backslashes.",
        body: |_, mut args| Ok((!find(&mut args, 1)?.is_empty()).into()),
    },
    Function {
        signature: "regex::find(text, pattern)",
        doc: "The first match, followed by its groups. It is null if there is no match.",
        body: |_, mut args| Ok(find(&mut args, 1)?.pop().unwrap_or_default()),
    },
    Function {
        signature: "regex::find_all(text, pattern)",
        doc: "Every match, each as `regex::find` gives it.",
        body: |_, mut args| Ok(find(&mut args, usize::MAX)?.into()),
    },
    Function {
        signature: "regex::replace(text, pattern, replacement)",
        doc: "The text with every match replaced. In the replacement, `\\1` is the first group.",
        body: |_, mut args| {
            let text = args.text()?;
            let pattern = take_pattern(&mut args)?;
            substitute(&pattern, &text, &args.text()?, usize::MAX).map(Value::from)
        },
    },
    Function {
        signature: "digest::sha256(text)",
        doc: "The SHA-256 of a text or of a secret, in hexadecimal.",
        body: |_, args| digest_of(args, &digest::SHA256),
    },
    Function {
        signature: "digest::sha512(text)",
        doc: "The SHA-512, in the same way.",
        body: |_, args| digest_of(args, &digest::SHA512),
    },
    Function {
        signature: "digest::sha1(text)",
        doc: "The SHA-1, for programs that still want it.",
        body: |_, args| digest_of(args, &digest::SHA1_FOR_LEGACY_USE_ONLY),
    },
];

fn take_pattern(args: &mut Args) -> Result<Pattern> {
    Pattern::new(&args.text()?).map_err(|why| args.problem(why))
}

/// Takes a text and a pattern, and returns at most that many matches, each with its groups.
fn find(args: &mut Args, most: usize) -> Result<Vec<Value>> {
    let text = args.text()?;
    let pattern = take_pattern(args)?;
    let mut matches = Vec::new();
    let mut weight = 0;
    for found in pattern.all(&text).take(most) {
        let (_, groups) = found.map_err(|why| args.problem(why))?;
        let lengths = groups
            .iter()
            .map(|group| group.as_str().map_or(0, str::len));
        weight += lengths.sum::<usize>() + groups.len() * size_of::<Value>();
        size::allow(weight)?;
        matches.push(groups.into());
    }
    Ok(matches)
}

fn digest_of(mut args: Args, algorithm: &'static Algorithm) -> Result<Value> {
    let bytes = match args.maybe_binary() {
        Some(bytes) => bytes,
        None => args.secret_text()?.into_bytes(),
    };
    Ok(hex::encode(digest::digest(algorithm, &bytes)).into())
}
