//! OpenSSH's host patterns, as its config and known_hosts files use them.

/// True if some pattern matches, and no pattern that starts with `!` does.
pub fn list_matches<'a>(patterns: impl IntoIterator<Item = &'a str>, name: &str) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(negated) if matches(negated.as_bytes(), name.as_bytes()) => return false,
            Some(_) => {}
            None => found |= matches(pattern.as_bytes(), name.as_bytes()),
        }
    }
    found
}

/// Only `*` and `?` are special, because `[host]:port` is a plain name here. Case is ignored.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let (mut at, mut read, mut star) = (0, 0, None);
    while read < name.len() {
        match (pattern.get(at), star) {
            (Some(b'*'), _) => (star, at) = (Some((at + 1, read)), at + 1),
            (Some(byte), _) if *byte == b'?' || byte.eq_ignore_ascii_case(&name[read]) => {
                (at, read) = (at + 1, read + 1)
            }
            (_, Some((after, from))) => (at, read, star) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(|byte| *byte == b'*')
}
