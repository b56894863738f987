//! Who runs keelbolt, where and when, as records and locks name them.

pub fn name() -> String {
    let name = ["SUDO_USER", "USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

pub fn machine() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// In RFC 3339's form, to the second. `time` is in UTC.
pub fn timestamp(time: time::OffsetDateTime) -> String {
    time.truncate_to_second()
        .format(&time::format_description::well_known::Rfc3339)
        .unwrap_or_default()
}
