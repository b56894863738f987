//! summary: Delete all that openstack::up made for the cluster, and nothing else.
//! parameters:
//!   confirm: { type: Boolean, default: true, description: With false it does not ask first. }

import "openstack::steps" as steps;

fn plan(params) {
    let checked = openstack::check(#{ down: true });
    // No node is drained, because the whole cluster goes.
    steps::change_servers(checked, #{ bootstrap: false, confirm: params.confirm })
}
