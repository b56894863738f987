//! Streams images from a bundle into each host's containerd, which checks every part by its digest.
//! Nothing is written on the host but what containerd keeps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use super::Request;
use super::transfer::{self, PROGRESS_INTERVAL};
use crate::base::error::{Error, Result};
use crate::base::text::{list, mebibytes};
use crate::base::value::{Value, map};
use crate::engine::executor::Action;
use crate::engine::inventory::Target;
use crate::engine::transport::Content;
use crate::engine::transport::quote::quote;
use crate::modules::kubernetes::bundle::Bundle;
use crate::modules::kubernetes::bundle::contents::{Blob, Image};
use crate::modules::kubernetes::hosts::{Remote, require_success};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;

/// An import counts only once it is whole, so a cut loses this much at most, or else one larger image.
const ARCHIVE_SIZE: u64 = 128 << 20;
const TAR_BLOCK: u64 = 512;

/// Images by their names.
pub type Images<'a> = BTreeMap<String, &'a Image>;

/// What one import gets. It leaves out the parts that containerd has by then.
#[derive(Default)]
struct Archive<'a> {
    manifests: Vec<Value>,
    blobs: Vec<&'a Blob>,
}

pub fn import(
    remote: &Remote,
    cluster: &Desired,
    bundle: &Bundle,
    wanted: &[(&Host, &Images)],
) -> Result<()> {
    let request = |images: &Images| {
        let blobs = images.values().flat_map(|image| image.blobs());
        Request::Layers {
            digests: blobs.map(|blob| blob.sha256.clone()).collect(),
        }
    };
    let requests = wanted.iter().map(|(host, images)| (*host, request(images)));
    let answers = transfer::ask(remote, cluster, requests.collect())?;
    let mut queues = Vec::new();
    let mut by_sizes: BTreeMap<Vec<u64>, Vec<&Target>> = BTreeMap::new();
    for ((host, images), answer) in wanted.iter().zip(&answers) {
        let archives = pack(images, transfer::lacking(answer).collect());
        let sizes = archives
            .iter()
            .map(|it| transfer::size_of(&it.blobs))
            .collect();
        by_sizes.entry(sizes).or_default().push(&host.target);
        queues.push((*host, archives));
    }
    let sum = |sizes: &[u64]| mebibytes(sizes.iter().sum());
    for (sizes, targets) in &by_sizes {
        remote.context.say(&format!(
            "Sending {} of the bundle to {}",
            sum(sizes),
            list(targets)
        ));
    }

    let mut last_word = Instant::now();
    for round in 0..by_sizes.keys().map(Vec::len).max().unwrap_or(0) {
        if last_word.elapsed() > PROGRESS_INTERVAL {
            for (sizes, targets) in by_sizes.iter().filter(|(sizes, _)| sizes.len() > round) {
                let sent = sum(&sizes[..round]);
                remote.context.say(&format!(
                    "Sent {sent} of {} to {}",
                    sum(sizes),
                    list(targets)
                ));
            }
            last_word = Instant::now();
        }
        let due = queues
            .iter()
            .filter_map(|(host, archives)| Some((*host, archives.get(round)?)));
        send(remote, cluster, bundle, &Vec::from_iter(due))?;
    }
    Ok(())
}

fn pack<'a>(images: &Images<'a>, mut lacking: HashSet<&str>) -> Vec<Archive<'a>> {
    let mut archives = Vec::new();
    let mut archive = Archive::default();
    for (name, image) in images {
        let blobs = Vec::from_iter(
            image
                .blobs()
                .filter(|blob| lacking.remove(blob.sha256.as_str())),
        );
        let size = transfer::size_of(&archive.blobs) + transfer::size_of(&blobs);
        if size > ARCHIVE_SIZE && !archive.manifests.is_empty() {
            archives.push(std::mem::take(&mut archive));
        }
        archive.blobs.extend(blobs);
        archive.manifests.push(Value::from(map! {
            "mediaType" => &image.media_type,
            "digest" => format!("sha256:{}", image.manifest.sha256),
            "size" => image.manifest.size,
            "annotations" => map! { "io.containerd.image.name" => name },
        }));
    }
    archives.push(archive);
    archives
}

fn send(
    remote: &Remote,
    cluster: &Desired,
    bundle: &Bundle,
    archives: &[(&Host, &Archive)],
) -> Result<()> {
    let mut feeds = HashMap::new();
    for (host, archive) in archives {
        let socket = quote(&host.settings.containerd_socket);
        let command = format!(
            "PATH=$PATH:/usr/local/bin ctr --address {socket} --namespace k8s.io images import - >/dev/null"
        );
        feeds.insert(
            host.target.name.as_str(),
            (command, archive.to_tar(bundle)?),
        );
    }
    let sizes = archives
        .iter()
        .map(|(_, archive)| transfer::size_of(&archive.blobs));
    let options = transfer::options(remote, cluster, sizes.max().unwrap_or(0));
    let targets = Vec::from_iter(archives.iter().map(|(host, _)| host.target.clone()));
    let action = Action::Feed {
        doing: "import the images",
        feeds: &feeds,
    };
    require_success(&remote.run(&action, &targets, &options))
}

impl Archive<'_> {
    /// The parts of a tar file with an OCI layout.
    fn to_tar(&self, bundle: &Bundle) -> Result<Vec<Content>> {
        let bytes = |bytes: &[u8]| Content::Bytes(bytes.into());
        let zeros = |count: u64| bytes(&vec![0; count as usize]);
        let index =
            Value::from(map! { "schemaVersion" => 2, "manifests" => self.manifests.clone() });
        let mut members = vec![
            (
                "oci-layout".to_owned(),
                bytes(br#"{"imageLayoutVersion":"1.0.0"}"#),
            ),
            ("index.json".to_owned(), bytes(index.to_json().as_bytes())),
        ];
        for blob in &self.blobs {
            members.push((
                format!("blobs/sha256/{}", blob.sha256),
                bundle.content(blob),
            ));
        }
        let mut parts = Vec::new();
        for (name, content) in members {
            let size = content.size();
            let mut header = tar::Header::new_gnu();
            header
                .set_path(&name)
                .map_err(|error| Error::file(&name, error))?;
            header.set_entry_type(tar::EntryType::Regular);
            header.set_mode(0o444);
            header.set_size(size);
            header.set_cksum();
            parts.extend([
                bytes(header.as_bytes()),
                content,
                zeros(size.next_multiple_of(TAR_BLOCK) - size),
            ]);
        }
        parts.push(zeros(2 * TAR_BLOCK));
        Ok(parts)
    }
}
