//! The cluster's security group, and its rules.

use crate::base::error::Result;
use crate::base::value::map;
use crate::modules::openstack::api::{Service, is_duplicate_rule};
use crate::modules::openstack::change::{Action, Change};
use crate::modules::openstack::layout::Layout;
use crate::modules::openstack::pass::Pass;
use crate::modules::openstack::resources::{GROUP_PART, Kind, Resource};
use crate::modules::openstack::rules::Rule;
use crate::modules::openstack::settings::Settings;
use crate::modules::openstack::tags::{self, tag};

const SSH_PORT: u16 = 22;

/// Returns the group, with the layout's records in its tags. Rules that others added to the group
/// are left alone.
pub fn ensure(pass: &Pass, layout: &Layout) -> Result<Resource> {
    let cluster = &pass.settings.cluster_name;
    let mut records = Vec::new();
    for (key, number) in &layout.records {
        records.push(tag(key, number));
    }
    let body = map! { "name" => format!("{cluster}_security_group") };
    let group = pass.ensure(Kind::Group, GROUP_PART, body, &records)?;

    let wanted = wanted_rules(pass.settings, group.id());
    let mut present = Vec::new();
    for body in group.body.get("security_group_rules").items() {
        if let Some(rule) = Rule::read(body) {
            present.push((rule, body));
        }
    }
    for rule in &wanted {
        if !present.iter().any(|(existing, _)| existing == rule) {
            let change = Change::of_rule(Action::Create, rule);
            pass.change(change, || create_rule(pass, &group, rule))?;
        }
    }
    for (rule, body) in &present {
        let is_ours = tags::read(body, tags::CLUSTER) == Some(cluster);
        if is_ours && !wanted.contains(rule) {
            let path = format!("{}/{}", Kind::Rule.path(), body.get("id"));
            let change = Change::of_rule(Action::Delete, rule);
            pass.change(change, || pass.cloud.delete(Service::Network, &path))?;
        }
    }
    Ok(group)
}

/// The cluster's hosts may reach each other on every port, since the ports that they use depend on
/// the pod network and on the pods. From elsewhere, only SSH, the Kubernetes API and the data's own
/// rules are open.
fn wanted_rules(settings: &Settings, group_id: &str) -> Vec<Rule> {
    let mut rules = vec![Rule::from_group(group_id)];
    for source in &settings.ssh_cidrs {
        rules.push(Rule::tcp(SSH_PORT, *source));
    }
    for source in &settings.api_cidrs {
        rules.push(Rule::tcp(settings.api_port, *source));
    }
    rules.extend_from_slice(&settings.security_group_rules);

    let mut distinct = Vec::new();
    for rule in rules.into_iter().map(Rule::canonical) {
        if !distinct.contains(&rule) {
            distinct.push(rule);
        }
    }
    distinct
}

fn create_rule(pass: &Pass, group: &Resource, rule: &Rule) -> Result<()> {
    let mut body = rule.body();
    body.extend(map! {
        "security_group_id" => group.id(),
        "description" => tag(tags::CLUSTER, &pass.settings.cluster_name),
    });
    // Neutron refuses a rule that the group has already, so a repeated request needs no search.
    let find_created = || Ok(None);
    let path = Kind::Rule.path();
    let key = Kind::Rule.key();
    match pass
        .cloud
        .post(Service::Network, &path, key, body, find_created)
    {
        Err(error) if !is_duplicate_rule(&error) => Err(error),
        _ => Ok(()),
    }
}
