//! The digests of upstream's releases. They ship with keelbolt, so whoever serves a file cannot vouch for it too.

use std::collections::HashMap;
use std::sync::LazyLock;

const TABLE: &str = include_str!("digests.txt");
/// In the order of the table's columns.
const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

static BY_URL: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
    let mut digests = HashMap::new();
    let mut address = "";
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        if line.starts_with("https://") {
            address = line;
        } else if let Some((version, columns)) = line.split_once(' ') {
            for (architecture, digest) in ARCHITECTURES.into_iter().zip(columns.split(' ')) {
                digests.insert(
                    address
                        .replace("{version}", version)
                        .replace("{arch}", architecture),
                    digest,
                );
            }
        }
    }
    digests
});

/// The SHA-256 of the file at one of upstream's addresses, if keelbolt knows it.
pub fn of(url: &str) -> Option<&'static str> {
    BY_URL.get(url).copied()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_file_has_a_digest_of_its_own() {
        let mut seen = HashSet::new();
        for (url, digest) in BY_URL.iter() {
            assert!(
                digest.len() == 64 && digest.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')),
                "{url}"
            );
            assert!(seen.insert(digest), "{url} has the digest of another file");
            assert!(
                of(&url.replace("amd64", "arm64")).is_some(),
                "{url} has no digest for arm64"
            );
        }
    }
}
