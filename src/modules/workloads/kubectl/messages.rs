//! Every decision that this module takes on the wording of kubectl's errors.
//!
//! kubectl exits with 1 for any failure, so only its English tells failures apart. If a release
//! rewords a message, this file is the one to change.

use crate::modules::workloads::json::Json;

/// Whether a line is a warning, which kubectl prints beside a success too.
pub fn is_warning(line: &str) -> bool {
    line.starts_with("Warning:")
}

/// Whether a line says nothing of why a call failed: a warning, or the log of a retry.
pub fn is_noise(line: &str) -> bool {
    is_warning(line) || line.contains("memcache.go")
}

/// A line without the word that kubectl puts before its own errors.
pub fn without_error_prefix(line: &str) -> &str {
    line.trim_start_matches("error: ")
}

/// Whether the user lacks the right to do what was asked.
pub fn is_forbidden(message: &str) -> bool {
    message.contains("(Forbidden)")
}

/// Whether a lack of rights is the only reason for which a call failed.
pub fn is_only_forbidden(message: &str) -> bool {
    message
        .lines()
        .all(|line| is_warning(line) || is_forbidden(line))
}

/// Whether `create` failed because the object exists, by the text of the server's message.
pub fn already_exists(message: &str) -> bool {
    message.contains("already exists")
}

/// Whether `create` failed because the object exists, by the reason that the server names.
pub fn has_reason_already_exists(message: &str) -> bool {
    message.contains("AlreadyExists")
}

/// Whether an apply would change a field that cannot change.
pub fn is_immutable(message: &str) -> bool {
    message.contains("field is immutable")
}

/// Whether `get` failed because the server no longer has the object's kind.
pub fn is_kind_gone(message: &str) -> bool {
    message.contains("no matches for kind") || message.contains("(NotFound)")
}

/// Whether the server does not know this kind. As JSON, the name is in quotes, as in the message.
pub fn lacks_kind(message: &str, kind: &Json) -> bool {
    message.contains(&format!("no matches for kind {kind}"))
}

/// Whether the server needs an object of this name. As JSON, the name is in quotes, as in the
/// message.
pub fn lacks_object(message: &str, name: &Json) -> bool {
    message.contains(&format!("{name} not found"))
}

/// Whether another Service has this node port.
pub fn is_port_taken(message: &str, port: u64) -> bool {
    message.contains(&format!("{port}: provided port is already"))
}

/// Whether `scale` failed because somebody else changed the object first.
pub fn is_scale_conflict(message: &str) -> bool {
    message.contains("Expected replicas to be")
        || message.contains("Conflict")
        || message.contains("has been modified")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const WARNING: &str =
        "Warning: v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice";
    const RETRY: &str = "E1231 12:00:00.000000    1234 memcache.go:265] \"Unhandled Error\" \
        err=\"couldn't get current server API group list\"";
    const REFUSED: &str = "The connection to the server 127.0.0.1:6443 was refused - did you \
        specify the right host or port?";
    const FORBIDDEN: &str = "Error from server (Forbidden): secrets is forbidden: User \"dev\" \
        cannot list resource \"secrets\" in API group \"\" at the cluster scope";
    const EXISTS: &str = "Error from server (AlreadyExists): error when creating \"STDIN\": \
        namespaces \"shop\" already exists";
    const IMMUTABLE: &str = "The Job \"migrate\" is invalid: spec.completionMode: Invalid value: \
        \"Indexed\": field is immutable";
    const NO_KIND: &str = "error: resource mapping not found for name: \"one\" namespace: \
        \"shop\" from \"STDIN\": no matches for kind \"Widget\" in version \
        \"example.com/v1\"\nensure CRDs are installed first";
    const NO_RESOURCE: &str = "Error from server (NotFound): the server could not find the \
        requested resource (get widgets.example.com one)";
    const NO_ACCOUNT: &str = "Error from server (Forbidden): pods \"web\" is forbidden: error \
        looking up service account shop/runner: serviceaccount \"runner\" not found";
    const PORT_TAKEN: &str = "The Service \"web\" is invalid: spec.ports[0].nodePort: Invalid \
        value: 30080: provided port is already allocated";
    const OTHER_COUNT: &str = "error: Expected replicas to be 2, was 3";
    const MODIFIED: &str = "Error from server (Conflict): Operation cannot be fulfilled on \
        deployments.apps \"web\": the object has been modified; please apply your changes to the \
        latest version and try again";

    const ALL: [&str; 12] = [
        WARNING,
        RETRY,
        REFUSED,
        FORBIDDEN,
        EXISTS,
        IMMUTABLE,
        NO_KIND,
        NO_RESOURCE,
        NO_ACCOUNT,
        PORT_TAKEN,
        OTHER_COUNT,
        MODIFIED,
    ];

    fn matching(predicate: impl Fn(&str) -> bool) -> Vec<&'static str> {
        ALL.into_iter()
            .filter(|message| predicate(message))
            .collect()
    }

    #[test]
    fn each_predicate_takes_its_messages_and_no_others() {
        assert_eq!(matching(is_warning), [WARNING]);
        assert_eq!(matching(is_noise), [WARNING, RETRY]);
        assert_eq!(matching(is_forbidden), [FORBIDDEN, NO_ACCOUNT]);
        assert_eq!(matching(already_exists), [EXISTS]);
        assert_eq!(matching(has_reason_already_exists), [EXISTS]);
        assert_eq!(matching(is_immutable), [IMMUTABLE]);
        assert_eq!(matching(is_kind_gone), [NO_KIND, NO_RESOURCE]);
        assert_eq!(matching(is_scale_conflict), [OTHER_COUNT, MODIFIED]);
    }

    #[test]
    fn a_message_counts_only_for_the_kind_object_or_port_that_it_names() {
        assert!(lacks_kind(NO_KIND, &json!("Widget")));
        assert!(!lacks_kind(NO_KIND, &json!("Wid")));
        assert!(!lacks_kind(NO_KIND, &Json::Null));
        assert!(lacks_object(NO_ACCOUNT, &json!("runner")));
        assert!(!lacks_object(NO_ACCOUNT, &json!("web")));
        assert!(is_port_taken(PORT_TAKEN, 30080));
        assert!(!is_port_taken(PORT_TAKEN, 30081));
    }

    #[test]
    fn a_lack_of_rights_does_not_hide_another_failure() {
        assert!(is_only_forbidden(&[WARNING, FORBIDDEN].join("\n")));
        assert!(!is_only_forbidden(&[FORBIDDEN, REFUSED].join("\n")));
    }

    #[test]
    fn only_kubectls_own_prefix_is_taken_off() {
        assert_eq!(
            without_error_prefix(OTHER_COUNT),
            "Expected replicas to be 2, was 3"
        );
        assert_eq!(without_error_prefix(FORBIDDEN), FORBIDDEN);
    }
}
