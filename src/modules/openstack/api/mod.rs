//! A client for the OpenStack services that a cluster needs: Keystone for the login, Nova for
//! servers, Neutron for networks, Glance for images, and Cinder for the quota of volumes.

mod access;
mod fault;
mod http;
mod login;
mod options;
mod tls;

use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use access::Access;
pub use fault::{is_duplicate_rule, is_over_quota, status};
use http::Http;
pub use login::Service;
use login::Token;
use tokio_util::sync::CancellationToken;

use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::uri::encoded;

/// The age at which a token is replaced. Nova uses our token while it builds a server, so this is
/// well short of the hour that a token lasts by default.
const TOKEN_LIFE: Duration = Duration::from_secs(1800);
const MOST_PAGES: usize = 10_000;

/// A login to one project of a cloud.
pub struct Cloud {
    pub access: Access,
    /// The project's id.
    pub project: String,
    /// The project, the cloud and the region, as a message names them.
    pub location: String,
    http: Http,
    token: Mutex<Token>,
}

impl Cloud {
    pub fn log_in(access: Access, stopping: CancellationToken) -> Result<Cloud> {
        // No redirect is followed, as it would take the token along.
        let http = Http::new(tls::config(&access.options, &access.url)?, 0, stopping);
        // A failure to connect is not retried here: an address at which nothing has ever answered
        // is more likely wrong than busy.
        let token = http.retry(fault::is_busy_or_lost, |_| Token::get(&http, &access))?;
        Ok(Cloud {
            location: token.location(&access),
            access,
            project: token.project.clone(),
            http,
            token: Mutex::new(token),
        })
    }

    /// Sleeps, and fails at once if the run is interrupted.
    pub fn pause(&self, duration: Duration) -> Result<()> {
        self.http.pause(duration)
    }

    pub fn check_interrupted(&self) -> Result<()> {
        self.http.check_interrupted()
    }

    /// The current token. It is replaced first if it is old, or if it was issued at the time
    /// `refused`. Another thread may have replaced a refused token already.
    fn token(&self, refused: Option<Instant>) -> Result<Token> {
        let mut token = self.token.locked();
        if token.issued.elapsed() > TOKEN_LIFE || refused == Some(token.issued) {
            *token = Token::get(&self.http, &self.access)?;
        }
        Ok(token.clone())
    }

    /// Sends a request. If its token is refused, sends it once more with a new token.
    fn send(&self, method: &str, service: Service, path: &str, body: &Value) -> Result<Value> {
        let send_with = |token: &Token| -> Result<Value> {
            let url = format!("{}/{path}", token.endpoint(service, &self.access)?);
            let response = self.http.send(method, &url, Some(&token.text), body)?;
            if service == Service::Compute && method == "GET" {
                fault::require_microversion(&url, response.headers())?;
            }
            Ok(response.into_body())
        };
        let token = self.token(None)?;
        match send_with(&token) {
            Err(error) if status(&error) == Some(401) => {
                send_with(&self.token(Some(token.issued))?)
            }
            outcome => outcome,
        }
    }

    /// Sends a request that is safe to repeat, and repeats it while its failure is transient.
    fn send_idempotent(
        &self,
        method: &str,
        service: Service,
        path: &str,
        body: &Value,
    ) -> Result<Value> {
        let attempt = |_is_repeat| self.send(method, service, path, body);
        self.http.retry(fault::is_transient, attempt)
    }

    pub fn get(&self, service: Service, path: &str) -> Result<Value> {
        self.send_idempotent("GET", service, path, &Value::Null)
    }

    pub fn put(&self, service: Service, path: &str, body: Map) -> Result<Value> {
        self.send_idempotent("PUT", service, path, &body.into())
    }

    /// A resource that is gone already counts as deleted.
    pub fn delete(&self, service: Service, path: &str) -> Result<()> {
        match self.send_idempotent("DELETE", service, path, &Value::Null) {
            Err(error) if status(&error) != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Posts `body` under `key`, and returns what the answer has under `key`. A request that failed
    /// may still have created its resource, so `find_created` is asked before each repeat.
    pub fn post(
        &self,
        service: Service,
        path: &str,
        key: &str,
        body: Map,
        find_created: impl Fn() -> Result<Option<Value>>,
    ) -> Result<Value> {
        let body = map! { key => body }.into();
        self.http.retry(fault::is_transient, |is_repeat| {
            if is_repeat && let Some(created) = find_created()? {
                return Ok(created);
            }
            let answer = self.send("POST", service, path, &body)?;
            Ok(answer.get(key).clone())
        })
    }

    /// The items on all the pages of a collection.
    pub fn list(
        &self,
        service: Service,
        path: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<Value>> {
        let request = format!("GET {path}");
        let key = path.trim_end_matches("/detail").replace('-', "_");
        let mut query = query_string(filters);
        let mut found = Vec::new();
        for _ in 0..MOST_PAGES {
            let page = self.get(service, format!("{path}?{query}").trim_end_matches('?'))?;
            // An answer without the list is an error. It must never be read as "there are none".
            let Value::Array(items) = page.get(&key) else {
                let why = format!("its answer has no list of {key}");
                return Err(fault::unexpected(&request, &why));
            };
            found.extend_from_slice(items);
            match next_query(&page, &key) {
                None => return Ok(found),
                Some(next) if next == query => break,
                Some(next) => query = next.to_owned(),
            }
        }
        Err(fault::unexpected(&request, "its pages never end"))
    }
}

fn query_string(filters: &[(&str, &str)]) -> String {
    let mut pairs = Vec::new();
    for (name, value) in filters {
        pairs.push(format!("{name}={}", encoded(value)));
    }
    pairs.join("&")
}

/// The query in a page's link to the next page. The rest of the link is not used: behind a proxy,
/// it may name a host that only the cloud can reach.
fn next_query<'a>(page: &'a Value, key: &str) -> Option<&'a str> {
    let links = page.get(&format!("{key}_links")).items();
    let is_next = |link: &&Value| link.get("rel").as_str() == Some("next");
    let url = match links.iter().find(is_next) {
        Some(link) => link.get("href"),
        // Glance has its link here.
        None => page.get("next"),
    };
    let (_, query) = url.as_str()?.split_once('?')?;
    Some(query)
}
