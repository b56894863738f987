//! The images that every worker runs, fetched before its kubelet would ask for them.

use super::{input, runtime};
use crate::base::error::Result;
use crate::base::value::{Map, Value, With, map};
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;

pub fn input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let version = cluster
        .controllers()
        .map(|it| cluster.plane_version(it))
        .max()
        .unwrap_or(cluster.version());
    let proxy = format!(
        "{}/kube-proxy:v{version}",
        cluster.settings().image_repository
    );
    let names = [
        Some(runtime::sandbox_image(cluster, host)),
        (!cluster.skips_phase("addon/kube-proxy")).then_some(proxy),
    ];
    let images: Value = names
        .into_iter()
        .flatten()
        .map(|name| map! { "request" => request(&name), "name" => name })
        .collect();
    Ok(input::base(host).with(
        map! { "images" => images, "socket" => host.cri_socket().trim_start_matches("unix://") },
    ))
}

/// What the CRI's `ImageStatus` and `PullImage` both take, in escapes for `printf %b`: a gRPC frame, whose message's
/// first field is an `ImageSpec`, whose first field is the name.
fn request(image: &str) -> String {
    let message = first_field(&first_field(image.as_bytes()));
    let frame = [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat();
    frame.iter().map(|byte| format!("\\0{byte:03o}")).collect()
}

fn first_field(content: &[u8]) -> Vec<u8> {
    let (mut field, mut length) = (vec![0x0a], content.len());
    while length > 0x7f {
        field.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&field, &[length as u8][..], content].concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_request_states_its_lengths() {
        assert_eq!(
            super::request("a"),
            r"\0000\0000\0000\0000\0005\0012\0003\0012\0001\0141"
        );
        assert_eq!(super::first_field(&[0; 300])[..3], [0x0a, 0xac, 0x02]);
    }
}
