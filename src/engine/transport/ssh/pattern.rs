//! OpenSSH's host patterns, as its config and known_hosts files use them.

/// True if some pattern matches, and no pattern that starts with `!` does.
pub fn list_matches<'a>(patterns: impl IntoIterator<Item = &'a str>, name: &str) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(negated) if matches(negated, name) => return false,
            Some(_) => {}
            None => found |= matches(pattern, name),
        }
    }
    found
}

/// Only `*` and `?` are special, because `[host]:port` is a plain name here. Case is ignored.
fn matches(pattern: &str, name: &str) -> bool {
    let mut glob = String::new();
    for character in pattern.to_lowercase().chars() {
        match character {
            // To the glob crate, `**` stands for folders.
            '*' if glob.ends_with('*') => {}
            '[' => glob += "[[]",
            other => glob.push(other),
        }
    }
    glob::Pattern::new(&glob).is_ok_and(|glob| glob.matches(&name.to_lowercase()))
}
