//! A stand-in for OpenStack on loopback. Its answers have the shapes that Zed's have; a test replaces some by faults.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::cloud::Cloud;

#[derive(Clone)]
pub struct Request {
    /// The method and the path, such as `GET /network/v2.0/ports`.
    pub line: String,
    pub query: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Request {
    /// The value of one of the query's parameters.
    pub fn filter(&self, name: &str) -> Option<String> {
        let mut pairs = self.query.split('&').filter_map(|it| it.split_once('='));
        let (_, value) = pairs.find(|(key, _)| *key == name)?;
        let decoded = percent_encoding::percent_decode_str(value).decode_utf8();
        Some(decoded.unwrap().into_owned())
    }
}

pub enum Fault {
    /// A status, further header lines, and a body, in place of the work.
    Answer(u16, String, Value),
    /// The work is done, and the connection closed with no answer.
    HangUp,
}

/// It is told how many such requests came before.
type Faults = Box<dyn Fn(&Request, usize) -> Option<Fault> + Send>;

struct State {
    cloud: Cloud,
    seen: Vec<Request>,
    faults: Faults,
}

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start() -> Mock {
        Mock::serve(None, Box::new(|_, _| None))
    }

    pub fn failing(faults: impl Fn(&Request, usize) -> Option<Fault> + Send + 'static) -> Mock {
        Mock::serve(None, Box::new(faults))
    }

    pub fn with_tls(config: rustls::ServerConfig) -> Mock {
        Mock::serve(Some(Arc::new(config)), Box::new(|_, _| None))
    }

    fn serve(tls: Option<Arc<rustls::ServerConfig>>, faults: Faults) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr().unwrap()
        );
        let state = State {
            cloud: Cloud::new(&url),
            seen: Vec::new(),
            faults,
        };
        let mock = Mock {
            url,
            state: Arc::new(Mutex::new(state)),
        };
        let state = mock.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let session = tls
                    .clone()
                    .map(|config| rustls::ServerConnection::new(config).unwrap());
                match session {
                    Some(session) => exchange(rustls::StreamOwned::new(session, stream), &state),
                    None => exchange(stream, &state),
                };
            }
        });
        mock
    }

    pub fn requests(&self, line: &str) -> Vec<Request> {
        self.state
            .lock()
            .unwrap()
            .seen
            .iter()
            .filter(|request| request.line.starts_with(line))
            .cloned()
            .collect()
    }

    /// Changes the cloud, as somebody else would.
    pub fn change<T>(&self, change: impl FnOnce(&mut Cloud) -> T) -> T {
        change(&mut self.state.lock().unwrap().cloud)
    }

    pub fn all(&self, collection: &str) -> Vec<Value> {
        self.state.lock().unwrap().cloud.all(collection).to_vec()
    }
}

fn exchange(stream: impl Read + Write, state: &Mutex<State>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> = stream
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = headers
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |length| length.parse().unwrap())
    ];
    stream.read_exact(&mut body).ok()?;
    let target = head.first()?.trim_end_matches(" HTTP/1.1");
    let (line, query) = target.split_once('?').unwrap_or((target, ""));
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let request = Request {
        line: line.into(),
        query: query.into(),
        headers,
        body,
    };

    let mut state = state.lock().unwrap();
    let fault = (state.faults)(
        &request,
        state
            .seen
            .iter()
            .filter(|earlier| earlier.line == request.line)
            .count(),
    );
    state.seen.push(request.clone());
    let (status, mut more, body) = match fault {
        Some(Fault::Answer(status, more, body)) => (status, more, body),
        Some(Fault::HangUp) => return state.cloud.work(&request).ok().map(drop),
        None => {
            let logins = state
                .seen
                .iter()
                .filter(|earlier| earlier.line.ends_with("/auth/tokens"))
                .count();
            match state.cloud.work(&request) {
                Ok(Value::Null) => (204, String::new(), Value::Null),
                Ok(body) => (200, format!("X-Subject-Token: token-{logins}\r\n"), body),
                Err((status, kind)) => (
                    status,
                    String::new(),
                    json!({"NeutronError": {"type": kind, "message": kind}}),
                ),
            }
        }
    };
    // Nova's legacy endpoint /v2 knows no microversions.
    if request.line.contains("/v2.1/") {
        more += "OpenStack-API-Version: compute 2.52\r\n";
    }
    let body = if status == 204 {
        String::new()
    } else {
        body.to_string()
    };
    let head = format!(
        "HTTP/1.1 {status} -\r\n{more}Connection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    stream
        .get_mut()
        .write_all([head, body].concat().as_bytes())
        .and(stream.get_mut().flush())
        .ok()
}
