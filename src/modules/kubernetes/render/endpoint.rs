//! The API endpoint: HAProxy on each node's loopback, or HAProxy and keepalived on the controllers.
//!
//! Both run under units and files of keelbolt's own, so a site's HAProxy or keepalived stays as it
//! is.

use std::net::{IpAddr, SocketAddr};

use super::desired::Desired;
use super::input::{daemon_unit, fill_template};
use super::runtime::{Daemons, Service};
use crate::base::error::Result;
use crate::base::value::map;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::support::input::pieces::File;

const PROXY: &str = "kubernetes-api-proxy";
const PROXY_FILE: &str = "/etc/kubernetes/api-proxy.cfg";
const KEEPALIVED: &str = "kubernetes-virtual-ip";
const KEEPALIVED_FILE: &str = "/etc/kubernetes/virtual-ip.conf";

pub fn daemons(cluster: &Desired, host: &Host) -> Result<Daemons> {
    let virtual_ip = if cluster.runs_keepalived(host) {
        host.settings.virtual_ip
    } else {
        None
    };
    let mut daemons = Daemons::default();
    if cluster.runs_proxy(host) {
        daemons
            .files
            .extend(proxy_files(cluster, host, virtual_ip)?);
        daemons.services.push(Service::reloaded(
            PROXY,
            format!("haproxy -c -f {PROXY_FILE}"),
        ));
    }
    if let Some(address) = virtual_ip {
        daemons
            .files
            .extend(keepalived_files(cluster, host, address)?);
        let check = format!("keepalived --config-test -f {KEEPALIVED_FILE}");
        daemons.services.push(Service::reloaded(KEEPALIVED, check));
    }
    Ok(daemons)
}

fn proxy_files(cluster: &Desired, host: &Host, virtual_ip: Option<IpAddr>) -> Result<[File; 2]> {
    let port = cluster.endpoint().port;
    let bind = match virtual_ip {
        None => format!("127.0.0.1:{port}"),
        Some(IpAddr::V4(_)) => format!("0.0.0.0:{port}"),
        Some(IpAddr::V6(_)) => format!(":::{port} v4v6"),
    };
    let mut servers = Vec::new();
    for address in cluster.api_addresses() {
        servers.push(map! {
            "name" => address.to_string().replace([':', '.'], "-"),
            "address" => SocketAddr::new(address, host.settings.kube_api_bind_port).to_string(),
        });
    }
    let connections = if virtual_ip.is_some() { 8000 } else { 1000 };
    let data = map! { "bind" => bind, "servers" => servers, "connections" => connections };
    let lines = [
        "Type=notify",
        &format!("ExecStart=/usr/sbin/haproxy -Ws -f {PROXY_FILE}"),
        "ExecReload=/bin/sh -c 'kill -USR2 ${MAINPID}'",
        "KillMode=mixed",
        "SuccessExitStatus=143",
        "OOMScoreAdjust=-999",
    ];
    Ok([
        File::new(PROXY_FILE, fill_template("api-proxy.cfg", data)?).restarts(PROXY),
        daemon_unit(PROXY, "Kubernetes API proxy", &[], &lines)?,
    ])
}

fn keepalived_files(cluster: &Desired, host: &Host, address: IpAddr) -> Result<[File; 2]> {
    let settings = &host.settings;
    let own_interface = host.link().map(|link| link.interface.as_str());
    let data = map! {
        "interface" => settings.virtual_ip_interface.as_deref().or(own_interface),
        "address" => address.to_string(),
        "router_id" => u16::from(settings.virtual_router_id),
        "proxy" => format!("127.0.0.1:{}", cluster.endpoint().port),
    };
    let start = format!(
        "ExecStart=/usr/sbin/keepalived --dont-fork --log-console --vrrp -f {KEEPALIVED_FILE} \
         -p /run/{KEEPALIVED}.pid -r /run/{KEEPALIVED}-vrrp.pid"
    );
    let lines = [
        start.as_str(),
        "ExecReload=/bin/sh -c 'kill -HUP ${MAINPID}'",
    ];
    let proxy_unit = format!("{PROXY}.service");
    Ok([
        File::new(KEEPALIVED_FILE, fill_template("virtual-ip.conf", data)?).restarts(KEEPALIVED),
        daemon_unit(
            KEEPALIVED,
            "Kubernetes API virtual address",
            &[&proxy_unit],
            &lines,
        )?,
    ])
}
