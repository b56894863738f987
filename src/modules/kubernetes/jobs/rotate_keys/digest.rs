//! Putting the new digest of the control plane's files into the configurations that hold the old
//! one. The next install plan compares them as text, so each must read as if it were written anew.

use serde::Serialize;

use crate::base::value::Value;
use crate::base::yaml;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DigestEdits {
    /// The sed script for a text that kubeadm wrote. Nothing if the digest stays.
    kubeadm_edit: Option<String>,
    /// The sed script for a text that keelbolt wrote. Nothing if the digest stays.
    keelbolt_edit: Option<String>,
}

impl DigestEdits {
    pub fn new(old: &str, new: &str) -> DigestEdits {
        let is_changed = old != new;
        // keelbolt quotes a digest that starts with a digit, and kubeadm does not.
        let new_as_yaml = yaml::writer::document(&Value::from(new));
        let new_as_yaml = new_as_yaml.trim_end();
        DigestEdits {
            kubeadm_edit: is_changed.then(|| format!("s/{old}/{new}/")),
            keelbolt_edit: is_changed.then(|| format!(r#"s/"\?{old}"\?/{new_as_yaml}/"#)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::DigestEdits;
    use crate::base::value::map;
    use crate::base::yaml;

    fn configuration(digest: &str) -> String {
        let variable = map! { "name" => "KEELBOLT_FILES", "value" => digest };
        yaml::writer::document(&map! { "extraEnvs" => vec![variable] }.into())
    }

    fn sed(script: &str, text: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        let output = Command::new("sed").arg(script).arg(file.path()).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    #[test]
    fn an_edited_configuration_equals_one_that_is_written_anew() {
        for old in ["c340b5", "21f6e1"] {
            for new in ["e03522", "75f3b7"] {
                let script = DigestEdits::new(old, new).keelbolt_edit.unwrap();
                assert_eq!(sed(&script, &configuration(old)), configuration(new));
            }
        }
    }
}
