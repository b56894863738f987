//! summary: Bring each target to the state that the key `resources` of its Hiera data declares.
//! description: The key is merged deeply across the levels. docs/resources.md describes it.
//! parameters:
//!   targets: { type: TargetSpec }
//!   key: { type: "String[1]", default: resources, description: Another key to read. }

import "keelbolt::changes" as changes;

fn plan(params) {
    changes::summary("resources", resources(params.targets, params.key))
}
