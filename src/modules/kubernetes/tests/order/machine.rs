//! One scripted host: what it has, and how the probe would print that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use time::OffsetDateTime;

use crate::base::value::Value;

/// A host as the tasks have left it.
#[derive(Clone, Default, PartialEq)]
pub struct Machine {
    pub address: String,
    pub is_down: bool,
    /// Whether a firewall lets in nothing but SSH.
    pub drops_packets: bool,
    /// The text of each file that a task has written, by path.
    pub files: BTreeMap<String, String>,
    /// The marks of unfinished work, such as `joining`.
    pub marks: BTreeSet<&'static str>,
    pub kubelet: Option<String>,
    pub kubeadm: Option<String>,
    /// The version of each downloaded program, by its name.
    pub programs: BTreeMap<String, String>,
    pub has_joined: bool,
    /// The version in its API server's manifest.
    pub control_plane: Option<String>,
    /// Whether a restore has moved that manifest aside.
    pub is_parked: bool,
    pub has_etcd_data: bool,
    pub runs_etcd: bool,
    /// Whether a restore has unpacked a snapshot beside etcd's data.
    pub has_unpacked_snapshot: bool,
}

/// The text that the probe prints.
#[derive(Default)]
pub struct Output(pub String);

impl Output {
    pub fn say(&mut self, name: &str, text: impl fmt::Display) {
        self.0 += &format!("\n@@ {name}\n{text}");
    }
}

impl Machine {
    pub fn bare(address: &str) -> Machine {
        Machine {
            address: address.to_owned(),
            ..Machine::default()
        }
    }

    /// `name` is below `/etc/kubernetes`.
    pub fn write(&mut self, name: &str, text: impl fmt::Display) {
        self.files
            .insert(format!("/etc/kubernetes/{name}"), text.to_string());
    }

    pub fn read(&self, name: &str) -> Option<&String> {
        self.files.get(&format!("/etc/kubernetes/{name}"))
    }

    /// A system pod crashes on a host whose kubelet has the flag `--crash`.
    pub fn has_crashing_pod(&self) -> bool {
        let flags = self.files.get("/etc/default/kubelet");
        flags.is_some_and(|flags| flags.contains("--crash"))
    }

    /// Writes the files in a task's input. Returns whether any of them differed.
    pub fn ensure_files(&mut self, input: &Value) -> bool {
        let mut changed = false;
        for file in input.get("files").items() {
            let text = file.get("content").to_string();
            let old = self
                .files
                .insert(file.get("path").to_string(), text.clone());
            changed |= old != Some(text);
        }
        changed
    }

    /// Installs the programs in a task's input. Returns whether any of them differed.
    pub fn ensure_downloads(&mut self, input: &Value) -> bool {
        let before = self.programs.clone();
        for download in input.get("downloads").items() {
            let path = download.get("path").to_string();
            let name = path.rsplit('/').next().unwrap().to_owned();
            self.programs
                .insert(name, download.get("version").to_string());
        }
        before != self.programs
    }

    /// The sections that need neither etcd nor an API server.
    pub fn describe(&self, with_keys: bool) -> Output {
        let mut output = Output::default();
        output.say("time", OffsetDateTime::now_utc().unix_timestamp());
        output.say("uid", 0);
        output.say("systemd", "");
        output.say("nameservers", "192.0.2.53");
        output.say("addresses", format!("2: eth0 inet {}/24", self.address));
        for mark in &self.marks {
            output.say(mark, "");
        }
        if self.has_joined {
            output.say("kubelet.conf", "");
            output.say("serving-certificate", "");
        }
        if self.has_etcd_data {
            output.say("etcd-data", "");
        }
        for (section, version) in [("kubelet", &self.kubelet), ("kubeadm", &self.kubeadm)] {
            if let Some(version) = version {
                output.say(section, version);
            }
        }
        for (name, version) in &self.programs {
            output.say(name, version);
            output.say(&format!("downloaded {name}"), version);
        }
        if let Some(version) = &self.control_plane {
            let socket = format!(
                "kube-apiserver.advertise-address.endpoint: {}:6443",
                self.address
            );
            let file = self.read("files/encryption.yaml");
            let flag = file.map_or("", |_| "--encryption-provider-config=encryption.yaml");
            output.say(
                "apiserver",
                format!("{socket}\nimage: r/kube-apiserver:v{version}\n{flag}"),
            );
        }
        self.describe_files(&mut output, with_keys);
        output
    }

    fn describe_files(&self, output: &mut Output, with_keys: bool) {
        for (path, text) in &self.files {
            let Some(name) = path.strip_prefix("/etc/kubernetes/") else {
                continue;
            };
            let key = name
                .strip_prefix("pki/")
                .and_then(|name| name.strip_suffix(".key"));
            match (name, key) {
                (_, Some(pair)) if !with_keys => {
                    output.say(&format!("withheld {pair}"), "600\nunread")
                }
                ("config.yaml", _) => output.say("config", text),
                ("files/encryption.yaml", _) => output.say("encryption", text),
                ("api-proxy.cfg", _) => output.say("api-proxy", ""),
                ("pki/rotation/stage", _) => output.say("rotation", text),
                _ => output.say(name, text),
            }
        }
    }
}
