//! HTTP requests, sent by curl from the site's target: the operator needs no route to the service.

use std::time::Duration;

use super::Json;
use super::site::Site;
use crate::base::error::{Error, Result};
use crate::base::value::map;
use crate::engine::inventory::uri::{encoded, without_password};
use crate::engine::plan::Context;

const UNREACHABLE: &str = "kube/unreachable";

#[derive(Clone, Default)]
pub struct Server {
    /// For messages.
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
    let is_web = ["http://", "https://"]
        .iter()
        .any(|scheme| url.to_lowercase().starts_with(scheme));
    (!is_web).then(|| "should start with http:// or https://".to_owned())
}

impl Server {
    pub fn download(context: &Context, site: &Site, url: &str) -> Result<String> {
        let options = vec![("location", String::new()), ("max-filesize", "32M".into())];
        let server = Server {
            name: "the manifest",
            url: url.to_owned(),
            hint: "the target downloads it",
            options,
        };
        let answer = server.send(context, site, "GET", "", None)?;
        if answer.is_success() {
            Ok(answer.body)
        } else {
            Err(server.refusal("download it", &answer))
        }
    }

    /// A read is tried a few times. A write is not: it may have arrived.
    pub fn send(
        &self,
        context: &Context,
        site: &Site,
        method: &str,
        path: &str,
        body: Option<&Json>,
    ) -> Result<Answer> {
        let url = if path.is_empty() {
            self.url.clone()
        } else {
            format!("{}{path}", self.url.trim_end_matches('/'))
        };
        let own = [
            ("request", method.to_owned()),
            ("url", url),
            ("header", "Content-Type: application/json".into()),
        ];
        let line = |(name, value): &(&str, String)| match value.replace(['\r', '\n'], "").as_str() {
            "" => format!("{name}\n"),
            text => format!(
                "{name} = \"{}\"\n",
                text.replace('\\', "\\\\").replace('"', "\\\"")
            ),
        };
        let input = map! {
            "options" => own.iter().chain(&self.options).map(line).collect::<String>(),
            "body" => body.map(Json::to_string), "download" => path.is_empty(),
        };
        let mut pauses = [1, 2, 4].into_iter().filter(|_| method == "GET");
        loop {
            match (
                site.run(context, "kube::http", &input, Duration::from_secs(130)),
                pauses.next(),
            ) {
                (Ok(answer), _) => {
                    let body = answer.get("body").as_str().unwrap_or_default().to_owned();
                    return Ok(Answer {
                        status: answer.get("status").as_int().unwrap_or(0),
                        body,
                    });
                }
                (Err(error), _) if error.kind != UNREACHABLE => return Err(error),
                (Err(_), Some(seconds)) => context
                    .session
                    .executor
                    .sleep(Duration::from_secs(seconds))?,
                (Err(error), None) => {
                    return Err(error.within(format!("cannot reach {self}")).hint(self.hint));
                }
            }
        }
    }

    pub fn refusal(&self, doing: &str, answer: &Answer) -> Error {
        let why = answer.json()["message"]
            .as_str()
            .unwrap_or(answer.body.trim())
            .to_owned();
        Error::new(
            "kube/refused",
            format!(
                "{self} answered {}, so keelbolt cannot {doing}: {why:.400}",
                answer.status
            ),
        )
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
