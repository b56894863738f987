//! summary: Delete all that openstack::up made for the cluster, and nothing else.
//! parameters:
//!   confirm: { type: Boolean, default: true, description: With false it does not ask first. }

import "openstack::steps" as steps;

fn plan(params) {
    // Nothing is drained: the whole cluster goes.
    steps::change_servers(openstack::check(#{ down: true }), #{ bootstrap: false, confirm: params.confirm })
}
