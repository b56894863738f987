//! Which key pair a project's files use. The hierarchy may name another than the plugin does.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::pki::pkcs7::{PRIVATE_KEY, PUBLIC_KEY, PrivateKey};
use crate::cli::app::App;
use crate::engine::hiera::Hiera;

#[derive(PartialEq)]
pub struct KeyPair {
    pub private: PathBuf,
    pub public: PathBuf,
}

impl KeyPair {
    pub fn read_private(&self) -> Result<PrivateKey> {
        let pem = files::read_text(&self.private)?;
        PrivateKey::from_pem(&pem).map_err(|why| Error::file(&self.private, why))
    }

    pub fn read_public(&self) -> Result<String> {
        files::read_text(&self.public)
            .map_err(|error| error.hint("`keelbolt secret createkeys` makes a pair"))
    }
}

impl App {
    fn hierarchy(&self) -> Result<Hiera> {
        let file = self.choices()?.hiera_file;
        Hiera::load(self.project.clone(), file.as_deref(), Default::default())
    }

    pub(super) fn data_files(&self) -> Result<Vec<PathBuf>> {
        let paths = self
            .hierarchy()?
            .every_file()
            .into_iter()
            .map(|(path, _)| path);
        Ok(paths.filter_map(|path| path.canonicalize().ok()).collect())
    }

    fn hierarchy_keys(&self) -> Result<KeyPair> {
        let hiera = self.hierarchy()?;
        if hiera.takes_keys_from_variables() {
            return Err(Error::usage(
                "hiera.yaml takes its keys from environment variables, but this command needs files",
            ));
        }
        let [public, private] = hiera.key_files();
        Ok(KeyPair { private, public })
    }

    fn plugin_keys(&self) -> KeyPair {
        let options = self.project.setting("plugins").get("pkcs7");
        let path = |option: &str, default: &str| {
            files::expand(
                options.get(option).as_str().unwrap_or(default),
                &self.project.root,
            )
        };
        KeyPair {
            private: path("private_key", PRIVATE_KEY),
            public: path("public_key", PUBLIC_KEY),
        }
    }

    /// The pair for the values of one file.
    pub(super) fn keys_for(&self, path: &Path) -> Result<KeyPair> {
        let plugin_keys = self.plugin_keys();
        let is_data = self.data_files()?.iter().any(|it| it == path);
        if is_data || !plugin_keys.public.exists() {
            return self.hierarchy_keys();
        }
        Ok(plugin_keys)
    }

    /// The project's pair. Fails if it has two.
    pub(super) fn only_keys(&self) -> Result<KeyPair> {
        let of_hierarchy = self.hierarchy_keys()?;
        let of_plugin = self.plugin_keys();
        if of_plugin == of_hierarchy || !of_plugin.private.exists() {
            return Ok(of_hierarchy);
        }
        if !of_hierarchy.private.exists() {
            return Ok(of_plugin);
        }
        Err(Error::usage(format!(
            "the project has two private keys: {} for its data, and {} for the pkcs7 plugin",
            of_hierarchy.private.display(),
            of_plugin.private.display()
        ))
        .hint("this command replaces a project's only pair"))
    }
}
