//! The image and the flavors that a cluster's servers are made from.

use super::api::{Cloud, Service, status};
use super::references::{Reference, name_of};
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::kubernetes::role::Role;

pub struct Machines {
    pub image: Value,
    controller_flavor: Value,
    worker_flavor: Value,
}

/// A setting that has a value.
struct Choice<'a> {
    setting: &'static str,
    /// A name or an id.
    value: &'a str,
}

impl Machines {
    /// Finds what the settings name, or fails with every problem.
    pub fn find(cloud: &Cloud, settings: &Settings) -> Result<Machines> {
        let image_settings = [
            ("image", &settings.image),
            ("centos_core_image", &settings.centos_core_image),
        ];
        let flavor_settings = [
            ("flavor", &settings.flavor),
            ("large_image_flavor", &settings.large_image_flavor),
        ];
        let image = first_set(settings, image_settings)
            .and_then(|choice| find_image(cloud, settings, choice));

        let flavors = cloud.list(Service::Compute, "flavors/detail", &[])?;
        let flavor = |choice: Choice| find_flavor(settings, choice, &flavors, image.as_ref().ok());
        let worker = first_set(settings, flavor_settings).and_then(flavor);
        let controller = match &settings.controller_flavor {
            Some(value) => flavor(Choice {
                setting: "controller_flavor",
                value,
            }),
            None => worker.clone(),
        };
        Error::among([
            image.as_ref().err(),
            worker.as_ref().err(),
            controller.as_ref().err(),
        ])?;
        Ok(Machines {
            image: image?,
            controller_flavor: controller?,
            worker_flavor: worker?,
        })
    }

    pub fn flavor(&self, role: Role) -> &Value {
        match role {
            Role::Controller => &self.controller_flavor,
            Role::Worker => &self.worker_flavor,
        }
    }
}

/// The first of two settings that has a value. If neither has, the error names the first.
fn first_set<'a>(
    settings: &Settings,
    alternatives: [(&'static str, &'a Option<String>); 2],
) -> Result<Choice<'a>> {
    for (setting, value) in alternatives {
        if let Some(value) = value {
            return Ok(Choice { setting, value });
        }
    }
    let (preferred, _) = alternatives[0];
    Err(settings.origins.problem(preferred, "it is not set"))
}

/// Finds a flavor, and checks that it is large enough for the image, if the image was found.
fn find_flavor(
    settings: &Settings,
    choice: Choice,
    flavors: &[Value],
    image: Option<&Value>,
) -> Result<Value> {
    let reference = Reference {
        settings,
        setting: choice.setting,
        noun: "flavor",
    };
    let flavor = reference.require(choice.value, flavors)?;
    let disk = number(&flavor, "disk");
    // By default, Nova lets only administrators boot such a flavor without a volume.
    if disk == 0 && settings.volume_size.is_none() {
        let problem = reference.problem(format!("the flavor '{}' has no disk", choice.value));
        return Err(problem.hint(
            "set openstack::volume_size to the size in GiB of a volume to boot from, or to 0 if \
             the cloud boots this flavor without one",
        ));
    }
    let Some(image) = image else {
        return Ok(flavor);
    };
    let min_ram = number(image, "min_ram");
    let min_disk = number(image, "min_disk");
    // A flavor with a disk of 0 takes the image's own size.
    let uses_disk = settings.boot_volume().is_none() && disk > 0;
    if number(&flavor, "ram") < min_ram || (uses_disk && disk < min_disk) {
        return Err(reference.problem(format!(
            "the image needs more: {min_ram} MiB of memory and {min_disk} GiB of disk"
        )));
    }
    Ok(flavor)
}

fn number(body: &Value, field: &str) -> i128 {
    body.get(field).as_int().unwrap_or(0)
}

/// Fails if the servers boot from a volume that the image does not fit.
fn check_volume(settings: &Settings, image: &Value) -> Result<()> {
    const GIB: i128 = 1 << 30;
    let bytes = number(image, "virtual_size").max(number(image, "size"));
    let needed = number(image, "min_disk").max((bytes + GIB - 1) / GIB);
    match settings.boot_volume() {
        Some(size) if i128::from(size) < needed => {
            let why = format!("the image needs {needed} GiB");
            Err(settings.origins.problem("volume_size", why))
        }
        _ => Ok(()),
    }
}

fn find_image(cloud: &Cloud, settings: &Settings, choice: Choice) -> Result<Value> {
    let wanted = choice.value;
    let is_active = |image: &Value| image.get("status").as_str() == Some("active");
    let mut images = list_images(cloud, wanted)?;
    if images
        .iter()
        .any(|it| is_active(it) && name_of(it) == wanted)
    {
        images.retain(is_active);
    }
    let reference = Reference {
        settings,
        setting: choice.setting,
        noun: "image",
    };
    let image = reference.require(wanted, &images)?;
    if !is_active(&image) {
        let status = image.get("status");
        return Err(reference.problem(format!("the image '{wanted}' is {status}, not active")));
    }
    check_volume(settings, &image)?;
    Ok(image)
}

/// The images with this name or id. A cloud may have thousands, so all of them are listed only when
/// none has the name, in order to suggest one.
fn list_images(cloud: &Cloud, wanted: &str) -> Result<Vec<Value>> {
    let list = |filters: &[(&str, &str)]| cloud.list(Service::Image, "images", filters);
    let is_id = wanted.len() == 36 && wanted.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if is_id {
        // This also finds a hidden image or a community's, which the lists leave out.
        match cloud.get(Service::Image, &format!("images/{wanted}")) {
            Err(error) if status(&error) == Some(404) => {}
            outcome => return Ok(vec![outcome?]),
        }
    }
    // Without `eq:`, Glance would read what comes before a colon in the name as an operator.
    let images = list(&[("name", &format!("eq:{wanted}"))])?;
    if images.is_empty() {
        list(&[])
    } else {
        Ok(images)
    }
}
