//! summary: Check a bundle, and list what it holds. It needs no host.
//! parameters:
//!   file: { type: "String[1]", description: "An archive that kubernetes::bundle made." }

fn plan(params) {
    kubernetes::bundle_contents(params.file)
}
