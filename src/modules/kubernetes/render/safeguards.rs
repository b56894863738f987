//! Which safeguards a cluster has. Each follows its own setting, or else the cluster's profile.

use super::desired::Desired;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::Profile;

#[derive(Default)]
pub struct Safeguards {
    pub encrypts_secrets: bool,
    pub keeps_audit_log: bool,
    pub disables_profiling: bool,
    pub has_etcd_user: bool,
    pub signs_kubelets: bool,
    pub renews_certificates: bool,
    pub backup_schedule: Option<String>,
    pub follows_cis: bool,
}

impl Desired {
    /// A foreign cluster has none, since keelbolt does not configure it.
    pub fn safeguards(&self, host: &Host) -> Safeguards {
        if self.is_foreign() {
            return Safeguards::default();
        }
        let default = if self.lineage().has_safe_defaults() {
            Profile::Safe
        } else {
            Profile::Plain
        };
        Safeguards::of(self.settings().profile.unwrap_or(default), self, host)
    }

    /// What the profile `safe` would add to the cluster, unless the data has chosen a profile.
    pub fn missing_safeguards(&self) -> Vec<&'static str> {
        if self.settings().profile.is_some() || self.is_foreign() || !self.exists() {
            return Vec::new();
        }
        let present = self.safeguards(self.first()).names();
        let mut missing = Safeguards::of(Profile::Safe, self, self.first()).names();
        missing.retain(|name| !present.contains(name));
        missing
    }
}

impl Safeguards {
    /// A profile leaves off each safeguard that would work against the rest of the data.
    fn of(profile: Profile, cluster: &Desired, host: &Host) -> Safeguards {
        let settings = &host.settings;
        let is_on =
            |given: Option<bool>, fits: bool| given.unwrap_or(fits && profile != Profile::Plain);
        let mut variables = settings.etcd_extra_variables.0.values();
        let gives_etcd_a_path = variables.any(|value| value.starts_with('/'));
        let fits_etcd_user = !settings.delegated_pki && !gives_etcd_a_path;
        // The control plane's files and its log's folder are root's.
        let mut gates = settings.feature_gates.iter();
        let is_root = !gates.any(|(gate, is_on)| &**gate == "RootlessControlPlane" && **is_on);
        // With a cloud provider, a node has no addresses until the site has deployed that provider.
        let mut signs_kubelets = is_on(
            settings.sign_kubelet_certificates,
            settings.cloud_provider.is_none(),
        );
        if cluster.is_remote() && settings.sign_kubelet_certificates.is_none() {
            signs_kubelets = host.probe.asks_for_serving_certificate;
        }
        let is_backed_up = profile != Profile::Plain || settings.backup_store.is_some();
        let backup_schedule = match settings.etcd_snapshot_schedule.as_deref() {
            Some(given) if given.eq_ignore_ascii_case("never") => None,
            Some(given) => Some(given.to_owned()),
            None => is_backed_up.then(|| "daily".to_owned()),
        };
        Safeguards {
            encrypts_secrets: is_on(
                settings.encrypt_secrets,
                is_root && !has_own_encryption(host),
            ),
            keeps_audit_log: is_on(settings.audit_log, is_root),
            disables_profiling: is_on(settings.disable_profiling, true),
            has_etcd_user: settings.manage_etcd && is_on(settings.etcd_own_user, fits_etcd_user),
            signs_kubelets,
            renews_certificates: is_on(settings.auto_renew_certificates, !settings.delegated_pki),
            backup_schedule: backup_schedule.filter(|_| settings.manage_etcd),
            follows_cis: profile == Profile::Cis,
        }
    }

    fn names(&self) -> Vec<&'static str> {
        let all = [
            (self.encrypts_secrets, "encrypted Secrets"),
            (self.keeps_audit_log, "an audit log"),
            (self.backup_schedule.is_some(), "daily backups"),
            (self.has_etcd_user, "a user for etcd"),
            (self.disables_profiling, "closed profiling endpoints"),
            (self.signs_kubelets, "signed kubelet certificates"),
            (
                self.renews_certificates,
                "certificates that renew themselves",
            ),
        ];
        all.into_iter()
            .filter_map(|(is_on, name)| is_on.then_some(name))
            .collect()
    }
}

/// Whether the data gives the API server an EncryptionConfiguration of the site's own.
pub fn has_own_encryption(host: &Host) -> bool {
    let flag = "encryption-provider-config";
    let settings = &host.settings;
    let merged = settings.kubeadm_extra_config.get("apiServer");
    let mut merged_flags = merged.iter().flat_map(|it| it.get("extraArgs").items());
    settings
        .apiserver_extra_arguments
        .iter()
        .any(|it| it.name == flag)
        || merged_flags.any(|it| it.get("name").as_str() == Some(flag))
}
