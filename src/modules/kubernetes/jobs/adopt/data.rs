//! Fits what the nodes have into the project's data: beside the user's own settings, with what the
//! hosts share in one file, and what differs in each host's own.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::describe::Findings;
use super::values::{common_part, covers, for_hiera, shown};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, secret};
use crate::base::yaml;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::errors::CONTRADICTION;
use crate::modules::kubernetes::kubetool::project_keys;
use crate::modules::kubernetes::kubetool::store::{self, DataFile};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::members::identify;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::settings::{DECLARATIONS, PREFIX, Raw, Reach};
use crate::modules::kubernetes::version::Version;
use crate::modules::support::problems::together;

const HEADING: &str = "# Written by the plan kubernetes::adopt. It is yours to edit.\n";
/// Where software comes from is the user's choice, whatever the nodes have used so far.
const CHOICES: [&str; 4] = [
    "package_mirror",
    "create_repos",
    "containerd_version",
    "runc_version",
];
/// What a new node must not get from the shared file.
const NEVER_SHARED: [&str; 7] = [
    "node_label",
    "kube_api_advertise_address",
    "kubernetes_package_version",
    "labels",
    "node_extra_taints",
    "etcd_hostname",
    "etcd_ip",
];
/// The settings that change a cluster in ways of their own, each with the value that changes nothing.
const FOR_LATER: [(&str, &str); 7] = [
    ("cni_provider", "none"),
    ("cni_network_provider", ""),
    ("cni_network_preinstall", ""),
    ("cni_rbac_binding", ""),
    ("profile", "plain"),
    ("encrypt_secrets", "false"),
    ("etcd_own_user", "false"),
];

/// A file of the hierarchy, and whether its level decrypts values.
type Place = (PathBuf, bool);

pub struct Description {
    /// Each host's values once the files are written, in the survey's order.
    pub values: Vec<Raw>,
    files: IndexMap<Place, Map>,
}

fn value_in<'a>(raw: &'a Raw, name: &str) -> &'a Value {
    raw.values.get(name).unwrap_or(&Value::Null)
}

fn is_cluster_wide(name: &str) -> bool {
    let declaration = DECLARATIONS.iter().find(|it| it.name == name);
    declaration.is_some_and(|it| it.reach == Reach::Cluster)
}

fn read_data(context: &Context, target: &Target) -> Result<Raw> {
    let session = &context.session;
    Raw::read(&mut session.hiera()?.node(session.scope(target)))
}

/// Why the user's own value cannot stand beside what the node has. It may add to that, and no more.
fn conflict(raw: &Raw, name: &str, found: &Value) -> Option<Error> {
    let given = value_in(raw, name);
    let series = |value: &Value| Version::find(&value.to_string()).map(Version::series);
    let is_other_patch = name == "etcd_version" && series(given) == series(found);
    let is_left_for_later = FOR_LATER.iter().any(|(later, _)| *later == name);
    if CHOICES.contains(&name) || is_other_patch || is_left_for_later || covers(name, given, found)
    {
        return None;
    }
    let why = format!("the cluster has {}", shown(found).to_json());
    let hint = "remove the setting, and change it once the cluster is adopted";
    Some(raw.problem(name, why).with_kind(CONTRADICTION).hint(hint))
}

fn too_early(raw: &Raw) -> Vec<Error> {
    let mut problems = Vec::new();
    for (name, harmless) in FOR_LATER {
        let given = value_in(raw, name);
        if raw.origins.has(name) && !given.is_null() && given.to_string() != harmless {
            let problem = raw.problem(name, "an adoption leaves that as the cluster has it");
            let hint = "remove the setting, and set it again once the cluster is adopted";
            problems.push(problem.with_kind(CONTRADICTION).hint(hint));
        }
    }
    problems
}

/// Gives every host the cluster-wide settings that the controllers have.
fn spread(survey: &Survey, findings: &mut [Findings]) -> Vec<(Target, Error)> {
    let mut problems = Vec::new();
    let mut shared = Map::new();
    let mut passing = Map::new();
    for (host, found) in survey.controllers().zip(&*findings) {
        passing.extend(found.passing.clone());
        for (name, value) in found
            .settings
            .iter()
            .filter(|(name, _)| is_cluster_wide(name))
        {
            if shared.entry(name.clone()).or_insert(value.clone()) != value {
                let why = format!(
                    "it holds for a whole cluster, but {} has another value",
                    survey.first().target
                );
                let problem = host
                    .raw
                    .problem(name, why)
                    .hint("make the controllers alike first");
                problems.push((host.target.clone(), problem));
            }
        }
    }
    for found in findings {
        found.settings.extend(shared.clone());
        found.passing = passing.clone();
    }
    problems
}

impl Description {
    pub fn new(
        context: &Context,
        survey: &Survey,
        findings: &mut [Findings],
    ) -> Result<Description> {
        let mut problems = spread(survey, findings);
        let mut values = Vec::new();
        for (host, found) in survey.hosts.iter().zip(&*findings) {
            let raw = read_data(context, &host.target)?;
            let given = found
                .settings
                .iter()
                .filter(|(name, _)| raw.origins.has(name));
            let mut own: Vec<Error> = given
                .filter_map(|(name, value)| conflict(&raw, name, value))
                .collect();
            own.extend(too_early(&raw));
            problems.extend(
                own.into_iter()
                    .map(|problem| (host.target.clone(), problem)),
            );
            values.push(raw);
        }
        Error::all(together(problems))?;

        let places = Places::find(context, survey)?;
        let mut description = Description {
            values,
            files: IndexMap::new(),
        };
        let names: IndexSet<&String> = findings.iter().flat_map(|it| it.settings.keys()).collect();
        for name in DECLARATIONS.iter().map(|it| it.name) {
            if names.contains(&name.to_owned()) {
                description.place(name, survey, findings, &places)?;
            }
        }
        description
            .files
            .sort_by_key(|place, _| Some(place) != places.shared.as_ref());
        Ok(description)
    }

    /// Puts one setting in the shared file, and in the file of each host that differs from that.
    fn place(
        &mut self,
        name: &str,
        survey: &Survey,
        findings: &[Findings],
        places: &Places,
    ) -> Result<()> {
        let mut open = Vec::new();
        for (at, found) in findings.iter().enumerate() {
            let is_given = self.values[at].origins.has(name);
            if let Some(value) = found.settings.get(name).filter(|_| !is_given) {
                open.push((at, value));
            }
        }
        // A setting that one host needs unset cannot be shared, and one that few hosts have is not.
        let is_for_all = open.iter().all(|(_, value)| !value.is_null());
        let usual = common_part(&Vec::from_iter(open.iter().map(|(_, value)| *value)));
        if let Some(place) = &places.shared
            && is_for_all
            && !NEVER_SHARED.contains(&name)
            && let Some(usual) = usual
            && open
                .iter()
                .any(|(at, _)| *value_in(&self.values[*at], name) != usual)
        {
            self.note(place, name, &usual);
            for raw in self.values.iter_mut().filter(|raw| !raw.origins.has(name)) {
                raw.set(name, usual.clone(), None);
            }
        }
        for (at, value) in open {
            if !value.is_null() && value_in(&self.values[at], name) != value {
                self.note(places.own(&survey.hosts[at], at)?, name, value);
                self.values[at].set(name, value.clone(), None);
            }
        }
        Ok(())
    }

    fn note(&mut self, place: &Place, name: &str, value: &Value) {
        let settings = self.files.entry(place.clone()).or_default();
        settings.insert(name.to_owned(), value.clone());
    }

    /// The settings that each file gets, without their secrets.
    pub fn text(&self, context: &Context) -> String {
        let mut text = String::new();
        for ((path, _), settings) in &self.files {
            let path = path
                .strip_prefix(&context.session.project.root)
                .unwrap_or(path);
            let keys = settings
                .iter()
                .map(|(name, value)| (format!("{PREFIX}{name}"), shown(value)));
            text += &format!("{}:\n", path.display());
            for line in yaml::writer::document(&keys.collect::<Map>().into()).lines() {
                text += &format!("    {line}\n");
            }
        }
        text
    }

    /// Writes all of the files or none, with each secret encrypted.
    pub fn write(&self, context: &Context, survey: &Survey) -> Result<()> {
        let session = &context.session;
        let mut files = Vec::new();
        for ((path, decrypts), settings) in &self.files {
            let mut file = DataFile::open(path.clone(), *decrypts)?;
            file.heading = HEADING;
            for (name, value) in settings {
                let mut public_key = None;
                if secret::scrub_all(value) != *value {
                    if !decrypts {
                        let why = format!(
                            "{PREFIX}{name} holds a secret, and this file's level does not decrypt"
                        );
                        return Err(Error::file(path, why)
                            .hint("give that level eyaml_lookup_key in hiera.yaml"));
                    }
                    let opt_out = format!("set {PREFIX}{name} yourself");
                    public_key = project_keys::provide(session, &opt_out, context.noop)?.public;
                }
                file.set(name, for_hiera(value, public_key.as_deref())?);
            }
            file.edited()?;
            files.push(file);
        }
        if context.noop {
            return Ok(());
        }
        store::commit(&Vec::from_iter(&files))?;
        session.hiera()?.reread();
        self.verify(context, survey)
    }

    /// A level above a file, or a rule for merging, could give a host something else.
    fn verify(&self, context: &Context, survey: &Survey) -> Result<()> {
        let names: IndexSet<&String> = self.files.values().flat_map(Map::keys).collect();
        let mut problems = Vec::new();
        for (host, wanted) in survey.hosts.iter().zip(&self.values) {
            let read = read_data(context, &host.target)?;
            for name in &names {
                let (read_value, wanted) = (value_in(&read, name), value_in(wanted, name));
                if !covers(name, read_value, wanted) || !covers(name, wanted, read_value) {
                    let problem = read.problem(
                        name,
                        "the hierarchy gives another value than the one that was written",
                    );
                    let hint = "no host has changed; correct lookup_options or the levels, and run the plan again";
                    problems.push((host.target.clone(), problem.hint(hint)));
                }
            }
        }
        Error::all(together(problems))
    }
}

struct Places {
    /// The lowest file that all of the cluster's hosts read, and no node of another cluster.
    shared: Option<Place>,
    /// The highest file that each host alone reads, in the survey's order.
    own: Vec<Option<Place>>,
}

impl Places {
    fn find(context: &Context, survey: &Survey) -> Result<Places> {
        let session = &context.session;
        let hiera = session.hiera()?;
        let mut readers: IndexMap<Place, usize> = IndexMap::new();
        let mut listed = Vec::new();
        for host in &survey.hosts {
            let files = hiera.listed_files(&session.scope(&host.target))?;
            for file in IndexSet::<&Place>::from_iter(&files) {
                *readers.entry(file.clone()).or_default() += 1;
            }
            listed.push(files);
        }
        for target in session.inventory.select(&"all".into())? {
            let scope = || session.scope_without_asking(&target);
            let has_role =
                identify(&target, &mut hiera.node(scope())).is_ok_and(|it| it.role.is_some());
            let is_of_other_cluster = has_role && survey.host(&target).is_none();
            if is_of_other_cluster {
                // Its facts are not known, so it may also read any file that depends on those.
                let own = hiera.listed_files(&scope())?;
                readers.retain(|file, count| !own.contains(file) && *count == 1);
            }
        }
        let read_by = |count: usize, file: &&Place| readers.get(*file) == Some(&count);
        let shared = listed[0]
            .iter()
            .rfind(|file| read_by(survey.hosts.len(), file));
        let own = listed
            .iter()
            .map(|files| files.iter().find(|file| read_by(1, file)).cloned());
        Ok(Places {
            shared: shared.cloned(),
            own: own.collect(),
        })
    }

    fn own(&self, host: &Host, at: usize) -> Result<&Place> {
        self.own[at].as_ref().ok_or_else(|| {
            Error::usage(format!(
                "the hierarchy has no YAML file for {} alone",
                host.target
            ))
            .hint("add a level with the path nodes/%{trusted.certname}.yaml to hiera.yaml")
        })
    }
}
