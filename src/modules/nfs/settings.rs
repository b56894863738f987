//! The `nfs::` settings.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::base::value::Value;
use crate::modules::support::settings::reader;
use crate::modules::support::settings::text::is_made_of;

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
        let words = |text: &str| text.split(',').map(str::to_owned).collect();
        Settings {
            paths: words("/dockerdata-nfs"),
            mode: None,
            clients: None,
            export_options: words("rw,sync"),
            server: None,
            mount_points: IndexMap::new(),
            mount_options: words("vers=4,hard"),
        }
    }
}

/// Without a slash at its end, or two in a row.
fn tidy(path: &str) -> String {
    path.split('/')
        .filter(|part| !part.is_empty())
        .flat_map(|part| ["/", part])
        .collect()
}

fn path_flaw(path: &str) -> Option<String> {
    let is_plain = path.starts_with('/')
        && is_made_of(path, "._+@/-")
        && path.split('/').all(|it| it != "." && it != "..");
    match is_plain {
        false => Some(format!(
            "'{path:.60}' is not an absolute path of letters, digits and . _ + @ -"
        )),
        true => tidy(path)
            .is_empty()
            .then(|| "it cannot be the root folder".into()),
    }
}

impl Settings {
    /// Each exported path, and where this host mounts it. A folder comes before those inside it.
    pub fn shares(&self) -> Vec<(String, String)> {
        let share = |path: &String| {
            let point = self
                .mount_points
                .iter()
                .find(|(exported, _)| tidy(exported) == tidy(path));
            (tidy(path), tidy(point.map_or(path, |(_, point)| point)))
        };
        let mut shares: Vec<_> = self.paths.iter().map(share).collect();
        shares.sort_by(|one, other| one.1.cmp(&other.1));
        shares.dedup();
        shares
    }
}

impl reader::Settings for Settings {
    const MODULE: &str = "nfs";

    fn flaws(&self) -> Vec<(&'static str, String)> {
        let mut flaws: Vec<_> = self
            .paths
            .iter()
            .filter_map(|path| Some(("paths", path_flaw(path)?)))
            .collect();
        for (path, point) in &self.mount_points {
            let is_listed = self.paths.iter().any(|listed| tidy(listed) == tidy(path));
            let unlisted = (!is_listed).then(|| format!("'{path:.60}' is not in nfs::paths"));
            flaws.extend(
                unlisted
                    .or(path_flaw(point))
                    .map(|why| ("mount_points", why)),
            );
        }
        let shares = self.shares();
        let clash = shares.windows(2).find(|pair| pair[0].1 == pair[1].1);
        flaws.extend(clash.map(|pair| {
            (
                "mount_points",
                format!("two paths would be mounted on {}", pair[0].1),
            )
        }));
        let is_mode = |mode: &str| {
            (3..=4).contains(&mode.len()) && mode.bytes().all(|it| (b'0'..b'8').contains(&it))
        };
        let bad = self
            .mode
            .iter()
            .filter(|mode| !mode.as_str().is_some_and(is_mode));
        flaws.extend(bad.map(|_| {
            (
                "mode",
                "it takes octal digits in quotes, as in '0770'".into(),
            )
        }));
        for (name, options) in [
            ("export_options", &self.export_options),
            ("mount_options", &self.mount_options),
        ] {
            let bad = options
                .iter()
                .filter(|option| !is_made_of(option, "=_.:/@-"));
            flaws.extend(bad.map(|option| (name, format!("'{option:.60}' is not one option"))));
        }
        flaws
    }
}
