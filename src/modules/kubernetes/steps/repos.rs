//! The package repositories that a host needs.

use super::input::{self, File};
use crate::base::error::Result;
use crate::base::value::{Map, Value, With, map};
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::{Method, Runtime};
use crate::modules::kubernetes::version::NEWEST_MINOR;

pub struct Repository {
    name: &'static str,
    pub url: String,
    /// apt's suite and components.
    suite: String,
    pub key: String,
    fingerprint: String,
    /// Where a copy of the key with a later expiry may be.
    newer_key: Option<String>,
    /// What dnf must not upgrade by itself.
    held: &'static str,
}

pub fn repositories(cluster: &Cluster, host: &Host) -> Vec<Repository> {
    let settings = &host.settings;
    let uses_docker = match settings.container_runtime {
        Runtime::Docker => {
            settings.manage_docker && settings.docker_package_name.starts_with("docker-ce")
        }
        Runtime::Containerd => {
            settings.containerd_install_method == Method::Package
                && &*settings.containerd_package_name == "containerd.io"
        }
    };
    let all = [kubernetes(cluster, host)]
        .into_iter()
        .chain(uses_docker.then(|| docker(host)));
    all.filter(|_| settings.create_repos).collect()
}

fn below(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

/// The URL as apt prints it, and as it may be given to a program on a command line.
fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => url.to_owned(),
    }
}

fn kubernetes(cluster: &Cluster, host: &Host) -> Repository {
    let settings = &host.settings;
    let (format, key_name, url, key) = match host.is_debian() {
        true => (
            "deb",
            "Release.key",
            &settings.kubernetes_apt_location,
            &settings.kubernetes_key_source,
        ),
        false => (
            "rpm",
            "repodata/repomd.xml.key",
            &settings.kubernetes_yum_baseurl,
            &settings.kubernetes_yum_gpgkey,
        ),
    };
    let of_minor = |minor: &str| {
        below(
            &settings.package_mirror,
            &format!("core:/stable:/v{minor}/{format}/"),
        )
    };
    let own = url.as_ref().map_or_else(
        || of_minor(&cluster.version_for(host).minor()),
        ToString::to_string,
    );
    Repository {
        name: "kubernetes",
        key: key
            .as_ref()
            .map_or_else(|| below(&own, key_name), ToString::to_string),
        newer_key: (url.is_none() && key.is_none())
            .then(|| below(&of_minor(NEWEST_MINOR), key_name)),
        url: own,
        suite: format!(
            "{} {}",
            settings.kubernetes_apt_release, settings.kubernetes_apt_repos
        ),
        fingerprint: settings.kubernetes_key_id.to_string(),
        held: if settings.pin_packages {
            "exclude=kubelet kubeadm kubectl\n"
        } else {
            ""
        },
    }
}

fn docker(host: &Host) -> Repository {
    let (settings, os) = (&host.settings, host.facts.get("os"));
    let system = match (host.is_debian(), os.get("name").as_str()) {
        (true, Some("Debian")) => "debian",
        (true, _) => "ubuntu",
        (false, Some("RedHat")) => "rhel",
        (false, Some("Fedora")) => "fedora",
        (false, _) => "centos",
    };
    let upstream = format!("https://download.docker.com/linux/{system}");
    let or = |given: Option<&str>, usual: String| given.map_or(usual, str::to_owned);
    let (url, key) = if host.is_debian() {
        let url = or(settings.docker_apt_location.as_deref(), upstream);
        (
            url.clone(),
            or(settings.docker_key_source.as_deref(), below(&url, "gpg")),
        )
    } else {
        let usual = format!(
            "{upstream}/{}/$basearch/stable",
            os.get("release").get("major")
        );
        (
            or(settings.docker_yum_baseurl.as_deref(), usual),
            or(
                settings.docker_yum_gpgkey.as_deref(),
                below(&upstream, "gpg"),
            ),
        )
    };
    let release = or(
        settings.docker_apt_release.as_deref(),
        os.get("distro").get("codename").to_string(),
    );
    let suite = if release.ends_with('/') {
        release
    } else {
        format!("{release} {}", settings.docker_apt_repos.replace(',', " "))
    };
    Repository {
        name: "docker",
        url,
        suite,
        key,
        fingerprint: settings.docker_key_id.to_string(),
        newer_key: None,
        held: "",
    }
}

pub fn input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let (repositories, mut keys, mut files) = (repositories(cluster, host), Vec::new(), Vec::new());
    for Repository {
        name,
        url,
        suite,
        key,
        fingerprint,
        newer_key,
        held,
    } in &repositories
    {
        let path = if host.is_debian() {
            format!("/etc/apt/keyrings/{name}.asc")
        } else {
            format!("/etc/pki/rpm-gpg/RPM-GPG-KEY-{name}")
        };
        let file = match host.is_debian() {
            true => File::new(
                format!("/etc/apt/sources.list.d/{name}.list"),
                format!("deb [signed-by={path}] {url} {}\n", suite.trim()),
            ),
            false => {
                let definition = format!(
                    "[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck=1\ngpgkey=file://{path}\n{held}"
                );
                File::new(format!("/etc/yum.repos.d/{name}.repo"), definition)
            }
        };
        // A login may be a token alone, with no password that would mark it as a secret.
        let file = if without_login(url) == *url {
            file
        } else {
            file.private()
        };
        files.push(file.of("repositories"));
        keys.push(map! { "path" => path, "url" => key, "fingerprint" => fingerprint, "newer" => newer_key.clone() });
    }
    Ok(input::online(cluster, host).with(map! {
        "keys" => keys, "files" => files, "urls" => repositories.iter().map(|it| without_login(&it.url)).collect::<Value>(),
        "names" => repositories.iter().map(|it| it.name).collect::<Value>(),
    }))
}
