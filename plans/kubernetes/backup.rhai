//! summary: Fetch one verified archive of etcd's data and the cluster's keys.
//! description: It has mode 0600, and is encrypted with the project's keys, which are made if there are none.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   file: { type: "Optional[String[1]]", description: The archive or its folder. The default is the folder backups in the project. }
//!   plaintext: { type: Boolean, default: false, description: Leave it unencrypted. }

fn plan(params) {
    kubernetes::backup(params.targets, params.file, #{ plaintext: params.plaintext })
}
