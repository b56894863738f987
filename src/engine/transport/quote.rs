//! Puts text into POSIX shell code so that it stays text.

use crate::base::error::{Error, Result};

/// Quotes text as one word. The caller refuses NUL with [`no_nul`], as no shell can hold it.
pub fn quote(text: &str) -> String {
    let is_plain = !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-./:,+".contains(&byte));
    if is_plain {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Quotes a file's name, which need not be UTF-8, as one word.
pub fn bytes(name: &[u8]) -> String {
    let mut word = String::new();
    for chunk in name.utf8_chunks() {
        word += &quote(chunk.valid());
        for byte in chunk.invalid() {
            word += &format!("\"$(printf '\\{byte:o}')\"");
        }
    }
    word
}

pub fn join<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words
        .into_iter()
        .map(|word| quote(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Quotes a path on the target. A leading `~/` is the home folder, and a leading `-` is no option.
pub fn path(text: &str) -> String {
    if text == "~" || text.starts_with("~/") {
        format!("\"$HOME\"{}", quote(&text[1..]))
    } else if text.starts_with('-') {
        format!("./{}", quote(text))
    } else {
        quote(text)
    }
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn no_nul(code: &str) -> Result<()> {
    if code.contains('\0') {
        return Err(Error::new(
            super::EXCEPTION,
            "a command, argument or variable holds a NUL character",
        )
        .code("EXCEPTION"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::testing::fuzz::seeded(1) })]

        #[test]
        fn any_words_come_back_from_a_real_shell(
            words in prop::collection::vec("([^\\x00]|['\"$`\\\\\n *~=]){0,12}", 1..6)
        ) {
            let code = format!("printf '%s\\0' {}", super::join(&words));
            let output = std::process::Command::new("sh").args(["-c", &code]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
        }
    }
}
