//! What the hosts have. Each answer is parsed once, into types that never change afterwards.

pub mod ask;
pub mod certificates;
pub mod checkpoint;
pub mod encryption;
pub mod etcd;
pub mod health;
pub mod host;
pub mod lineage;
pub mod members;
pub mod move_mark;
pub mod network;
pub mod node;
pub mod pki;
pub mod probe;
pub mod records;
pub mod roster;
pub mod runtime;
pub mod scheduled;
pub mod sections;
pub mod survey;
pub mod system;
