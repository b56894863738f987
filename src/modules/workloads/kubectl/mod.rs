//! Asks a cluster, through kubectl on the site's target.

mod call;
mod choose;
mod cluster;
pub mod messages;
mod search;

pub use call::{APPLY, Call, GET, Reply, get, get_cluster_identity, pods_of};
pub use choose::choose_site;
pub use cluster::{Cluster, ObjectReply};
