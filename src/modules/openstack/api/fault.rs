//! Turns each service's way of failing into one error, and says which failures are worth a retry.

use std::io::ErrorKind;
use std::time::Duration;

use ureq::http::HeaderMap;
use ureq::http::response::Parts;

use crate::base::error::{Error, Result};
use crate::base::value::{Value, secret};
use crate::modules::openstack::errors::{API_ERROR, CONNECT_ERROR, QUOTA_EXCEEDED};

/// The version of Nova's API that we ask for. It is the first that takes a server's tags at its
/// creation. Much older versions ignore a filter on tags.
pub const MICROVERSION: &str = "2.52";
/// The issue code for a request that was never sent, because nothing listens.
const NOT_CONNECTED: &str = "CONNECT_ERROR";
/// The issue code for a request that may have arrived, but whose answer did not.
const CONNECTION_LOST: &str = "CONNECTION_LOST";
/// A run of base64 that is longer than this is neither a word nor an id.
const LONGEST_WORD: usize = 64;

/// The HTTP status, if the service answered.
pub fn status(error: &Error) -> Option<i128> {
    error.details.get("status")?.as_int()
}

/// How long the service asked us to wait.
pub fn retry_after(error: &Error) -> Option<Duration> {
    let seconds = error.details.get("retry_after")?.as_int()?;
    Some(Duration::from_secs(seconds.try_into().ok()?))
}

fn neutron_type(error: &Error) -> Option<&str> {
    error.details.get("type")?.as_str()
}

/// Whether Neutron refused a rule because the security group has it already.
pub fn is_duplicate_rule(error: &Error) -> bool {
    neutron_type(error) == Some("SecurityGroupRuleExists")
}

/// Whether Neutron refused because a quota is used up.
pub fn is_over_quota(error: &Error) -> bool {
    neutron_type(error) == Some("OverQuota")
}

/// Fails unless an answer of Nova's names its microversion. A Nova that ignores microversions would
/// drop a new server's tags without a word, and that server could never be found again.
pub fn require_microversion(url: &str, headers: &HeaderMap) -> Result<()> {
    if headers.contains_key("openstack-api-version") {
        return Ok(());
    }
    let address = url.split('?').next().unwrap_or(url);
    let why = format!("GET {address}: its answer does not confirm the microversion {MICROVERSION}");
    Err(Error::new(API_ERROR, why).hint(
        "name Nova's /v2.1 endpoint in compute_endpoint_override; a proxy must pass on the header \
         OpenStack-API-Version",
    ))
}

/// Whether the service is there, but was busy or broke the connection off.
pub fn is_busy_or_lost(error: &Error) -> bool {
    error.has_code(CONNECTION_LOST) || matches!(status(error), Some(429 | 500 | 502..=504))
}

/// Whether the same request may succeed later.
pub fn is_transient(error: &Error) -> bool {
    is_busy_or_lost(error) || error.has_code(NOT_CONNECTED)
}

/// The error for an answer that no OpenStack service would give.
pub fn unexpected(request: &str, why: &str) -> Error {
    Error::new(API_ERROR, format!("{request}: {why}"))
        .hint("check that the address is that of an OpenStack service")
}

/// The error for a request that got no answer.
pub fn unanswered(request: &str, cause: &ureq::Error) -> Error {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Protocol, Rustls, Timeout};
    const TLS_HINT: &str = "for a private CA, name its file in openstack::cacert or OS_CACERT";

    let reason = cause.to_string();
    let reason = reason.trim_start_matches("io: ");
    let error = Error::new(CONNECT_ERROR, format!("{request}: {reason}"));
    match cause {
        Rustls(_) => error.hint(TLS_HINT),
        Io(io) => match io.kind() {
            ErrorKind::InvalidData => error.hint(TLS_HINT),
            ErrorKind::UnexpectedEof
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::Interrupted => error.code(CONNECTION_LOST),
            _ => error.code(NOT_CONNECTED),
        },
        HostNotFound
        | ConnectionFailed
        | Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve) => error.code(NOT_CONNECTED),
        Timeout(_) | Protocol(_) => error.code(CONNECTION_LOST),
        _ => error,
    }
}

/// The error for an answer whose status is not a success.
pub fn refused(request: &str, head: &Parts, text: &str) -> Error {
    let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let document = Value::from_json(text).unwrap_or_default();
    let fault = fault_in(&document);
    let reason = readable(fault.get("message").as_str().unwrap_or(text));

    let mut message = format!("{request} was answered {}: {reason}", head.status);
    let request_id = header("x-openstack-request-id");
    if let Some(id) = request_id {
        message += &format!(" ({id})");
    }
    let mut error = Error::new(API_ERROR, message)
        .detail("status", head.status.as_u16())
        .detail("type", fault.get("type"))
        .detail("request_id", request_id);
    if let Some(text) = header("retry-after")
        && let Ok(seconds) = text.trim().parse::<u64>()
    {
        error = error.detail("retry_after", seconds);
    }
    match head.status.as_u16() {
        409 if is_over_quota(&error) => error.with_kind(QUOTA_EXCEEDED),
        // Nova has no status or type of its own for an exceeded quota. Its words choose only the
        // kind that the user sees.
        403 | 413 if reason.to_lowercase().contains("quota") => error.with_kind(QUOTA_EXCEEDED),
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

/// The map that has a fault's `message`. Glance's fault is the whole answer. The other services
/// wrap theirs in one key, whose name varies.
fn fault_in(document: &Value) -> &Value {
    for (_, wrapped) in document.entries() {
        if !wrapped.get("message").is_null() {
            return wrapped;
        }
    }
    document
}

/// A service's message as one short line, without HTML and without secrets.
fn readable(message: &str) -> String {
    let text = without_base64(&secret::scrub(&without_html(message)));
    let words: Vec<&str> = text.split_whitespace().collect();
    format!("{:.600}", words.join(" "))
}

/// The text with a space in place of each HTML tag.
fn without_html(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        plain.push(' ');
        plain += piece.split_once('>').map_or(piece, |(_tag, after)| after);
    }
    plain
}

/// Redacts long runs of base64. When Nova refuses a request, it quotes the user data, which holds
/// the server's host key.
fn without_base64(text: &str) -> String {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut plain = String::new();
    for piece in text.split_inclusive(|c| !is_base64(c)) {
        if piece.len() > LONGEST_WORD {
            plain += "[redacted] ";
        } else {
            plain += piece;
        }
    }
    plain
}
