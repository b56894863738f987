//! The input of `tasks/kubernetes/api.sh`.

use serde::Serialize;

use crate::base::value::Value;
use crate::modules::support::input::TaskInput;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Input {
    #[serde(flatten)]
    pub job: Job,
    /// The server's URL. Without one, the script asks the controller's own server as its admin.
    pub kube_api: Option<String>,
    pub token: Option<String>,
    pub ca_file: Option<String>,
}

impl TaskInput for Input {
    const TASK: &str = "kubernetes::api";
}

impl Input {
    /// Takes the server and the credentials from the task's parameters.
    pub fn new(job: Job, parameters: &Value) -> Input {
        let text = |name: &str| parameters.get(name).present().map(Value::to_string);
        Input {
            job,
            kube_api: text("kube_api"),
            token: text("token"),
            ca_file: text("ca_file"),
        }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "job", rename_all = "lowercase")]
pub enum Job {
    /// Asks the server which kinds it serves, and reads the file that holds the body, if any.
    Discover { file: Option<String> },
    /// Sends one request.
    Request(Request),
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Request {
    pub method: &'static str,
    pub path: String,
    /// What follows the `?` of the URL, already encoded.
    pub query: String,
    /// The media type of the body, if the request has a body.
    pub media: Option<String>,
    pub content: Option<String>,
    /// Whether the script reads the object first, so that the driver can tell if it changed.
    pub look_first: bool,
}

impl Request {
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::value::map;

    #[test]
    fn the_script_reads_its_input() {
        crate::testing::scripts::assert_reads_its_input::<Input>();
    }

    #[test]
    fn the_fields_of_a_job_stand_beside_its_name() {
        let request = Request {
            method: "GET",
            path: "/version".into(),
            query: String::new(),
            media: None,
            content: None,
            look_first: false,
        };
        let input = Input::new(Job::Request(request), &map! { "token" => "abc" }.into());
        let expected = map! {
            "job" => "request",
            "method" => "GET",
            "path" => "/version",
            "query" => "",
            "media" => (),
            "content" => (),
            "look_first" => false,
            "kube_api" => (),
            "token" => "abc",
            "ca_file" => (),
        };
        assert_eq!(input.to_map(), expected);
    }
}
