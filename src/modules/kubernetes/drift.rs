//! Notices add-ons' objects that were deleted or edited since they were applied.
//!
//! The API server lists, in each object, the fields that our apply owns. Whoever changes or removes one takes it off
//! that list. So a digest of the list shows an edit, with no manifest at hand and whatever else controllers write.

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::host::Host;
use super::manifest;
use super::steps::errand;
use crate::base::error::Result;
use crate::base::pki::x509;
use crate::base::value::map;
use crate::engine::plan::Context;

/// The record that holds the digests.
pub const KEY: &str = "fields";

/// The digest of each object that exists, by `kind namespace name`.
#[derive(Default, PartialEq)]
pub struct Objects(BTreeMap<String, String>);

/// The names under which the object of a [`manifest::reference`] may be listed.
fn names(reference: &str) -> [String; 2] {
    let name = reference.split_once(' ').unwrap_or_default().1;
    [name.to_owned(), name.replacen(" - ", " default ", 1)]
}

/// Add-ons themselves fill in their Secrets and custom resources, so of those only the absence counts.
fn is_written_by_its_addon(reference: &str) -> bool {
    let (version, rest) = reference.split_once(' ').unwrap_or_default();
    let group = version.rsplit_once('/').unwrap_or_default().0;
    rest.starts_with("Secret ") || (group.contains('.') && !group.ends_with(".k8s.io"))
}

impl Objects {
    /// One line an object: its kind, namespace and name, and then what `digest` makes the digest of.
    fn parse(text: &str, digest: impl Fn(&str) -> String) -> Objects {
        let object = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            let (name, rest) = words.split_at_checked(3)?;
            Some((
                name.join(" ").replace("<none>", "-"),
                digest(&rest.join(" ")),
            ))
        };
        Objects(text.lines().filter_map(object).collect())
    }

    fn listed(text: &str) -> Objects {
        // The controller manager takes over the rules of a role that aggregates others.
        let digest = |fields: &str| match fields.contains("f:aggregationRule") {
            true => "any".to_owned(),
            false => x509::pin(fields.as_bytes())[..12].to_owned(),
        };
        Objects::parse(text, digest)
    }

    pub fn recorded(record: &str) -> Objects {
        Objects::parse(record, str::to_owned)
    }

    pub fn ask(
        context: &Context,
        cluster: &Cluster,
        host: &Host,
        references: &[&str],
    ) -> Result<Objects> {
        if references.is_empty() {
            return Ok(Objects::default());
        }
        let manifest =
            manifest::stream(references.iter().copied().filter_map(manifest::dereference));
        errand(
            context,
            cluster,
            host,
            map! { "job" => "fields", "manifest" => manifest },
        )
        .map(|it| Objects::listed(&it))
    }

    /// Stores these digests, in place of any that `older` has for the same objects.
    pub fn record(
        self,
        context: &Context,
        cluster: &Cluster,
        host: &Host,
        mut older: Objects,
    ) -> Result<()> {
        older.0.extend(self.0);
        let text: String = older
            .0
            .iter()
            .map(|(name, digest)| format!("{name} {digest}\n"))
            .collect();
        errand(
            context,
            cluster,
            host,
            map! { "job" => "record", "key" => KEY, "text" => text },
        )
        .map(drop)
    }

    fn get(&self, reference: &str) -> Option<&String> {
        names(reference).iter().find_map(|name| self.0.get(name))
    }

    pub fn has(&self, reference: &str) -> bool {
        self.get(reference).is_some()
    }

    /// What has happened to this object since it was `recorded`, as a line for the preview.
    pub fn fate(&self, recorded: &Objects, reference: &str) -> Option<String> {
        let fate = match (self.get(reference), recorded.get(reference)) {
            (None, _) => "deleted",
            (Some(now), Some(then)) if now != then && !is_written_by_its_addon(reference) => {
                "edited"
            }
            _ => return None,
        };
        let [name, _] = names(reference);
        Some(format!(
            "{fate} since it was applied: {}\n",
            name.replacen(" - ", " ", 1)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_absence_or_a_loss_of_our_own_fields_counts() {
        let listing = |fields: &str| {
            let names = [
                "ConfigMap default a",
                "ClusterRole   <none>  b",
                "Secret ns c",
                "Installation <none> d",
            ];
            Objects::listed(
                &names
                    .map(|name| format!("{name}   map[f:data:map[{fields}]]\n"))
                    .concat(),
            )
        };
        let (then, now) = (listing("f:x:map[] f:y:map[]"), listing("f:x:map[]"));
        let rows = [
            (
                "v1 ConfigMap - a",
                Some("edited since it was applied: ConfigMap a\n"),
            ),
            (
                "rbac.authorization.k8s.io/v1 ClusterRole - b",
                Some("edited since it was applied: ClusterRole b\n"),
            ),
            ("v1 Secret ns c", None),
            ("operator.tigera.io/v1 Installation - d", None),
            (
                "v1 Secret other c",
                Some("deleted since it was applied: Secret other c\n"),
            ),
        ];
        for (reference, fate) in rows {
            assert_eq!(now.fate(&then, reference).as_deref(), fate, "{reference}");
        }
        assert_eq!(then.fate(&then, rows[0].0), None);
        assert_eq!(
            now.fate(&Objects::default(), rows[0].0),
            None,
            "with no digest, nothing is known to differ"
        );
    }
}
