//! Sends hosts the files of a bundle that they lack.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Request, SOFTWARE_FOLDER, SupplyInput};
use crate::base::error::Result;
use crate::base::text::{list, mebibytes};
use crate::engine::executor::{Action, StepOptions, Upload};
use crate::engine::inventory::Target;
use crate::engine::transport::Payload;
use crate::modules::kubernetes::bundle::contents::Blob;
use crate::modules::kubernetes::bundle::{Bundle, problem};
use crate::modules::kubernetes::hosts::{Remote, require_success};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::support::deadline;

/// An upload counts only once it is whole, so a cut loses this much at most, or else one larger file.
const UPLOAD_SIZE: u64 = 32 << 20;
/// An upload is given up if it is slower than this many bytes a second.
const SLOWEST_RATE: u64 = 50 << 10;
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// Makes each host's request, and returns their answers in order.
pub fn ask(
    remote: &Remote,
    cluster: &Desired,
    requests: Vec<(&Host, Request)>,
) -> Result<Vec<String>> {
    let inputs = requests
        .into_iter()
        .map(|(host, request)| (&host.target, SupplyInput::new(cluster, host, request)));
    remote.texts(&Vec::from_iter(inputs), cluster.settings().wait_timeout)
}

/// Asks the hosts what they need, and uploads what is not there yet. Returns the hosts
/// that need anything.
pub fn send_what_is_lacking<'h>(
    remote: &Remote,
    cluster: &Desired,
    requests: Vec<(&'h Host, Request)>,
) -> Result<Vec<&'h Host>> {
    let hosts: Vec<&Host> = requests.iter().map(|(host, _)| *host).collect();
    let answers = ask(remote, cluster, requests)?;
    let mut supplied = Vec::new();
    let mut lacking: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
    for (position, answer) in answers.iter().enumerate() {
        supplied.extend((!answer.is_empty()).then_some(hosts[position]));
        for digest in self::lacking(answer) {
            lacking.entry(digest).or_default().insert(position);
        }
    }
    if !lacking.is_empty()
        && let Some(bundle) = cluster.bundle()?
    {
        // The files that the same hosts lack travel together.
        let mut by_hosts: BTreeMap<BTreeSet<usize>, Vec<&Blob>> = BTreeMap::new();
        for (digest, positions) in lacking {
            let blob = bundle.blob(digest);
            let blob = blob.ok_or_else(|| {
                problem(format!(
                    "a host asks for '{digest:.80}', which is not in the bundle"
                ))
            })?;
            by_hosts.entry(positions).or_default().push(blob);
        }
        for (positions, blobs) in by_hosts {
            let targets: Vec<Target> = positions
                .iter()
                .map(|at| hosts[*at].target.clone())
                .collect();
            send(remote, cluster, bundle, &blobs, &targets)?;
        }
    }
    Ok(supplied)
}

/// The digests that a host's answer asks for.
pub fn lacking(answer: &str) -> impl Iterator<Item = &str> {
    answer
        .lines()
        .filter_map(|line| line.strip_prefix("lacks "))
}

/// The options of a step that sends this many bytes to each host.
pub fn options(remote: &Remote, cluster: &Desired, size: u64) -> StepOptions {
    let patience = Duration::from_secs(size / SLOWEST_RATE);
    remote.query_options(deadline(cluster.settings().wait_timeout) + patience)
}

pub fn size_of(blobs: &[&Blob]) -> u64 {
    blobs.iter().map(|blob| blob.size).sum()
}

fn send(
    remote: &Remote,
    cluster: &Desired,
    bundle: &Bundle,
    blobs: &[&Blob],
    targets: &[Target],
) -> Result<()> {
    let total = mebibytes(size_of(blobs));
    let names = list(targets);
    remote
        .context
        .say(&format!("Sending {total} of the bundle to {names}"));
    let mut last_word = Instant::now();
    let mut start = 0;
    for end in 1..=blobs.len() {
        let batch = &blobs[start..end];
        let next_fits = blobs
            .get(end)
            .is_some_and(|next| size_of(batch) + next.size <= UPLOAD_SIZE);
        if next_fits {
            continue;
        }
        if start > 0 && last_word.elapsed() > PROGRESS_INTERVAL {
            let sent = mebibytes(size_of(&blobs[..start]));
            remote
                .context
                .say(&format!("Sent {sent} of {total} to {names}"));
            last_word = Instant::now();
        }
        let contents: Vec<_> = batch.iter().map(|blob| bundle.content(blob)).collect();
        let payload =
            &Payload::named_by_digest(batch.iter().map(|blob| &blob.sha256).zip(&contents));
        let upload = Upload {
            name: "the bundle",
            payload,
            destination: SOFTWARE_FOLDER,
            is_secret: false,
        };
        let options = options(remote, cluster, size_of(batch));
        require_success(&remote.run(&Action::Upload(upload), targets, &options))?;
        start = end;
    }
    Ok(())
}
