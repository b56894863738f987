//! Turns each service's way of failing into one error, and says which failures may pass.

use std::io::ErrorKind;
use std::time::Duration;

use ureq::http::response::Parts;

use super::MICROVERSION;
use crate::base::error::Error;
use crate::base::value::{Value, secret};

const API_ERROR: &str = "openstack/api-error";
const CONNECT_ERROR: &str = "openstack/connect-error";
/// Issue codes: nothing listens; the request may have arrived.
const UNREACHED: &str = "CONNECT_ERROR";
const LOST: &str = "CONNECTION_LOST";
/// A run of base64 this long is no word and no id.
const SHORTEST_BLOB: usize = 64;

/// The HTTP status, if the service answered.
pub fn status(error: &Error) -> Option<i128> {
    error.details.get("status")?.as_int()
}

pub fn retry_after(error: &Error) -> Option<Duration> {
    Some(Duration::from_secs(
        error
            .details
            .get("retry_after")?
            .as_int()?
            .try_into()
            .ok()?,
    ))
}

/// Whether a service that is there was busy, or broke off.
pub fn is_hiccup(error: &Error) -> bool {
    error.has_code(LOST) || matches!(status(error), Some(429 | 500 | 502..=504))
}

pub fn may_pass(error: &Error) -> bool {
    is_hiccup(error) || error.has_code(UNREACHED)
}

pub fn strange(what: &str, why: &str) -> Error {
    Error::new(API_ERROR, format!("{what}: {why}"))
        .hint("check that the address is that of an OpenStack service")
}

pub fn unanswered(what: &str, cause: &ureq::Error) -> Error {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Protocol, Rustls, Timeout};
    let error = Error::new(
        CONNECT_ERROR,
        format!("{what}: {}", cause.to_string().trim_start_matches("io: ")),
    );
    let distrusted = |error: Error| {
        error.hint("for a private CA, name its file in openstack::cacert or OS_CACERT")
    };
    match cause {
        Rustls(_) => distrusted(error),
        Io(io) => match io.kind() {
            ErrorKind::InvalidData => distrusted(error),
            ErrorKind::UnexpectedEof
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::Interrupted => error.code(LOST),
            _ => error.code(UNREACHED),
        },
        HostNotFound
        | ConnectionFailed
        | Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve) => error.code(UNREACHED),
        Timeout(_) | Protocol(_) => error.code(LOST),
        _ => error,
    }
}

pub fn refused(what: &str, head: &Parts, text: &str) -> Error {
    let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let document = Value::from_json(text).unwrap_or_default();
    // Glance's fault is the whole answer. The others wrap theirs in one key, whose name varies.
    let wrapped = document
        .entries()
        .map(|(_, inner)| inner)
        .find(|inner| !inner.get("message").is_null());
    let fault = wrapped.unwrap_or(&document);
    let reason = readable(fault.get("message").as_str().unwrap_or(text));
    let request = header("x-openstack-request-id");
    let cited = request.map(|id| format!(" ({id})")).unwrap_or_default();
    let mut error = Error::new(
        API_ERROR,
        format!("{what} was answered {}: {reason}{cited}", head.status),
    )
    .detail("status", head.status.as_u16())
    .detail("type", fault.get("type"))
    .detail("request_id", request);
    if let Some(seconds) = header("retry-after").and_then(|text| text.trim().parse::<u64>().ok()) {
        error = error.detail("retry_after", seconds);
    }
    match head.status.as_u16() {
        403 | 409 | 413 if reason.to_lowercase().contains("quota") => {
            error.with_kind(crate::modules::openstack::quota::EXCEEDED)
        }
        406 => error.hint(format!(
            "the compute API must offer version {MICROVERSION}, as it has since Pike"
        )),
        300..400 => error.hint(format!(
            "redirects are not followed; it names {}",
            header("location").unwrap_or("no address")
        )),
        _ => error,
    }
}

/// One short line, without HTML, and without the user data that Nova quotes from a request that it refuses.
fn readable(message: &str) -> String {
    let untagged = message
        .split('<')
        .enumerate()
        .map(|(at, piece)| match piece.split_once('>') {
            Some((_, after)) if at > 0 => after,
            _ => piece,
        });
    let plain = secret::scrub(&untagged.collect::<Vec<_>>().join(" "));
    let pieces = plain.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
    let plain: String = pieces
        .map(|piece| {
            if piece.len() > SHORTEST_BLOB {
                "[redacted] "
            } else {
                piece
            }
        })
        .collect();
    format!(
        "{:.600}",
        plain.split_whitespace().collect::<Vec<_>>().join(" ")
    )
}
