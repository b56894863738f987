//! `keelbolt kubetool`, judged by openssl.

use serde_json::json;

use crate::support::{Project, beside};

const ENV: &str = "OS=debian\nVERSION=1.34.3\nCONTAINER_RUNTIME=cri_containerd\nCNI_PROVIDER=calico\nCNI_PROVIDER_VERSION=3.31.7\n\
    ETCD_INITIAL_CLUSTER=a:10.0.0.1,b:10.0.0.2,c:10.0.0.3\nETCD_IP=%{::ipaddress_eth1}\nKUBE_API_ADVERTISE_ADDRESS=\nINSTALL_DASHBOARD=true\n";

fn project() -> Project {
    Project::empty().file("env", ENV).file(
        "facts.yaml",
        "{os: {name: Debian, family: Debian}, ipaddress_eth1: 10.0.0.1}",
    )
}

fn value(project: &Project, node: &str, name: &str) -> String {
    project
        .run(&format!(
            "lookup kubernetes::{name} --node {node} --facts facts.yaml --reveal"
        ))
        .exits(0)
        .stdout
        .clone()
}

fn openssl(project: &Project, line: &str) -> String {
    beside(project, "sh", &["-c", &format!("openssl {line}")])
        .exits(0)
        .stdout
        .clone()
}

fn save(project: &Project, node: &str, names: &[&str]) {
    names
        .iter()
        .for_each(|name| std::fs::write(project.path(name), value(project, node, name)).unwrap());
}

#[test]
fn openssl_accepts_every_certificate() {
    for (flags, algorithm) in [("", "prime256v1"), ("--ca_algo rsa", "rsaEncryption")] {
        let project = project();
        project
            .run(&format!("kubetool --env-file env {flags}"))
            .exits(0)
            .never_says("PRIVATE");
        for name in [
            "kubernetes_ca_crt",
            "kubernetes_front_proxy_ca_crt",
            "etcd_ca_crt",
        ] {
            save(&project, "b", &[name]);
            openssl(
                &project,
                &format!("verify -x509_strict -CAfile {name} {name}"),
            );
        }
        save(
            &project,
            "b",
            &["etcdserver_crt", "etcdpeer_crt", "etcdclient_crt"],
        );
        openssl(
            &project,
            "verify -x509_strict -CAfile etcd_ca_crt -purpose sslserver -verify_ip 10.0.0.2 -verify_hostname localhost etcdserver_crt etcdpeer_crt",
        );
        openssl(
            &project,
            "verify -x509_strict -CAfile etcd_ca_crt -purpose sslclient etcdserver_crt etcdpeer_crt etcdclient_crt",
        );
        save(&project, "other", &["etcdclient_crt", "sa_key"]);
        openssl(
            &project,
            "verify -CAfile etcd_ca_crt -purpose sslclient etcdclient_crt",
        );
        assert!(openssl(&project, "x509 -in etcdserver_crt -noout -text").contains(algorithm));
        assert_eq!(
            openssl(&project, "pkey -in sa_key -pubout"),
            value(&project, "b", "sa_pub")
        );
        let pin = openssl(
            &project,
            "x509 -in kubernetes_ca_crt -noout -pubkey | openssl pkey -pubin -outform der | sha256sum",
        );
        assert_eq!(
            pin[..64],
            *value(&project, "b", "discovery_token_hash").trim()
        );
    }
}

#[test]
fn the_settings_are_todays() {
    let project = project();
    project.run("kubetool --env-file env").exits(0);
    let expected = json!({"localhost": {
        "kubernetes::kubernetes_package_version": "1.34.3", "kubernetes::etcd_ip": "10.0.0.1", "kubernetes::api_server_count": 3,
        "kubernetes::etcd_initial_cluster": "a=https://10.0.0.1:2380,b=https://10.0.0.2:2380,c=https://10.0.0.3:2380",
        "kubernetes::cni_pod_cidr": "10.244.0.0/16", "kubernetes::install_dashboard": true, "kubernetes::token": "Sensitive [value redacted]",
    }});
    project
        .json("config show -t localhost --facts facts.yaml")
        .includes(expected)
        .says("calico/v3.31.7")
        .never_says("controller_address")
        .never_says("PRIVATE");
    assert_eq!(project.mode("hiera/nodes/a.yaml"), 0o600);
}

#[test]
fn a_rerun_keeps_the_keys_and_the_users_own_lines() {
    let project = project().file(
        "hiera/os/Debian.yaml",
        "# Ours.\r\nkubernetes::etcd_peers:\r\n- 1.1.1.1\r\n\r\n# Time.\r\nntp: pool\r\n",
    );
    project.run("kubetool --env-file env").exits(0);
    let before = ["os/Debian", "nodes/a"].map(|name| project.read(&format!("hiera/{name}.yaml")));
    assert!(
        before[0].starts_with("# Ours.\r\n")
            && before[0].contains("# Time.\r\nntp: pool\r\n")
            && !before[0].contains("1.1.1.1")
    );
    project
        .run("kubetool --env-file env --detailed-exitcodes")
        .exits(0);
    assert_eq!(project.read("hiera/os/Debian.yaml"), before[0]);

    let authority = value(&project, "a", "etcd_ca_crt");
    project
        .run("kubetool --env-file env -i a:10.0.0.1,b:10.0.0.9,c:10.0.0.3,d:10.0.0.4,e:[fd00::5]")
        .says("kept hiera/nodes/a.yaml")
        .says("wrote hiera/nodes/b.yaml");
    assert_eq!(
        (
            value(&project, "e", "etcd_ca_crt"),
            project.read("hiera/nodes/a.yaml")
        ),
        (authority.clone(), before[1].clone())
    );
    project.run("kubetool --env-file env --replace-ca").exits(0);
    assert_ne!(value(&project, "a", "etcd_ca_crt"), authority);
}

#[test]
fn a_project_with_no_keys_gets_a_pair_whose_private_half_git_ignores() {
    let project = project().file(".gitignore", "*.log");
    project
        .run("kubetool --env-file env --noop")
        .exits(0)
        .says("would be made");
    assert!(!project.path("keys").exists());
    project
        .run("kubetool --env-file env")
        .exits(0)
        .says("keep a copy of");
    assert!(!project.read("hiera/os/Debian.yaml").contains("PRIVATE KEY"));
    assert!(value(&project, "a", "kubernetes_ca_key").contains("PRIVATE KEY"));
    assert_eq!(project.mode("keys/private_key.pkcs7.pem"), 0o600);
    assert_eq!(
        project.read(".gitignore"),
        "*.log\n/keys/private_key.pkcs7.pem\n"
    );
}

#[test]
fn createkeys_keeps_the_private_key_out_of_git_too() {
    let project = project();
    project.run("secret createkeys").exits(0);
    assert_eq!(project.read(".gitignore"), "/keys/private_key.pkcs7.pem\n");
}

#[test]
fn a_checkout_that_lacks_the_projects_keys_gets_no_second_pair() {
    let project = project();
    project.run("secret createkeys").exits(0);
    let token = project
        .run("secret encrypt hunter2")
        .exits(0)
        .stdout
        .clone();
    let project = project.file("hiera/common.yaml", format!("password: {token}"));
    std::fs::remove_file(project.path("keys/public_key.pkcs7.pem")).unwrap();
    project
        .run("kubetool --env-file env")
        .fails_with("the private key is there");
    std::fs::remove_dir_all(project.path("keys")).unwrap();
    project
        .run("kubetool --env-file env")
        .fails_with("common.yaml holds values that were encrypted");
    assert!(!project.path("keys").exists() && !project.path("hiera/os").exists());
}

#[test]
fn a_level_that_does_not_decrypt_gets_no_private_key() {
    let hierarchy = |backend: &str| {
        let levels =
            "[{name: a, path: 'nodes/%{trusted.certname}.yaml'}, {name: b, path: common.yaml}]";
        format!("version: 5\ndefaults: {{{backend}}}\nhierarchy: {levels}")
    };
    let project = project().file("hiera.yaml", hierarchy("data_hash: yaml_data"));
    project
        .run("kubetool --env-file env")
        .fails_with("does not decrypt")
        .says("--plaintext");
    assert!(!project.path("keys").exists() && !project.path("data").exists());

    let options = "{pkcs7_private_key: keys/private_key.pkcs7.pem, pkcs7_public_key: keys/public_key.pkcs7.pem}";
    let project = project.file(
        "hiera.yaml",
        hierarchy(&format!("lookup_key: eyaml_lookup_key, options: {options}")),
    );
    project.run("kubetool --env-file env").exits(0);
    assert!(!project.read("data/common.yaml").contains("PRIVATE KEY"));
    assert!(value(&project, "a", "kubernetes_ca_key").contains("PRIVATE KEY"));
}

#[test]
fn flat_files_are_plain_unless_they_were_encrypted_before() {
    let project = project();
    project.run("kubetool --env-file env").exits(0);
    project
        .run("kubetool --env-file env --out out")
        .exits(0)
        .says("not encrypted");
    assert!(project.read("out/Debian.yaml").contains("PRIVATE KEY"));

    let encrypted = project.read("hiera/os/Debian.yaml");
    let project = project.file("sealed/Debian.yaml", encrypted);
    project
        .run("kubetool --env-file env --out sealed")
        .exits(0)
        .never_says("not encrypted");
    assert!(!project.read("sealed/a.yaml").contains("PRIVATE KEY"));
}

#[test]
fn plain_keys_are_encrypted_by_the_next_run() {
    let project = project();
    project
        .run("kubetool --env-file env --plaintext")
        .exits(0)
        .says("not encrypted");
    assert!(
        project.read("hiera/os/Debian.yaml").contains("PRIVATE KEY")
            && !project.path("keys").exists()
    );
    let key = value(&project, "a", "kubernetes_ca_key");
    project
        .run("kubetool --env-file env")
        .exits(0)
        .never_says("not encrypted");
    assert!(["os/Debian", "nodes/c"].iter().all(|name| {
        !project
            .read(&format!("hiera/{name}.yaml"))
            .contains("PRIVATE KEY")
    }));
    assert_eq!(value(&project, "a", "kubernetes_ca_key"), key);
    project
        .run("kubetool --env-file env --detailed-exitcodes")
        .exits(0);
}

#[test]
fn both_spellings_of_the_old_flags_write_flat_files() {
    let today = "-o redhat -v 1.34.3 -r docker -c flannel -i a:10.0.0.1 -t %{::ip} -a %{::ip} -d";
    let old = "--os-type redhat --cni-provider flannel --etcd-initial-cluster a:10.0.0.1 --etcd-ip %{::ip} --api-address %{::ip} --install-dashboard true";
    let project = Project::empty()
        .file("out/id.pem", "mine")
        .env("VERSION", "1.34.3")
        .env("CONTAINER_RUNTIME", "docker");
    project.run(&format!("kubetool --out out {today}")).exits(0);
    project
        .run(&format!("kubetool --out out {old} --detailed-exitcodes"))
        .exits(0);
    let mut names: Vec<_> = std::fs::read_dir(project.path("out"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(names, ["RedHat.yaml", "a.yaml", "id.pem"]);
    assert!(
        project
            .read("out/RedHat.yaml")
            .contains("kubernetes::etcd_ip: \"%{::ip}\"")
    );
}

#[test]
fn members_come_from_the_inventory_and_land_in_its_own_hierarchy() {
    let hierarchy = "version: 5\nhierarchy:\n- {name: a, path: 'roles/%{facts.role}.yaml'}\n- {name: b, path: 'hosts/%{trusted.certname}.yaml'}\n- {name: c, path: common.yaml}";
    let project = project()
        .file(
            "inventory.yaml",
            "groups: [{name: masters, targets: [{name: one.test, uri: 10.0.0.7}]}]",
        )
        .file("hiera.yaml", hierarchy)
        .file(
            "data/common.yaml",
            "kubernetes::kubernetes_version: 1.33.4\n",
        );
    project
        .run("kubetool -t masters --os Debian --plaintext")
        .exits(0)
        .says("wrote data/hosts/one.test.yaml");
    assert_eq!(
        value(&project, "w", "etcd_initial_cluster"),
        "one.test=https://10.0.0.7:2380\n"
    );
    assert_eq!(
        value(&project, "w", "kubernetes_package_version"),
        "1.33.4\n"
    );
}

#[test]
fn bad_input_writes_nothing() {
    let rows = [
        ("-i a:10.0.0.1,b:10.0.0.2", "an even number"),
        ("-i a:10.0.0.1,b,c:10.0.0.3", "'b' is not NAME:IP"),
        ("-i a:10.0.0.1,a:10.0.0.2,c:10.0.0.3", "repeats"),
        ("-i ../a:10.0.0.1", "is not NAME:IP"),
        ("-c flanel", "one of flannel"),
        ("-v 1.10.2", "end of life"),
        ("--ca_algo rsa -b 1024", "rsa takes"),
        ("--env-file typo", "did you mean 'VERSION'"),
    ];
    for (flags, cause) in rows {
        let project = project().file("typo", "VERSON=1\n");
        project
            .run(&format!("kubetool --env-file env {flags}"))
            .fails_with(cause);
        assert!(
            !project.path("hiera").exists() && !project.path("keys").exists(),
            "{flags}"
        );
    }
    let blocked = project().file("hiera/nodes", "a file where a folder should be");
    blocked
        .run("kubetool --env-file env")
        .fails_with("cannot be written");
    assert!(!blocked.path("hiera/os").exists());
}

#[test]
fn keys_are_encrypted_with_the_pair_that_the_project_names() {
    let named = "plugins: {pkcs7: {private_key: vault/private.pem, public_key: vault/public.pem}}";
    let project = project().file("bolt-project.yaml", named);
    project.run("secret createkeys").exits(0);
    project
        .run("kubetool --env-file env")
        .exits(0)
        .never_says("not encrypted");
    assert!(!project.read("hiera/os/Debian.yaml").contains("PRIVATE KEY"));
}
