//! Where each node is to move, and what stands in the way.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::kubernetes::checks::hosts::per_host;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::move_mark::MoveMark;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;

/// The cluster with the targets at their new addresses. Every other node keeps its address, but takes
/// part too, because its proxy and its firewall must follow.
pub fn survey_after(mut survey: Survey) -> Result<Survey> {
    let mut hosts = Vec::new();
    for host in survey.hosts.iter().filter(|host| host.joined()) {
        let is_half_moved = host.probe.unfinished.moving.is_some();
        let is_astray = host.has_lost_its_address()
            || host.joined_address().is_some_and(|had| had != host.address);
        if host.is_target || is_half_moved {
            hosts.push(at_intended_address(host)?);
        } else if !is_astray {
            hosts.push(host.clone());
        } else if host.is_controller() {
            let problem = format!("the controller {} has to move too", host.target);
            return Err(contradiction(problem).hint("add it to the targets"));
        } else {
            log::warn!("{} has to move too, but is no target", host.target);
        }
    }
    survey.hosts = hosts;
    Ok(survey.with_targets(|_| true))
}

fn at_intended_address(host: &Host) -> Result<Host> {
    let address = host.intended_address();
    let etcd_address = host.settings.etcd_ip.unwrap_or(address);
    let mut moved = host.with_settings(|raw| {
        raw.set(
            "kube_api_advertise_address",
            address.to_string().into(),
            None,
        );
        raw.set("etcd_ip", etcd_address.to_string().into(), None);
    })?;
    moved.address = address;
    Ok(moved)
}

fn left_node_address(host: &Host) -> Option<IpAddr> {
    host.joined_address().filter(|had| *had != host.address)
}

fn left_etcd_address(host: &Host) -> Option<IpAddr> {
    host.running_etcd_address()
        .filter(|had| *had != host.etcd_address())
}

/// Each node's mark, with what an earlier run of the move has noted there.
pub fn marks(moved: &Survey, is_down: bool) -> HashMap<String, MoveMark> {
    let mut marks = HashMap::new();
    for host in &moved.hosts {
        let mut mark = host.probe.unfinished.moving.clone().unwrap_or_default();
        mark.changes_address |= left_node_address(host).is_some();
        mark.former_etcd_addresses.extend(left_etcd_address(host));
        mark.former_etcd_addresses.remove(&host.etcd_address());
        mark.owes_backup |= is_down;
        marks.insert(host.target.name.clone(), mark);
    }
    marks
}

pub fn obstacles(moved: &Survey, marks: &HashMap<String, MoveMark>) -> Vec<Error> {
    per_host(moved.targets(), |host| {
        let mut problems = Vec::new();
        let moves = [
            (left_node_address(host), host.address),
            (left_etcd_address(host), host.etcd_address()),
        ];
        for (had, wanted) in moves {
            if let Some(had) = had.filter(|had| had.is_ipv4() != wanted.is_ipv4()) {
                let problem =
                    format!("{had} cannot become {wanted}, which is of another IP family");
                problems.push(contradiction(problem));
            }
        }
        let wanted = host.etcd_address();
        let has_left_it = |other: &&Host| {
            let mark = &marks[&other.target.name];
            host.is_controller() && mark.former_etcd_addresses.contains(&wanted)
        };
        if let Some(other) = moved.controllers().find(has_left_it) {
            let problem = format!(
                "etcd still lists {} at its new address {wanted}",
                other.target
            );
            let hint = "move this controller to an address that no member has had, and then on";
            problems.push(contradiction(problem).hint(hint));
        }
        problems
    })
}

/// A line for each address that changes, and for the endpoint.
pub fn changes(cluster: &Desired) -> Vec<String> {
    let mut changes = Vec::new();
    for host in cluster.targets() {
        let target = &host.target;
        let node = left_node_address(host).map(|had| (had, host.address));
        let member = left_etcd_address(host).map(|had| (had, host.etcd_address()));
        if let Some((had, wanted)) = node {
            changes.push(format!("{target} moves from {had} to {wanted}"));
        }
        if let Some((had, wanted)) = member.filter(|_| member != node) {
            changes.push(format!("etcd on {target} moves from {had} to {wanted}"));
        }
    }
    let wanted = cluster.endpoint().to_string();
    let mut configurations = vec![cluster.existing_configuration()];
    for host in cluster.targets() {
        configurations.push(host.probe.recorded("ClusterConfiguration"));
    }
    let other_endpoint = |configuration: &Value| {
        let had = configuration.get("controlPlaneEndpoint").as_str()?;
        (had != wanted).then(|| format!("The endpoint moves from {had} to {wanted}"))
    };
    changes.extend(configurations.into_iter().find_map(other_endpoint));
    changes
}
