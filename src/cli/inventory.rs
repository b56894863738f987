//! `inventory show` and `group show`.

use super::Ending;
use super::app::App;
use crate::base::error::Result;
use crate::base::text::plural;
use crate::base::value::{Value, map, secret};
use crate::base::yaml;
use crate::engine::inventory::Target;
use crate::engine::report::text::{escape_controls, table};

impl App {
    pub fn show_inventory(&self, detail: bool) -> Result<Ending> {
        let session = self.session(None)?;
        let targets = self
            .choose(
                &session,
                self.target_words()?.unwrap_or_else(|| vec!["all".into()]),
            )?
            .all()?;
        let (listed, adhoc): (Vec<Target>, Vec<Target>) = targets
            .into_iter()
            .partition(|it| session.inventory.defines(&it.name));
        let shown = |targets: &[Target]| -> Value {
            targets
                .iter()
                .map(|target| {
                    if detail {
                        target.detail().into()
                    } else {
                        Value::from(&target.name)
                    }
                })
                .collect()
        };
        let all = [&listed[..], &adhoc].concat();
        let (file, default) = (
            session.inventory.source.as_deref(),
            self.project.root.join("inventory.yaml"),
        );
        let document = map! {
            "adhoc" => map! { "count" => adhoc.len(), "targets" => shown(&adhoc) },
            "inventory" => map! { "count" => listed.len(), "targets" => shown(&listed), "file" => file.unwrap_or(&default), "default" => default.as_path() },
            "targets" => shown(&all), "count" => all.len(),
        };
        let row = |target: &Target| {
            let profile = target.profile();
            let groups: Vec<&str> = profile
                .groups
                .iter()
                .map(String::as_str)
                .filter(|group| *group != "all")
                .collect();
            let host = target
                .option("host")
                .as_str()
                .unwrap_or_default()
                .to_owned();
            vec![
                target.to_string(),
                profile.transport.clone(),
                host,
                groups.join(", "),
            ]
        };
        self.print(document, |document| {
            let body = match detail {
                true => escape_controls(&secret::scrub(&yaml::write(document.get("targets")))),
                false => table(
                    &["TARGET", "TRANSPORT", "HOST", "GROUPS"],
                    all.iter().map(row),
                ),
            };
            let source = file.map_or_else(
                || format!("there is no {}", default.display()),
                |file| format!("from {}", file.display()),
            );
            format!(
                "{body}\n{}, {} of them ad hoc; {source}\n",
                plural(all.len(), "target"),
                adhoc.len()
            )
        });
        Ok(Ending::Success)
    }

    pub fn show_groups(&self) -> Result<Ending> {
        let groups = self.session(None)?.inventory.group_names();
        self.print(
            map! { "count" => groups.len(), "groups" => groups.clone() },
            |_| escape_controls(&groups.join("\n")) + "\n",
        );
        Ok(Ending::Success)
    }
}
