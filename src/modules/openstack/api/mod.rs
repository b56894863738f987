//! A client for the four OpenStack services that a cluster needs.

mod access;
mod fault;
mod login;
mod tls;

use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use access::Access;
pub use fault::status;
use login::Token;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_util::sync::CancellationToken;
use ureq::http::{Request, Response};

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::Value;

/// The first that takes a server's tags at its creation. Much older ones ignore a filter on tags.
const MICROVERSION: &str = "2.52";
const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The longest `Retry-After` that is waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// Nova uses our token while it builds a server, so one is replaced long before its usual hour is up.
const TOKEN_LIFE: Duration = Duration::from_secs(1800);
const LARGEST_ANSWER: u64 = 64 << 20;
const MOST_PAGES: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Compute,
    Network,
    Image,
}

pub struct Cloud {
    pub access: Access,
    pub project: String,
    wire: Wire,
    token: Mutex<Token>,
}

/// HTTP, with no login.
struct Wire {
    agent: ureq::Agent,
    stopping: CancellationToken,
}

impl Wire {
    /// One request. Any status but a success is an error.
    fn send(
        &self,
        method: &str,
        url: &str,
        token: Option<&str>,
        body: &Value,
    ) -> Result<Response<Value>> {
        self.pause(Duration::ZERO)?;
        let what = format!("{method} {}", url.split('?').next().unwrap_or(url));
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header("Accept", "application/json")
            .header("OpenStack-API-Version", format!("compute {MICROVERSION}"));
        if let Some(token) = token {
            request = request.header("X-Auth-Token", token);
        }
        let exchange = || -> Result<_, ureq::Error> {
            let response = match body {
                Value::Null => self.agent.run(request.body(())?),
                _ => self.agent.run(
                    request
                        .header("Content-Type", "application/json")
                        .body(body.to_json())?,
                ),
            };
            let (head, mut rest) = response?.into_parts();
            Ok((
                head,
                rest.with_config().limit(LARGEST_ANSWER).read_to_vec()?,
            ))
        };
        let (head, bytes) = exchange().map_err(|error| fault::unanswered(&what, &error))?;
        log::debug!("{method} {url}: {}", head.status);
        let text = String::from_utf8_lossy(&bytes);
        match Value::from_json(&text) {
            _ if !head.status.is_success() => Err(fault::refused(&what, &head, &text)),
            Ok(document) => Ok(Response::from_parts(head, document)),
            Err(_) if text.trim().is_empty() => Ok(Response::from_parts(head, Value::Null)),
            Err(_) => Err(fault::strange(&what, "its answer is not JSON")),
        }
    }

    /// Repeats an attempt, which is told whether it is a repeat, for as long as its failure may pass.
    fn persist<T>(
        &self,
        may_pass: fn(&Error) -> bool,
        attempt: impl Fn(bool) -> Result<T>,
    ) -> Result<T> {
        let mut tried = 0;
        loop {
            let error = match attempt(tried > 0) {
                Err(error) if may_pass(&error) => error,
                outcome => return outcome,
            };
            let pause = fault::retry_after(&error).unwrap_or(FIRST_PAUSE * (1 << tried));
            tried += 1;
            if tried == ATTEMPTS || pause > LONGEST_PAUSE {
                return Err(error
                    .hint("the service is busy or down; the same command carries on from here"));
            }
            log::info!("{error}; trying again in {} s", pause.as_secs_f32());
            self.pause(pause)?;
        }
    }

    fn pause(&self, duration: Duration) -> Result<()> {
        let end = Instant::now() + duration;
        while !self.stopping.is_cancelled() {
            match end
                .checked_duration_since(Instant::now())
                .filter(|left| !left.is_zero())
            {
                Some(left) => std::thread::sleep(left.min(Duration::from_millis(50))),
                None => return Ok(()),
            }
        }
        Err(Error::interrupted())
    }
}

impl Cloud {
    pub fn log_in(access: Access, stopping: CancellationToken) -> Result<Cloud> {
        let config = ureq::Agent::config_builder()
            .tls_config(tls::config(&access)?)
            .http_status_as_error(false)
            // A redirect would take the token along.
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_global(Some(Duration::from_secs(120)))
            .user_agent(concat!("keelbolt/", env!("CARGO_PKG_VERSION")));
        let wire = Wire {
            agent: config.build().new_agent(),
            stopping,
        };
        // An address at which nothing has ever answered is more likely wrong than busy.
        let token = wire.persist(fault::is_hiccup, |_| Token::get(&wire, &access))?;
        Ok(Cloud {
            access,
            project: token.project.clone(),
            wire,
            token: Mutex::new(token),
        })
    }

    /// Ends early if the run is interrupted.
    pub fn pause(&self, duration: Duration) -> Result<()> {
        self.wire.pause(duration)
    }

    /// The current token, unless that is the `refused` one.
    fn token(&self, refused: Option<&Token>) -> Result<Token> {
        let mut token = self.token.locked();
        if token.issued.elapsed() > TOKEN_LIFE
            || refused.is_some_and(|old| old.issued == token.issued)
        {
            *token = Token::get(&self.wire, &self.access)?;
        }
        Ok(token.clone())
    }

    fn attempt(&self, method: &str, service: Service, path: &str, body: &Value) -> Result<Value> {
        let send = |token: &Token| {
            let url = format!("{}/{path}", token.endpoint(service, &self.access)?);
            self.wire
                .send(method, &url, Some(&token.text), body)
                .map(Response::into_body)
        };
        let token = self.token(None)?;
        match send(&token) {
            Err(error) if status(&error) == Some(401) => send(&self.token(Some(&token))?),
            outcome => outcome,
        }
    }

    pub fn get(&self, service: Service, path: &str) -> Result<Value> {
        self.wire.persist(fault::may_pass, |_| {
            self.attempt("GET", service, path, &Value::Null)
        })
    }

    pub fn put(&self, service: Service, path: &str, body: impl Into<Value>) -> Result<Value> {
        let body = body.into();
        self.wire.persist(fault::may_pass, |_| {
            self.attempt("PUT", service, path, &body)
        })
    }

    /// What is gone already counts as deleted.
    pub fn delete(&self, service: Service, path: &str) -> Result<()> {
        match self.wire.persist(fault::may_pass, |_| {
            self.attempt("DELETE", service, path, &Value::Null)
        }) {
            Err(error) if status(&error) != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Posts `body` under `key`, and returns what the answer has there. A request that failed may still have
    /// made its resource, so `look` is asked for that before each repeat.
    pub fn post(
        &self,
        service: Service,
        path: &str,
        (key, body): (&str, Value),
        look: impl Fn() -> Result<Option<Value>>,
    ) -> Result<Value> {
        let body = crate::base::value::map! { key => body }.into();
        self.wire.persist(fault::may_pass, |is_repeat| {
            match if is_repeat { look()? } else { None } {
                Some(made) => Ok(made),
                None => Ok(self.attempt("POST", service, path, &body)?.get(key).clone()),
            }
        })
    }

    /// Every page of a collection.
    pub fn list(
        &self,
        service: Service,
        path: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<Value>> {
        let key = path.trim_end_matches("/detail").replace('-', "_");
        let filter = |(name, value): &(&str, &str)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        };
        let (mut query, mut found) = (
            filters.iter().map(filter).collect::<Vec<_>>().join("&"),
            Vec::new(),
        );
        for _ in 0..MOST_PAGES {
            let page = self.get(service, format!("{path}?{query}").trim_end_matches('?'))?;
            // "Could not ask" must never read as "there are none".
            let Value::Array(items) = page.get(&key) else {
                return Err(fault::strange(
                    &format!("GET {path}"),
                    &format!("its answer has no list of {key}"),
                ));
            };
            found.extend_from_slice(items);
            let links = page.get(&format!("{key}_links")).items();
            let link = links
                .iter()
                .find(|link| link.get("rel").as_str() == Some("next"));
            // Behind a proxy, a link may name a host that only the cloud can reach. Only its query is needed.
            match link
                .map_or(page.get("next"), |link| link.get("href"))
                .as_str()
                .and_then(|url| url.split_once('?'))
            {
                Some((_, next)) if next == query => break,
                Some((_, next)) => query = next.to_owned(),
                None => return Ok(found),
            }
        }
        Err(fault::strange(
            &format!("GET {path}"),
            "its pages never end",
        ))
    }
}
