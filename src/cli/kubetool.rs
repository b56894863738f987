//! `kubetool`. It keeps the old tool's flags, whose short forms mean other things elsewhere, so it
//! has its own grammar.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use super::Ending;
use super::app::App;
use crate::base::error::Result;
use crate::base::files;
use crate::modules::kubernetes::kubetool::{self, Inputs, Request};

/// Write a cluster's data, certificates and token as Hiera files
///
/// Each flag beats the variable that it names, which beats the env file. A rerun keeps the
/// authorities, and adds or renews only what is missing.
#[derive(Clone, Parser)]
#[command(
    name = "keelbolt kubetool",
    bin_name = "keelbolt kubetool",
    args_override_self = true,
    max_term_width = 110
)]
#[command(after_help = super::examples::text("kubetool"))]
pub struct Kubetool {
    /// A file of NAME=value lines
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// The controllers, from the inventory. An address or a %{fact} after -t is ETCD_IP, as in the
    /// old tool
    #[arg(short, long, value_name = "TARGETS")]
    targets: Vec<String>,
    /// ETCD_INITIAL_CLUSTER: the members, as NAME:IP,NAME:IP,...
    #[arg(
        short = 'i',
        long,
        alias = "etcd_initial_cluster",
        value_name = "MEMBERS"
    )]
    etcd_initial_cluster: Option<String>,
    /// OS: names the shared file [default: Debian]
    #[arg(short, long, aliases = ["os-type", "os_type"])]
    os: Option<String>,
    /// VERSION: the Kubernetes release
    #[arg(short, long)]
    version: Option<String>,
    /// CONTAINER_RUNTIME: cri_containerd or docker
    #[arg(short = 'r', long, alias = "container_runtime", value_name = "RUNTIME")]
    container_runtime: Option<String>,
    /// CNI_PROVIDER: a pod network's name, such as flannel or calico, or a manifest's URL
    #[arg(short, long, alias = "cni_provider", value_name = "NAME")]
    cni_provider: Option<String>,
    /// CNI_PROVIDER_VERSION: its release
    #[arg(
        short = 'p',
        long,
        alias = "cni_provider_version",
        value_name = "VERSION"
    )]
    cni_provider_version: Option<String>,
    /// ETCD_IP: each member's address, usually a fact such as %{facts.networking.ip}
    #[arg(long, alias = "etcd_ip", value_name = "ADDRESS")]
    etcd_ip: Option<String>,
    /// KUBE_API_ADVERTISE_ADDRESS: each node's address, in the same way
    #[arg(short, long, alias = "api_address", value_name = "ADDRESS")]
    api_address: Option<String>,
    /// CONTROLLER_ADDRESS: the site's own balancer for the API
    #[arg(long, alias = "controller_address", value_name = "HOST:PORT")]
    controller_address: Option<String>,
    /// INSTALL_DASHBOARD
    #[arg(short = 'd', long, alias = "install_dashboard", value_name = "BOOL")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    install_dashboard: Option<String>,
    /// CA_ALGO: ecdsa or rsa [default: ecdsa]
    #[arg(long, alias = "ca_algo", value_name = "NAME")]
    ca_algo: Option<String>,
    /// KEY_SIZE [default: 256 for ecdsa, 2048 for rsa]
    #[arg(short = 'b', long, alias = "key_size", value_name = "BITS")]
    key_size: Option<String>,
    /// SA_SIZE: of the service accounts' RSA key [default: 2048]
    #[arg(long, alias = "sa_size", value_name = "BITS")]
    sa_size: Option<String>,
    /// Write flat, unencrypted files to this folder, in place of the project's hierarchy
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write private keys and the token unencrypted, and make no keys for the project
    #[arg(long)]
    plaintext: bool,
    /// Make new authorities and keys. A cluster that was built with the old ones will refuse them
    #[arg(long)]
    replace_ca: bool,
    /// Say what would be written, and write nothing
    #[arg(long)]
    noop: bool,
    /// The project's folder
    #[arg(long, value_name = "DIR")]
    project: Option<String>,
    /// The inventory
    #[arg(long, value_name = "FILE")]
    inventoryfile: Option<String>,
    /// The hierarchy
    #[arg(long, value_name = "FILE")]
    hiera_config: Option<String>,
    /// human or json
    #[arg(long)]
    format: Option<String>,
    /// Exit 2 if a file changed
    #[arg(long)]
    detailed_exitcodes: bool,
}

impl Kubetool {
    /// The flags that mean the same to every command.
    pub fn common_flags(&self) -> Vec<OsString> {
        let valued = [
            ("project", &self.project),
            ("inventoryfile", &self.inventoryfile),
            ("hiera-config", &self.hiera_config),
            ("format", &self.format),
        ];
        let mut flags = Vec::new();
        for (name, value) in valued {
            if let Some(value) = value {
                flags.push(OsString::from(format!("--{name}={value}")));
            }
        }
        if self.detailed_exitcodes {
            flags.push("--detailed-exitcodes".into());
        }
        flags
    }
}

impl App {
    pub fn kubetool(&self, flags: &Kubetool) -> Result<Ending> {
        let flags = flags.clone();
        let session = self.session(None)?;
        let is_address = |word: &String| {
            word.contains("%{")
                || (word.parse::<std::net::IpAddr>().is_ok() && !session.inventory.defines(word))
        };
        let (mut addresses, names): (Vec<String>, Vec<String>) =
            flags.targets.into_iter().partition(is_address);
        let given = [
            ("OS", flags.os),
            ("VERSION", flags.version),
            ("CONTAINER_RUNTIME", flags.container_runtime),
            ("CNI_PROVIDER", flags.cni_provider),
            ("CNI_PROVIDER_VERSION", flags.cni_provider_version),
            ("ETCD_INITIAL_CLUSTER", flags.etcd_initial_cluster),
            ("ETCD_IP", flags.etcd_ip.or(addresses.pop())),
            ("KUBE_API_ADVERTISE_ADDRESS", flags.api_address),
            ("CONTROLLER_ADDRESS", flags.controller_address),
            ("INSTALL_DASHBOARD", flags.install_dashboard),
            ("CA_ALGO", flags.ca_algo),
            ("KEY_SIZE", flags.key_size),
            ("SA_SIZE", flags.sa_size),
        ];
        let out = flags.out.map(files::typed);
        let inputs = Inputs::read(flags.env_file.as_deref(), &given)?;
        let mut targets = None;
        if !names.is_empty() {
            targets = Some(self.choose(&session, names)?.all()?);
        }
        let request = Request {
            inputs,
            targets,
            out: out.as_deref(),
            replace: flags.replace_ca,
            plaintext: flags.plaintext,
            noop: flags.noop,
        };
        self.print_report(kubetool::run(&session, &request)?);
        Ok(Ending::Success)
    }
}
