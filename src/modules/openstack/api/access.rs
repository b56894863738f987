//! Which cloud, and as whom: the `openstack::` keys, laid over an entry of `clouds.yaml` or the `OS_*` variables.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::list;
use crate::base::value::{Map, Value, deep_merge, map, secret};
use crate::base::yaml;
use crate::modules::openstack::settings::Settings;

const SECRETS: [&str; 2] = ["password", "application_credential_secret"];
/// What an entry of `clouds.yaml` often leaves to the environment.
const FROM_ENVIRONMENT: [&str; 4] = [
    "password",
    "application_credential_secret",
    "region_name",
    "cacert",
];

#[derive(Clone, PartialEq)]
pub struct Access {
    /// Keystone's address, with its version.
    pub url: String,
    /// The request for a token.
    pub(super) login: Value,
    /// For messages: who logs in, and where that was written.
    pub(super) who: String,
    pub(super) origin: String,
    options: Map,
}

fn unusable(msg: impl Into<String>) -> Error {
    Error::new("openstack/bad-credentials", msg)
}

impl Access {
    pub fn find(settings: &Settings, project: &Path) -> Result<Access> {
        let cacert = settings
            .cacert
            .as_ref()
            .map(|file| files::expand(file, project).display().to_string());
        let own = flat(map! {
            "auth_url" => settings.keystone_url.clone(), "username" => settings.keystone_username.clone(),
            "password" => settings.keystone_password.clone(), "project_name" => settings.keystone_tenant_name.clone(),
            "user_domain_name" => settings.keystone_user_domain_name.clone(),
            "project_domain_name" => settings.keystone_project_domain_name.clone(),
            "application_credential_id" => settings.application_credential_id.clone(),
            "application_credential_secret" => settings.application_credential_secret.clone(),
            "region_name" => settings.region.clone(), "cacert" => cacert,
        });
        let (mut options, source) = outside(settings, &own)?;
        // The same thing under another name would win over the data's.
        let rivals: [(&str, &[&str]); 6] = [
            ("username", &["user_id"]),
            ("password", &["auth_type", "application_credential_secret"]),
            ("application_credential_secret", &["auth_type", "password"]),
            ("project_name", &["project_id", "tenant_id"]),
            ("user_domain_name", &["user_domain_id"]),
            ("project_domain_name", &["project_domain_id"]),
        ];
        options.retain(|key, _| {
            !rivals
                .iter()
                .any(|(name, them)| own.contains_key(*name) && them.contains(&&**key))
        });
        let sources = [
            (!own.is_empty()).then(|| "the openstack:: keys".into()),
            source.filter(|_| !options.is_empty()),
        ];
        let origin = sources
            .into_iter()
            .flatten()
            .collect::<Vec<String>>()
            .join(" and ");
        if origin.is_empty() {
            return Err(unusable("no OpenStack credentials were found").hint(
                "write a clouds.yaml, load an openrc file, or set openstack::keystone_url and its fellows: docs/openstack.md",
            ));
        }
        options.extend(own);
        SECRETS
            .iter()
            .filter_map(|key| options.get(*key))
            .for_each(|value| secret::remember(&value.to_string()));
        let mut access = Access {
            url: String::new(),
            login: Value::Null,
            who: String::new(),
            origin,
            options,
        };
        let (url, login) = (access.keystone(), access.request());
        Error::among([url.as_ref().err(), login.as_ref().err()])?;
        (access.url, (access.login, access.who)) = (url?, login?);
        Ok(access)
    }

    /// A key, by its name in `clouds.yaml`.
    pub fn option(&self, name: &str) -> Option<String> {
        self.options.get(name).map(Value::to_string)
    }

    fn need(&self, name: &str, setting: &str) -> Result<String> {
        match self.options.get(name) {
            Some(Value::String(text)) => Ok(text.clone()),
            // A number may have lost a leading zero, and a wrong password can lock the account.
            Some(Value::Int(number)) if !SECRETS.contains(&name) => Ok(number.to_string()),
            Some(other) => Err(unusable(format!(
                "the {name} in {} is {}, not a string",
                self.origin,
                other.type_name()
            ))
            .hint("put it in quotes")),
            None => Err(
                unusable(format!("the credentials in {} have no {name}", self.origin))
                    .hint(format!("add it there, or set openstack::{setting}")),
            ),
        }
    }

    fn keystone(&self) -> Result<String> {
        let given = self.need("auth_url", "keystone_url")?;
        let uri = given
            .parse::<ureq::http::Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        if uri.is_none() || given.contains(['@', '?']) {
            let problem = unusable(format!(
                "the auth_url in {} is not a plain http or https address",
                self.origin
            ));
            return Err(problem.hint("it looks like https://keystone.example.com:5000/v3"));
        }
        // Version 2.0, which old files name, was removed in 2018.
        Ok(format!(
            "{}/v3",
            given
                .trim_end_matches('/')
                .trim_end_matches("/v3")
                .trim_end_matches("/v2.0")
        ))
    }

    /// `owner` is `user` or `project`.
    fn domain(&self, owner: &str) -> Map {
        let given = |prefix: String| {
            ["id", "name"]
                .into_iter()
                .find_map(|by| Some(map! { by => self.option(&format!("{prefix}{by}"))? }))
        };
        let default = self.option("default_domain").map(|id| map! { "id" => id });
        given(format!("{owner}_domain_"))
            .or(given("domain_".into()))
            .or(default)
            .unwrap_or(map! { "name" => "Default" })
    }

    fn user(&self) -> Result<Map> {
        match self.option("user_id") {
            Some(id) => Ok(map! { "id" => id }),
            None => Ok(
                map! { "name" => self.need("username", "keystone_username")?, "domain" => self.domain("user") },
            ),
        }
    }

    fn project(&self) -> Result<Map> {
        if let Some(id) = self.option("project_id").or(self.option("tenant_id")) {
            return Ok(map! { "id" => id });
        }
        let name = self.need("project_name", "keystone_tenant_name");
        let name = name.or_else(|error| self.option("tenant_name").ok_or(error))?;
        Ok(map! { "name" => name, "domain" => self.domain("project") })
    }

    /// The request for a token, and who makes it.
    fn request(&self) -> Result<(Value, String)> {
        let identity = |method: &str, proof: Map| map! { "identity" => map! { "methods" => vec![method], method => proof } };
        let has_secret = self.options.contains_key("application_credential_secret");
        let usual = if has_secret {
            "v3applicationcredential"
        } else {
            "password"
        };
        let (auth, who) = match self.option("auth_type").as_deref().unwrap_or(usual) {
            "password" | "v3password" => {
                let (user, project) = (self.user(), self.project());
                let password = self.need("password", "keystone_password");
                Error::among([
                    user.as_ref().err(),
                    password.as_ref().err(),
                    project.as_ref().err(),
                ])?;
                let (mut user, project) = (user?, project?);
                let who = format!(
                    "the user {} to the project {}",
                    describe(&user),
                    describe(&project)
                );
                user.insert("password".into(), password?.into());
                let mut auth = identity("password", map! { "user" => user });
                auth.insert("scope".into(), map! { "project" => project }.into());
                (auth, who)
            }
            // It belongs to one project, and Keystone refuses it with a scope.
            "v3applicationcredential" | "applicationcredential" => {
                let mut proof = match (self.option("application_credential_name"), self.user()) {
                    (Some(name), Ok(user))
                        if !self.options.contains_key("application_credential_id") =>
                    {
                        map! { "name" => name, "user" => user }
                    }
                    _ => {
                        map! { "id" => self.need("application_credential_id", "application_credential_id")? }
                    }
                };
                let (who, key) = (
                    format!("the application credential {}", describe(&proof)),
                    SECRETS[1],
                );
                proof.insert("secret".into(), self.need(key, key)?.into());
                (identity("application_credential", proof), who)
            }
            other => {
                return Err(unusable(format!(
                    "the auth_type '{other}' in {} is not supported",
                    self.origin
                ))
                .hint("use a password, or make an application credential with that login"));
            }
        };
        Ok((map! { "auth" => auth }.into(), who))
    }
}

fn describe(named: &Map) -> String {
    let first = |map: &Map| map.values().next().cloned().unwrap_or_default();
    let domain = named
        .get("domain")
        .and_then(Value::as_map)
        .map(|domain| format!(" (domain '{}')", first(domain)));
    format!("'{}'{}", first(named), domain.unwrap_or_default())
}

/// One level of keys, in one spelling, and only those that have a value.
fn flat(mut entry: Map) -> Map {
    let auth = entry.shift_remove("auth").unwrap_or_default();
    let respelt = entry
        .iter()
        .chain(auth.entries())
        .map(|(key, value)| match value.as_str() {
            // An openrc file that was saved on Windows leaves a carriage return on each value.
            Some(text) => (
                key.to_lowercase().replace('-', "_"),
                text.trim_end_matches(['\r', '\n']).into(),
            ),
            None => (key.to_lowercase().replace('-', "_"), value.clone()),
        });
    respelt
        .filter(|(_, value)| !value.is_null() && value.as_str() != Some(""))
        .collect()
}

/// What the files or the environment say, and which of them it is.
fn outside(settings: &Settings, own: &Map) -> Result<(Map, Option<String>)> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        Some((
            name.to_str()?.strip_prefix("OS_")?.to_owned(),
            Value::from(value.to_str()?),
        ))
    });
    let environment = flat(variables.collect());
    let named = settings
        .cloud
        .clone()
        .or(environment.get("cloud").map(Value::to_string));
    let has_url = environment.contains_key("auth_url") || own.contains_key("auth_url");
    let entry = if named.is_some() || !has_url {
        entry(named.as_deref(), &environment)?
    } else {
        None
    };
    // Another cloud's password is not sent to this one.
    let host = |options: &Map| {
        Some(
            options
                .get("auth_url")?
                .as_str()?
                .split('/')
                .nth(2)?
                .to_lowercase(),
        )
    };
    let differ = |one: &Map, other: &Map| {
        host(one)
            .zip(host(other))
            .is_some_and(|(ours, theirs)| ours != theirs)
    };
    let (options, source) = match entry {
        Some((entry, source)) if differ(&entry, &environment) => (entry, source),
        Some((entry, source)) => {
            let lent = environment
                .into_iter()
                .filter(|(key, _)| FROM_ENVIRONMENT.contains(&key.as_str()));
            (lent.chain(entry).collect(), source)
        }
        None => (environment, "the OS_* variables".to_owned()),
    };
    let is_foreign = differ(own, &options);
    Ok(if is_foreign && settings.cloud.is_none() {
        (Map::new(), None)
    } else {
        (options, Some(source))
    })
}

/// The named cloud, or the only one.
fn entry(named: Option<&str>, environment: &Map) -> Result<Option<(Map, String)>> {
    let read = |stem: &str, variable: &str, key: &str| -> Result<(Map, Option<PathBuf>)> {
        let Some(file) = locate(stem, environment.get(variable)) else {
            return Ok((Map::new(), None));
        };
        // A syntax error quotes its line, which may hold a password.
        let document = yaml::read(&file).map_err(|mut error| {
            error
                .places
                .iter_mut()
                .for_each(|place| place.excerpt.clear());
            error
        })?;
        match document.get(key) {
            Value::Map(clouds) => Ok((clouds.clone(), Some(file))),
            _ if document.is_null() => Ok((Map::new(), Some(file))),
            _ => Err(Error::file(
                &file,
                format!("it should hold a map named '{key}'"),
            )),
        }
    };
    let (mut clouds, file) = read("clouds", "client_config_file", "clouds")?;
    deep_merge(
        &mut clouds,
        &read("secure", "client_secure_file", "clouds")?.0,
    );
    let file = file.map_or("clouds.yaml, which was not found".into(), |file| {
        file.display().to_string()
    });
    let (name, entry) = match (named, clouds.first()) {
        (Some(name), _) => clouds.get_key_value(name).ok_or_else(|| {
            unusable(format!("no cloud is named '{name}' in {file}")).suggest(name, clouds.keys())
        })?,
        (None, None) => return Ok(None),
        (None, Some(only)) if clouds.len() == 1 => only,
        (None, Some(_)) => {
            return Err(
                unusable(format!("{file} has the clouds {}", list(clouds.keys())))
                    .hint("name one in openstack::cloud or OS_CLOUD"),
            );
        }
    };
    let of = |entry: &Value| flat(entry.to_map());
    let mut options = match entry.get("profile").as_str() {
        Some(profile) => read("clouds-public", "", "public-clouds")?
            .0
            .get(profile)
            .map(of)
            .unwrap_or_default(),
        None => Map::new(),
    };
    options.extend(of(entry));
    Ok(Some((options, format!("the cloud '{name}' of {file}"))))
}

/// A file that a variable names must exist, or another cloud's might be taken in its place.
fn locate(stem: &str, named: Option<&Value>) -> Option<PathBuf> {
    let folders = [
        files::here(),
        files::home().join(".config/openstack"),
        "/etc/openstack".into(),
    ];
    let mut usual = folders
        .iter()
        .flat_map(|folder| ["yaml", "yml", "json"].map(|end| folder.join(format!("{stem}.{end}"))));
    named
        .map(|file| files::expand(file.to_string(), &folders[0]))
        .or_else(|| usual.find(|file| file.is_file()))
}
