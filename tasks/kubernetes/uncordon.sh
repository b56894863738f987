#!/bin/sh
# Waits until nodes are Ready, and lifts the cordons that are ours. It runs on a controller.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

# is_back NAME VERSION BOOT. Until its kubelet reports again, a Node says what was true before the restart.
is_back() {
  said=$(kube --request-timeout 20s get node "$1" -o \
    'jsonpath=Ready={.status.conditions[?(@.type=="Ready")].status} boot={.status.nodeInfo.bootID} {.status.nodeInfo.kubeletVersion}') || return 1
  echo "$said"
  case $said in "Ready=True boot=$3 v$2"* | "Ready=True boot= v$2"*) return 0 ;; *) return 1 ;; esac
}

uncordon() {
  noop || [ "$5" = false ] || within "$patience" is_back "$1" "$3" "$4" ||
    fail timeout "gave up waiting for the node $1 to be Ready${3:+ at $3} (kubernetes::wait_timeout is $patience s); it stays cordoned:
$(log_end 3)"
  [ "$2" = false ] || ! change uncordon "node $1" || wait_for "the API server to uncordon $1" kube-apiserver release "$1"
}

each nodes uncordon name ours version boot waits
