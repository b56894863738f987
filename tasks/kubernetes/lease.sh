#!/bin/sh
# Takes, extends or gives back this controller's share of the cluster's lock.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
set -eu
eval "$(cat)"
. "${0%/*}/../lib/lease.sh"

take_lease "$PT_id" "$PT_seconds" "$PT_who" "$PT_held" "$PT_dead"
