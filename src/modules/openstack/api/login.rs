//! Keystone: a token, and the catalog of services that comes with it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::access::Access;
use super::fault;
use super::http::Http;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, secret};
use crate::modules::openstack::errors;

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Compute,
    Network,
    Image,
}

impl Service {
    /// The service's type in the catalog.
    fn kind(self) -> &'static str {
        match self {
            Service::Compute => "compute",
            Service::Network => "network",
            Service::Image => "image",
        }
    }

    /// The version of the service's API, as its paths begin.
    fn version(self) -> &'static str {
        match self {
            Service::Compute => "v2.1",
            Service::Network => "v2.0",
            Service::Image => "v2",
        }
    }
}

#[derive(Clone)]
pub struct Token {
    pub text: String,
    /// The id of the project that the token is for.
    pub project: String,
    pub issued: Instant,
    catalog: Arc<Value>,
}

impl Token {
    /// Logs in.
    pub fn get(http: &Http, access: &Access) -> Result<Token> {
        let url = format!("{}/auth/tokens", access.url);
        let unexpected = |why: &str| fault::unexpected(&format!("POST {url}"), why);
        let answer = http
            .send("POST", &url, None, &access.login.request)
            .map_err(|error| explain_failed_login(error, access))?;

        let header = answer.headers().get("x-subject-token");
        let Some(text) = header.and_then(|value| value.to_str().ok()) else {
            return Err(unexpected("its answer holds no token"));
        };
        secret::remember(text);
        let token = answer.body().get("token");
        let Some(project) = token.get("project").get("id").as_str() else {
            return Err(unexpected("its token is for no project"));
        };
        Ok(Token {
            text: text.to_owned(),
            project: project.to_owned(),
            issued: Instant::now(),
            catalog: Arc::new(token.get("catalog").clone()),
        })
    }

    /// The service's address, with its version and with no final slash.
    pub fn endpoint(&self, service: Service, access: &Access) -> Result<String> {
        let kind = service.kind();
        let url = match access.options.get(&format!("{kind}_endpoint_override")) {
            Some(url) => url,
            None => self.find_in_catalog(kind, access)?,
        };
        let url = url.trim_end_matches('/');
        // The version need not be last: Nova's address may go on with the project's id.
        let mut path = url.split('/').skip(3);
        if path.any(|segment| ["v2", "v2.0", "v2.1"].contains(&segment)) {
            Ok(url.to_owned())
        } else {
            Ok(format!("{url}/{}", service.version()))
        }
    }

    fn find_in_catalog(&self, kind: &str, access: &Access) -> Result<String> {
        let problem = |why: String| {
            let why = format!("the catalog of {} {why}", access.url);
            Error::new(errors::NO_ENDPOINT, why)
        };
        let interface = interface(access);
        let mut endpoints = self.endpoints(kind, &interface);
        let regions: BTreeSet<&str> = endpoints.iter().filter_map(|it| region_of(it)).collect();

        if let Some(region) = access.options.get("region_name") {
            endpoints.retain(|endpoint| region_of(endpoint) == Some(&region));
            if endpoints.is_empty() && !regions.is_empty() {
                return Err(problem(format!("has no {kind} service in '{region}'"))
                    .hint(format!("its regions are {}", list(&regions)))
                    .suggest(&region, &regions));
            }
        } else if regions.len() > 1 {
            return Err(problem(format!("has the regions {}", list(&regions)))
                .hint("name one in openstack::region"));
        }
        match endpoints.first() {
            Some(endpoint) => Ok(endpoint.get("url").to_string()),
            None => Err(problem(format!(
                "has no {kind} service with the interface '{interface}'"
            ))),
        }
    }

    /// The catalog's endpoints for one type of service and one interface, in all regions.
    fn endpoints(&self, kind: &str, interface: &str) -> Vec<&Value> {
        let mut endpoints = Vec::new();
        for service in self.catalog.items() {
            if service.get("type").as_str() == Some(kind) {
                endpoints.extend(service.get("endpoints").items());
            }
        }
        endpoints.retain(|endpoint| endpoint.get("interface").as_str() == Some(interface));
        endpoints
    }
}

fn region_of(endpoint: &Value) -> Option<&str> {
    endpoint.get("region_id").as_str()
}

/// The interface that the credentials ask for. Old files write `publicURL` for `public`.
fn interface(access: &Access) -> String {
    let options = &access.options;
    let given = options.get("interface").or(options.get("endpoint_type"));
    let interface = given.unwrap_or("public".into()).to_lowercase();
    interface.trim_end_matches("url").to_owned()
}

/// Says where the credentials came from. Keystone does not say which part of them was wrong.
fn explain_failed_login(error: Error, access: &Access) -> Error {
    let origin = &access.options.origin;
    if fault::status(&error) == Some(401) {
        let why = format!("{} refused the login of {}", access.url, access.login.who);
        return Error::new(errors::AUTH_ERROR, why).hint(format!(
            "check the password or secret, and those names; they come from {origin}"
        ));
    }
    if error.hint.is_none() && !fault::is_busy_or_lost(&error) {
        return error.hint(format!(
            "check the credentials and the address; they come from {origin}"
        ));
    }
    error
}
