//! Decides which deploy an object belongs to.
//!
//! Labels name an object's project. One project can be deployed to several namespaces of a cluster,
//! so an annotation lists the namespaces of the deploys that declare the object. Those deploys are
//! its holders. An object that is in no namespace, or that names its own, can have several holders,
//! and is deleted only when the last one lets go.

use std::collections::BTreeSet;

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::workloads::changes::Change;
use crate::modules::workloads::json::{Json, merge_patch, string};
use crate::modules::workloads::kubectl::{Call, Cluster};
use crate::modules::workloads::object::{Id, Owner, diff};
use crate::modules::workloads::site::{ChangeLog, STARTER_NAME, Site};

/// The annotation that lists an object's holders.
const HOLDERS: &str = "keelbolt/deployed-to";

/// The fingerprint of the project's public key. It tells apart projects that all have the starter's
/// name.
const PROJECT_KEY: &str = "keelbolt/project-key";

/// One module of one project, deployed to one namespace.
pub struct Holder {
    owner: Owner,
    project_key: Option<String>,
    namespace: String,
}

/// The objects that carry a project's labels, sorted by what one deploy may do with them.
#[derive(Default)]
pub struct Holdings {
    /// The deploy holds these, alone or with others.
    pub held: Vec<Json>,
    /// Only deploys to other namespaces hold these.
    pub elsewhere: Vec<Json>,
    /// These name no holder, and nothing shows that they are this deploy's.
    pub uncertain: Vec<Json>,
    /// The namespaces of other deploys whose objects name no holder.
    unmarked_deploys: BTreeSet<String>,
}

/// The namespaces of the deploys that hold an object.
pub fn holders(object: &Json) -> BTreeSet<String> {
    let listed = string(&object["metadata"]["annotations"][HOLDERS]);
    listed
        .split(',')
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}

fn joined(namespaces: &BTreeSet<String>) -> String {
    Vec::from_iter(namespaces.iter().map(String::as_str)).join(",")
}

fn set_holders(object: &mut Json, namespaces: &BTreeSet<String>) {
    merge_patch(
        object,
        &json!({"metadata": {"annotations": {HOLDERS: joined(namespaces)}}}),
    );
}

fn project_key(object: &Json) -> Option<&str> {
    object["metadata"]["annotations"][PROJECT_KEY].as_str()
}

/// Whether one of the manifests means this object of the server's.
pub fn is_declared(object: &Json, manifests: &[Json]) -> bool {
    let id = Id::of(object);
    manifests
        .iter()
        .any(|manifest| id.matches(&Id::of(manifest)))
}

impl Holder {
    pub fn new(site: &Site, module: &str, namespace: &str) -> Holder {
        Holder {
            owner: site.owner(module),
            project_key: site.project_key.clone(),
            namespace: namespace.to_owned(),
        }
    }

    /// Marks a manifest as held by this deploy alone.
    pub fn mark(&self, manifest: &mut Json) {
        let annotations = json!({HOLDERS: self.namespace, PROJECT_KEY: self.project_key});
        merge_patch(manifest, &json!({"metadata": {"annotations": annotations}}));
    }

    /// Whether the object is of another project that has the same name.
    pub fn is_of_namesake(&self, object: &Json) -> bool {
        project_key(object).is_some_and(|key| Some(key) != self.project_key.as_deref())
    }

    pub fn holds(&self, object: &Json) -> bool {
        holders(object).contains(&self.namespace)
    }

    /// The namespaces of the other deploys that hold the object.
    pub fn other_holders(&self, object: &Json) -> BTreeSet<String> {
        let mut others = holders(object);
        others.remove(&self.namespace);
        others
    }

    /// Sorts `found`, the objects with the project's labels. `manifests` is what the data declares,
    /// and may be empty for an undeploy. With `adopt`, the user vouches for the unmarked objects in
    /// the deploy's namespace.
    pub fn sort(&self, found: Vec<Json>, manifests: &[Json], adopt: bool) -> Holdings {
        let mut holdings = Holdings::default();
        let mut unmarked = Vec::new();
        for object in found {
            if self.is_of_namesake(&object) {
                continue;
            }
            if !self.holds(&object) && !holders(&object).is_empty() {
                holdings.elsewhere.push(object);
            } else if self.holds(&object) && project_key(&object) == self.project_key.as_deref() {
                holdings.held.push(object);
            } else {
                unmarked.push(object);
            }
        }
        self.sort_unmarked(unmarked, manifests, adopt, &mut holdings);
        holdings
    }

    /// Sorts the objects that an older keelbolt deployed. They name only their project, so the data
    /// has to show which deploy made them.
    fn sort_unmarked(
        &self,
        unmarked: Vec<Json>,
        manifests: &[Json],
        adopt: bool,
        holdings: &mut Holdings,
    ) {
        let mut namespaces_in_data: BTreeSet<String> =
            manifests.iter().map(|it| Id::of(it).namespace).collect();
        namespaces_in_data.insert(self.namespace.clone());
        let mut namespaces_in_use: BTreeSet<String> =
            unmarked.iter().map(|it| Id::of(it).namespace).collect();
        namespaces_in_use.remove("");
        let other_namespaces = &namespaces_in_use - &namespaces_in_data;

        // A name that many projects have proves nothing, unless the data declares one of the
        // objects.
        let name_is_proof = self.owner.project != STARTER_NAME || manifests.is_empty() || adopt;
        let is_proof = |object: &Json| name_is_proof || is_declared(object, manifests);
        let is_same_deploy = unmarked.iter().any(|object| {
            let is_here = Id::of(object).namespace == self.namespace;
            let is_only_deploy = other_namespaces.is_empty() && is_declared(object, manifests);
            (is_here && is_proof(object)) || is_only_deploy
        });

        for object in unmarked {
            let namespace = Id::of(&object).namespace;
            let is_in_reach = match namespace.as_str() {
                "" => other_namespaces.is_empty() || is_declared(&object, manifests),
                _ => namespaces_in_data.contains(&namespace),
            };
            if is_same_deploy && is_in_reach {
                holdings.held.push(object);
            } else {
                holdings.uncertain.push(object);
            }
        }
        if !is_same_deploy {
            holdings.unmarked_deploys = other_namespaces;
        }
    }

    /// Makes this deploy one of the object's holders. It may not change an object that another
    /// deploy holds too.
    pub fn join(&self, change: &mut Change, holdings: &Holdings, adopt: bool) -> Result<()> {
        let id = change.id();
        let Some(live) = change.live.clone() else {
            return Ok(());
        };
        if Owner::of(&live).as_ref() != Some(&self.owner) {
            return Ok(());
        }
        if self.is_of_namesake(&live) {
            if id.is(&["Namespace"]) {
                change.outcome = live;
                return Ok(());
            }
            if adopt {
                return Ok(());
            }
            let problem = format!(
                "{id} exists, and belongs to a project named '{STARTER_NAME}' that has other keys"
            );
            let hint = "give this project an id in bolt-project.yaml; if only its keys are new, \
                give adopt=true once";
            return Err(Error::new("kube/not-ours", problem).hint(hint));
        }

        let mut others = self.other_holders(&live);
        if holders(&live).is_empty() && id.namespace != self.namespace {
            others.extend(holdings.unmarked_deploys.iter().cloned());
        }
        if others.is_empty() {
            return Ok(());
        }
        if !adopt && (change.recreates || without_marks(&live) != without_marks(&change.outcome)) {
            let problem = format!(
                "{id} would change, and the deploy to the namespace {} uses it too",
                list(&others)
            );
            return Err(
                Error::new("kube/not-ours", problem).hint("adopt=true changes it for each of them")
            );
        }
        others.insert(self.namespace.clone());
        set_holders(&mut change.manifest, &others);
        set_holders(&mut change.outcome, &others);
        Ok(())
    }

    /// Leaves an object to its other holders.
    pub fn release(&self, cluster: &Cluster, object: &Json, log: &mut ChangeLog) -> Result<()> {
        let id = Id::of(object);
        let others = self.other_holders(object);
        if !cluster.context.noop {
            let call = Call::new(["annotate", "--overwrite", "--field-manager=keelbolt"])
                .with(id.words())
                .with([format!("{HOLDERS}={}", joined(&others))]);
            cluster.must(&format!("release {id}"), call)?;
        }
        let resource = format!("{id}, which stays for the namespace {}", list(&others));
        log.add("release", resource, "");
        Ok(())
    }
}

/// An object without keelbolt's own annotations and the server's fields.
fn without_marks(object: &Json) -> Json {
    let mut object = object.clone();
    if let Some(Json::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|name, _| !name.starts_with("keelbolt/"));
    }
    diff::without_server_fields(&object)
}
