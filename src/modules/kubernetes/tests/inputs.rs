//! Each task's script reads exactly the names that its input has.

use crate::modules::kubernetes::{jobs, lease, observe, render};
use crate::testing::scripts::assert_reads_its_input;

macro_rules! scripts {
    ($($name:ident: $input:ty,)*) => {
        $(
            #[test]
            fn $name() {
                assert_reads_its_input::<$input>();
            }
        )*
    };
}

scripts! {
    adopt_node: jobs::adopt::AdoptInput,
    examine: jobs::adopt::ExamineInput,
    move_node: jobs::moving::MoveInput,
    collect: jobs::bundle::collector::CollectInput,
    supply: jobs::supply::SupplyInput,
    config: render::config::ConfigInput,
    connect: jobs::ports::ConnectInput,
    gather: jobs::diagnose::GatherInput,
    contents: jobs::install::contents::ContentsInput,
    defragment: jobs::maintain::DefragmentInput,
    drain: jobs::drain::DrainInput,
    etcd: render::etcd::EtcdInput,
    expel: jobs::remove::ExpelInput,
    helm: render::helm::HelmInput,
    helper: jobs::helper::HelperInput,
    images: render::images::ImagesInput,
    inspect: jobs::audit::InspectInput,
    kube_addons: jobs::install::addons::AddonsInput,
    kubeadm_init: render::bootstrap::InitInput,
    kubeadm_join: render::bootstrap::JoinInput,
    lease: lease::LeaseInput,
    nodes: render::nodes::NodesInput,
    packages: render::packages::PackagesInput,
    probe: observe::ask::ProbeInput,
    reconfigure: render::reconfigure::ReconfigureInput,
    renew_node: jobs::renew::RenewInput,
    repos: render::repos::ReposInput,
    reset_node: jobs::reset::ResetInput,
    restore_node: jobs::restore::RestoreInput,
    rollback_node: jobs::rollback::RollbackInput,
    rotate_node: jobs::rotate::RotateInput,
    rotate_keys_node: jobs::rotate_keys::RotateKeysInput,
    scheduled_approval: render::scheduled::ApprovalInput,
    scheduled_backup: render::scheduled::BackupInput,
    scheduled_renewal: render::scheduled::RenewalInput,
    trial: jobs::verify::TrialInput,
    uncordon: jobs::drain::UncordonInput,
    upgrade_node: jobs::upgrade::node::UpgradeInput,
}
