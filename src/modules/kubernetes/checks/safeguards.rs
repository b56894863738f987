//! Settings of the safeguards that cannot work as the data has them.

use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::safeguards::has_own_encryption;

pub fn problems(cluster: &Desired) -> Vec<Error> {
    let first = cluster.first();
    let settings = &first.settings;
    let mut problems = Vec::from_iter(kubelets_left_out(cluster));
    if settings.encrypt_secrets == Some(true) && has_own_encryption(first) {
        let why = "the API server also has an encryption-provider-config of the data's own";
        problems.push(
            first
                .raw
                .problem("encrypt_secrets", why)
                .hint("remove one of the two"),
        );
    }
    if settings.backup_store.is_none() || !first.is_controller() {
        return problems;
    }
    if settings.backup_store_access_key.is_none() || settings.backup_store_secret_key.is_none() {
        let why = "it needs backup_store_access_key and backup_store_secret_key";
        problems.push(first.raw.problem("backup_store", why));
    }
    let mut controllers = cluster.controllers();
    if controllers.all(|host| cluster.safeguards(host).backup_schedule.is_none()) {
        let why = "no controller makes scheduled backups to send there";
        let hint = "they need manage_etcd, and an etcd_snapshot_schedule other than never";
        problems.push(first.raw.problem("backup_store", why).hint(hint));
    }
    problems
}

/// Once the API servers verify the kubelets, one with no signed certificate serves no logs and no
/// `exec`. So the run that begins to sign them must reach every node.
fn kubelets_left_out(cluster: &Desired) -> Option<Error> {
    let first = cluster.first();
    let safeguards = cluster.safeguards(first);
    let mut controllers = cluster.target_controllers();
    let begins_signing =
        controllers.any(|host| host.joined() && !host.probe.asks_for_serving_certificate);
    if !(safeguards.follows_cis && safeguards.signs_kubelets && begins_signing) {
        return None;
    }
    let is_left_out = |name: &&String| cluster.targets().all(|host| host.name != **name);
    let names = cluster.known_nodes().iter().map(|node| &node.name);
    let left_out = list(names.filter(is_left_out));
    if left_out.is_empty() {
        return None;
    }
    let why = format!("the API servers would not trust the kubelet of {left_out}");
    let hint = "make every node a target; or first run on each with the profile safe";
    Some(first.raw.problem("profile", why).hint(hint))
}
