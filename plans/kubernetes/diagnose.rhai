//! summary: Gather one archive of every host's units, logs and configuration, and of etcd's and the API's state.
//! description: Secrets are left out. It works while the API is down.
//! parameters:
//!   targets: { type: TargetSpec, description: Any hosts of the cluster. }
//!   file: { type: "Optional[String[1]]", description: "The archive. A name that ends in .gz or .tgz compresses it. The default is a new file in the project." }

fn plan(params) {
    kubernetes::diagnose(params.targets, params.file)
}
