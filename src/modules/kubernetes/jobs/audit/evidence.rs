//! What `tasks/kubernetes/inspect.sh` found on one host.

use std::collections::HashMap;

use crate::base::value::{Map, Value, deep_merge};
use crate::base::yaml;
use crate::modules::kubernetes::observe::sections::Sections;

pub struct Evidence {
    pub host: String,
    pub is_controller: bool,
    /// The flags of each program that runs, by the program's name.
    pub programs: HashMap<String, Flags>,
    /// By the name of their group.
    pub files: HashMap<String, Vec<FileState>>,
    /// Nothing if the kubelet runs with no configuration file.
    pub kubelet_config: Option<Value>,
    /// The EncryptionConfiguration, without its keys.
    pub encryption: Option<Value>,
    /// Nothing if the API server did not answer, and null if the cluster has no kube-proxy.
    pub kube_proxy: Option<Value>,
}

pub struct FileState {
    pub mode: u32,
    pub owner: String,
    pub path: String,
}

/// Each flag's name and value, in order.
pub struct Flags(Vec<(String, String)>);

impl Flags {
    fn parse(command_line: &str) -> Flags {
        let mut flags = Vec::new();
        let mut words = command_line.lines().peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--") else {
                continue;
            };
            let (name, value) = match flag.split_once('=') {
                Some(both) => both,
                None => (
                    flag,
                    words
                        .next_if(|next| !next.starts_with("--"))
                        .unwrap_or("true"),
                ),
            };
            flags.push((name.replace('_', "-"), value.to_owned()));
        }
        Flags(flags)
    }

    /// A flag that takes a list adds to it each time that it is given. Any other has its last value.
    pub fn get(&self, name: &str, is_list: bool) -> Option<String> {
        let given = self.0.iter().filter(|(given, _)| given == name);
        let values: Vec<&str> = given.map(|(_, value)| value.as_str()).collect();
        let last = values.last()?;
        Some(if is_list {
            values.join(",")
        } else {
            last.to_string()
        })
    }
}

fn parse_file(line: &str) -> Option<FileState> {
    let (mode, rest) = line.split_once(' ')?;
    let (owner, path) = rest.split_once(' ')?;
    Some(FileState {
        mode: u32::from_str_radix(mode, 8).ok()?,
        owner: owner.to_owned(),
        path: path.to_owned(),
    })
}

fn document(text: &str) -> Value {
    yaml::parse(text, "configuration".as_ref()).unwrap_or_default()
}

/// etcd takes each flag as a variable too.
fn variables_as_flags(variables: &str) -> impl Iterator<Item = (String, String)> {
    variables.lines().filter_map(|line| {
        let (name, value) = line.strip_prefix("ETCD_")?.split_once('=')?;
        Some((name.to_lowercase().replace('_', "-"), value.to_owned()))
    })
}

impl Evidence {
    pub fn parse(host: String, is_controller: bool, output: &str) -> Evidence {
        let sections = Sections::split(output);
        let mut programs = HashMap::new();
        for (name, command_line) in sections.each("program ") {
            programs.insert(name.to_owned(), Flags::parse(command_line));
        }
        if let Some(Flags(flags)) = programs.get_mut("etcd") {
            flags.extend(variables_as_flags(
                sections.text("etcd-variables").unwrap_or_default(),
            ));
        }
        let mut files = HashMap::new();
        for (group, lines) in sections.each("files ") {
            files.insert(
                group.to_owned(),
                lines.lines().filter_map(parse_file).collect(),
            );
        }
        let mut kubelet_config: Option<Map> = None;
        for (_, text) in sections.each("kubelet-config ") {
            deep_merge(
                kubelet_config.get_or_insert_default(),
                &document(text).to_map(),
            );
        }
        let kube_proxy = sections
            .text("kube-proxy")
            .map(document)
            .unwrap_or_default();
        Evidence {
            host,
            is_controller,
            programs,
            files,
            kubelet_config: kubelet_config.map(Value::from),
            encryption: sections.text("encryption").map(document),
            kube_proxy: sections.has("kube-proxy").then_some(kube_proxy),
        }
    }
}
