//! The benchmark's controls, and what each makes of a host's evidence.

use serde::Deserialize;

use super::evidence::{Evidence, FileState};
use crate::base::error::{Error, Result};
use crate::base::text::{list, plural};
use crate::base::value::Value;
use crate::base::yaml;

pub const BENCHMARK: &str = "CIS Kubernetes Benchmark 1.12";
/// How many of a group's files the evidence names.
const MOST_FILES: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Control {
    pub id: String,
    pub what: String,
    /// Whether the benchmark leaves the verdict to a person, whatever the evidence.
    #[serde(default)]
    pub manual: bool,
    /// The settings that mend it, or else what to do by hand.
    mend: Option<String>,
    files: Option<FileTest>,
    flags: Option<FlagTest>,
    special: Option<SpecialTest>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileTest {
    group: String,
    /// The widest mode, in octal.
    mode: Option<String>,
    owner: Option<String>,
}

/// With none of `is`, `has`, `lacks`, `least` and `unset`, each flag must have some value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FlagTest {
    of: String,
    names: Vec<String>,
    /// The same option in the kubelet's configuration, with dots between its keys.
    key: Option<String>,
    /// What the program does without the flag, and what a kubelet with a configuration does.
    default: Option<String>,
    config_default: Option<String>,
    is: Option<String>,
    has: Option<String>,
    lacks: Option<String>,
    least: Option<u64>,
    #[serde(default)]
    unset: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SpecialTest {
    EncryptionProvider,
    ProxyMetrics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Manual,
    Failed,
}

impl Verdict {
    fn of(holds: bool) -> Verdict {
        if holds {
            Verdict::Passed
        } else {
            Verdict::Failed
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Verdict::Passed => "passed",
            Verdict::Manual => "manual",
            Verdict::Failed => "failed",
        }
    }
}

/// A verdict, and its evidence.
pub type Finding = (Verdict, String);

pub fn all() -> Result<Vec<Control>> {
    let listed = yaml::parse(include_str!("controls.yaml"), "controls.yaml".as_ref())?;
    listed.decode().map_err(Error::invalid)
}

impl Control {
    /// Nothing if the control does not concern this host, or has no evidence at all.
    pub fn judge(&self, host: &Evidence) -> Option<Finding> {
        let (verdict, evidence) = match (&self.files, &self.flags, &self.special) {
            (Some(test), _, _) => test.judge(host),
            (_, Some(test), _) => test.judge(host),
            (_, _, Some(test)) => test.judge(host),
            _ => None,
        }?;
        Some((
            if self.manual {
                Verdict::Manual
            } else {
                verdict
            },
            evidence,
        ))
    }

    pub fn has_test(&self) -> bool {
        self.files.is_some() || self.flags.is_some() || self.special.is_some()
    }

    pub fn mend(&self) -> Option<String> {
        let by_hand = match (&self.files, &self.flags) {
            (
                Some(FileTest {
                    mode: Some(mode), ..
                }),
                _,
            ) => Some(format!("chmod {mode}")),
            (
                Some(FileTest {
                    owner: Some(owner), ..
                }),
                _,
            ) => Some(format!("chown {owner}")),
            (_, Some(test)) => Some(format!("kubernetes::{}", test.setting())),
            _ => None,
        };
        self.mend.clone().or(by_hand)
    }
}

impl FileTest {
    fn judge(&self, host: &Evidence) -> Option<Finding> {
        let files = host.files.get(&self.group)?;
        let widest = self
            .mode
            .as_ref()
            .and_then(|mode| u32::from_str_radix(mode, 8).ok());
        let is_wrong = |file: &&FileState| {
            widest.is_some_and(|widest| file.mode & 0o777 & !widest != 0)
                || self
                    .owner
                    .as_ref()
                    .is_some_and(|owner| file.owner != *owner)
        };
        let wrong: Vec<&FileState> = files.iter().filter(is_wrong).collect();
        let verdict = Verdict::of(wrong.is_empty());
        let shown = if wrong.is_empty() {
            files.iter().collect()
        } else {
            wrong
        };
        if shown.is_empty() {
            return Some((verdict, "there is no such file".into()));
        }
        if shown.len() > MOST_FILES && verdict == Verdict::Passed {
            return Some((
                verdict,
                format!("all {} meet this control", plural(shown.len(), "file")),
            ));
        }
        let describe = |file: &&FileState| match widest {
            Some(_) => format!("{} has mode {:o}", file.path, file.mode),
            None => format!("{} belongs to {}", file.path, file.owner),
        };
        let mut evidence = list(shown.iter().take(MOST_FILES).map(describe));
        if shown.len() > MOST_FILES {
            evidence += &format!(", and {} more", shown.len() - MOST_FILES);
        }
        Some((verdict, evidence))
    }
}

impl FlagTest {
    fn setting(&self) -> &'static str {
        match self.of.as_str() {
            "kube-apiserver" => "apiserver_extra_arguments",
            "kube-controller-manager" => "controllermanager_extra_arguments",
            "kube-scheduler" => "scheduler_extra_arguments",
            "etcd" => "etcd_extra_variables",
            _ if self.key.is_some() => "kubelet_extra_config",
            _ => "kubelet_extra_arguments",
        }
    }

    fn judge(&self, host: &Evidence) -> Option<Finding> {
        if self.of != "kubelet" && !host.is_controller {
            return None;
        }
        if !host.programs.contains_key(&self.of) {
            return Some(match self.of.as_str() {
                "etcd" => (Verdict::Manual, "etcd does not run on this host".into()),
                name => (Verdict::Failed, format!("{name} does not run")),
            });
        }
        let mut verdict = Verdict::Passed;
        let mut evidence = Vec::new();
        for name in &self.names {
            let (value, said) = self.value(host, name);
            verdict = verdict.max(Verdict::of(self.accepts(value.as_deref())));
            evidence.push(said);
        }
        Some((verdict, list(evidence)))
    }

    /// The value that the program runs with, and where that comes from.
    fn value(&self, host: &Evidence, name: &str) -> (Option<String>, String) {
        let is_list = self.has.is_some() || self.lacks.is_some();
        if let Some(value) = host.programs[&self.of].get(name, is_list) {
            let said = format!("--{name}={value}");
            return (Some(value), said);
        }
        let mut default = self.default.clone();
        let mut option = format!("--{name}");
        if let (Some(key), Some(config)) = (&self.key, &host.kubelet_config) {
            if let Some(value) = config.dig(&Vec::from_iter(key.split('.'))).present() {
                return (Some(value.to_string()), format!("{key}: {value}"));
            }
            default = self.config_default.clone().or(default);
            option = key.clone();
        }
        let said = match &default {
            Some(default) => format!("{option} is unset, which means {default}"),
            None => format!("{option} is unset"),
        };
        (default, said)
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let value = value.unwrap_or_default();
        let holds = |word: &str| {
            value
                .split(',')
                .any(|it| it.trim().eq_ignore_ascii_case(word))
        };
        if let Some(wanted) = &self.is {
            as_word(value) == *wanted
        } else if let Some(word) = &self.has {
            holds(word)
        } else if let Some(word) = &self.lacks {
            !holds(word)
        } else if let Some(least) = self.least {
            value.parse().is_ok_and(|number: u64| number >= least)
        } else {
            value.is_empty() == self.unset
        }
    }
}

/// Go has several spellings of true and false.
fn as_word(value: &str) -> String {
    match value.to_lowercase().as_str() {
        "1" | "t" => "true".into(),
        "0" | "f" => "false".into(),
        word => word.into(),
    }
}

impl SpecialTest {
    fn judge(&self, host: &Evidence) -> Option<Finding> {
        if !host.is_controller {
            return None;
        }
        Some(match self {
            SpecialTest::EncryptionProvider => (Verdict::Manual, first_provider(host)),
            SpecialTest::ProxyMetrics => proxy_metrics(host),
        })
    }
}

fn first_provider(host: &Evidence) -> String {
    let resources = host
        .encryption
        .iter()
        .flat_map(|file| file.get("resources").items());
    let mut providers = resources.flat_map(|resource| resource.get("providers").items());
    match providers
        .next()
        .and_then(|provider| provider.entries().next())
    {
        Some((name, _)) => format!("the first provider is {name}"),
        None => "no provider was found".into(),
    }
}

fn proxy_metrics(host: &Evidence) -> Finding {
    let configuration = match &host.kube_proxy {
        None => return (Verdict::Manual, "its API server did not answer".into()),
        Some(Value::Null) => return (Verdict::Passed, "there is no ConfigMap kube-proxy".into()),
        Some(configuration) => configuration,
    };
    match configuration
        .get("metricsBindAddress")
        .as_str()
        .unwrap_or_default()
    {
        "" => (
            Verdict::Passed,
            "metricsBindAddress is unset, which means loopback".into(),
        ),
        address => {
            let is_local = ["127.", "[::1]", "localhost"]
                .iter()
                .any(|it| address.starts_with(it));
            (
                Verdict::of(is_local),
                format!("metricsBindAddress: {address}"),
            )
        }
    }
}
