//! The issue codes of the transport's errors. Plans see them as `issue_code`.

/// The host could not be reached, or the options do not say how to reach it.
pub const CONNECT_ERROR: &str = "CONNECT_ERROR";
/// The host's key is not trusted.
pub const HOST_KEY_ERROR: &str = "HOST_KEY_ERROR";
/// The host refused the login.
pub const AUTH_ERROR: &str = "AUTH_ERROR";
/// No shell could be started, or the host's processes could not be listed.
pub const EXEC_ERROR: &str = "EXEC_ERROR";
/// The connection was lost during a step, so the step's outcome is unknown.
pub const CONNECTION_LOST: &str = "CONNECTION_LOST";

/// The login user may not become the `run-as` user.
pub const SUDO_DENIED: &str = "SUDO_DENIED";
/// The password for sudo is wrong.
pub const BAD_PASSWORD: &str = "BAD_PASSWORD";
/// sudo wants a password, and none was given.
pub const NO_PASSWORD: &str = "NO_PASSWORD";

/// A step's files could not be staged in the shell's private folder.
pub const TMPDIR_ERROR: &str = "TMPDIR_ERROR";
/// A file could not be written on the host.
pub const WRITE_ERROR: &str = "WRITE_ERROR";
/// A transfer broke off, or its destination is ambiguous.
pub const COPY_ERROR: &str = "COPY_ERROR";
/// An uploaded file could not be moved into its place.
pub const MV_ERROR: &str = "MV_ERROR";
/// A file could not be read from the host, or its copy could not be written.
pub const DOWNLOAD_ERROR: &str = "DOWNLOAD_ERROR";

/// sshd allows no further session on the connection. The transport waits, or connects again.
pub(super) const NO_SESSION: &str = "NO_SESSION";
/// The server ended a session before it took the command. The transport opens another.
pub(super) const SESSION_DROPPED: &str = "SESSION_DROPPED";
/// sudo wants a terminal. The transport tries again with one.
pub(super) const NEEDS_TTY: &str = "NEEDS_TTY";
