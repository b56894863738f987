//! The API endpoint: HAProxy on each node's loopback, or HAProxy and keepalived on the controllers.

use std::net::{IpAddr, SocketAddr};

use super::config::{Part, service};
use super::input::{File, render, unit};
use crate::base::error::Result;
use crate::base::value::{Value, map};
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;

const PROXY_FILE: &str = "/etc/kubernetes/api-proxy.cfg";
const KEEPALIVED_FILE: &str = "/etc/kubernetes/virtual-ip.conf";
const PROXY: &str = "kubernetes-api-proxy";
const KEEPALIVED: &str = "kubernetes-virtual-ip";

/// Both run under units and files of our own, so a site's HAProxy or keepalived is left as it is.
pub fn part(cluster: &Cluster, host: &Host) -> Result<Part> {
    let (mut part, settings, port) = (Part::default(), &host.settings, cluster.endpoint().port);
    let virtual_ip = settings
        .virtual_ip
        .filter(|_| cluster.runs_keepalived(host));
    if cluster.runs_proxy(host) {
        let bind = match virtual_ip {
            None => format!("127.0.0.1:{port}"),
            Some(IpAddr::V4(_)) => format!("0.0.0.0:{port}"),
            Some(IpAddr::V6(_)) => format!(":::{port} v4v6"),
        };
        let server = |address: IpAddr| {
            map! { "name" => address.to_string().replace([':', '.'], "-"), "address" => SocketAddr::new(address, settings.kube_api_bind_port).to_string() }
        };
        let servers: Value = cluster.api_addresses().into_iter().map(server).collect();
        let data = map! { "bind" => bind, "servers" => servers, "connections" => if virtual_ip.is_some() { 8000 } else { 1000 } };
        let start = format!("ExecStart=/usr/sbin/haproxy -Ws -f {PROXY_FILE}");
        let lines = [
            "Type=notify",
            &start,
            "ExecReload=/bin/sh -c 'kill -USR2 ${MAINPID}'",
            "KillMode=mixed",
            "SuccessExitStatus=143",
            "OOMScoreAdjust=-999",
        ];
        part.files.extend([
            File::new(PROXY_FILE, render("api-proxy.cfg", data)?).of(PROXY),
            unit(PROXY, "Kubernetes API proxy", &[], &lines)?,
        ]);
        part.services.push(service(
            PROXY,
            "reload",
            &format!("haproxy -c -f {PROXY_FILE}"),
        ));
    }
    if let Some(address) = virtual_ip {
        let data = map! {
            "interface" => settings.virtual_ip_interface.as_deref().or(host.link().map(|(name, _)| name)), "address" => address.to_string(),
            "router_id" => u16::from(settings.virtual_router_id), "proxy" => format!("127.0.0.1:{port}"),
        };
        let start = format!(
            "ExecStart=/usr/sbin/keepalived --dont-fork --log-console --vrrp -f {KEEPALIVED_FILE} -p /run/{KEEPALIVED}.pid -r /run/{KEEPALIVED}-vrrp.pid"
        );
        let lines = [
            start.as_str(),
            "ExecReload=/bin/sh -c 'kill -HUP ${MAINPID}'",
        ];
        let file = File::new(KEEPALIVED_FILE, render("virtual-ip.conf", data)?).of(KEEPALIVED);
        part.files.extend([
            file,
            unit(
                KEEPALIVED,
                "Kubernetes API virtual address",
                &[&format!("{PROXY}.service")],
                &lines,
            )?,
        ]);
        part.services.push(service(
            KEEPALIVED,
            "reload",
            &format!("keepalived --config-test -f {KEEPALIVED_FILE}"),
        ));
    }
    Ok(part)
}
