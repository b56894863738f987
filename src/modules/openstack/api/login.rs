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
    Volume,
}

impl Service {
    /// The types that the service may have in the catalog, with the official one first.
    fn types(self) -> &'static [&'static str] {
        match self {
            Service::Compute => &["compute"],
            Service::Network => &["network"],
            Service::Image => &["image"],
            Service::Volume => &["block-storage", "volumev3", "block-store"],
        }
    }

    /// The version of the service's API, as its paths begin.
    fn version(self) -> &'static str {
        match self {
            Service::Compute => "v2.1",
            Service::Network => "v2.0",
            Service::Image => "v2",
            Service::Volume => "v3",
        }
    }
}

#[derive(Clone)]
pub struct Token {
    pub text: String,
    /// The id of the project that the token is for.
    pub project: String,
    project_name: String,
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
            project_name: token
                .get("project")
                .get("name")
                .as_str()
                .unwrap_or(project)
                .to_owned(),
            issued: Instant::now(),
            catalog: Arc::new(token.get("catalog").clone()),
        })
    }

    /// The project, the cloud and the region, as a message names them.
    pub fn location(&self, access: &Access) -> String {
        let mut text = format!("the project '{}'", self.project_name);
        if let Some(cloud) = &access.options.cloud {
            text += &format!(" of the cloud '{cloud}'");
        }
        text += &format!(" at {}", access.url);
        // With no region named, the catalog has only one.
        let endpoints = self.endpoints(Service::Compute, &interface(access));
        let only = endpoints.first().and_then(|it| region_of(it));
        if let Some(region) = access.options.get("region_name").as_deref().or(only) {
            text += &format!(" (region {region})");
        }
        text
    }

    /// The service's address, with its version and with no final slash.
    pub fn endpoint(&self, service: Service, access: &Access) -> Result<String> {
        let option = format!("{}_endpoint_override", service.types()[0].replace('-', "_"));
        let url = match access.options.get(&option) {
            Some(url) => url,
            None => self.find_in_catalog(service, access)?,
        };
        // The version need not be last: an address may go on with the project's id.
        let mut segments: Vec<&str> = url.trim_end_matches('/').split('/').collect();
        let mut path = segments.iter_mut().skip(3);
        match path.find(|segment| ["v2", "v2.0", "v2.1", "v3"].contains(segment)) {
            // Nova serves /v2.1 beside its legacy /v2, which knows no microversions.
            Some(version) if service == Service::Compute && *version == "v2" => *version = "v2.1",
            Some(_) => {}
            None => segments.push(service.version()),
        }
        Ok(segments.join("/"))
    }

    fn find_in_catalog(&self, service: Service, access: &Access) -> Result<String> {
        let kind = service.types()[0];
        let problem = |why: String| {
            let why = format!("the catalog of {} {why}", access.url);
            Error::new(errors::NO_ENDPOINT, why)
        };
        let interface = interface(access);
        let mut endpoints = self.endpoints(service, &interface);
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
    fn endpoints(&self, service: Service, interface: &str) -> Vec<&Value> {
        let mut endpoints = Vec::new();
        for entry in self.catalog.items() {
            let kind = entry.get("type").as_str().unwrap_or_default();
            if service.types().contains(&kind) {
                endpoints.extend(entry.get("endpoints").items());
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
