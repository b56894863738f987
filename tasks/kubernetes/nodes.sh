#!/bin/sh
# Keeps the nodes' taints in step with the data, and waits until the nodes are Ready. It runs on a controller.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

adjust() {
  change update "taints of node $1" "$2" || return 0
  # shellcheck disable=SC2086 # Each taint is one word.
  [ -z "$3" ] || must "set the taints of $1" kube taint --overwrite node "$1" $3
  must "annotate $1" kube annotate --overwrite node "$1" "keelbolt/taints=$4"
}

# Leaves the nodes that are not Ready, each with its kubelet's reason, in $work/late.
all_ready() {
  kube --request-timeout 30s get nodes -o 'jsonpath={range .items[*]}{.metadata.name} {range .status.conditions[?(@.type=="Ready")]}{.status} {.message}{end}{"\n"}{end}' >"$work/nodes" || return 1
  awk -v wanted="$PT_ready" '{ seen[$1] = $2 == "True" ? "" : "Ready is " substr($0, length($1) + 2) }
    END { n = split(wanted, names, " "); for (i = 1; i <= n; i++) if (!(names[i] in seen)) print names[i] ": not registered"
      else if (seen[names[i]] != "") print names[i] ": " seen[names[i]] }' "$work/nodes" >"$work/late"
  [ ! -s "$work/late" ]
}

set -f
each taints adjust node diff words managed
set +f
if [ -n "$PT_ready" ] && ! noop && ! within "$patience" all_ready; then
  [ -s "$work/late" ] || gave_up 'the API server to list the nodes' kube-apiserver
  answer=",\"late\":$(json "$(cat "$work/late")"),\"pods\":$(json "$(kube --request-timeout 30s get pods -A -o wide --no-headers | grep -v ' Running \| Completed ' | head -n 10)")"
fi
