#!/bin/sh
# Joins this host to the cluster, as a controller or a worker.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

# A kubelet registers only as it starts, so that is what brings back a Node that was deleted.
if [ "$PT_joined" = true ]; then
  notify kubelet
  ensure_service kubelet
  exit
fi

# A controller deletes the Node that this host had before it was wiped, just before this task runs.
if [ "$PT_replaces_node" = true ]; then change delete "the old node $PT_name, with its labels and taints" || true; fi
if change join "node $PT_name"; then require_prepared; fi
ensure_files control-plane
if noop; then exit 0; fi

set --
if [ -e "$state/joining" ]; then
  # What an interrupted join left. `kubeadm reset` would also delete the certificates that etcd runs on.
  systemctl stop kubelet
  rm -rf /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /var/lib/kubelet/pki
  if [ -z "$PT_server" ]; then rm -f /etc/kubernetes/pki/ca.crt; fi
  set -- --ignore-preflight-errors "$PT_leftovers"
fi
: >"$state/joining"
printf %s "$PT_discovery" >"$work/discovery.conf"
printf %s "$PT_config" | sed "s|@DISCOVERY@|$work/discovery.conf|" >"$work/kubeadm.yaml"
run_kubeadm 'join the cluster' join --config "$work/kubeadm.yaml" "$@"
wait_for_host
if [ -n "$PT_server" ]; then
  wait_for "the API server to bind its kubelet client's role" kube-apiserver bind_kubelet_client
fi
rm -f "$state/joining"
