//! Chooses one version of each module, such that all their requirements hold.

use indexmap::IndexMap;
use nodejs_semver::Version;

use super::declared::{Module, Origin, require_distinct, short_name};
use super::forge::Forge;
use super::git::Git;
use super::problem;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

/// How many releases it tries before it gives up.
const MAX_TRIES: usize = 100_000;
const MAX_MODULES: usize = 500;

/// A module of the Forge, and who asks for it.
#[derive(Clone)]
struct Need {
    module: Module,
    by: String,
}

pub struct Resolver<'a> {
    forge: &'a Forge,
    git: &'a Git,
    /// The versions to keep, if that is possible.
    locked: &'a [Module],
    /// The modules that are taken as they are declared. Each meets any need of its name.
    fixed: Vec<Module>,
    chosen: IndexMap<String, (Module, Version)>,
    tries: usize,
    /// The first reason why a choice failed.
    conflict: Option<String>,
}

fn needs_in(metadata: &Value, by: &Module) -> Result<Vec<Need>> {
    let need = |dependency: &Value| {
        let range = dependency
            .get("version_requirement")
            .as_str()
            .unwrap_or_default();
        let module = Module::of_forge(&dependency.get("name").to_string(), range)
            .map_err(|error| error.within(by))?;
        Ok(Need {
            module,
            by: by.to_string(),
        })
    };
    metadata
        .get("dependencies")
        .items()
        .iter()
        .map(need)
        .collect()
}

impl<'a> Resolver<'a> {
    pub fn new(forge: &'a Forge, git: &'a Git, locked: &'a [Module]) -> Resolver<'a> {
        Resolver {
            forge,
            git,
            locked,
            fixed: Vec::new(),
            chosen: IndexMap::new(),
            tries: 0,
            conflict: None,
        }
    }

    pub fn resolve(mut self, declared: &[Module]) -> Result<Vec<Module>> {
        let mut needs = Vec::new();
        let mut further = Vec::new();
        for module in declared {
            match &module.origin {
                Origin::Forge { .. } if module.resolves => needs.push(Need {
                    module: module.clone(),
                    by: "the project".into(),
                }),
                Origin::Git { url, reference } if module.resolves => {
                    further.extend(self.pin(module, url, reference)?)
                }
                _ => self.fixed.push(module.clone()),
            }
        }
        let own = needs.iter().map(|need| &need.module).chain(&self.fixed);
        require_distinct(&Vec::from_iter(own.cloned()))?;
        needs.extend(further);
        if !self.satisfy(&needs)? {
            return Err(self.failure("no set of versions fits"));
        }
        Ok(self
            .chosen
            .into_values()
            .map(|(module, _)| module)
            .chain(self.fixed)
            .collect())
    }

    fn failure(&self, what: &str) -> Error {
        problem(format!(
            "{what}: {}",
            self.conflict.as_deref().unwrap_or_default()
        ))
        .hint("loosen a version_requirement, or give that module `resolve: false`")
    }

    /// Pins a module in git to a commit, and returns what it needs.
    fn pin(&mut self, module: &Module, url: &str, reference: &str) -> Result<Vec<Need>> {
        let locked = self.locked.iter().find_map(|it| match &it.origin {
            Origin::Git {
                url: other,
                reference,
            } if other == url => Some(reference.as_str()),
            _ => None,
        });
        let commit = self.git.commit_of(url, locked.unwrap_or(reference))?;
        let metadata = self.git.metadata(url, &commit)?;
        let name = match (module.name.as_str(), metadata.get("name").as_str()) {
            ("", Some(name)) => short_name(name)?,
            ("", None) => {
                return Err(problem(format!("{module} has no name in a metadata.json"))
                    .hint("give it `name`"));
            }
            (given, _) => given.to_owned(),
        };
        let pinned = Module {
            name,
            origin: Origin::Git {
                url: url.to_owned(),
                reference: commit,
            },
            resolves: true,
        };
        let needs = needs_in(&metadata, &pinned);
        self.fixed.push(pinned);
        needs
    }

    /// Tries the releases of the first module that has none yet, and with each goes on to the others.
    fn satisfy(&mut self, needs: &[Need]) -> Result<bool> {
        let mut open = None;
        for need in needs
            .iter()
            .filter(|need| !self.fixed.iter().any(|it| it.name == need.module.name))
        {
            match self.chosen.get(&need.module.name) {
                Some((chosen, version)) if !need.module.allows(version) => {
                    self.conflict.get_or_insert_with(|| {
                        format!(
                            "{} needs {}, which rules out {chosen}",
                            need.by, need.module
                        )
                    });
                    return Ok(false);
                }
                Some(_) => {}
                None => open = open.or(Some(need)),
            }
        }
        let Some(Need {
            module:
                wanted @ Module {
                    name,
                    origin: Origin::Forge { owner, .. },
                    ..
                },
            ..
        }) = open
        else {
            return Ok(true);
        };
        let rivals: Vec<&Need> = needs
            .iter()
            .filter(|need| need.module.name == *name)
            .collect();
        let releases = self.forge.releases(&format!("{owner}-{name}"))?;
        let mut fitting: Vec<_> = releases
            .iter()
            .filter(|(version, _)| rivals.iter().all(|it| it.module.allows(version)))
            .collect();
        if fitting.is_empty() {
            let wishes: Vec<String> = rivals
                .iter()
                .map(|it| format!("{} needs {}", it.by, it.module))
                .collect();
            self.conflict.get_or_insert(format!(
                "the Forge has no such release: {}",
                wishes.join(", and ")
            ));
        }
        let locked = self
            .locked
            .iter()
            .find(|it| it.name == *name)
            .and_then(Module::version);
        fitting.sort_by_key(|(version, _)| Some(version) != locked.as_ref());

        for (version, metadata) in fitting {
            self.tries += 1;
            if self.tries > MAX_TRIES || self.chosen.len() > MAX_MODULES {
                return Err(self.failure(&format!(
                    "no set of at most {MAX_MODULES} modules was found in {MAX_TRIES} tries"
                )));
            }
            let module = Module {
                origin: Origin::Forge {
                    owner: owner.clone(),
                    version: version.to_string(),
                },
                ..wanted.clone()
            };
            let more = match needs_in(metadata, &module) {
                Ok(more) => more,
                // An old release's broken metadata only rules out that release.
                Err(error) => {
                    self.conflict.get_or_insert(error.to_string());
                    continue;
                }
            };
            self.chosen.insert(name.clone(), (module, version.clone()));
            if self.satisfy(&[needs, &more].concat())? {
                return Ok(true);
            }
            self.chosen.pop();
        }
        Ok(false)
    }
}
