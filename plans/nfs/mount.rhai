//! summary: Mount the folders that nfs::server exports, now and after a reboot.
//! parameters:
//!   targets: { type: TargetSpec, description: The clients. }
//!   server:
//!     type: Optional[TargetSpec]
//!     description: >-
//!       A target, an address or a DNS name. The default is nfs::server, or else the first
//!       controller of the client's cluster.

import "keelbolt::changes" as changes;

fn plan(params) {
    let results = run_task("nfs::mount", params.targets, #{ server: params.server });
    changes::summary("NFS mounts", results)
}
