//! The forms of text that several modules' settings take.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::base::value::{Value, secret};

/// Text without what an editor or a paste leaves around it; any other value as it is.
pub fn trimmed(value: &Value) -> Value {
    value.as_str().map_or_else(
        || value.clone(),
        |text| text.trim_start_matches('\u{feff}').trim().into(),
    )
}

/// Less any spaces, and then one pair of quotes, around it.
pub fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

/// Whether it is not empty, starts as no flag does, and has only letters, digits and the `extra` characters.
pub fn is_made_of(text: &str, extra: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253
        && text
            .split('.')
            .all(|label| is_made_of(label, "-") && !label.ends_with('-'))
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Keeps a URL's password out of all output, even if the URL is mistyped.
pub fn remember_password(url: &str) {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let login = rest
        .split('/')
        .next()
        .and_then(|place| place.rsplit_once('@')?.0.split_once(':'));
    login.inspect(|(_, password)| secret::remember(password));
}

/// Nothing if it is not a URL. It also keeps the password out of all output.
pub fn url_scheme(url: &str) -> Option<&str> {
    remember_password(url);
    let (scheme, rest) = url.split_once("://")?;
    (!rest.is_empty() && !url.contains(|c: char| c.is_whitespace() || c.is_control()))
        .then_some(scheme)
}

pub fn url_flaw(url: &str) -> Option<String> {
    url_scheme(url).is_none().then(|| "it is not a URL".into())
}

/// One address is a range too.
pub fn range(text: &str) -> Option<IpNet> {
    text.parse()
        .ok()
        .or(text.parse::<IpAddr>().ok().map(IpNet::from))
}

/// Reads a duration such as `1h30m`, or `0`.
pub fn seconds_in(text: &str) -> Option<u32> {
    let part = |part: &str| {
        let unit = [('s', 1), ('m', 60), ('h', 3600), ('d', 86400)]
            .into_iter()
            .find(|(letter, _)| part.ends_with(*letter))?
            .1;
        part[..part.len() - 1]
            .parse::<u32>()
            .ok()?
            .checked_mul(unit)
    };
    let total = || {
        text.split_inclusive(char::is_alphabetic)
            .try_fold(0u32, |sum, text| sum.checked_add(part(text)?))
    };
    if text == "0" {
        Some(0)
    } else {
        total().filter(|_| !text.is_empty())
    }
}
