//! `[scheme://][user[:password]@]host[:port]`

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::base::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uri {
    pub scheme: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
}

/// Percent-encodes a text as one segment of a path, or one value of a query.
pub fn encoded(text: &str) -> String {
    const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~');
    utf8_percent_encode(text, UNRESERVED).to_string()
}

impl Uri {
    pub fn parse(text: &str) -> Result<Uri> {
        let bad = |why: &str| {
            Error::new(
                "bolt/parse-error",
                format!("'{}' is not a target's URI: {why}", without_password(text)),
            )
        };
        if text.is_empty() {
            return Err(bad("it is empty"));
        }
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(scheme), rest),
            None => (None, text),
        };
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let address = address.split(['/', '?', '#']).next().unwrap_or_default();
        let (host, port) = match address.strip_prefix('[') {
            Some(inner) => inner.split_once(']').ok_or_else(|| bad("a ] is missing"))?,
            None if address.matches(':').count() > 1 => {
                return Err(bad("write an IPv6 address as ssh://[ADDRESS]"));
            }
            None => address.split_at(address.find(':').unwrap_or(address.len())),
        };
        let port = match port.trim_start_matches(':') {
            "" => None,
            digits => Some(
                digits
                    .parse()
                    .map_err(|_| bad("its port is not a number up to 65535"))?,
            ),
        };
        let decoded = |part: &str| {
            (!part.is_empty()).then(|| percent_decode_str(part).decode_utf8_lossy().into_owned())
        };
        let host = (!host.is_empty()).then(|| host.to_owned());
        Ok(Uri {
            scheme: scheme.map(str::to_lowercase),
            user: decoded(user),
            password: decoded(password),
            host,
            port,
        })
    }
}

pub fn without_password(text: &str) -> String {
    let start = text.find("://").map_or(0, |at| at + 3);
    let (scheme, rest) = text.split_at(start);
    if let Some((login, host)) = rest.rsplit_once('@')
        && let Some((user, _)) = login.split_once(':')
    {
        return format!("{scheme}{user}@{host}");
    }
    text.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read() {
        let uri = Uri::parse("ssh://a%40b:p%3Aw@[::1]:2222").unwrap();
        let parts =
            [&uri.scheme, &uri.user, &uri.password, &uri.host].map(|part| part.as_deref().unwrap());
        assert_eq!(
            (parts, uri.port),
            (["ssh", "a@b", "p:w", "::1"], Some(2222))
        );
        assert_eq!(
            Uri::parse("web1").unwrap(),
            Uri {
                host: Some("web1".into()),
                ..Uri::default()
            }
        );
    }

    #[test]
    fn an_error_does_not_quote_the_password() {
        let error = Uri::parse("me:hunter2@web1:http").unwrap_err().to_string();
        assert!(
            error.contains("me@web1:http") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
