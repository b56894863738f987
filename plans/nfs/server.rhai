//! summary: Export folders over NFS, to the cluster's hosts only.
//! description: Run it again when hosts join or leave the cluster.
//! parameters:
//!   targets: { type: TargetSpec, description: The server. }
//!   clients:
//!     type: Optional[TargetSpec]
//!     description: >-
//!       Targets, groups, addresses or ranges. The default is nfs::clients, or else the hosts of
//!       the server's cluster.

import "keelbolt::changes" as changes;

fn plan(params) {
    let results = run_task("nfs::server", params.targets, #{ clients: params.clients });
    changes::summary("NFS exports", results)
}
