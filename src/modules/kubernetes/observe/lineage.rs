//! What a cluster must remember of its past even while etcd is down. Each controller has it in a
//! file, and so does each backup.

use indexmap::IndexSet;

/// Its name below `/etc/kubernetes`, and in a backup.
pub const LINEAGE_FILE: &str = "lineage";
const HEADING: &str = "# Written by keelbolt. Do not edit or delete it.\n";
const SAFE_DEFAULTS: &str = "defaults: safe";

/// Lines of `name: value`, which are only ever added.
#[derive(Clone, Default)]
pub struct Lineage(IndexSet<String>);

impl Lineage {
    pub fn of_new_cluster() -> Lineage {
        Lineage::parse(SAFE_DEFAULTS)
    }

    pub fn parse(text: &str) -> Lineage {
        let lines = text.lines().map(str::trim);
        let facts = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        Lineage(facts.map(str::to_owned).collect())
    }

    /// Nothing if there is nothing to remember.
    pub fn text(&self) -> Option<String> {
        let lines: String = self.0.iter().map(|line| format!("{line}\n")).collect();
        (!lines.is_empty()).then(|| format!("{HEADING}{lines}"))
    }

    pub fn extend(&mut self, other: &Lineage) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Whether the cluster was founded with its safeguards on by default.
    pub fn has_safe_defaults(&self) -> bool {
        self.0.contains(SAFE_DEFAULTS)
    }

    pub fn add_former_key(&mut self, pin: &str) {
        self.0.insert(format!("former key: {pin}"));
    }

    /// Whether the cluster once had the public key with this pin.
    pub fn had_key(&self, pin: &str) -> bool {
        self.0.contains(&format!("former key: {pin}"))
    }

    pub fn add_rotation(&mut self, id: &str) {
        self.0.insert(format!("rotation: {id}"));
    }

    pub fn has_rotation(&self, id: &str) -> bool {
        self.0.contains(&format!("rotation: {id}"))
    }
}
