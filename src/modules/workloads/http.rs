//! Sends HTTP requests with curl on the site's target, so that the operator's machine needs no
//! route to the service.

use std::time::Duration;

use serde::Serialize;

use super::error_kind::ErrorKind;
use super::json::Json;
use super::site::Site;
use crate::base::error::{Error, Result};
use crate::engine::inventory::uri::{encoded, without_password};
use crate::engine::plan::Context;
use crate::modules::support::input::TaskInput;

const TIMEOUT: Duration = Duration::from_secs(130);
/// The seconds to pause before each further attempt of a read.
const RETRY_PAUSES: [u64; 3] = [1, 2, 4];

/// The input of the task `kube::http`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct HttpInput {
    /// The text of curl's configuration file.
    options: String,
    body: Option<String>,
    /// Whether the request goes through the proxy of the target's user, as a download does.
    download: bool,
}

impl TaskInput for HttpInput {
    const TASK: &str = "kube::http";
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Get,
    Put,
    Post,
    Delete,
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Method::Get => "GET",
            Method::Put => "PUT",
            Method::Post => "POST",
            Method::Delete => "DELETE",
        }
    }
}

#[derive(Clone, Default)]
pub struct Server {
    /// What messages call the server.
    pub name: &'static str,
    pub url: String,
    /// What to do if it does not answer.
    pub hint: &'static str,
    /// curl's long options, such as `header` and `cacert`.
    pub options: Vec<(&'static str, String)>,
}

pub struct Answer {
    pub status: i128,
    pub body: String,
}

impl Answer {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn json(&self) -> Json {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

pub fn encoded_path(path: &str) -> String {
    path.split('/').map(encoded).collect::<Vec<_>>().join("/")
}

pub fn url_problem(url: &str) -> Option<String> {
    let url = url.to_lowercase();
    if url.starts_with("http://") || url.starts_with("https://") {
        return None;
    }
    Some("should start with http:// or https://".to_owned())
}

/// One option as a line of curl's configuration file.
fn config_line(name: &str, value: &str) -> String {
    let value = value.replace(['\r', '\n'], "");
    if value.is_empty() {
        return format!("{name}\n");
    }
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"");
    format!("{name} = \"{escaped}\"\n")
}

impl Server {
    /// Returns the text of the manifest at a URL.
    pub fn download(context: &Context, site: &Site, url: &str) -> Result<String> {
        let options = vec![("location", String::new()), ("max-filesize", "32M".into())];
        let server = Server {
            name: "the manifest",
            url: url.to_owned(),
            hint: "the target downloads it",
            options,
        };
        let answer = server.send(context, site, Method::Get, "", None)?;
        if answer.is_success() {
            Ok(answer.body)
        } else {
            Err(server.refusal("download it", &answer))
        }
    }

    fn input(&self, method: Method, path: &str, body: Option<&Json>) -> HttpInput {
        let url = if path.is_empty() {
            self.url.clone()
        } else {
            format!("{}{path}", self.url.trim_end_matches('/'))
        };
        let mut options = config_line("request", method.name());
        options.push_str(&config_line("url", &url));
        options.push_str(&config_line("header", "Content-Type: application/json"));
        for (name, value) in &self.options {
            options.push_str(&config_line(name, value));
        }
        HttpInput {
            options,
            body: body.map(Json::to_string),
            download: path.is_empty(),
        }
    }

    /// Sends a request. A read that gets no answer is tried a few more times. A write is sent only
    /// once, because it may have arrived.
    pub fn send(
        &self,
        context: &Context,
        site: &Site,
        method: Method,
        path: &str,
        body: Option<&Json>,
    ) -> Result<Answer> {
        let input = self.input(method, path, body);
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let error = match site.run(context, &input, TIMEOUT) {
                Ok(answer) => {
                    return Ok(Answer {
                        status: answer.get("status").as_int().unwrap_or(0),
                        body: answer.get("body").as_str().unwrap_or_default().to_owned(),
                    });
                }
                Err(error) => error,
            };
            if !ErrorKind::Unreachable.matches(&error) {
                return Err(error);
            }
            if method == Method::Get
                && let Some(seconds) = pauses.next()
            {
                let pause = Duration::from_secs(seconds);
                context.session.executor.sleep(pause)?;
            } else {
                return Err(error.within(format!("cannot reach {self}")).hint(self.hint));
            }
        }
    }

    /// The error for an answer that refuses what keelbolt was `doing`.
    pub fn refusal(&self, doing: &str, answer: &Answer) -> Error {
        let parsed = answer.json();
        let why = parsed["message"].as_str().unwrap_or(answer.body.trim());
        let status = answer.status;
        let message = format!("{self} answered {status}, so keelbolt cannot {doing}: {why:.400}");
        Error::new("kube/refused", message)
    }
}

impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{} at {}",
            self.name,
            without_password(self.url.split('?').next().unwrap_or_default())
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_task_reads_its_input() {
        crate::testing::scripts::assert_reads_its_input::<HttpInput>();
    }
}
