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
        let words = self.target_words()?.unwrap_or_else(|| vec!["all".into()]);
        let targets = self.choose(&session, words)?.all()?;
        let (listed, adhoc): (Vec<Target>, Vec<Target>) = targets
            .into_iter()
            .partition(|target| session.inventory.defines(&target.name));
        let all = [&listed[..], &adhoc].concat();
        let file = session.inventory.source.as_deref();
        let default = self.project.root.join("inventory.yaml");
        let document = map! {
            "adhoc" => map! { "count" => adhoc.len(), "targets" => to_data(&adhoc, detail) },
            "inventory" => map! {
                "count" => listed.len(),
                "targets" => to_data(&listed, detail),
                "file" => file.unwrap_or(&default),
                "default" => default.as_path(),
            },
            "targets" => to_data(&all, detail),
            "count" => all.len(),
        };
        self.print(document, |document| {
            let body = if detail {
                escape_controls(&secret::scrub(&yaml::write(document.get("targets"))))
            } else {
                table(
                    &["TARGET", "TRANSPORT", "HOST", "GROUPS"],
                    all.iter().map(row),
                )
            };
            let source = match file {
                Some(file) => format!("from {}", file.display()),
                None => format!("there is no {}", default.display()),
            };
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
        let document = map! { "count" => groups.len(), "groups" => groups.clone() };
        self.print(document, |_| escape_controls(&groups.join("\n")) + "\n");
        Ok(Ending::Success)
    }
}

/// Each target's name, or with `detail` all that is known of it.
fn to_data(targets: &[Target], detail: bool) -> Value {
    if detail {
        targets.iter().map(Target::detail).collect()
    } else {
        targets.iter().map(|target| &target.name).collect()
    }
}

fn row(target: &Target) -> Vec<String> {
    let profile = target.profile();
    let mut groups = profile.groups.clone();
    groups.retain(|group| group != "all");
    let host = target.option("host");
    vec![
        target.to_string(),
        profile.transport.clone(),
        host.as_str().unwrap_or_default().to_owned(),
        groups.join(", "),
    ]
}
