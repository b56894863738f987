//! A bundle's file, and the names of images.

use std::path::Path;

use crate::base::value::Value;
use crate::base::yaml;
use crate::modules::kubernetes::bundle::Bundle;
use crate::modules::kubernetes::bundle::contents::File;
use crate::modules::kubernetes::bundle::registry::full_name;
use crate::modules::kubernetes::bundle::writer::Writer;
use crate::modules::kubernetes::manifest;

const URL: &str = "https://m.test/cni.yaml";

/// Returns whether the file has changed.
fn write(path: &Path, text: &str) -> bool {
    let mut writer = Writer::new(path).unwrap();
    let blob = writer.take_bytes(text.as_bytes()).unwrap();
    let images = Default::default();
    writer
        .contents
        .files
        .insert(URL.into(), File { blob, images });
    writer.finish().unwrap()
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let bundle = Bundle::open(path).map_err(|error| error.msg.clone())?;
    let file = bundle
        .contents
        .file("https://me:word@m.test/cni.yaml")
        .unwrap();
    Ok(bundle.content(&file.blob).read().unwrap().into_owned())
}

#[test]
fn a_changed_or_missing_byte_is_refused_unless_it_is_only_padding() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("site.tar");
    assert!(write(path, "kind: List"));
    assert!(!write(path, "kind: List"));
    let whole = std::fs::read(path).unwrap();
    for position in 0..whole.len() {
        let mut changed = whole.clone();
        changed[position] ^= 1;
        for (bytes, is_harmless) in [
            (&changed[..], whole[position] == 0),
            (&whole[..position], position > whole.len() - 1536),
        ] {
            std::fs::write(path, bytes).unwrap();
            if let Ok(text) = read(path) {
                assert!(is_harmless && text == b"kind: List", "at {position}");
            }
        }
    }
}

#[test]
fn a_build_replaces_a_damaged_bundle_and_no_other_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("site.tar");
    write(path, "one");
    let mut bytes = std::fs::read(path).unwrap();
    std::fs::write(path, &bytes[..2000]).unwrap();
    assert!(read(path).unwrap_err().contains("is cut short"));
    assert!(write(path, "two"));
    assert_eq!(read(path).unwrap(), b"two");

    bytes[512] = b'2';
    for (other, why) in [(&bytes[..], "has format 2"), (b"notes", "is not a bundle")] {
        std::fs::write(path, other).unwrap();
        assert!(Writer::new(path).is_err_and(|error| error.msg.contains(why)));
        assert_eq!(std::fs::read(path).unwrap(), other);
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn an_image_has_the_name_that_containerd_looks_for() {
    let digest = format!("sha256:{}", "a".repeat(64));
    assert_eq!(
        full_name("busybox").unwrap(),
        "docker.io/library/busybox:latest"
    );
    assert_eq!(
        full_name("calico/node:v3").unwrap(),
        "docker.io/calico/node:v3"
    );
    assert_eq!(full_name("r.test:5000/a/b:1").unwrap(), "r.test:5000/a/b:1");
    assert_eq!(
        full_name(&format!("quay.io/a:1@{digest}")).unwrap(),
        format!("quay.io/a@{digest}")
    );
    assert!(full_name("--all").is_err());
}

#[test]
fn no_container_pulls_at_every_start() {
    let text =
        "[{name: a, image: 'a:1', imagePullPolicy: Always}, {name: b, image: 'r.test:5000/b'},
                 {name: c, image: 'c:1'}, {name: d, image: d, imagePullPolicy: Never}]";
    let mut containers = yaml::parse(text, "t".as_ref()).unwrap();
    manifest::avoid_pulls(&mut containers);
    let policies = Value::from_iter(
        containers
            .items()
            .iter()
            .map(|it| it.get("imagePullPolicy")),
    );
    assert_eq!(
        policies.to_json(),
        r#"["IfNotPresent","IfNotPresent",null,"Never"]"#
    );
}
