//! Another installer's systemd files for the kubelet, containerd and etcd, and what becomes of each.

use crate::modules::kubernetes::observe::sections::Sections;

/// The keys that keelbolt's units and the packages' set as well, or that only describe a unit.
const COVERED: [&str; 16] = [
    "Description",
    "Documentation",
    "Conflicts",
    "StartLimitInterval",
    "StartLimitIntervalSec",
    "Type",
    "ExecStart",
    "NotifyAccess",
    "Restart",
    "RestartSec",
    "TimeoutStartSec",
    "Delegate",
    "KillMode",
    "TasksMax",
    "OOMScoreAdjust",
    "WantedBy",
];
/// The starts of the names of the units that those wait for anyway.
const USUAL_UNITS: [&str; 4] = ["network", "local-fs", "dbus", "containerd"];

#[derive(PartialEq)]
pub enum Fate {
    Stays,
    /// It would hide or contradict the unit that takes over.
    SetAside,
    /// keelbolt writes a unit of its own to this path.
    Replaced,
}

pub struct UnitFile<'a> {
    pub path: &'a str,
    pub service: &'a str,
    text: &'a str,
}

/// The files in `/etc/systemd/system` that are not keelbolt's.
pub fn of<'a>(sections: &Sections<'a>) -> Vec<UnitFile<'a>> {
    let mut files = Vec::new();
    for (path, text) in sections.each("unit ") {
        let name = path.trim_start_matches("/etc/systemd/system/");
        let service = name.split('.').next().unwrap_or_default();
        if !text.contains("Written by keelbolt") && !path.contains("/keelbolt-") {
            files.push(UnitFile {
                path,
                service,
                text,
            });
        }
    }
    files
}

impl UnitFile<'_> {
    /// keelbolt writes containerd's unit only where that comes from an archive.
    pub fn fate(&self, is_containerd_archive: bool) -> Fate {
        let is_drop_in = self.path.contains(".service.d/");
        let gives_flags = self.text.contains("ExecStart=") || self.text.contains("KUBELET_");
        match (self.service, is_drop_in) {
            ("kubelet", false) | ("etcd", true) => Fate::SetAside,
            ("kubelet", true) if gives_flags => Fate::SetAside,
            ("etcd", false) => Fate::Replaced,
            ("containerd", false) if is_containerd_archive => Fate::Replaced,
            _ => Fate::Stays,
        }
    }

    /// Whether the line's effect is in the unit that takes over, or in the settings that the running
    /// process gave.
    fn is_covered(&self, key: &str, value: &str) -> bool {
        let is_usual = |unit: &str| USUAL_UNITS.iter().any(|start| unit.starts_with(start));
        match key {
            "After" | "Wants" => value.split_whitespace().all(is_usual),
            "ExecStartPre" => value.ends_with("modprobe overlay"),
            "LimitNPROC" => value == "infinity",
            "User" => value == "root" || self.service == "etcd",
            "LimitNOFILE" => self.service == "etcd",
            "EnvironmentFile" => self.service != "containerd",
            "Environment" => self.service == "etcd" || value.contains("KUBELET_"),
            _ => COVERED.contains(&key),
        }
    }

    /// The rest of its lines, under their sections' headings. Empty if there is none.
    pub fn own_lines(&self) -> String {
        let mut kept = String::new();
        let mut heading = None;
        for line in self.text.replace("\\\n", " ").lines().map(str::trim) {
            if line.starts_with('[') {
                heading = Some(format!("{line}\n"));
            } else if let Some((key, value)) = line.split_once('=')
                && !line.starts_with(['#', ';'])
                && !self.is_covered(key.trim(), value.trim())
            {
                kept += &heading.take().unwrap_or_default();
                kept += &format!("{line}\n");
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sites_own_lines_are_carried_over() {
        let sections = Sections::split(
            "\n@@ unit /etc/systemd/system/kubelet.service\n[Unit]\nAfter=containerd.service\n\
             [Service]\n# Nice=1\nExecStart=/bin/kubelet \\\n --v=2\nCPUAccounting=true\n\
             \n@@ unit /etc/systemd/system/kubelet.service.d/mount.conf\n[Unit]\nAfter=data.mount\n\
             \n@@ unit /etc/systemd/system/etcd.service\n# Written by keelbolt\n",
        );
        let files = of(&sections);
        let [unit, drop_in] = files.as_slice() else {
            panic!("{} files", files.len());
        };
        assert_eq!(unit.own_lines(), "[Service]\nCPUAccounting=true\n");
        assert!(unit.fate(false) == Fate::SetAside);
        assert_eq!(drop_in.own_lines(), "[Unit]\nAfter=data.mount\n");
        assert!(drop_in.fate(false) == Fate::Stays);
    }
}
