//! `docs/settings.md` is made from the declarations. `UPDATE_DOCS=1 cargo test --lib manual` rewrites it.

use std::path::Path;

use crate::base::yaml;
use crate::modules::kubernetes::settings::{DECLARATIONS, PREFIX, Reach};

const INTRODUCTION: &str = "# Settings of the kubernetes module

<!-- Generated from src/modules/kubernetes/settings/declared.rs and hiera/. -->

Each setting is a Hiera key that starts with `kubernetes::`. Any other key with that prefix is an error.

A setting that is marked *cluster* holds for every host: the value in one controller's data counts, and a host whose data
disagrees is refused. The other settings may differ from host to host. [Clusters](kubernetes.md) says which settings can change
once a cluster runs.
";

#[test]
fn the_settings_page_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let layers = [
        ("", "common"),
        ("; on Debian ", "os/Debian"),
        ("; on RedHat ", "os/RedHat"),
    ];
    let layers = layers.map(|(label, name)| {
        (
            label,
            yaml::read(&root.join(format!("hiera/{name}.yaml"))).unwrap(),
        )
    });
    let (mut page, mut topic) = (INTRODUCTION.to_owned(), "");
    for declaration in DECLARATIONS {
        if declaration.manual.0 != topic {
            topic = declaration.manual.0;
            page += &format!(
                "\n## {topic}\n\n| Setting | Takes | Default | Meaning |\n|---|---|---|---|\n"
            );
        }
        let defaults = layers
            .iter()
            .map(|(label, layer)| (label, layer.get(&format!("{PREFIX}{}", declaration.name))));
        let defaults: String = defaults
            .filter(|(_, value)| !value.is_null())
            .map(|(label, value)| format!("{label}`{value}`"))
            .collect();
        let reach = if declaration.reach == Reach::Cluster {
            " *cluster*"
        } else {
            ""
        };
        let (kind, meaning) = ((declaration.describe)(), declaration.manual.1.trim());
        page += &format!(
            "| `{}`{reach} | {kind} | {} | {meaning} |\n",
            declaration.name,
            defaults.replace("``", "none")
        );
    }
    crate::testing::generated::compare("docs/settings.md", &page);
}
