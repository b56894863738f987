//! Pulls an image from its registry into a bundle.

use std::time::Duration;

use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::manifest::{self, OciDescriptor, OciImageManifest, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use tokio::io::BufWriter;

use super::contents::{Blob, Image};
use super::problem;
use super::writer::Writer;
use crate::base::error::{Error, Result};
use crate::base::value::secret;
use crate::base::{files, tls};
use crate::engine::executor::Executor;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::settings::kinds::Registry;

const MEDIA_TYPES: [&str; 4] = [
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
];
const ATTEMPTS: u32 = 3;

/// One image's place in a registry, and the way to it.
pub struct Puller<'a> {
    executor: &'a Executor,
    client: Client,
    login: RegistryAuth,
    reference: Reference,
}

/// The name by which containerd's CRI looks an image up. A digest takes the place of a tag.
pub fn full_name(image: &str) -> Result<String> {
    let reference = parse(image)?;
    let repository = format!("{}/{}", reference.registry(), reference.repository());
    Ok(match reference.digest() {
        Some(digest) => format!("{repository}@{digest}"),
        None => format!("{repository}:{}", reference.tag().unwrap_or("latest")),
    })
}

fn parse(image: &str) -> Result<Reference> {
    image
        .parse()
        .map_err(|why| problem(format!("'{image}' is not the name of an image: {why}")))
}

/// The error and its causes, as the client's own text often says only that a request failed.
fn explain(error: impl std::error::Error) -> Error {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    let mut text = error.to_string();
    text.extend(causes.last().map(|cause| format!(": {cause}")));
    problem(secret::scrub(&text))
}

/// The image at the registry's first mirror, where the data names one, and the protocol for it.
fn at_mirror(image: Reference, registry: &Registry) -> Result<(Reference, ClientProtocol)> {
    let Some((scheme, place)) = registry
        .mirrors
        .endpoint
        .first()
        .and_then(|it| it.split_once("://"))
    else {
        return Ok((image, ClientProtocol::Https));
    };
    let place = place
        .trim_end_matches('/')
        .trim_end_matches("/v2")
        .replacen("/v2/", "/", 1);
    let mirrored = parse(&image.whole().replacen(image.registry(), &place, 1))?;
    Ok((
        mirrored,
        if scheme == "http" {
            ClientProtocol::Http
        } else {
            ClientProtocol::Https
        },
    ))
}

fn blob_of(descriptor: &OciDescriptor) -> Blob {
    Blob {
        sha256: descriptor.digest.trim_start_matches("sha256:").to_owned(),
        size: descriptor.size.unsigned_abs(),
    }
}

impl<'a> Puller<'a> {
    /// `node` has the registries' mirrors and logins, and `connected` the proxies.
    pub fn new(
        executor: &'a Executor,
        name: &str,
        node: &Settings,
        connected: &Settings,
    ) -> Result<Puller<'a>> {
        let image = parse(name)?;
        let registries = &node.containerd_plugins_registry;
        let named = |name: &str| {
            registries
                .iter()
                .find(|(it, _)| &***it == name)
                .map(|(_, it)| it)
        };
        let registry = named(image.registry())
            .or(named("_default"))
            .cloned()
            .unwrap_or_default();
        let (reference, protocol) = at_mirror(image, &registry)?;
        let login = match registry.auth {
            Some(login) => {
                secret::remember(&login.password);
                RegistryAuth::Basic(login.username, login.password)
            }
            None => RegistryAuth::Anonymous,
        };

        let roots = tls::system_certificates();
        if roots.is_empty() {
            let why = "this machine trusts no certificate authority";
            return Err(problem(why).hint("install ca-certificates, or set SSL_CERT_FILE"));
        }
        let root = |der: &[u8]| Certificate {
            encoding: CertificateEncoding::Der,
            data: der.to_vec(),
        };
        let proxy = |url: Option<&str>| url.map(str::to_owned);
        let config = ClientConfig {
            protocol,
            accept_invalid_certificates: registry.tls.insecure_skip_verify,
            tls_certs_only: roots.iter().map(|it| root(it.der())).collect(),
            connect_timeout: Some(Duration::from_secs(20)),
            read_timeout: Some(Duration::from_secs(connected.wait_timeout.into())),
            http_proxy: proxy(connected.http_proxy.as_deref()),
            https_proxy: proxy(connected.https_proxy.as_deref()),
            no_proxy: connected
                .no_proxy
                .as_deref()
                .map(|names| names.replace(' ', ",")),
            ..ClientConfig::default()
        };
        // The client takes the process's provider. It is an error only that there is one already.
        drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
        let client = Client::try_from(config).map_err(explain)?;
        Ok(Puller {
            executor,
            client,
            login,
            reference,
        })
    }

    /// Only the parts that the writer cannot keep from its old bundle are fetched.
    pub fn pull(&self, architecture: &str, writer: &mut Writer) -> Result<Image> {
        let (text, source_digest) = self.manifest(&self.reference)?;
        let read_error =
            |why: serde_json::Error| problem(format!("its manifest cannot be read: {why}"));
        let text = match serde_json::from_slice(&text).map_err(read_error)? {
            OciManifest::Image(_) => text,
            OciManifest::ImageIndex(index) => {
                let entry = index.manifests.into_iter().find(|entry| {
                    let platform = entry.platform.as_ref();
                    platform.is_some_and(|it| {
                        it.os.to_string() == "linux" && it.architecture.to_string() == architecture
                    })
                });
                let entry = entry
                    .ok_or_else(|| problem(format!("it is not built for linux/{architecture}")))?;
                self.manifest(&self.reference.clone_with_digest(entry.digest))?
                    .0
            }
        };
        let described: OciImageManifest = serde_json::from_slice(&text).map_err(read_error)?;

        let mut configuration = Vec::new();
        self.wait(
            self.client
                .pull_blob(&self.reference, &described.config, &mut configuration),
        )?;
        let built_for =
            serde_json::from_slice::<serde_json::Value>(&configuration).map_err(read_error)?;
        if built_for["architecture"] != architecture {
            return Err(problem(format!(
                "it is built for {}, not {architecture}",
                built_for["architecture"]
            )));
        }
        let mut parts = vec![writer.take_bytes(&configuration)?];
        for layer in &described.layers {
            let blob = blob_of(layer);
            parts.push(if writer.keep(&blob)? {
                blob
            } else {
                self.fetch_layer(layer, writer)?
            });
        }
        Ok(Image {
            source_digest,
            media_type: described
                .media_type
                .unwrap_or(manifest::OCI_IMAGE_MEDIA_TYPE.into()),
            manifest: writer.take_bytes(&text)?,
            parts,
        })
    }

    /// The client checks a manifest against the digest in the reference, if that has one.
    fn manifest(&self, reference: &Reference) -> Result<(Vec<u8>, String)> {
        let (text, digest) = self.wait(self.client.pull_manifest_raw(
            reference,
            &self.login,
            &MEDIA_TYPES,
        ))?;
        Ok((text.to_vec(), digest))
    }

    fn fetch_layer(&self, layer: &OciDescriptor, writer: &mut Writer) -> Result<Blob> {
        let path = writer.scratch.path().join("layer");
        let mut attempt = 1;
        loop {
            let file =
                std::fs::File::create(&path).map_err(|error| files::unwritten(&path, error))?;
            let file = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file));
            match self.wait(self.client.pull_blob(&self.reference, layer, file)) {
                Ok(()) => return writer.take(&path),
                Err(error) if attempt == ATTEMPTS || self.executor.stopping.is_cancelled() => {
                    return Err(error);
                }
                Err(_) => attempt += 1,
            }
        }
    }

    fn wait<T>(&self, request: impl Future<Output = oci_client::errors::Result<T>>) -> Result<T> {
        let outcome = self
            .executor
            .block_on(self.executor.stopping.run_until_cancelled(request));
        outcome.ok_or_else(Error::interrupted)?.map_err(explain)
    }
}
