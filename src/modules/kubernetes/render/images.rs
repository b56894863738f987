//! The images that every worker runs, which are pulled before its kubelet would ask for them.

use serde::Serialize;

use super::desired::Desired;
use super::{needs, runtime};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::support::input::TaskInput;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ImagesInput {
    wait_timeout: u32,
    socket: String,
    images: Vec<Image>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Image {
    name: String,
    request: String,
}

impl TaskInput for ImagesInput {
    const TASK: &str = "kubernetes::images";
}

pub fn input(cluster: &Desired, host: &Host) -> ImagesInput {
    let mut names = vec![runtime::sandbox_image(cluster, host)];
    if !cluster.skips_phase("addon/kube-proxy") {
        names.push(needs::component_image(cluster, "kube-proxy"));
    }
    ImagesInput {
        wait_timeout: host.settings.wait_timeout,
        socket: host.cri_socket().trim_start_matches("unix://").to_owned(),
        images: names
            .into_iter()
            .map(|name| Image {
                request: request(&name),
                name,
            })
            .collect(),
    }
}

/// What the CRI's `ImageStatus` and `PullImage` both take, in escapes for `printf %b`. It is a gRPC
/// frame. The message's first field is an `ImageSpec`, whose first field is the image's name.
fn request(image: &str) -> String {
    let message = first_field(&first_field(image.as_bytes()));
    let mut frame = vec![0];
    frame.extend((message.len() as u32).to_be_bytes());
    frame.extend(message);
    frame.iter().map(|byte| format!("\\0{byte:03o}")).collect()
}

/// Protobuf's field 1 with this content: a tag, the length as a varint, and the bytes.
fn first_field(content: &[u8]) -> Vec<u8> {
    let mut field = vec![0x0a];
    let mut length = content.len();
    while length > 0x7f {
        field.push(length as u8 | 0x80);
        length >>= 7;
    }
    field.push(length as u8);
    field.extend(content);
    field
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
