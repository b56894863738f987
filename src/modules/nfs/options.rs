//! The options that exports and mounts get where the data does not decide.

use crate::base::value::{Map, map};

fn names_any(options: &[String], names: &[&str]) -> bool {
    options
        .iter()
        .any(|option| names.contains(&option.as_str()))
}

/// Only the server knows whether a path is a whole filesystem, so the task chooses the subtree check.
pub fn for_export(given: &[String]) -> Map {
    let mut options = given.to_vec();
    let squashes_by_default = !names_any(given, &["root_squash", "no_root_squash", "all_squash"]);
    if squashes_by_default {
        options.push("root_squash".into());
    }
    map! {
        "options" => options.join(","), "squashes_by_default" => squashes_by_default,
        "choose_subtree_check" => !names_any(given, &["subtree_check", "no_subtree_check"]),
    }
}

pub fn for_mount(given: &[String]) -> String {
    let mut options = given.to_vec();
    // Otherwise whoever can write to the share can become root on each client.
    for (allow, forbid) in [("suid", "nosuid"), ("dev", "nodev")] {
        if !names_any(given, &[allow, forbid]) {
            options.push(forbid.into());
        }
    }
    // A server that is down must not keep the host from booting, but pods wait until the mount has been tried.
    // The last option marks the line as ours.
    options.push("_netdev,nofail,x-systemd.before=kubelet.service,x-keelbolt".into());
    options.join(",")
}
