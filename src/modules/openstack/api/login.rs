//! Keystone: a token, and the catalog of services that comes with it.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Access, Service, Wire, fault};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, secret};

#[derive(Clone)]
pub struct Token {
    pub text: String,
    pub project: String,
    pub issued: Instant,
    catalog: std::sync::Arc<Value>,
}

impl Token {
    pub fn get(wire: &Wire, access: &Access) -> Result<Token> {
        let url = format!("{}/auth/tokens", access.url);
        let answer = wire
            .send("POST", &url, None, &access.login)
            .map_err(|error| match fault::status(&error) {
                // Keystone does not say which part was wrong.
                Some(401) => Error::new(
                    "openstack/auth-error",
                    format!("{} refused the login of {}", access.url, access.who),
                )
                .hint(format!(
                    "check the password or secret, and those names; they come from {}",
                    access.origin
                )),
                _ if error.hint.is_none() && !fault::is_hiccup(&error) => error.hint(format!(
                    "check the credentials and the address; they come from {}",
                    access.origin
                )),
                _ => error,
            })?;
        let text = answer
            .headers()
            .get("x-subject-token")
            .and_then(|value| value.to_str().ok());
        let text = text
            .ok_or_else(|| fault::strange(&format!("POST {url}"), "its answer holds no token"))?;
        secret::remember(text);
        let token = answer.body().get("token");
        let project = token.get("project").get("id").as_str();
        let project = project
            .ok_or_else(|| fault::strange(&format!("POST {url}"), "its token is for no project"))?;
        let catalog = token.get("catalog").clone().into();
        Ok(Token {
            text: text.to_owned(),
            project: project.to_owned(),
            issued: Instant::now(),
            catalog,
        })
    }

    /// The service's address, with its version and no final slash.
    pub fn endpoint(&self, service: Service, access: &Access) -> Result<String> {
        let (kind, version) = match service {
            Service::Compute => ("compute", "/v2.1"),
            Service::Network => ("network", "/v2.0"),
            Service::Image => ("image", "/v2"),
        };
        let url = match access.option(&format!("{kind}_endpoint_override")) {
            Some(url) => url,
            None => self.listed(kind, access)?,
        };
        let url = url.trim_end_matches('/');
        // Compute's may go on with the project's id.
        let has_version = url
            .split('/')
            .skip(3)
            .any(|part| ["v2", "v2.0", "v2.1"].contains(&part));
        Ok(format!("{url}{}", if has_version { "" } else { version }))
    }

    fn listed(&self, kind: &str, access: &Access) -> Result<String> {
        let interface = access
            .option("interface")
            .or(access.option("endpoint_type"))
            .unwrap_or("public".into());
        let interface = interface.to_lowercase().trim_end_matches("url").to_owned();
        let services = self
            .catalog
            .items()
            .iter()
            .filter(|service| service.get("type").as_str() == Some(kind));
        let mut endpoints: Vec<&Value> = services
            .flat_map(|service| service.get("endpoints").items())
            .collect();
        endpoints.retain(|endpoint| endpoint.get("interface").as_str() == Some(&interface));
        let regions: BTreeSet<&str> = endpoints
            .iter()
            .filter_map(|it| it.get("region_id").as_str())
            .collect();
        let region = access.option("region_name");
        endpoints.retain(|endpoint| {
            region.is_none() || endpoint.get("region_id").as_str() == region.as_deref()
        });
        let missing = |why: String| {
            Error::new(
                "openstack/no-endpoint",
                format!("the catalog of {} {why}", access.url),
            )
        };
        match (endpoints.first(), region) {
            (Some(_), None) if regions.len() > 1 => {
                Err(missing(format!("has the regions {}", list(&regions)))
                    .hint("name one in openstack::region"))
            }
            (Some(endpoint), _) => Ok(endpoint.get("url").to_string()),
            (None, Some(region)) if !regions.is_empty() => {
                Err(missing(format!("has no {kind} service in '{region}'"))
                    .hint(format!("its regions are {}", list(&regions)))
                    .suggest(&region, &regions))
            }
            (None, _) => Err(missing(format!(
                "has no {kind} service with the interface '{interface}'"
            ))),
        }
    }
}
