#!/bin/sh
# One stage of a node's move to another address or endpoint. Each stage can be repeated.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154,SC2317
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/firewall.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/pki.sh"
. "${0%/*}/../lib/api_certificate.sh"
. "${0%/*}/../lib/redirects.sh"

data_copy=$PT_data_dir/member.before-move

write_files() { each files ensure_file path content mode service secret; }

prepare() {
  if ! noop; then
    must 'mark the move' write_and_rename "$state/moving" "$PT_mark" 600 "$state/moving.new"
  fi
  write_files
  share_etcd_keys
  if [ -n "$PT_certificate_diff" ]; then
    stage_config
    reissue_api_certificate
  fi
  add_to_firewall config
}

keep_data() {
  if [ -e "$data_copy" ] || ! change keep "etcd's present data as $data_copy"; then return 0; fi
  must 'stop etcd' systemctl stop etcd
  rm -rf "$data_copy.new"
  must "copy etcd's data" cp -a "$PT_data_dir/member" "$data_copy.new"
  mv "$data_copy.new" "$data_copy"
}

# ctl URL ARGUMENT...
ctl() {
  url=$1
  shift
  "$PT_bin/etcdctl" --cacert $etc/pki/etcd/ca.crt --cert $etc/pki/etcd/client.crt --key $etc/pki/etcd/client.key \
    --dial-timeout 2s --endpoints "$url" "$@"
}

# Asks the members in turn, until one has changed this member's entry.
update_entry() {
  for member in $PT_others $PT_client_url; do
    id=$(ctl "$member" member list | awk -F ', ' -v name="$PT_name" '$3 == name { print $1 }')
    if [ -n "$id" ] && ctl "$member" member update "$id" --peer-urls "$PT_peer_url"; then return 0; fi
  done
  return 1
}

move_member() {
  if [ "$PT_keeps_copy" = true ]; then keep_data; fi
  printf %s "$PT_address_lines" >"$work/lines"
  environment=$(awk -F = 'NR == FNR { new[$1] = $0; next } { print (($1 in new) ? new[$1] : $0) }' "$work/lines" $etc/etcd.env)
  ensure_file $etc/etcd.env "$environment$newline" "$(stat -Lc %a $etc/etcd.env)" etcd
  if [ "$PT_redirects_count" -gt 0 ] && ! noop; then add_redirects; fi
  if { is_pending etcd || ! is_active etcd; } && change restart 'service etcd'; then
    must 'stop etcd' systemctl stop etcd
    must 'start etcd' systemctl start --no-block etcd
  fi
  if [ -n "$PT_peer_url" ] && change update "the address of the etcd member $PT_name" "+$PT_peer_url"; then
    wait_for 'etcd to list the new address' etcd update_entry
  fi
  if noop; then return 0; fi
  wait_for 'etcd to have a quorum' etcd etcd_is_healthy "$PT_client_url"
  clear_pending etcd
}

# point_at URL SERVICE NAME... gives those kubeconfigs that server.
point_at() {
  url=$1 service=$2
  shift 2
  for name; do
    if [ -e "$etc/$name.conf" ]; then edit "$etc/$name.conf" "s|^\\( *server:\\).*|\\1 $url|" "$service"; fi
  done
}

is_api_at() { curl -sSg --cacert $etc/pki/ca.crt --max-time 5 -o /dev/null "$1/livez"; }

# Nothing is sent to an endpoint that does not work.
require_endpoint() {
  if noop || within $((wait_timeout / 5)) is_api_at "$PT_endpoint"; then return 0; fi
  fail no-endpoint "it does not reach the API at $PT_endpoint, so it was not sent there:
$(log_end 2)"
}

# move_kubelet URL has the kubelet use that server. Without its serving certificate, it asks for another.
move_kubelet() {
  point_at "$1" kubelet kubelet
  write_files
  if [ "$PT_drops_serving_certificate" = true ]; then remove_file /var/lib/kubelet/pki/kubelet-server-current.pem kubelet; fi
  restart_kubelet
}

# A controller's own parts use its own API server, as kubeadm sets them up.
move_controller() {
  point_at "$PT_server" kubeconfigs controller-manager scheduler
  move_kubelet "$PT_server"
  is_pending kubeconfigs || return 0
  if change restart 'the controller manager and the scheduler'; then
    said=$changes
    plane_pods='kube-controller-manager kube-scheduler'
    restart_control_plane ''
    changes=$said
    clear_pending kubeconfigs
  fi
}

switch() {
  require_endpoint
  if [ -n "$PT_server" ]; then
    point_at "$PT_endpoint" '' admin super-admin
    move_controller
  else
    move_kubelet "$PT_endpoint"
  fi
  wait_for_login
}

read_map() { kube --request-timeout 30s -n "$1" get configmap "$2" --ignore-not-found -o yaml >"$work/map"; }

# publish_in NAMESPACE CONFIGMAP [SERVICE] puts the endpoint in the kubeconfig that the ConfigMap holds.
publish_in() {
  wait_for "the API server to show $1/$2" kube-apiserver read_map "$1" "$2"
  sed "s|server: https://[^ \\\\\"]*|server: $PT_endpoint|" "$work/map" >"$work/new-map"
  if cmp -s "$work/map" "$work/new-map"; then return 0; fi
  notify "${3:-}"
  if change update "the endpoint in $1/$2" "+$PT_endpoint"; then
    # Without its revision, the object replaces whatever a controller has written meanwhile.
    sed -i '/^  resourceVersion:/d' "$work/new-map"
    wait_for "the API server to accept $1/$2" kube-apiserver kube --request-timeout 30s replace -f "$work/new-map"
  fi
}

has_address() {
  kube --request-timeout 30s get node "$1" -o 'jsonpath={range .status.addresses[*]}{.address}{"\n"}{end}' | grep -qxF "$2"
}

# delete_agents NODE deletes the pods that DaemonSets run on that node's own network.
delete_agents() {
  columns='A:.metadata.name,B:.spec.hostNetwork,C:.metadata.ownerReferences[0].kind'
  for namespace in $PT_pod_namespaces; do
    kube --request-timeout 30s -n "$namespace" get pods --field-selector "spec.nodeName=$1" --no-headers \
      -o "custom-columns=$columns" >"$work/pods" || return 1
    pods=$(awk '$2 == "true" && $3 == "DaemonSet" { print $1 }' "$work/pods")
    # shellcheck disable=SC2086 # Each name is one word.
    [ -z "$pods" ] || kube --request-timeout 30s -n "$namespace" delete pods --ignore-not-found --wait=false $pods || return 1
  done
}

# kube-proxy and the pod network's agent read their node's address only as they start.
restart_agents() {
  change restart "kube-proxy and the pod network's agent on $1" || return 0
  wait_for "the Node $1 to have the address $2" kube-apiserver has_address "$1" "$2"
  wait_for "the agents on $1 to be deleted" kube-apiserver delete_agents "$1"
}

publish() {
  publish_in kube-public cluster-info
  publish_in kube-system kube-proxy kube-proxy
  # A rollout would stop at the first node that is down. Services keep working while kube-proxy restarts.
  if is_pending kube-proxy && change restart kube-proxy; then
    wait_for "kube-proxy's pods to be deleted" kube-apiserver \
      kube --request-timeout 60s -n kube-system delete pods -l k8s-app=kube-proxy --wait=false
    clear_pending kube-proxy
  fi
  each moved restart_agents name address
}

finish_move() {
  if [ -n "$PT_data_dir" ] && [ -e "$data_copy" ] && change delete "$data_copy"; then rm -rf "$data_copy"; fi
  noop || rm -f "$state/moving"
}

case $PT_stage in
  prepare | switch | publish) "$PT_stage" ;;
  etcd) move_member ;;
  controller) move_controller ;;
  finish) finish_move ;;
  *) unknown stage "$PT_stage" ;;
esac
