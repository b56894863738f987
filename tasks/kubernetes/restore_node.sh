#!/bin/sh
# One stage of a restore. Nothing is stopped until every controller has the restored data beside its own.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"

manifests=/etc/kubernetes/manifests parked=$state/parked staged=$PT_data_dir/restored

# move_pods FROM TO moves those manifests of the control plane that the first folder has.
move_pods() {
  for pod in $plane_pods; do
    if [ -e "$1/$pod.yaml" ]; then mv "$1/$pod.yaml" "$2/"; fi
  done
}

prepare() {
  noop || cleanup="rm -f $PT_snapshot"
  ensure_packages
  each downloads ensure_download path version url checksum sums service
  ensure_files etcd
  change unpack "the snapshot into $staged" || return 0
  [ "$(sha256sum <"$PT_snapshot" | cut -d ' ' -f 1)" = "$PT_sha256" ] || fail bad-checksum 'the snapshot was damaged on its way here'
  mkdir -p "$PT_data_dir"
  chmod 700 "$PT_data_dir"
  rm -rf "$staged"
  # Revisions must not go back, or every client would trust a cache from the future.
  must 'unpack the snapshot' "$PT_bin/etcdutl" snapshot restore "$PT_snapshot" --data-dir "$staged" --name "$PT_name" \
    --initial-cluster "$PT_members" --initial-cluster-token "$PT_token" --initial-advertise-peer-urls "$PT_peer_url" \
    --bump-revision 1000000000 --mark-compacted
}

stop() {
  noop || touch "$state/restoring"
  if [ "$PT_joined" = true ] && change stop 'the control plane'; then
    ensure_service kubelet
    mkdir -p "$parked"
    move_pods "$manifests" "$parked"
    for pod in $plane_pods; do wait_for "$pod to stop" kubelet has_ended "$(processes "$pod")"; done
  fi
  look_at etcd
  if ! unit_is ActiveState=inactive && change stop 'service etcd'; then
    must 'stop etcd' systemctl stop etcd
  fi
}

# The data that was there is never deleted: it becomes member.before-restore, with the time added if that name is taken.
swap() {
  if [ -d "$PT_data_dir/member" ]; then
    kept=$PT_data_dir/member.before-restore
    while [ -e "$kept" ]; do
      sleep 1
      kept=$PT_data_dir/member.before-restore.$(date -u +%Y%m%dT%H%M%SZ)
    done
    if change keep "etcd's present data as $kept"; then
      mv "$PT_data_dir/member" "$kept"
    fi
  fi
  if [ -n "$PT_encryption" ]; then ensure_file /etc/kubernetes/files/encryption.yaml "$PT_encryption" 600 '' true; fi
  change replace "etcd's data in $PT_data_dir" || return 0
  mv "$staged/member" "$PT_data_dir/member"
  rm -rf "$staged"
}

start() {
  [ "$PT_joined" = true ] || return 0
  change start 'the control plane' || return 0
  move_pods "$parked" "$manifests"
  rm -rf "$parked"
  wait_for_host
}

# A controller's Node in the backup may be that of a host which is gone, or has yet to join again.
forget_controllers() {
  kube --request-timeout 30s get nodes -l node-role.kubernetes.io/control-plane -o name >"$work/nodes" || return 1
  while read -r node; do
    case " $PT_controllers " in *" ${node#node/} "*) continue ;; esac
    kube --request-timeout 30s delete --ignore-not-found "$node" || return 1
    change delete "the restored Node of ${node#node/}, which is not running as a controller"
  done <"$work/nodes"
}

# The restart makes a kubelet drop what it has cached, and register if the backup is older than its Node.
finish_restore() {
  # A restored Node says that it is Ready, whatever has become of its kubelet. Only a new lease shows that one runs.
  if [ "$PT_joined" = true ] && [ -n "$PT_server" ] && ! noop; then
    wait_for "the API server to forget the kubelets' leases" kube-apiserver \
      kube --request-timeout 60s delete --raw /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases
  fi
  if [ "$PT_joined" = true ]; then
    notify kubelet
    ensure_service kubelet
  fi
  if noop; then return 0; fi
  if [ "$PT_joined" = true ] && [ -n "$PT_server" ]; then
    wait_for 'the API server to forget the old controllers' kube-apiserver forget_controllers
    forget_published_authorities
    run_kubeadm 'mark this node as a controller' init phase mark-control-plane --config /etc/kubernetes/config.yaml
  fi
  rm -f "$state/restoring"
}

case $PT_stage in
  prepare | stop | swap | start) "$PT_stage" ;;
  finish) finish_restore ;;
  *) unknown stage "$PT_stage" ;;
esac
