//! Builds the request with which Keystone is asked for a token.

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::modules::openstack::api::options::{Options, bad_credentials};

const CREDENTIAL_ID: &str = "application_credential_id";
const CREDENTIAL_SECRET: &str = "application_credential_secret";

#[derive(Clone, PartialEq)]
pub struct Login {
    /// The body of the request for a token.
    pub request: Value,
    /// Who logs in, for messages.
    pub who: String,
}

impl Login {
    pub fn new(options: &Options) -> Result<Login> {
        match options.get("auth_type").as_deref() {
            None if options.has(CREDENTIAL_SECRET) => with_application_credential(options),
            None | Some("password" | "v3password") => with_password(options),
            Some("v3applicationcredential" | "applicationcredential") => {
                with_application_credential(options)
            }
            Some(other) => {
                let origin = &options.origin;
                let why = format!("the auth_type '{other}' in {origin} is not supported");
                Err(bad_credentials(why)
                    .hint("use a password, or make an application credential with that login"))
            }
        }
    }
}

fn with_password(options: &Options) -> Result<Login> {
    let user = user(options);
    let password = options.require("password", "keystone_password");
    let project = project(options);
    Error::among([
        user.as_ref().err(),
        password.as_ref().err(),
        project.as_ref().err(),
    ])?;
    let mut user = user?;
    let project = project?;
    let who = format!(
        "the user {} to the project {}",
        describe(&user),
        describe(&project)
    );
    user.insert("password".into(), password?.into());
    let auth = map! {
        "identity" => identity("password", map! { "user" => user }),
        "scope" => map! { "project" => project },
    };
    Ok(Login {
        request: map! { "auth" => auth }.into(),
        who,
    })
}

/// An application credential belongs to one project, and Keystone refuses it with a scope.
fn with_application_credential(options: &Options) -> Result<Login> {
    let mut credential = if !options.has(CREDENTIAL_ID)
        && let Some(name) = options.get("application_credential_name")
        && let Ok(user) = user(options)
    {
        map! { "name" => name, "user" => user }
    } else {
        map! { "id" => options.require(CREDENTIAL_ID, CREDENTIAL_ID)? }
    };
    let who = format!("the application credential {}", describe(&credential));
    let secret = options.require(CREDENTIAL_SECRET, CREDENTIAL_SECRET)?;
    credential.insert("secret".into(), secret.into());
    let auth = map! { "identity" => identity("application_credential", credential) };
    Ok(Login {
        request: map! { "auth" => auth }.into(),
        who,
    })
}

fn identity(method: &str, proof: Map) -> Map {
    map! { "methods" => vec![method], method => proof }
}

fn user(options: &Options) -> Result<Map> {
    if let Some(id) = options.get("user_id") {
        return Ok(map! { "id" => id });
    }
    let name = options.require("username", "keystone_username")?;
    Ok(map! { "name" => name, "domain" => domain(options, "user") })
}

fn project(options: &Options) -> Result<Map> {
    if let Some(id) = options.get("project_id").or(options.get("tenant_id")) {
        return Ok(map! { "id" => id });
    }
    let name = match options.require("project_name", "keystone_tenant_name") {
        Ok(name) => name,
        Err(error) => options.get("tenant_name").ok_or(error)?,
    };
    Ok(map! { "name" => name, "domain" => domain(options, "project") })
}

/// The domain of the `owner`, which is `user` or `project`.
fn domain(options: &Options, owner: &str) -> Map {
    let by_precedence = [
        ("id", format!("{owner}_domain_id")),
        ("name", format!("{owner}_domain_name")),
        ("id", "domain_id".to_owned()),
        ("name", "domain_name".to_owned()),
        ("id", "default_domain".to_owned()),
    ];
    for (key, option) in by_precedence {
        if let Some(value) = options.get(&option) {
            return map! { key => value };
        }
    }
    map! { "name" => "Default" }
}

/// A user, a project or a credential for a message. Each of those maps, and a domain's, has its id
/// or its name first.
fn describe(named: &Map) -> String {
    let label = |map: &Map| map.values().next().cloned().unwrap_or_default();
    match named.get("domain").and_then(Value::as_map) {
        Some(domain) => format!("'{}' (domain '{}')", label(named), label(domain)),
        None => format!("'{}'", label(named)),
    }
}
