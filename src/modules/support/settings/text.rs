//! The forms of text that several modules' settings take.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::base::value::{Value, secret};

/// Text without the byte order mark and the spaces that an editor or a paste leaves around it. Any
/// other value stays as it is.
pub fn trimmed(value: &Value) -> Value {
    match value.as_str() {
        Some(text) => text.trim_start_matches('\u{feff}').trim().into(),
        None => value.clone(),
    }
}

/// The text without the spaces around it, and then without one pair of quotes.
pub fn unquoted(text: &str) -> &str {
    let text = text.trim();
    for quote in ['"', '\''] {
        if let Some(rest) = text.strip_prefix(quote)
            && let Some(inside) = rest.strip_suffix(quote)
        {
            return inside;
        }
    }
    text
}

/// Whether the text has only letters, digits and the `extra` characters. It must not be empty, and
/// must not start with a hyphen, which a program would take for a flag.
pub fn is_made_of(text: &str, extra: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || extra.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_allowed)
}

pub fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| is_made_of(label, "-") && !label.ends_with('-');
    text.len() <= 253 && text.split('.').all(is_label)
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Keeps a URL's password out of all output, even if the URL is mistyped.
pub fn remember_password(url: &str) {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = after_scheme.split('/').next().unwrap_or_default();
    if let Some((login, _host)) = authority.rsplit_once('@')
        && let Some((_user, password)) = login.split_once(':')
    {
        secret::remember(password);
    }
}

/// A URL's scheme, or `None` if the text is not a URL. Keeps any password out of all output.
pub fn url_scheme(url: &str) -> Option<&str> {
    remember_password(url);
    let (scheme, rest) = url.split_once("://")?;
    if rest.is_empty() || url.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return None;
    }
    Some(scheme)
}

pub fn check_url(url: &str) -> Result<(), String> {
    match url_scheme(url) {
        Some(_) => Ok(()),
        None => Err("it is not a URL".into()),
    }
}

/// Reads a range of IP addresses. A single address is a range too.
pub fn range(text: &str) -> Option<IpNet> {
    match text.parse::<IpAddr>() {
        Ok(address) => Some(address.into()),
        Err(_) => text.parse().ok(),
    }
}

/// Reads a duration such as `1h30m`, or `0`.
pub fn seconds_in(text: &str) -> Option<u32> {
    match text {
        "" => return None,
        "0" => return Some(0),
        _ => {}
    }
    let mut total: u32 = 0;
    for term in text.split_inclusive(char::is_alphabetic) {
        let unit = match term.chars().last()? {
            's' => 1,
            'm' => 60,
            'h' => 3600,
            'd' => 86400,
            _ => return None,
        };
        let count: u32 = term[..term.len() - 1].parse().ok()?;
        total = total.checked_add(count.checked_mul(unit)?)?;
    }
    Some(total)
}
