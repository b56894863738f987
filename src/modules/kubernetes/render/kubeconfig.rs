//! A kubeconfig for the cluster.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::kubeadm::compact;
use crate::base::value::{Map, map};
use crate::modules::kubernetes::observe::survey::Survey;

/// `login` holds the members of the user's entry, such as a token.
pub fn kubeconfig_document(survey: &Survey, server: &str, user: &str, login: Map) -> Map {
    let name = survey.name();
    let authority = survey
        .running_authority()
        .map(|text| BASE64_STANDARD.encode(text));
    let cluster = compact(map! {
        "server" => server,
        "certificate-authority-data" => authority,
        // Every API server's certificate has this name, whatever address reaches it.
        "tls-server-name" => "kubernetes",
    });
    let context_name = format!("{user}@{name}");
    let context = map! { "cluster" => name, "user" => &context_name };
    map! {
        "apiVersion" => "v1",
        "kind" => "Config",
        "clusters" => vec![map! { "name" => name, "cluster" => cluster }],
        "users" => vec![map! { "name" => &context_name, "user" => login }],
        "current-context" => &context_name,
        "contexts" => vec![map! { "name" => &context_name, "context" => context }],
    }
}
