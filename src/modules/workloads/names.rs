//! Names that Kubernetes accepts. Each is derived from the data, so that a rerun finds the same
//! objects.

use crate::base::pki::sha256;

const MAX_LENGTH: usize = 63;

/// The first hexadecimal digits, at most 64, of a hash of all the parts.
pub fn fingerprint(parts: &[&str], digits: usize) -> String {
    sha256(parts.join("\0").as_bytes())[..digits].to_owned()
}

/// Cuts text to the length of a name or a label's value, with a letter or digit at each end.
pub fn cut(name: &str) -> String {
    let short: String = name.chars().take(MAX_LENGTH).collect();
    short
        .trim_matches(|c: char| !c.is_ascii_alphanumeric())
        .to_owned()
}

/// Turns any text into a valid value of a label.
pub fn label_value(text: &str) -> String {
    let is_forbidden = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
    cut(&text.replace(is_forbidden, "-"))
}

/// The id of a workload's instance. Cloudify made a random one; this one is the same in every run.
pub fn instance(project: &str, workload: &str) -> String {
    format!("{workload}_{}", fingerprint(&[project, workload], 6))
}

fn is_dns_label(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !name.is_empty() && cut(name) == name && name.bytes().all(is_allowed)
}

/// Why the text cannot name a namespace or a container.
pub fn label_problem(name: &str) -> Option<String> {
    if is_dns_label(name) {
        return None;
    }
    Some(format!(
        "'{name}' is no Kubernetes name: use at most {MAX_LENGTH} of a-z, 0-9 and -, with no - \
         at an end"
    ))
}

/// Why the text cannot name a Service.
pub fn service_problem(name: &str) -> Option<String> {
    if let Some(problem) = label_problem(name) {
        return Some(problem);
    }
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        return Some(format!(
            "'{name}' cannot name a Service: start with a letter"
        ));
    }
    None
}

/// Why the text cannot be given to kubectl as one kind or one name. kubectl would read the refused
/// texts as a flag or a list.
pub fn word_problem(word: &str) -> Option<String> {
    let is_bad = word.is_empty()
        || word.starts_with('-')
        || word.contains(|c: char| c.is_whitespace() || ",/".contains(c));
    is_bad.then(|| format!("'{word}' is not one kind or name"))
}
