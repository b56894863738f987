//! Requests and their retries. This knows nothing of logins.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use ureq::http::request::Builder;
use ureq::http::response::Parts;
use ureq::http::{Request, Response};
use ureq::tls::TlsConfig;

use super::fault::{self, MICROVERSION};
use crate::base::error::{Error, Result};
use crate::base::value::Value;

const ATTEMPTS: u32 = 6;
/// The pause before the first retry. Each further pause is twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The longest `Retry-After` that is waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// How often a pause looks whether the run has been interrupted.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LARGEST_ANSWER: u64 = 64 << 20;

pub struct Http {
    agent: ureq::Agent,
    stopping: CancellationToken,
}

impl Http {
    pub fn new(tls: TlsConfig, most_redirects: u32, stopping: CancellationToken) -> Http {
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .http_status_as_error(false)
            .max_redirects(most_redirects)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_global(Some(Duration::from_secs(120)))
            .user_agent(concat!("keelbolt/", env!("CARGO_PKG_VERSION")));
        Http {
            agent: config.build().new_agent(),
            stopping,
        }
    }

    /// Sends one request, with no body if `body` is null. Any status but a success is an error.
    pub fn send(
        &self,
        method: &str,
        url: &str,
        token: Option<&str>,
        body: &Value,
    ) -> Result<Response<Value>> {
        self.check_interrupted()?;
        let label = format!("{method} {}", url.split('?').next().unwrap_or(url));
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header("Accept", "application/json")
            .header("OpenStack-API-Version", format!("compute {MICROVERSION}"));
        if let Some(token) = token {
            request = request.header("X-Auth-Token", token);
        }
        let (head, bytes) = self
            .exchange(request, body)
            .map_err(|error| fault::unanswered(&label, &error))?;
        log::debug!("{method} {url}: {}", head.status);

        let text = String::from_utf8_lossy(&bytes);
        if !head.status.is_success() {
            return Err(fault::refused(&label, &head, &text));
        }
        if text.trim().is_empty() {
            return Ok(Response::from_parts(head, Value::Null));
        }
        match Value::from_json(&text) {
            Ok(document) => Ok(Response::from_parts(head, document)),
            Err(_) => Err(fault::unexpected(&label, "its answer is not JSON")),
        }
    }

    fn exchange(&self, request: Builder, body: &Value) -> Result<(Parts, Vec<u8>), ureq::Error> {
        let response = if body.is_null() {
            self.agent.run(request.body(())?)?
        } else {
            let request = request.header("Content-Type", "application/json");
            self.agent.run(request.body(body.to_json())?)?
        };
        let (head, mut answer) = response.into_parts();
        let bytes = answer.with_config().limit(LARGEST_ANSWER).read_to_vec()?;
        Ok((head, bytes))
    }

    /// Repeats an attempt while it fails in a way that `should_retry`. The attempt is told whether
    /// it is a repeat.
    pub fn retry<T>(
        &self,
        should_retry: fn(&Error) -> bool,
        attempt: impl Fn(bool) -> Result<T>,
    ) -> Result<T> {
        let mut failures = 0;
        loop {
            let error = match attempt(failures > 0) {
                Err(error) if should_retry(&error) => error,
                outcome => return outcome,
            };
            let pause = fault::retry_after(&error).unwrap_or(FIRST_PAUSE * (1 << failures));
            failures += 1;
            if failures == ATTEMPTS || pause > LONGEST_PAUSE {
                let hint = "the service is busy or down; the same command carries on from here";
                return Err(error.hint(hint));
            }
            log::info!("{error}; trying again in {} s", pause.as_secs_f32());
            self.pause(pause)?;
        }
    }

    /// Sleeps, and fails at once if the run is interrupted.
    pub fn pause(&self, duration: Duration) -> Result<()> {
        let end = Instant::now() + duration;
        loop {
            self.check_interrupted()?;
            let left = end.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            std::thread::sleep(left.min(POLL_INTERVAL));
        }
    }

    pub fn check_interrupted(&self) -> Result<()> {
        if self.stopping.is_cancelled() {
            return Err(Error::interrupted());
        }
        Ok(())
    }
}
