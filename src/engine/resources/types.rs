//! The types of resource and their attributes, for the checks and for the manual.

use super::shape::Shape;

pub struct Type {
    pub name: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the manual reads it"))]
    pub doc: &'static str,
    /// The first takes the title if it is not given.
    pub attributes: &'static [Attribute],
    /// No two resources of the type may agree in all of these.
    pub identity: &'static [&'static str],
}

pub struct Attribute {
    pub name: &'static str,
    pub shape: Shape,
    pub default: Option<&'static str>,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the manual reads it"))]
    pub doc: &'static str,
}

const fn attribute(name: &'static str, shape: Shape, doc: &'static str) -> Attribute {
    Attribute {
        name,
        shape,
        default: None,
        doc,
    }
}

impl Attribute {
    const fn or(mut self, default: &'static str) -> Attribute {
        self.default = Some(default);
        self
    }
}

impl Type {
    pub fn named(name: &str) -> Option<&'static Type> {
        TYPES.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    pub fn all_attributes(&self) -> impl Iterator<Item = &'static Attribute> {
        self.attributes.iter().chain(RELATIONS)
    }

    /// Whether a notification makes it do something.
    pub fn is_refreshable(&self) -> bool {
        ["exec", "service", "mount"].contains(&self.name)
    }

    /// Such as `File[/etc/motd]`.
    pub fn reference(&self, title: &str) -> String {
        let (initial, rest) = self.name.split_at(1);
        format!("{}{rest}[{title}]", initial.to_uppercase())
    }
}

/// The attributes that every type has.
pub const RELATIONS: &[Attribute] = &[
    attribute(
        "require",
        Shape::Texts,
        "Resources that come first. If one fails, this one is skipped.",
    ),
    attribute("before", Shape::Texts, "Resources that require this one."),
    attribute(
        "subscribe",
        Shape::Texts,
        "As `require`, and a change to one of them refreshes this one.",
    ),
    attribute(
        "notify",
        Shape::Texts,
        "As `before`, and a change to this one refreshes them.",
    ),
];

/// A map that has several of these names as keys is of the first such type, so those that are also
/// attributes come last.
pub const TYPES: &[Type] = &[
    FILE,
    FILE_LINE,
    INI_SETTING,
    PACKAGE,
    SERVICE,
    EXEC,
    SSH_AUTHORIZED_KEY,
    CRON,
    HOST,
    MOUNT,
    USER,
    GROUP,
    NOTIFY,
];

const ENSURE: Attribute =
    attribute("ensure", Shape::Word(&["present", "absent"]), "").or("present");
const SHOW_DIFF: Attribute = attribute(
    "show_diff",
    Shape::Flag,
    "With `false`, it is treated as a secret.",
)
.or("true");

const FILE: Type = Type {
    name: "file",
    doc: "A file, folder or link. The folder above it must exist. New content replaces the old in \
          one step.",
    identity: &["path"],
    attributes: &[
        attribute("path", Shape::Path, ""),
        attribute(
            "ensure",
            Shape::Word(&["file", "directory", "link", "present", "absent"]),
            "`present` takes whatever is there, and else makes a file. If it is unset, it follows \
             from `content`, `template`, `source` or `target`; without those, nothing is made.",
        ),
        attribute("content", Shape::Content, ""),
        attribute(
            "template",
            Shape::Line,
            "A Handlebars template that gives the content, named as for the function `template`. \
             Puppet has no such attribute.",
        ),
        attribute("variables", Shape::Data, "The template's data."),
        attribute(
            "source",
            Shape::Lines,
            "What to copy: `MODULE/FILE`, `puppet:///modules/MODULE/FILE` or a path from the \
             project. An absolute path is a file on the host itself. Of a list, the first that \
             exists is taken.",
        ),
        attribute("target", Shape::Line, "What a link points to."),
        attribute("owner", Shape::Name, "A name or a number."),
        attribute("group", Shape::Name, "A name or a number."),
        attribute(
            "mode",
            Shape::Mode,
            "A folder gains `x` wherever an octal mode has `r`. If it is unset, a new file gets \
             0644, or 0600 if it holds a secret.",
        ),
        attribute(
            "recurse",
            Shape::Flag,
            "Copies a folder's `source`, and gives `owner`, `group` and `mode` to all that is \
             below the folder and has no resource of its own.",
        )
        .or("false"),
        attribute(
            "purge",
            Shape::Flag,
            "With `recurse`, deletes the files below the folder that no resource of the same list \
             names. Folders go only with `force`.",
        )
        .or("false"),
        attribute(
            "ignore",
            Shape::Lines,
            "Globs of names that are neither copied nor purged.",
        ),
        attribute(
            "force",
            Shape::Flag,
            "Lets it delete or replace a folder, or put a folder in the place of a link to one.",
        )
        .or("false"),
        attribute(
            "replace",
            Shape::Flag,
            "With `false`, what exists keeps its content. Its owner and mode are still corrected.",
        )
        .or("true"),
        attribute(
            "validate_cmd",
            Shape::Text,
            "A command that must accept the new content before it replaces the old. `%` stands for \
             the file that holds it. A preview does not run the command.",
        ),
        attribute(
            "validate_replacement",
            Shape::Line,
            "What stands for the file in place of `%`.",
        )
        .or("%"),
        SHOW_DIFF,
    ],
};

const FILE_LINE: Type = Type {
    name: "file_line",
    doc: "One line of a file that exists. A file that has the line is left alone.",
    identity: &[],
    attributes: &[
        attribute("name", Shape::Line, "It only names the resource."),
        ENSURE,
        attribute("path", Shape::Path, "Required."),
        attribute(
            "line",
            Shape::Line,
            "Required, unless `match_for_absence` finds the line.",
        ),
        attribute("match", Shape::Pattern, "Finds the line to replace."),
        attribute(
            "after",
            Shape::Pattern,
            "Finds the line below which a new one goes. Otherwise it goes at the end.",
        ),
        attribute(
            "multiple",
            Shape::Flag,
            "Lets `match` or `after` find several lines.",
        )
        .or("false"),
        attribute(
            "replace",
            Shape::Flag,
            "With `false`, a line that `match` finds is kept.",
        )
        .or("true"),
        attribute(
            "append_on_no_match",
            Shape::Flag,
            "With `false`, nothing is added if `match` finds no line.",
        )
        .or("true"),
        attribute(
            "match_for_absence",
            Shape::Flag,
            "With `absent`, deletes what `match` finds.",
        )
        .or("false"),
    ],
};

const INI_SETTING: Type = Type {
    name: "ini_setting",
    doc: "One setting of an INI file. The file and the section are made if need be.",
    identity: &["path", "section", "setting"],
    attributes: &[
        attribute("name", Shape::Line, "It only names the resource."),
        ENSURE,
        attribute("path", Shape::Path, "Required."),
        attribute(
            "section",
            Shape::Line,
            "If it is unset, the setting stands above all sections.",
        ),
        attribute("setting", Shape::Line, "Required."),
        attribute("value", Shape::Line, "Required, unless it is `absent`."),
        attribute(
            "key_val_separator",
            Shape::Line,
            "What stands between a setting and its value.",
        )
        .or(" = "),
        SHOW_DIFF,
    ],
};

const PACKAGE: Type = Type {
    name: "package",
    doc: "A package of apt, dnf or yum. If an install with apt fails, the lists are updated and it \
          is tried once more. apt never removes a package to make room for another.",
    identity: &["name"],
    attributes: &[
        attribute("name", Shape::Name, ""),
        attribute(
            "ensure",
            Shape::Line,
            "`present`, `installed`, `latest`, `absent`, `purged`, or a whole version. `latest` is \
             the newest in the lists that the host has.",
        )
        .or("present"),
        attribute(
            "provider",
            Shape::Word(&["apt", "dnf", "yum"]),
            "If it is unset, the first of these that the host has.",
        ),
        attribute(
            "install_options",
            Shape::Words,
            "More words for the package manager.",
        ),
    ],
};

const SERVICE: Type = Type {
    name: "service",
    doc: "A systemd unit, or an init script. A refresh restarts it, if it is running and was not \
          just started. systemd is reloaded first if a unit file has changed.",
    identity: &["name"],
    attributes: &[
        attribute("name", Shape::Name, ""),
        attribute(
            "ensure",
            Shape::Word(&["running", "stopped", "true", "false"]),
            "",
        ),
        attribute(
            "enable",
            Shape::Flag,
            "Whether it starts at boot. An init script needs `update-rc.d` for that.",
        ),
        attribute(
            "restart",
            Shape::Text,
            "The command of a refresh, such as `systemctl reload nginx`.",
        ),
        attribute(
            "start",
            Shape::Text,
            "A command in place of the service manager's.",
        ),
        attribute(
            "stop",
            Shape::Text,
            "A command in place of the service manager's.",
        ),
        attribute(
            "status",
            Shape::Text,
            "A command that exits with 0 if the service is running.",
        ),
        attribute(
            "provider",
            Shape::Word(&["systemd", "service"]),
            "If it is unset, systemd where that is running.",
        ),
    ],
};

const EXEC: Type = Type {
    name: "exec",
    doc: "A command. It runs in every run unless a guard holds it back. A refresh runs it once \
          more, under the same guards. Guards run in a preview too, so they must change nothing.",
    identity: &[],
    attributes: &[
        attribute("command", Shape::Command, ""),
        attribute(
            "creates",
            Shape::Paths,
            "A guard: it runs only if none of these exists.",
        ),
        attribute(
            "onlyif",
            Shape::Commands,
            "A guard: it runs only if each of these exits with 0.",
        ),
        attribute(
            "unless",
            Shape::Commands,
            "A guard: it runs only if none of these exits with 0.",
        ),
        attribute("refreshonly", Shape::Flag, "Only a refresh runs it.").or("false"),
        attribute(
            "refresh",
            Shape::Command,
            "What a refresh runs in place of `command`.",
        ),
        attribute("cwd", Shape::Path, ""),
        attribute("environment", Shape::Texts, "Each is `NAME=VALUE`."),
        attribute(
            "path",
            Shape::Lines,
            "The folders of `PATH`. If it is unset, the login's.",
        ),
        attribute("user", Shape::Name, "Only root can name another user."),
        attribute("group", Shape::Name, ""),
        attribute("umask", Shape::Mode, ""),
        attribute(
            "returns",
            Shape::Numbers,
            "The exit statuses that mean success.",
        )
        .or("0"),
        attribute(
            "timeout",
            Shape::Number,
            "Seconds for each command and guard; 0 is no limit.",
        )
        .or("300"),
        attribute("tries", Shape::Number, "").or("1"),
        attribute("try_sleep", Shape::Number, "Seconds between tries.").or("0"),
        attribute(
            "logoutput",
            Shape::Word(&["on_failure", "true", "false"]),
            "When the end of its output goes into the result.",
        )
        .or("on_failure"),
        attribute(
            "provider",
            Shape::Word(&["posix", "shell"]),
            "Both run it with `sh`.",
        ),
    ],
};

const SSH_AUTHORIZED_KEY: Type = Type {
    name: "ssh_authorized_key",
    doc: "A key that may log in as a user. Below the user's home, or in a folder that root does \
          not own, the file is read and written as that user.",
    identity: &["name", "user", "target"],
    attributes: &[
        attribute(
            "name",
            Shape::Line,
            "The key's comment, by which its line is found.",
        ),
        ENSURE,
        attribute("user", Shape::Name, "Required."),
        attribute(
            "type",
            Shape::Name,
            "Such as `ssh-ed25519`. Required, unless it is `absent`.",
        ),
        attribute(
            "key",
            Shape::Text,
            "Only the part that starts with `AAAA`. Required, unless it is `absent`: then it \
             deletes the key under any name.",
        ),
        attribute(
            "options",
            Shape::Lines,
            "Such as `no-pty`, or `from=\"10.0.0.0/8\"`.",
        ),
        attribute(
            "target",
            Shape::Path,
            "If it is unset, `~/.ssh/authorized_keys`.",
        ),
    ],
};

const CRON: Type = Type {
    name: "cron",
    doc: "A job in a user's crontab. It stands under the comment `# Puppet Name: NAME`, so jobs that \
          Puppet made are found. A field of the time that is unset is `*`.",
    identity: &["name", "user"],
    attributes: &[
        attribute("name", Shape::Line, ""),
        ENSURE,
        attribute(
            "command",
            Shape::Line,
            "Required, unless it is `absent`. Write `%` as `\\%`, because cron takes it for a line \
             break.",
        ),
        attribute(
            "user",
            Shape::Name,
            "If it is unset, the user that the step runs as.",
        ),
        attribute("minute", Shape::Words, "Such as `30`, `*/5` or `[0, 30]`."),
        attribute("hour", Shape::Words, ""),
        attribute("monthday", Shape::Words, ""),
        attribute("month", Shape::Words, "Numbers, or English names."),
        attribute(
            "weekday",
            Shape::Words,
            "Numbers from 0 for Sunday, or English names.",
        ),
        attribute(
            "special",
            Shape::Word(&[
                "reboot", "yearly", "annually", "monthly", "weekly", "daily", "midnight", "hourly",
            ]),
            "In place of the five fields.",
        ),
        attribute(
            "environment",
            Shape::Lines,
            "Each is `NAME=VALUE`. cron also gives them to the jobs further down.",
        ),
    ],
};

const HOST: Type = Type {
    name: "host",
    doc: "An entry of the hosts file. The name keeps one IPv4 and one IPv6 address at most.",
    identity: &["name", "ip", "target"],
    attributes: &[
        attribute("name", Shape::Name, ""),
        ENSURE,
        attribute("ip", Shape::Line, "Required, unless it is `absent`."),
        attribute("host_aliases", Shape::Names, ""),
        attribute("comment", Shape::Line, ""),
        attribute("target", Shape::Path, "").or("/etc/hosts"),
    ],
};

const MOUNT: Type = Type {
    name: "mount",
    doc: "An entry of `/etc/fstab`, and whether it is mounted. A changed entry or a refresh remounts \
          what is `mounted`. If the mount fails, the change to `/etc/fstab` is undone.",
    identity: &["name"],
    attributes: &[
        attribute("name", Shape::Path, "The mount point, which must exist."),
        attribute(
            "ensure",
            Shape::Word(&["mounted", "unmounted", "present", "defined", "absent"]),
            "`present` and `defined` keep only the entry. `absent` also unmounts it.",
        )
        .or("present"),
        attribute("device", Shape::Line, "Required for a new entry."),
        attribute("fstype", Shape::Line, "Required for a new entry."),
        attribute("options", Shape::Words, "A new entry gets `defaults`."),
        attribute("dump", Shape::Number, "A new entry gets 0."),
        attribute("pass", Shape::Number, "A new entry gets 0."),
        attribute(
            "remounts",
            Shape::Flag,
            "With `false`, it is unmounted and mounted again, as it is for a new device.",
        )
        .or("true"),
    ],
};

const USER: Type = Type {
    name: "user",
    doc: "A local user, by `useradd`, `usermod` and `userdel`.",
    identity: &["name"],
    attributes: &[
        attribute("name", Shape::Name, ""),
        ENSURE,
        attribute("uid", Shape::Number, ""),
        attribute("gid", Shape::Name, "The primary group, by name or number."),
        attribute("groups", Shape::Names, "The other groups, by name."),
        attribute(
            "membership",
            Shape::Word(&["minimum", "inclusive"]),
            "With `inclusive`, the user leaves the groups that are not listed.",
        )
        .or("minimum"),
        attribute("comment", Shape::Line, ""),
        attribute("home", Shape::Path, ""),
        attribute(
            "managehome",
            Shape::Flag,
            "Makes, moves and **deletes** the home folder with the user.",
        )
        .or("false"),
        attribute("shell", Shape::Path, ""),
        attribute(
            "system",
            Shape::Flag,
            "Whether a new user gets a system uid.",
        )
        .or("false"),
        attribute(
            "password",
            Shape::Line,
            "The hash, as `/etc/shadow` has it. It is never shown.",
        ),
    ],
};

const GROUP: Type = Type {
    name: "group",
    doc: "A local group.",
    identity: &["name"],
    attributes: &[
        attribute("name", Shape::Name, ""),
        ENSURE,
        attribute("gid", Shape::Number, ""),
        attribute(
            "system",
            Shape::Flag,
            "Whether a new group gets a system gid.",
        )
        .or("false"),
    ],
};

const NOTIFY: Type = Type {
    name: "notify",
    doc: "A message. As in Puppet, it counts as a change in every run.",
    identity: &[],
    attributes: &[attribute("message", Shape::Text, "")],
};
