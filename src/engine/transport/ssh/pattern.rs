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
    wildmatch::WildMatch::new_case_insensitive(pattern).matches(name)
}
