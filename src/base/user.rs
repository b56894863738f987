//! Who runs keelbolt, where and when.

use std::process::{Command, Stdio};

/// The name of the person who runs keelbolt, for records and locks. It sees through sudo.
pub fn name() -> String {
    for variable in ["SUDO_USER", "USER", "LOGNAME"] {
        if let Ok(name) = std::env::var(variable) {
            return name;
        }
    }
    format!("uid {}", rustix::process::getuid().as_raw())
}

/// The name of the account that this process runs as, or its number if it has no name.
pub fn account() -> String {
    let uid = rustix::process::geteuid().as_raw().to_string();
    let passwd = std::fs::read("/etc/passwd").unwrap_or_default();
    name_in_passwd(&String::from_utf8_lossy(&passwd), &uid)
        .or_else(name_from_id_command)
        .or_else(|| std::env::var("USER").ok())
        .unwrap_or(uid)
}

fn name_in_passwd(passwd: &str, uid: &str) -> Option<String> {
    for line in passwd.lines() {
        let fields: Vec<&str> = line.split(':').collect();
        if !line.starts_with('#') && fields.get(2) == Some(&uid) {
            return Some(fields[0].to_owned());
        }
    }
    None
}

/// Asks `id`, which also knows the accounts of a directory such as LDAP.
fn name_from_id_command() -> Option<String> {
    let output = Command::new("id")
        .arg("-un")
        .stdin(Stdio::null())
        .output()
        .ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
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

#[cfg(test)]
mod tests {
    use super::name_in_passwd;

    #[test]
    fn an_account_is_found_by_its_uid_and_not_by_its_gid() {
        let passwd =
            "#old:x:7:7::/:\nroot:x:0:7::/root:/bin/sh\n\nops:x:7:100::/home/ops:/bin/sh\n";
        assert_eq!(name_in_passwd(passwd, "7").as_deref(), Some("ops"));
        assert_eq!(name_in_passwd(passwd, "100"), None);
    }
}
