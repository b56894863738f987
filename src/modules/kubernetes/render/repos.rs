//! The package repositories that a host needs.

use serde::Serialize;

use super::desired::Desired;
use super::input::{Fetch, Files};
use crate::base::text::without_login;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::{Method, Runtime};
use crate::modules::kubernetes::version;
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::{File, Package};

pub struct Repository {
    name: &'static str,
    pub url: String,
    /// apt's suite and components.
    suite: String,
    pub key_url: String,
    fingerprint: String,
    pub newer_keys: Option<NewerKeys>,
    /// The setting that gives the key another URL.
    key_setting: &'static str,
    /// The line of dnf's file that keeps it from upgrading some packages by itself.
    exclusions: &'static str,
}

/// Where copies of a key with a later expiry may be: in the repositories of later minors.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NewerKeys {
    /// With [`MINOR`] in the place of the minor's number.
    url: String,
    first_minor: u32,
    newest_minor: u32,
}

const MINOR: &str = "@MINOR@";

impl NewerKeys {
    /// The copy that a mirror should hold. Nothing if no later minor is known.
    pub fn newest_url(&self) -> Option<String> {
        let url = self.url.replace(MINOR, &self.newest_minor.to_string());
        (self.first_minor <= self.newest_minor).then_some(url)
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReposInput {
    wait_timeout: u32,
    #[serde(flatten)]
    fetch: Fetch,
    #[serde(flatten)]
    sources: Sources,
    names: Vec<&'static str>,
    /// Empty. The script adds the programs that it lacks for checking a key.
    packages: Vec<Package>,
}

/// Some repositories: their keys, their definitions and their URLs.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Sources {
    keys: Vec<SigningKey>,
    files: Files,
    urls: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct SigningKey {
    path: String,
    url: String,
    fingerprint: String,
    setting: &'static str,
    newer: Option<NewerKeys>,
}

impl TaskInput for ReposInput {
    const TASK: &str = "kubernetes::repos";
}

pub fn input(cluster: &Desired, host: &Host) -> ReposInput {
    let mut repositories = repositories(cluster, host);
    if host.settings.bundle.is_some() {
        repositories.clear();
    }
    ReposInput {
        wait_timeout: host.settings.wait_timeout,
        fetch: Fetch::of(cluster, host),
        sources: sources(&repositories, host, ""),
        names: repositories.iter().map(|it| it.name).collect(),
        packages: Vec::new(),
    }
}

/// `root` is put before each path.
pub fn sources(repositories: &[Repository], host: &Host, root: &str) -> Sources {
    let mut keys = Vec::new();
    let mut files = Vec::new();
    for repository in repositories {
        keys.push(SigningKey {
            path: repository.key_path(host, root),
            url: repository.key_url.clone(),
            fingerprint: repository.fingerprint.clone(),
            setting: repository.key_setting,
            newer: repository.newer_keys.clone(),
        });
        files.push(repository.definition(host, root));
    }
    Sources {
        keys,
        files: files.into(),
        urls: repositories
            .iter()
            .map(|it| without_login(&it.url))
            .collect(),
    }
}

impl Repository {
    fn key_path(&self, host: &Host, root: &str) -> String {
        if host.is_debian() {
            format!("{root}/etc/apt/keyrings/{}.asc", self.name)
        } else {
            format!("{root}/etc/pki/rpm-gpg/RPM-GPG-KEY-{}", self.name)
        }
    }

    fn definition(&self, host: &Host, root: &str) -> File {
        let Repository {
            name,
            url,
            exclusions,
            ..
        } = self;
        let key = self.key_path(host, root);
        let file = if host.is_debian() {
            let line = format!("deb [signed-by={key}] {url} {}\n", self.suite.trim());
            File::new(format!("{root}/etc/apt/sources.list.d/{name}.list"), line)
        } else {
            let text = format!(
                "[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck=1\n\
                 gpgkey=file://{key}\n{exclusions}"
            );
            File::new(format!("{root}/etc/yum.repos.d/{name}.repo"), text)
        };
        let file = file.restarts("repositories");
        // A login may be a token alone, with no password that would mark it as a secret.
        let has_login = without_login(url) != *url;
        if has_login { file.private() } else { file }
    }
}

pub fn repositories(cluster: &Desired, host: &Host) -> Vec<Repository> {
    let settings = &host.settings;
    if !settings.create_repos {
        return Vec::new();
    }
    let needs_dockers = match settings.container_runtime {
        Runtime::Docker => {
            settings.manage_docker && settings.docker_package_name.starts_with("docker-ce")
        }
        Runtime::Containerd => {
            settings.containerd_install_method == Method::Package
                && &*settings.containerd_package_name == "containerd.io"
        }
    };
    let mut repositories = vec![kubernetes(cluster, host)];
    if needs_dockers {
        repositories.push(docker(host));
    }
    repositories
}

fn below(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

fn given_or(given: Option<&str>, default: String) -> String {
    given.map_or(default, str::to_owned)
}

fn kubernetes(cluster: &Desired, host: &Host) -> Repository {
    let settings = &host.settings;
    let (format, key_name, given_url, given_key) = if host.is_debian() {
        (
            "deb",
            "Release.key",
            &settings.kubernetes_apt_location,
            &settings.kubernetes_key_source,
        )
    } else {
        (
            "rpm",
            "repodata/repomd.xml.key",
            &settings.kubernetes_yum_baseurl,
            &settings.kubernetes_yum_gpgkey,
        )
    };
    let url_of = |series: &str| {
        below(
            &settings.package_mirror,
            &format!("core:/stable:/v{series}/{format}/"),
        )
    };
    let release = cluster.version_for(host);
    let url = given_or(given_url.as_deref(), url_of(&release.series()));
    let is_default = given_url.is_none() && given_key.is_none();
    let newer_keys = NewerKeys {
        url: below(&url_of(&format!("{}.{MINOR}", release.major)), key_name),
        first_minor: release.minor.saturating_add(1),
        newest_minor: version::NEWEST_MINOR,
    };
    Repository {
        name: "kubernetes",
        key_url: given_or(given_key.as_deref(), below(&url, key_name)),
        newer_keys: is_default.then_some(newer_keys),
        key_setting: if host.is_debian() {
            "kubernetes_key_source"
        } else {
            "kubernetes_yum_gpgkey"
        },
        url,
        suite: format!(
            "{} {}",
            settings.kubernetes_apt_release, settings.kubernetes_apt_repos
        ),
        fingerprint: settings.kubernetes_key_id.to_string(),
        exclusions: if settings.pin_packages {
            "exclude=kubelet kubeadm kubectl\n"
        } else {
            ""
        },
    }
}

fn docker(host: &Host) -> Repository {
    let settings = &host.settings;
    let os = host.facts.get("os");
    let system = match (host.is_debian(), os.get("name").as_str()) {
        (true, Some("Debian")) => "debian",
        (true, _) => "ubuntu",
        (false, Some("RedHat")) => "rhel",
        (false, Some("Fedora")) => "fedora",
        (false, _) => "centos",
    };
    let upstream = format!("https://download.docker.com/linux/{system}");
    let url;
    let key_url;
    if host.is_debian() {
        url = given_or(settings.docker_apt_location.as_deref(), upstream);
        key_url = given_or(settings.docker_key_source.as_deref(), below(&url, "gpg"));
    } else {
        let default = format!(
            "{upstream}/{}/$basearch/stable",
            os.get("release").get("major")
        );
        url = given_or(settings.docker_yum_baseurl.as_deref(), default);
        key_url = given_or(
            settings.docker_yum_gpgkey.as_deref(),
            below(&upstream, "gpg"),
        );
    }
    let codename = os.get("distro").get("codename").to_string();
    let mut suite = given_or(settings.docker_apt_release.as_deref(), codename);
    // A flat repository has no components.
    if !suite.ends_with('/') {
        suite += &format!(" {}", settings.docker_apt_repos.replace(',', " "));
    }
    Repository {
        name: "docker",
        url,
        suite,
        key_url,
        fingerprint: settings.docker_key_id.to_string(),
        newer_keys: None,
        key_setting: if host.is_debian() {
            "docker_key_source"
        } else {
            "docker_yum_gpgkey"
        },
        exclusions: "",
    }
}
