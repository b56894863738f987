//! The `nfs::` settings.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::base::error::Error;
use crate::base::value::Value;
use crate::modules::support::settings::per_host::HostSettings;
use crate::modules::support::settings::text::is_made_of;
use crate::modules::support::settings::{self, Origins};

#[derive(Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    pub paths: Vec<String>,
    /// Any value, so that a number can be refused with a reason: YAML reads 0770 as 504.
    pub mode: Option<Value>,
    pub clients: Option<Vec<String>>,
    pub export_options: Vec<String>,
    pub server: Option<String>,
    pub mount_points: IndexMap<String, String>,
    pub mount_options: Vec<String>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            paths: vec!["/dockerdata-nfs".into()],
            mode: None,
            clients: None,
            export_options: vec!["rw".into(), "sync".into()],
            server: None,
            mount_points: IndexMap::new(),
            mount_options: vec!["vers=4".into(), "hard".into()],
        }
    }
}

/// An exported folder, and where a host mounts it.
#[derive(PartialEq)]
pub struct Share {
    pub path: String,
    pub mount_point: String,
}

impl Settings {
    /// The shares by their mount points, so that a folder comes before those inside it.
    pub fn shares(&self) -> Vec<Share> {
        let mut shares = Vec::new();
        for path in &self.paths {
            let path = normalize(path);
            let mut points = self.mount_points.iter();
            let mount_point = match points.find(|(exported, _)| normalize(exported) == path) {
                Some((_, point)) => normalize(point),
                None => path.clone(),
            };
            shares.push(Share { path, mount_point });
        }
        shares.sort_by(|one, other| one.mount_point.cmp(&other.mount_point));
        shares.dedup();
        shares
    }

    fn check_mount_point(&self, path: &str, point: &str) -> Result<(), String> {
        let is_same = |listed: &String| normalize(listed) == normalize(path);
        if !self.paths.iter().any(is_same) {
            return Err(format!("'{path:.60}' is not in nfs::paths"));
        }
        check_path(point)
    }

    fn check_mount_points_differ(&self) -> Result<(), String> {
        for pair in self.shares().windows(2) {
            let point = &pair[0].mount_point;
            if *point == pair[1].mount_point {
                return Err(format!("two paths would be mounted on {point}"));
            }
        }
        Ok(())
    }
}

impl HostSettings for Settings {
    const MODULE: &str = "nfs";

    fn problems(&self, origins: &Origins) -> Vec<Error> {
        let mut problems = Vec::new();
        let mut report = |name: &str, outcome: Result<(), String>| {
            if let Err(why) = outcome {
                problems.push(origins.problem(name, why));
            }
        };
        for path in &self.paths {
            report("paths", check_path(path));
        }
        for (path, point) in &self.mount_points {
            report("mount_points", self.check_mount_point(path, point));
        }
        report("mount_points", self.check_mount_points_differ());
        if let Some(mode) = &self.mode {
            report("mode", check_mode(mode));
        }
        for option in &self.export_options {
            report("export_options", check_option(option));
        }
        for option in &self.mount_options {
            report("mount_options", check_option(option));
        }
        problems
    }
}

pub fn bad_setting(msg: impl Into<String>) -> Error {
    settings::bad_setting(Settings::MODULE, msg)
}

pub fn has_any_option(options: &[String], names: &[&str]) -> bool {
    options
        .iter()
        .any(|option| names.contains(&option.as_str()))
}

/// The path without a slash at its end, and without two slashes in a row.
fn normalize(path: &str) -> String {
    let parts = path.split('/').filter(|part| !part.is_empty());
    parts.map(|part| format!("/{part}")).collect()
}

fn check_path(path: &str) -> Result<(), String> {
    let has_dots = path.split('/').any(|part| part == "." || part == "..");
    if !path.starts_with('/') || !is_made_of(path, "._+@/-") || has_dots {
        return Err(format!(
            "'{path:.60}' is not an absolute path of letters, digits and . _ + @ -"
        ));
    }
    if normalize(path).is_empty() {
        return Err("it cannot be the root folder".into());
    }
    Ok(())
}

fn check_mode(mode: &Value) -> Result<(), String> {
    let digits = mode.as_str().unwrap_or_default();
    if !(3..=4).contains(&digits.len()) || !digits.chars().all(|digit| digit.is_digit(8)) {
        return Err("it takes octal digits in quotes, as in '0770'".into());
    }
    Ok(())
}

fn check_option(option: &str) -> Result<(), String> {
    if !is_made_of(option, "=_.:/@-") {
        return Err(format!("'{option:.60}' is not one option"));
    }
    Ok(())
}
