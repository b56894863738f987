#!/bin/sh
# Takes etcd members or Nodes out of the cluster. It runs on a controller that stays.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"

url=$(etcd_urls)

# is_gone ID asks etcd to remove that member, and succeeds once the list no longer has it.
is_gone() {
  etcd_curl 20 -d "{\"ID\":\"$1\"}" "$url/v3/cluster/member/remove" || return 1
  etcd_curl 10 -f -d '{"linearizable":true}' "$url/v3/cluster/member/list" >"$work/members" || return 1
  ! grep -q "\"ID\": *\"$1\"" "$work/members"
}

remove_member() {
  change remove "etcd member $2" || return 0
  wait_for "etcd to remove $2" etcd is_gone "$1"
  wait_for 'the API server to be ready' kube-apiserver api_is_ready
}

delete_node() {
  change delete "node $1" || return 0
  wait_for "the API server to delete $1" kube-apiserver \
    kube --request-timeout 60s delete --ignore-not-found node "$1"
}

each members remove_member id name
each nodes delete_node
