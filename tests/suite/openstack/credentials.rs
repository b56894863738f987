//! Where credentials come from, and whom the client trusts.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use super::mock::Mock;
use crate::support::Project;

/// The `auth` of the last login, once the project has made one.
#[track_caller]
fn login(mock: &Mock, project: &Project) -> Value {
    project.look().exits(0);
    mock.requests("POST /v3/auth/tokens").pop().unwrap().body["auth"].take()
}

fn password(user: &str, password: &str, project: &str) -> Value {
    let domain = json!({"name": "Default"});
    json!({
        "identity": {"methods": ["password"], "password": {"user": {"name": user, "domain": domain, "password": password}}},
        "scope": {"project": {"name": project, "domain": domain}},
    })
}

#[test]
fn the_blueprints_secrets_are_enough_even_with_an_address_of_its_time() {
    let mock = Mock::start();
    let url = format!("keystone_url: {}/v2.0/", mock.url);
    let secrets = [
        &url,
        "keystone_username: bo",
        "keystone_password: ' a\"b '",
        "keystone_tenant_name: 2024",
        "region: one",
    ];
    assert_eq!(
        login(&mock, &Project::with_settings(&secrets)),
        password("bo", " a\"b ", "2024")
    );
}

#[test]
fn the_data_beats_the_environment_under_any_of_its_names() {
    let mock = Mock::start();
    let project = Project::with_settings(&["keystone_tenant_name: other"])
        .logging_in_at(&format!("{}/v3\r", mock.url));
    assert_eq!(
        login(&mock, &project.env("OS_PROJECT_ID", "abc")),
        password("ada", "hunter22", "other")
    );

    let project = Project::with_settings(&[
        "application_credential_id: i",
        "application_credential_secret: s",
    ]);
    let identity = json!({"methods": ["application_credential"], "application_credential": {"id": "i", "secret": "s"}});
    assert_eq!(
        login(
            &mock,
            &project
                .logging_in_at(&mock.url)
                .env("OS_AUTH_TYPE", "password")
        ),
        json!({"identity": identity})
    );
}

#[test]
fn the_password_of_another_cloud_is_not_sent() {
    let (mock, other) = (Mock::start(), Mock::start());
    let project =
        Project::with_settings(&[&format!("keystone_url: {}", mock.url)]).logging_in_at(&other.url);
    project
        .look()
        .fails_with("have no username")
        .says("have no password")
        .says("have no project_name");
    assert!(mock.requests("").is_empty() && other.requests("").is_empty());
}

#[test]
fn clouds_yaml_is_merged_with_its_profile_and_secure_yaml_and_borrows_a_missing_password() {
    let mock = Mock::start();
    let clouds = "\u{feff}clouds:\r\n  a: {profile: site, auth: {username: bo, project-name: x}}\r\n\r\n  \
                  b: {profile: site, interface: internalURL, auth: {user_id: u, tenant_id: t}}\r\n";
    let project = Project::empty()
        .file("../home/.config/openstack/clouds.yml", clouds)
        .file(
            "clouds-public.yaml",
            format!(
                "public-clouds: {{site: {{auth: {{auth_url: '{}'}}}}}}",
                mock.url
            ),
        )
        .file("secure.yaml", "clouds: {a: {auth: {password: kept-apart}}}");
    project
        .look()
        .fails_with("has the clouds a, b")
        .says("OS_CLOUD");
    let project = project.env("OS_CLOUD", "a").env("OS_PASSWORD", "exported");
    assert_eq!(login(&mock, &project), password("bo", "kept-apart", "x"));

    let project = project.file("hiera/common.yaml", "openstack::cloud: b");
    let auth = login(&mock, &project);
    assert_eq!(
        auth["identity"]["password"]["user"],
        json!({"id": "u", "password": "exported"})
    );
    assert_eq!(auth["scope"], json!({"project": {"id": "t"}}));
    assert!(!mock.requests("GET /network-inside/v2.0/ports").is_empty());
    project
        .file("hiera/common.yaml", "openstack::cloud: B")
        .look()
        .fails_with("did you mean 'b'");
}

#[test]
fn unusable_credentials_are_named_without_showing_a_secret() {
    let mock = Mock::start();
    let with = |entry: &str| {
        let text = format!(
            "clouds:\n  a:\n    auth_url: {}\n    username: bo\n    project_name: x\n    {entry}\n",
            mock.url
        );
        Project::empty().file("clouds.yaml", text).look()
    };
    with("password: 0123456").fails_with("put it in quotes");
    with("password: hunter22: x")
        .fails_with("clouds.yaml")
        .never_says("hunter22");
    with("auth_type: v3oidcpassword")
        .fails_with("'v3oidcpassword'")
        .says("application credential");
    Project::empty()
        .env("OS_CLIENT_CONFIG_FILE", "absent.yaml")
        .look()
        .fails_with("absent.yaml");
    Project::empty()
        .file("clouds.yaml", "")
        .look()
        .fails_with("no OpenStack credentials were found");
    Project::empty()
        .logging_in_at(&mock.url.replace("http://", ""))
        .look()
        .fails_with("not a plain http or https address");
    assert!(mock.requests("").is_empty());
}

#[test]
fn a_private_ca_must_be_named_and_a_client_certificate_is_shown() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let provider = std::sync::Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients =
        rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config.with_client_cert_verifier(clients);
    let mock = Mock::with_tls(
        config
            .with_single_cert(
                vec![leaf.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )
            .unwrap(),
    );

    let project = || {
        let files = Project::empty()
            .file("ca.pem", authority.pem().replace('\n', "\r\n"))
            .file("own.pem", leaf.pem());
        files
            .file("own.key", key.serialize_pem())
            .logging_in_at(&mock.url)
            .env("OS_CERT", "own.pem")
            .env("OS_KEY", "own.key")
    };
    project()
        .look()
        .fails_with("certificate")
        .says("openstack::cacert");
    project()
        .env("OS_CACERT", "own.key")
        .look()
        .fails_with("own.key: it holds no certificate");
    project()
        .env("OS_CACERT", "ca.pem")
        .env("OS_KEY", "")
        .look()
        .fails_with("own.pem: it holds no private key");
    assert!(mock.requests("").is_empty());
    project().env("OS_CACERT", "ca.pem").look().exits(0);
    project()
        .file("hiera/common.yaml", "openstack::cacert: ca.pem")
        .look()
        .exits(0);
    project()
        .env("OS_INSECURE", "true")
        .look()
        .exits(0)
        .says("is not checked");
}

#[test]
fn the_variables_of_another_cloud_lend_an_entry_nothing() {
    let (mock, other) = (Mock::start(), Mock::start());
    let clouds = format!(
        "clouds:\n  a:\n    auth_url: {}\n    username: bo\n    project_name: x\n",
        mock.url
    );
    let project = Project::empty()
        .file("clouds.yaml", clouds)
        .logging_in_at(&other.url)
        .env("OS_CLOUD", "a");
    project.look().fails_with("have no password");
    assert!(mock.requests("").is_empty());
}
