//! The backup file: what is written can be read, damage is noticed, and format 1 stays readable.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use indexmap::IndexMap;

use crate::base::pki::key_files;
use crate::base::pki::pkcs7::{self, PrivateKey};
use crate::base::pki::x509::{KeyKind, Pair, pin};
use crate::modules::kubernetes::jobs::backup::archive::{self, Backup, Manifest};
use crate::modules::kubernetes::jobs::backup::origin;
use crate::modules::kubernetes::kubetool::store::Keys;
use crate::modules::kubernetes::observe::lineage::Lineage;
use crate::modules::kubernetes::render::credentials::Credentials;
use crate::modules::kubernetes::version::Version;

static PAIR: LazyLock<(String, String)> = LazyLock::new(|| pkcs7::create_keys(2048).unwrap());

fn keys() -> Keys {
    Keys {
        private: Some(PrivateKey::from_pem(&PAIR.0).unwrap()),
        public: Some(PAIR.1.clone()),
        retired: Vec::new(),
    }
}

/// As etcd ends one: with the SHA-256 of the rest.
pub fn snapshot() -> Vec<u8> {
    let body = b"/registry/secrets ".repeat(9000);
    [body.clone(), hex::decode(pin(&body)).unwrap()].concat()
}

fn written(
    folder: &Path,
    snapshot: &[u8],
    public_key: Option<&str>,
) -> crate::base::error::Result<PathBuf> {
    let (file, source) = (folder.join("saved.tar"), folder.join("snapshot"));
    std::fs::write(&source, snapshot).unwrap();
    let texts = IndexMap::from([(
        "pki/sa.key".to_owned(),
        "a private key of a test".to_owned(),
    )]);
    archive::write(
        &file,
        Manifest::new("one", Some(Version::new(1, 34, 3))),
        &source,
        &texts,
        public_key,
    )
    .map(|()| file)
}

fn refusal(file: &Path, keys: &Keys) -> String {
    Backup::open(file, keys)
        .err()
        .expect("it was opened")
        .msg
        .clone()
}

#[test]
fn an_archive_holds_what_was_put_in_and_hides_it_if_there_are_keys() {
    for public_key in [None, Some(PAIR.1.as_str())] {
        let folder = tempfile::tempdir().unwrap();
        let file = written(folder.path(), &snapshot(), public_key).unwrap();
        let backup = Backup::open(&file, &keys()).unwrap();
        assert_eq!(std::fs::read(&backup.snapshot).unwrap(), snapshot());
        assert_eq!(
            (backup.file("pki/sa.key"), backup.version()),
            (
                Some("a private key of a test"),
                Some(Version::new(1, 34, 3))
            )
        );
        let bytes = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert_eq!(
            [bytes.contains("private key"), bytes.contains("/registry")],
            [public_key.is_none(); 2]
        );
        assert!(public_key.is_none() || refusal(&file, &Keys::default()).contains("is encrypted"));
    }
}

#[test]
fn the_snapshot_that_a_restore_uploads_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let (file, bare) = (
        written(folder.path(), &snapshot(), None).unwrap(),
        folder.path().join("snapshot"),
    );
    std::fs::set_permissions(&bare, PermissionsExt::from_mode(0o644)).unwrap();
    for file in [file, bare] {
        let backup = Backup::open(&file, &Keys::default()).unwrap();
        assert_eq!(
            backup.snapshot.metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
}

#[test]
fn damage_is_noticed_wherever_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let file = written(folder.path(), &snapshot(), None).unwrap();
    let whole = std::fs::read(&file).unwrap();
    let key_at = memchr::memmem::find(&whole, b"a private key").unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    for damaged in [
        flipped(key_at),
        flipped(whole.len() / 2),
        whole[..whole.len() / 2].to_vec(),
        whole[..key_at - 512].to_vec(),
    ] {
        std::fs::write(&file, damaged).unwrap();
        assert!(refusal(&file, &keys()).contains("is damaged"));
    }
    for other in [&b""[..], b"a list of things to buy", &snapshot()[1..]] {
        std::fs::write(&file, other).unwrap();
        assert!(refusal(&file, &keys()).contains("neither a backup"));
    }
}

#[test]
fn a_snapshot_that_was_cut_short_never_replaces_a_good_archive() {
    let folder = tempfile::tempdir().unwrap();
    let file = written(folder.path(), &snapshot(), None).unwrap();
    assert!(
        written(folder.path(), &snapshot()[..5000], None)
            .unwrap_err()
            .msg
            .contains("its own checksum")
    );
    assert_eq!(
        std::fs::read(&Backup::open(&file, &keys()).unwrap().snapshot).unwrap(),
        snapshot()
    );
}

/// Made by other programs, from the manual's description.
#[test]
fn format_1_is_read_and_a_later_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (key, iv, sum) = ("ab".repeat(32), "cd".repeat(16), pin(&snapshot()));
    std::fs::write(folder.path().join("plain"), snapshot()).unwrap();
    let make = |format: u32| {
        let sealed = pkcs7::encrypt(&key, &PAIR.1).unwrap();
        let manifest = format!(
            r#"{{"keelbolt_backup": {format}, "cluster": "one", "kubernetes_version": "1.33.4", "created": "2026-01-01T00:00:00Z",
                "key": "{sealed}", "members": {{"snapshot.db": {{"sha256": "{sum}", "iv": "{iv}"}}}}}}"#
        );
        std::fs::write(folder.path().join("manifest.json"), manifest).unwrap();
        let script = format!(
            "openssl enc -aes-256-ctr -K {key} -iv {iv} <plain >snapshot.db && tar -cf \
             saved.tar manifest.json snapshot.db"
        );
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .current_dir(folder.path())
                .status()
                .unwrap()
                .success()
        );
        folder.path().join("saved.tar")
    };
    assert_eq!(
        std::fs::read(&Backup::open(&make(1), &keys()).unwrap().snapshot).unwrap(),
        snapshot()
    );
    assert!(refusal(&make(2), &keys()).contains("has format 2"));
}

#[test]
fn a_backup_opens_with_a_key_that_the_project_has_retired() {
    let folder = tempfile::tempdir().unwrap();
    let file = written(folder.path(), &snapshot(), Some(&PAIR.1)).unwrap();
    let private_file = folder.path().join("private.pem");
    let mut rekeyed = Keys {
        private: PrivateKey::from_pem(&pkcs7::create_keys(2048).unwrap().0).ok(),
        ..Keys::default()
    };
    assert!(refusal(&file, &rekeyed).contains("another key"));
    let retired = key_files::retired_folder(&private_file);
    crate::base::files::write(&retired.join("old.pem"), PAIR.0.as_bytes(), 0o600).unwrap();
    rekeyed.retired = key_files::retired_keys(&private_file);
    let backup = Backup::open(&file, &rekeyed).unwrap();
    assert_eq!(std::fs::read(&backup.snapshot).unwrap(), snapshot());
}

#[test]
fn keys_that_could_not_open_a_backup_say_why() {
    let other = PrivateKey::from_pem(&pkcs7::create_keys(2048).unwrap().0).unwrap();
    assert_eq!(keys().why_unopenable(), None);
    assert_eq!(
        Keys {
            private: None,
            ..keys()
        }
        .why_unopenable(),
        Some("is not there")
    );
    assert_eq!(
        Keys {
            private: Some(other),
            ..keys()
        }
        .why_unopenable(),
        Some("does not belong to the public key")
    );
}

/// One revision of a ConfigMap, as etcd's `KeyValue`. The scenario `drift` reads a real snapshot.
fn revision(config_map: &str, revision: u8, text: &str) -> Vec<u8> {
    let key = format!("/registry/configmaps/{config_map}");
    let length = [0x80 | (text.len() & 0x7f) as u8, (text.len() >> 7) as u8];
    let numbers = [0x10, 1, 0x18, revision, 0x20, 1, 0x2a];
    [
        &[0x0a, key.len() as u8],
        key.as_bytes(),
        &numbers,
        &length,
        text.as_bytes(),
    ]
    .concat()
}

fn bare_snapshot(revisions: &[Vec<u8>]) -> Backup {
    let (folder, body) = (tempfile::tempdir().unwrap(), revisions.concat());
    let file = folder.path().join("etcd.db");
    std::fs::write(
        &file,
        [body.clone(), hex::decode(pin(&body)).unwrap()].concat(),
    )
    .unwrap();
    Backup::open(&file, &Keys::default()).unwrap()
}

#[test]
fn a_bare_snapshot_is_restored_only_onto_its_own_cluster() {
    let [ca, proxy, other_ca, other_proxy] =
        ["a", "b", "c", "d"].map(|name| Pair::authority(name, KeyKind::P256).unwrap());
    let ours = Credentials {
        shared: [("ca", ca.clone()), ("front-proxy-ca", proxy.clone())].into(),
        ..Credentials::default()
    };
    let trusting = |ca: &Pair, proxy: &Pair| {
        let text = format!(
            "client-ca-file{}requestheader-client-ca-file{}",
            ca.certificate, proxy.certificate
        );
        revision("kube-system/extension-apiserver-authentication", 5, &text)
    };
    let named = revision(
        "kube-system/kubeadm-config",
        5,
        "apiServer: {}\nclusterName: two\n",
    );
    let our_certificate = revision("fleet/members", 9, &proxy.certificate);
    let rows = [
        // The snapshot; the refusal; whether it stands when the user vouches for the file.
        (vec![trusting(&ca, &proxy)], "", false),
        (vec![trusting(&other_ca, &proxy)], "", false),
        (
            vec![trusting(&other_ca, &other_proxy), our_certificate.clone()],
            "is of another cluster",
            true,
        ),
        (
            vec![trusting(&ca, &other_proxy)],
            "another front proxy's",
            false,
        ),
        (
            vec![trusting(&ca, &proxy), named],
            "taken of 'two', and this is 'one'",
            false,
        ),
        (vec![our_certificate], "does not show", false),
    ];
    for (revisions, refusal, stands) in rows {
        let backup = bare_snapshot(&revisions);
        let said = origin::check(&backup, &ours, &Lineage::default(), Some("one"), false)
            .err()
            .map(|it| it.msg.clone())
            .unwrap_or_default();
        assert!(
            said.contains(refusal) && said.is_empty() == refusal.is_empty(),
            "{refusal}: {said}"
        );
        assert_eq!(
            origin::check(&backup, &ours, &Lineage::default(), Some("one"), true).is_err(),
            stands,
            "{refusal}"
        );
    }
}

#[test]
fn a_bare_snapshot_is_of_the_version_in_its_newest_configuration() {
    let at = |number, version| {
        revision(
            "kube-system/kubeadm-config",
            number,
            &format!("a: b\nkubernetesVersion: {version}\n"),
        )
    };
    let backup = bare_snapshot(&[at(3, "v1.32.0"), at(9, "v1.34.3"), at(5, "v1.33.4")]);
    assert_eq!(backup.version(), Some(Version::new(1, 34, 3)));
}

#[test]
fn a_record_is_found_where_two_pieces_of_a_snapshot_meet() {
    let record = revision(
        "kube-system/keelbolt",
        5,
        "\n\x07secrets\x12\x1aencrypted with keelbolt-1\n",
    );
    let backup = bare_snapshot(&[vec![0; (16 << 20) - 50], record]);
    assert_eq!(backup.origin.encryption_key.as_deref(), Some("keelbolt-1"));

    let cluster = super::Site::default().desired().unwrap();
    let refusal = origin::keys_to_read(&backup, &Credentials::default(), cluster.first());
    assert!(refusal.err().unwrap().msg.contains("no longer have"));
}
