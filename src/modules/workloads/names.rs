//! Names that Kubernetes accepts. Each is derived from the data, so that a rerun finds the same objects.

use crate::base::pki::sha256;

const LONGEST: usize = 63;

/// That many hexadecimal digits, at most 64, which depend on every part.
pub fn fingerprint(parts: &[&str], digits: usize) -> String {
    sha256(parts.join("\0").as_bytes())[..digits].to_owned()
}

/// Short enough for a name or a label's value, and ending as one must.
pub fn cut(name: &str) -> String {
    let short: String = name.chars().take(LONGEST).collect();
    short
        .trim_matches(|c: char| !c.is_ascii_alphanumeric())
        .to_owned()
}

pub fn label_value(text: &str) -> String {
    cut(&text.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c),
        "-",
    ))
}

/// What stands for one run of a workload, where Cloudify had a random instance id.
pub fn instance(project: &str, workload: &str) -> String {
    format!("{workload}_{}", fingerprint(&[project, workload], 6))
}

fn is_label(name: &str) -> bool {
    !name.is_empty()
        && cut(name) == name
        && name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// Why the text cannot name a namespace or a container.
pub fn label_problem(name: &str) -> Option<String> {
    (!is_label(name)).then(|| {
        format!("'{name}' is no Kubernetes name: use at most {LONGEST} of a-z, 0-9 and -, with no - at an end")
    })
}

/// Why it cannot name a Service.
pub fn service_problem(name: &str) -> Option<String> {
    let starts_badly = name.starts_with(|c: char| c.is_ascii_digit());
    label_problem(name)
        .or(starts_badly.then(|| format!("'{name}' cannot name a Service: start with a letter")))
}

/// Why it cannot be given to kubectl as one kind or one name. kubectl would read these as a flag or a list.
pub fn word_problem(word: &str) -> Option<String> {
    let is_bad = word.is_empty()
        || word.starts_with('-')
        || word.contains(|c: char| c.is_whitespace() || ",/".contains(c));
    is_bad.then(|| format!("'{word}' is not one kind or name"))
}
