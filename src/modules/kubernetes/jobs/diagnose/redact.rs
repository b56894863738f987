//! Takes secrets out of logs and configuration: the data's own, and whatever looks like one.

use std::sync::LazyLock;

use fancy_regex::Regex;

use crate::base::value::secret;

const NAME: &str = "(?:password|passwd|pwd|secret|token|authorization|key-data|[_-]key)";

/// Each pattern's first group stays, and the rest of its match is redacted.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)"
            .into(),
        // In a list of flags or variables, a name and its value are on two lines.
        format!(r#"(?i)(name: \S*{NAME}["']?\s+value: ).*"#),
        // A path after a name such as `--tls-key` is no secret.
        format!(r#"(?im)((?:{NAME}|(?:^|[\s"])auth)\\?["']?[ \t]*[=:][ \t]*)[^\s/].*"#),
        r#"(?i)((?:password|passwd|pwd|secret|token)["']?[ \t]*[=:][ \t]*)/.*"#.into(),
        r"(://)[^/\s]*@".into(),
        r"(?i)(bearer )\S+".into(),
        // A service account's token, and a bootstrap token.
        r"()eyJ[\w-]+\.[\w-]+\.[\w-]+".into(),
        r"([a-z0-9]{6}\.)[a-z0-9]{16}".into(),
    ];
    let compiled = patterns.iter().map(|pattern| Regex::new(pattern));
    compiled
        .map(|regex| regex.expect("the patterns are constant"))
        .collect()
});

pub fn without_secrets(text: &str) -> String {
    let mut text = secret::scrub(text);
    for pattern in PATTERNS.iter() {
        text = pattern.replace_all(&text, "${1}[redacted]").into_owned();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_looks_like_a_secret_goes() {
        secret::remember("from-the-data");
        let rows = [
            ("a from-the-data b", "from-the-data"),
            ("    - --oidc-client-secret=hunter2", "hunter2"),
            ("- name: oidc-client-secret\n  value: hunter2", "hunter2"),
            ("- name: API_KEY\n  value: hunter2", "hunter2"),
            ("  auth = \"hunter2\"", "hunter2"),
            (
                "Environment=\"HTTP_PROXY=http://me:hunter2@proxy\"",
                "hunter2",
            ),
            ("{\"password\":\"hunter2\"}", "hunter2"),
            ("password: /hunter2", "hunter2"),
            ("client-key-data: hunter2", "hunter2"),
            ("sent Bearer hunter2 to it", "hunter2"),
            ("-----BEGIN EC PRIVATE KEY-----\nhunter2\n", "hunter2"),
            ("with eyJhbGc.eyJpc3M.hunter2 there", "hunter2"),
            ("kubeadm join abcdef.0123456789abcdef", "0123456789abcdef"),
        ];
        for (text, secret) in rows {
            let clean = without_secrets(text);
            assert!(
                !clean.contains(secret) && clean.contains("[redacted]"),
                "{clean}"
            );
        }
    }

    #[test]
    fn ordinary_flags_stay() {
        let text = "- --enable-bootstrap-token-auth=true\n- --tls-private-key-file=/a.key\n\
                    - --kubelet-client-key=/b.key\nserver: https://10.0.0.1:6443\n";
        assert_eq!(without_secrets(text), text);
    }
}
