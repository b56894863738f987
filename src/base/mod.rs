//! What every other part uses: the data model, errors, YAML, certificates, files and text.

pub mod error;
pub mod files;
pub mod mutex;
pub mod parallel;
pub mod pki;
pub mod random;
pub mod terminal;
pub mod text;
pub mod tls;
pub mod user;
pub mod value;
pub mod yaml;
