//! A stand-in for OpenStack on loopback. Its answers have the shapes that Zed's have; a test replaces some by faults.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    /// The method and the path, such as `GET /network/v2.0/ports`.
    pub line: String,
    pub query: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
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
    url: String,
    seen: Vec<Request>,
    collections: HashMap<String, Vec<Value>>,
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
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let collections = serde_json::from_value(json!({
            "images": [{"id": "i", "name": "blank", "status": "active"}],
            "flavors": [{"id": "f", "name": "small", "vcpus": 1, "ram": 512, "disk": 1}],
            "networks": [{"id": "out", "name": "public", "router:external": true}, {"id": "in", "name": "front"}],
            "subnets": [{"id": "s", "name": "front-a", "network_id": "in", "ip_version": 4, "cidr": "10.1.0.0/24"}],
        }));
        let state = State { url: url.clone(), seen: Vec::new(), collections: collections.unwrap(), faults };
        let mock = Mock { url, state: Arc::new(Mutex::new(state)) };
        let state = mock.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let session = tls.clone().map(|config| rustls::ServerConnection::new(config).unwrap());
                match session {
                    Some(session) => exchange(rustls::StreamOwned::new(session, stream), &state),
                    None => exchange(stream, &state),
                };
            }
        });
        mock
    }

    pub fn requests(&self, line: &str) -> Vec<Request> {
        self.state.lock().unwrap().seen.iter().filter(|request| request.line.starts_with(line)).cloned().collect()
    }

    pub fn all(&self, collection: &str) -> Vec<Value> {
        self.state.lock().unwrap().collections.get(collection).cloned().unwrap_or_default()
    }
}

fn exchange(stream: impl Read + Write, state: &Mutex<State>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    let target = head.first()?.trim_end_matches(" HTTP/1.1");
    let (line, query) = target.split_once('?').unwrap_or((target, ""));
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let request = Request { line: line.into(), query: query.into(), headers, body };

    let mut state = state.lock().unwrap();
    let fault = (state.faults)(&request, state.seen.iter().filter(|earlier| earlier.line == request.line).count());
    state.seen.push(request.clone());
    let (status, more, body) = match fault {
        Some(Fault::Answer(status, more, body)) => (status, more, body),
        Some(Fault::HangUp) => return state.work(&request).map(drop),
        None => {
            let logins = state.seen.iter().filter(|earlier| earlier.line.ends_with("/auth/tokens")).count();
            state
                .work(&request)
                .map_or((404, String::new(), json!({})), |it| (200, format!("X-Subject-Token: token-{logins}\r\n"), it))
        }
    };
    let body = body.to_string();
    let head = format!("HTTP/1.1 {status} -\r\n{more}Connection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.get_mut().write_all([head, body].concat().as_bytes()).and(stream.get_mut().flush()).ok()
}

impl State {
    fn work(&mut self, request: &Request) -> Option<Value> {
        let words: Vec<&str> = request.line.split([' ', '/']).filter(|word| !word.is_empty()).collect();
        let plural = words.get(3).unwrap_or(&"").replace('-', "_");
        let (key, id) = (plural.trim_end_matches('s'), format!("id-{}", self.seen.len()));
        match words[..] {
            ["POST", "v3", "auth", "tokens"] => {
                let service = |kind: &str| {
                    let at = |interface: &str, path: &str| json!({"interface": interface, "region_id": "one", "url": format!("{}/{kind}{path}", self.url)});
                    json!({"type": kind, "endpoints": [at("internal", "-inside/"), at("public", "")]})
                };
                let catalog = ["compute", "network", "image"].map(service);
                Some(json!({"token": {"project": {"id": "p"}, "catalog": catalog}}))
            }
            ["GET", _, _, "limits"] | ["GET", _, _, "quotas", ..] => Some(json!({})),
            ["GET", _, _, _] | ["GET", _, _, _, "detail"] => {
                Some(json!({&plural: self.collections.get(&plural).unwrap_or(&Vec::new())}))
            }
            ["POST", _, _, _] => {
                let mut made = request.body[key].clone();
                (made["id"], made["status"]) = (id.clone().into(), "ACTIVE".into());
                match key {
                    "port" => made["fixed_ips"][0]["ip_address"] = format!("10.1.0.{}", self.seen.len()).into(),
                    "floatingip" => made["floating_ip_address"] = "203.0.113.9".into(),
                    "security_group" => made["security_group_rules"] = json!([]),
                    "server" => self.find("ports", &made["networks"][0]["port"])?["device_id"] = id.into(),
                    "security_group_rule" => {
                        let group = self.find("security_groups", &made["security_group_id"])?;
                        group["security_group_rules"].as_array_mut()?.push(made.clone());
                    }
                    _ => {}
                }
                self.collections.entry(plural.clone()).or_default().push(made.clone());
                Some(json!({key: made}))
            }
            ["PUT", _, _, _, id, "tags"] => {
                self.find(&plural, &id.into())?["tags"] = request.body["tags"].clone();
                Some(request.body.clone())
            }
            _ => None,
        }
    }

    fn find(&mut self, collection: &str, id: &Value) -> Option<&mut Value> {
        self.collections.get_mut(collection)?.iter_mut().find(|resource| resource["id"] == *id)
    }
}
