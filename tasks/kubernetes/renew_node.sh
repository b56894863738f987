#!/bin/sh
# Renews a node's certificates, and restarts what reads them only as it starts. etcd reads its own at each connection.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/pki.sh"

each files ensure_file path content mode service secret
share_etcd_keys
if [ -n "$PT_kubelet_identity" ]; then
  notify kubelet
  install_kubelet_identity
fi
if [ -n "$PT_serving_identity" ]; then
  notify kubelet
  if change reissue "the kubelet's serving certificate"; then store_for_kubelet server "$PT_serving_identity"; fi
fi
# The kubelet makes this pair anew if it finds none.
if [ "$PT_self_signed" = true ]; then
  notify kubelet
  if change reissue /var/lib/kubelet/pki/kubelet.crt; then
    rm -f /var/lib/kubelet/pki/kubelet.crt /var/lib/kubelet/pki/kubelet.key
  fi
fi
restart_kubelet

if [ -n "$PT_server" ]; then
  if [ "$PT_own_config" = true ]; then set -- --config $etc/config.yaml; else set --; fi
  if change renew "kubeadm's certificates and kubeconfigs"; then
    run_kubeadm 'renew the certificates' certs renew all "$@"
  fi
  restart_control_plane ''
fi
wait_for_login
