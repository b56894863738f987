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
  subject=$1
  name=$1 is_ours=$2 version=$3 boot=$4 waits=$5
  if [ "$waits" = true ] && ! noop && ! within "$wait_timeout" is_back "$name" "$version" "$boot"; then
    fail timeout "gave up waiting for the node $name to be Ready${version:+ at $version} (kubernetes::wait_timeout is $wait_timeout s); it stays cordoned:
$(log_end 3)"
  fi
  if [ "$is_ours" = true ] && change uncordon "node $name"; then
    wait_for "the API server to uncordon $name" kube-apiserver release "$name"
  fi
}

each nodes uncordon name ours version boot waits
