//! Translates the arguments that Ansible adds to `ssh`.

use crate::base::value::{Map, Value};

/// These only tune the connection, which keelbolt keeps open by itself.
const TUNING: [&str; 8] = [
    "compression",
    "controlmaster",
    "controlpath",
    "controlpersist",
    "loglevel",
    "serveralivecountmax",
    "serveraliveinterval",
    "tcpkeepalive",
];

/// The options of the ssh transport that do the same as these arguments, if there are such.
pub fn translate(arguments: &[String]) -> Option<Map> {
    let mut options = Map::new();
    let mut forgets_keys = false;
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word == "-C" || word == "-q" {
            continue;
        }
        let (flag, attached) = word.split_at_checked(2)?;
        let value = if attached.is_empty() {
            words.next()?
        } else {
            attached
        };
        let (keyword, value) = match flag {
            "-J" => ("proxyjump", value),
            "-o" => value.split_once(['=', ' '])?,
            _ => return None,
        };
        let (name, value): (&str, Value) = match keyword.to_lowercase().as_str() {
            "proxyjump" => ("proxyjump", value.into()),
            "proxycommand" => ("proxyjump", jump_host(value)?.into()),
            "stricthostkeychecking" if value == "no" => ("host-key-check", false.into()),
            "userknownhostsfile" if value == "/dev/null" => {
                forgets_keys = true;
                continue;
            }
            keyword if TUNING.contains(&keyword) => continue,
            _ => return None,
        };
        // As in ssh, the first value counts.
        options.entry(name.into()).or_insert(value);
    }
    (!forgets_keys || options.contains_key("host-key-check")).then_some(options)
}

/// The host of the usual `ssh -W %h:%p -q HOST`.
fn jump_host(command: &str) -> Option<&str> {
    let words = command.split_whitespace().filter(|word| *word != "-q");
    match Vec::from_iter(words)[..] {
        ["ssh", "-W", "%h:%p", host] | ["ssh", host, "-W", "%h:%p"] => Some(host),
        _ => None,
    }
}
