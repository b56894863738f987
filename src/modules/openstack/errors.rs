//! The kinds of the module's errors. Plans can catch an error by its kind.

pub const AMBIGUOUS: &str = "openstack/ambiguous";
pub const API_ERROR: &str = "openstack/api-error";
pub const AUTH_ERROR: &str = "openstack/auth-error";
pub const BAD_AMOUNT: &str = "openstack/bad-amount";
pub const BAD_CREDENTIALS: &str = "openstack/bad-credentials";
pub const CONNECT_ERROR: &str = "openstack/connect-error";
pub const IN_USE: &str = "openstack/in-use";
pub const NO_CLUSTER: &str = "openstack/no-cluster";
pub const NO_ENDPOINT: &str = "openstack/no-endpoint";
pub const NO_METRIC: &str = "openstack/no-metric";
pub const NOT_FOUND: &str = "openstack/not-found";
pub const OTHER_CLUSTER: &str = "openstack/other-cluster";
pub const OTHER_OWNER: &str = "openstack/other-owner";
pub const QUOTA_EXCEEDED: &str = "openstack/quota";
pub const SERVER_FAILED: &str = "openstack/server-failed";
pub const TIMEOUT: &str = "openstack/timeout";
pub const UNSETTLED: &str = "openstack/unsettled";
