//! A server that answers as version 3 of the Forge's API does. It is also an HTTP proxy to itself,
//! and serves a git repository as plain files.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

/// A server may give fewer than were asked for, so every list has pages.
const PAGE_SIZE: usize = 2;

#[derive(Default)]
struct State {
    /// Each release, as the API describes it, and its archive.
    releases: Vec<(Value, Vec<u8>)>,
    /// The head of each request.
    requests: Vec<String>,
    /// The repository at `/git`, and the `Authorization` that it wants.
    git: Option<(PathBuf, &'static str)>,
}

pub struct Forge {
    pub address: String,
    state: Arc<Mutex<State>>,
}

/// Each entry is a name, which is not checked, and a text. A text that starts with `->` makes a link.
pub fn archive(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, text) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_mode(0o644);
        let mut content = text.as_bytes();
        if let Some(target) = text.strip_prefix("->") {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
            content = &[];
        }
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

impl Forge {
    pub fn start() -> Forge {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forge = Forge {
            address: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = forge.state.clone();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| serve(stream, &state))
        });
        forge
    }

    /// `needs` has each dependency's name and range.
    pub fn publish(&self, slug: &str, version: &str, needs: &[(&str, &str)]) {
        let dependencies = Vec::from_iter(
            needs
                .iter()
                .map(|(name, range)| json!({"name": name, "version_requirement": range})),
        );
        let metadata = json!({"name": slug, "version": version, "dependencies": dependencies});
        let (owner, name) = slug.split_once('-').unwrap();
        let release = json!({
            "slug": format!("{slug}-{version}"),
            "module": {"slug": slug, "name": name, "owner": {"slug": owner}},
            "version": version,
            "metadata": metadata,
            "file_uri": format!("/v3/files/{slug}-{version}.tar.gz"),
        });
        self.state
            .lock()
            .unwrap()
            .releases
            .push((release, Vec::new()));
        self.replace_archive(archive(&[(
            &format!("{slug}-{version}/metadata.json"),
            &metadata.to_string(),
        )]));
    }

    /// Gives the latest release another archive, with its checksums.
    pub fn replace_archive(&self, bytes: Vec<u8>) {
        self.change(
            "file_sha256",
            hex::encode(aws_lc_rs::digest::digest(
                &aws_lc_rs::digest::SHA256,
                &bytes,
            ))
            .into(),
        );
        self.change("file_md5", format!("{:x}", md5::compute(&bytes)).into());
        self.state.lock().unwrap().releases.last_mut().unwrap().1 = bytes;
    }

    /// Changes what is said of the latest release.
    pub fn change(&self, key: &str, value: Value) {
        self.state.lock().unwrap().releases.last_mut().unwrap().0[key] = value;
    }

    pub fn serve_git(&self, repository: PathBuf, authorization: &'static str) {
        self.state.lock().unwrap().git = Some((repository, authorization));
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(stream.try_clone().unwrap())
        .lines()
        .map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    state.lock().unwrap().requests.push(head.clone());
    if head.starts_with("CONNECT") {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        return serve(stream, state);
    }
    let (status, body) = state.lock().unwrap().reply(&head);
    let head = format!(
        "HTTP/1.1 {status}\r\nWWW-Authenticate: Basic\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream
        .write_all(&[head.as_bytes(), &body].concat())
        .unwrap();
}

impl State {
    fn reply(&self, head: &str) -> (&'static str, Vec<u8>) {
        let target = head.split(' ').nth(1).unwrap_or_default();
        let body = match self.git.as_ref().zip(target.split_once("/git/")) {
            Some(((_, login), _)) if !head.contains(login) => {
                return ("401 Unauthorized", Vec::new());
            }
            Some(((repository, _), (_, name))) => {
                std::fs::read(repository.join(name.split('?').next().unwrap())).ok()
            }
            None => self.answer(target),
        };
        match body {
            Some(body) => ("200 OK", body),
            None => ("404 Not Found", br#"{"message":"404 Not Found","errors":["The requested resource could not be found"]}"#.to_vec()),
        }
    }

    fn answer(&self, target: &str) -> Option<Vec<u8>> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let parameter = |name: &str| {
            query
                .split('&')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let all = || self.releases.iter().map(|(release, _)| release);
        let of_module =
            |slug: &str| Vec::from_iter(all().filter(|it| it["module"]["slug"] == slug));
        let document = match Vec::from_iter(path.split('/'))[..] {
            ["", "v3", "releases"] => {
                let slug = parameter("module")?;
                let releases = of_module(slug);
                let offset: usize = parameter("offset").map_or(0, |it| it.parse().unwrap());
                let end = releases.len().min(offset + PAGE_SIZE);
                let next = (end < releases.len())
                    .then(|| format!("/v3/releases?module={slug}&limit={PAGE_SIZE}&offset={end}"));
                json!({"pagination": {"limit": PAGE_SIZE, "offset": offset, "next": next, "total": releases.len()}, "results": releases[offset..end]})
            }
            ["", "v3", "releases", slug] => all().find(|it| it["slug"] == slug)?.clone(),
            ["", "v3", "modules", slug] => {
                json!({"slug": slug, "deprecated_at": null, "current_release": of_module(slug).last()?})
            }
            _ => {
                return Some(
                    self.releases
                        .iter()
                        .find(|(it, _)| it["file_uri"] == path)?
                        .1
                        .clone(),
                );
            }
        };
        Some(document.to_string().into_bytes())
    }
}
