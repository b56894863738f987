//! Notices add-ons' objects that were deleted or edited since they were applied.
//!
//! In each object, the API server lists the fields that keelbolt's apply owns. Whoever changes or
//! removes a field takes it off that list. So a digest of the list shows an edit, with no manifest
//! at hand and whatever else controllers write.

use std::collections::BTreeMap;

use crate::base::error::Result;
use crate::base::pki::x509;
use crate::modules::kubernetes::jobs::helper::Request;
use crate::modules::kubernetes::jobs::step::Step;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::records::Records;

/// The key of the record that holds the digests.
const RECORD: &str = "fields";

/// The digest of each object that exists, by `kind namespace name`.
#[derive(Default)]
pub struct Digests(BTreeMap<String, String>);

/// The names under which the object of a [`manifest::reference`] may be listed. A manifest need not
/// name the namespace `default`.
fn listed_names(reference: &str) -> [String; 2] {
    let (_version, name) = reference.split_once(' ').unwrap_or_default();
    [name.to_owned(), name.replacen(" - ", " default ", 1)]
}

/// Add-ons fill in their own Secrets and custom resources, so of those only the absence counts.
fn is_written_by_its_addon(reference: &str) -> bool {
    let (version, name) = reference.split_once(' ').unwrap_or_default();
    let (group, _) = version.rsplit_once('/').unwrap_or_default();
    name.starts_with("Secret ") || manifest::is_custom_group(group)
}

fn digest_of(fields: &str) -> String {
    // The controller manager takes over the rules of a role that aggregates others.
    if fields.contains("f:aggregationRule") {
        return "any".to_owned();
    }
    x509::pin(fields.as_bytes())[..12].to_owned()
}

impl Digests {
    /// Reads one object a line: its kind, namespace and name, and then a text that `digest` reads.
    fn parse(text: &str, digest: impl Fn(&str) -> String) -> Digests {
        let mut digests = BTreeMap::new();
        for line in text.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            if let Some((name, rest)) = words.split_at_checked(3) {
                digests.insert(
                    name.join(" ").replace("<none>", "-"),
                    digest(&rest.join(" ")),
                );
            }
        }
        Digests(digests)
    }

    pub fn recorded(records: &Records) -> Digests {
        Digests::parse(records.text(RECORD), str::to_owned)
    }

    /// Asks the cluster for those of these objects that exist.
    pub fn ask(step: &Step, controller: &Host, references: &[&str]) -> Result<Digests> {
        if references.is_empty() {
            return Ok(Digests::default());
        }
        let manifest =
            manifest::stream(references.iter().copied().filter_map(manifest::dereference));
        Ok(Digests::parse(
            &step.ask(controller, Request::Fields { manifest })?,
            digest_of,
        ))
    }

    pub fn update(&mut self, newer: Digests) {
        self.0.extend(newer.0);
    }

    pub fn record(&self, step: &Step, controller: &Host) -> Result<()> {
        let text = self
            .0
            .iter()
            .map(|(name, digest)| format!("{name} {digest}\n"))
            .collect();
        step.ask(
            controller,
            Request::Record {
                key: RECORD.into(),
                text,
            },
        )?;
        Ok(())
    }

    fn get(&self, reference: &str) -> Option<&String> {
        listed_names(reference)
            .iter()
            .find_map(|name| self.0.get(name))
    }

    pub fn has(&self, reference: &str) -> bool {
        self.get(reference).is_some()
    }

    /// What has happened to this object since it was `recorded`, as a line for a diff.
    pub fn drift_since(&self, recorded: &Digests, reference: &str) -> Option<String> {
        let event = match (self.get(reference), recorded.get(reference)) {
            (None, _) => "deleted",
            (Some(now), Some(then)) if now != then && !is_written_by_its_addon(reference) => {
                "edited"
            }
            _ => return None,
        };
        let [name, _] = listed_names(reference);
        Some(format!(
            "{event} since it was applied: {}\n",
            name.replacen(" - ", " ", 1)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(fields: &str) -> Digests {
        let names = [
            "ConfigMap default a",
            "ClusterRole   <none>  b",
            "Secret ns c",
            "Installation <none> d",
        ];
        let lines = names.map(|name| format!("{name}   map[f:data:map[{fields}]]\n"));
        Digests::parse(&lines.concat(), digest_of)
    }

    #[test]
    fn only_an_absence_or_a_loss_of_our_own_fields_counts() {
        let then = listing("f:x:map[] f:y:map[]");
        let now = listing("f:x:map[]");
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
        for (reference, drift) in rows {
            assert_eq!(
                now.drift_since(&then, reference).as_deref(),
                drift,
                "{reference}"
            );
        }
        assert_eq!(then.drift_since(&then, rows[0].0), None);
        // With no recorded digest, nothing is known to differ.
        assert_eq!(now.drift_since(&Digests::default(), rows[0].0), None);
    }
}
