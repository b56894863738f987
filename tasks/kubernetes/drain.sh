#!/bin/sh
# Cordons nodes and evicts their pods. If any pod cannot go, the nodes are put back. It runs on a controller.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

limit=${PT_timeout:-$patience} names=''

cordon() {
  names="$names $1"
  change drain "node $1" && [ "$2" = true ] || return 0
  cleanup="$cleanup; within 30 release $1"
  wait_for "the API server to cordon $1" kube-apiserver \
    kube --request-timeout 30s patch node "$1" -p '{"metadata":{"annotations":{"keelbolt/cordoned":"true"}},"spec":{"unschedulable":true}}'
}

evict() {
  # No kubelet confirms the end of a dead node's pods.
  [ "$2" = true ] && skip=0 || skip=1
  kube --request-timeout 60s drain "$1" --ignore-daemonsets --delete-emptydir-data --force="$PT_force" --timeout "${limit}s" \
    --skip-wait-for-delete-timeout "$skip" >"$work/$1.log" 2>&1 || mv "$work/$1.log" "$work/$1.failed" &
}

each nodes cordon name ours
noop || { each nodes evict name alive && wait; }
for name in $names; do
  [ ! -e "$work/$name.failed" ] || fail drain-failed "cannot drain $name within $limit s, so it is back in service:
$(grep -i 'error\|cannot' "$work/$name.failed" | awk '!seen[$0]++' | head -n 8 | cut -c 1-400 | sed 's/use --force/give force=true/; s/^/  /')"
done
cleanup=:
