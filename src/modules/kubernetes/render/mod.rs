//! The desired state in, files and the inputs of tasks out. Nothing here reaches a host.

pub mod addons;
pub mod bootstrap;
pub mod config;
pub mod containerd;
pub mod credentials;
pub mod desired;
pub mod encryption;
pub mod endpoint;
pub mod etcd;
pub mod firewall;
pub mod helm;
pub mod images;
pub mod input;
pub mod kubeadm;
pub mod kubeconfig;
pub mod needs;
pub mod nodes;
pub mod packages;
pub mod peers;
pub mod reconfigure;
pub mod repos;
pub mod runtime;
pub mod slots;
pub mod system;
