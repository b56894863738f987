//! containerd's `config.toml`, in the format of the release that reads it.

use super::packages::containerd_version;
use crate::base::error::Result;
use crate::base::value::{Map, With, deep_merge, map};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::settings::kinds::{CgroupDriver, Method, OciRuntime, Selinux};
use crate::modules::kubernetes::version::Version;

pub const DEFAULT_ROOT: &str = "/var/lib/containerd";
const DROP_INS: &str = "/etc/containerd/conf.d/*.toml";
const CNI_PROGRAMS: &str = "/opt/cni/bin";

/// The oldest containerd that may read the configuration. Version 1 cannot read format 3.
pub fn oldest_reader(host: &Host) -> Version {
    if host.settings.containerd_install_method == Method::Archive {
        return containerd_version(host);
    }
    // An archive's containerd may still be on the path, beside the package's.
    let runtime = &host.probe.runtime;
    let installed = [
        runtime.containerd_version,
        runtime.packaged(Program::Containerd),
    ];
    let oldest = installed.into_iter().flatten().min();
    // Until a package is installed its version is unknown, and format 2 suits every version.
    oldest
        .or(host.settings.containerd_version)
        .unwrap_or(Version::new(1, 7, 0))
}

/// The newest format that this release reads. containerd refuses a drop-in whose format is newer
/// than the main file's, and the programs that write drop-ins use the newest.
fn format_of(version: Version) -> u64 {
    if version >= Version::new(2, 3, 0) {
        4
    } else if version.major >= 2 {
        3
    } else {
        2
    }
}

pub fn config(host: &Host, sandbox_image: &str) -> Result<String> {
    let settings = &host.settings;
    let version = oldest_reader(host);
    let format = format_of(version);
    let mut config = map! { "version" => format, "imports" => vec![DROP_INS] };
    if let Some(root) = &settings.containerd_data_root {
        config.insert("root".into(), root.into());
    }

    let mut plugins = Map::new();
    let socket = &settings.containerd_socket;
    if format >= 4 {
        plugins.extend(map! {
            "io.containerd.server.v1.grpc" => map! { "address" => socket },
            "io.containerd.server.v1.ttrpc" => map! { "address" => format!("{socket}.ttrpc") },
        });
    } else {
        config.extend(map! { "grpc" => map! { "address" => socket } });
    }
    let runtime = runtime_settings(host, version);
    let images = map! { "registry" => map! { "config_path" => "/etc/containerd/certs.d" } };
    if format >= 3 {
        let pinned = map! { "pinned_images" => map! { "sandbox" => sandbox_image } };
        plugins.extend(map! {
            "io.containerd.cri.v1.runtime" => runtime,
            "io.containerd.cri.v1.images" => images.with(pinned),
        });
    } else {
        let both = map! { "sandbox_image" => sandbox_image }
            .with(runtime)
            .with(images);
        plugins.extend(map! { "io.containerd.grpc.v1.cri" => both });
    }
    config.insert("plugins".into(), plugins.into());

    deep_merge(&mut config, &settings.containerd_extra_config);
    match toml::to_string(&config) {
        Ok(text) => Ok(format!("# Written by keelbolt.\n{text}")),
        Err(why) => {
            let why = format!("it cannot be written as TOML, which has no null: {why}");
            Err(host.raw.problem("containerd_extra_config", why))
        }
    }
}

fn runtime_settings(host: &Host, version: Version) -> Map {
    let settings = &host.settings;
    let runtime = |options: Map| {
        let cgroups = map! { "SystemdCgroup" => settings.cgroup_driver == CgroupDriver::Systemd };
        map! { "runtime_type" => "io.containerd.runc.v2", "options" => cgroups.with(options) }
    };
    let mut runtimes = map! { "runc" => runtime(Map::new()) };
    if settings.containerd_default_runtime_name == OciRuntime::Nvidia {
        let options = map! { "BinaryName" => "/usr/bin/nvidia-container-runtime" };
        runtimes.insert("nvidia".into(), runtime(options).into());
    }
    let programs = if version >= Version::new(2, 1, 0) {
        map! { "bin_dirs" => vec![CNI_PROGRAMS] }
    } else {
        map! { "bin_dir" => CNI_PROGRAMS }
    };
    map! {
        "enable_selinux" => !host.is_debian() && settings.selinux_mode == Selinux::Enforcing,
        "containerd" => map! {
            "default_runtime_name" => settings.containerd_default_runtime_name.to_string(),
            "runtimes" => runtimes,
        },
        "cni" => programs.with(map! { "conf_dir" => "/etc/cni/net.d" }),
    }
}
