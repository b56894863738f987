#!/bin/sh
# One stage of replacing the cluster's CA. Each can be repeated, and is recorded only once it is done.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154,SC2317
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/objects.sh"
. "${0%/*}/../lib/pki.sh"

pki=$etc/pki kept=$etc/pki/rotation

trust() {
  ensure_file $pki/ca.crt "$PT_trusted" 644 kubelet true
  encoded=$(printf %s "$PT_trusted" | base64 -w 0)
  for name in admin super-admin controller-manager scheduler kubelet; do
    if [ -e $etc/$name.conf ]; then
      edit $etc/$name.conf "s|certificate-authority-data:.*|certificate-authority-data: $encoded|" kubelet
    fi
  done
}

# The controller manager refuses to sign with a bundle, so meanwhile it gets a pair of files to itself.
signs_with() { printf 's|\\(--cluster-signing-cert-file=\\).*|\\1%s.crt|; s|\\(--cluster-signing-key-file=\\).*|\\1%s.key|' "$1" "$1"; }

is_published() {
  kube --request-timeout 30s get configmaps -A --field-selector metadata.name=kube-root-ca.crt -o json >"$work/roots" &&
    ! grep '"ca.crt":' "$work/roots" | grep -qvF "$(echo "$PT_new_certificate" | sed -n 2p)"
}

publish() {
  kube -n kube-public get configmap cluster-info --ignore-not-found -o yaml >"$work/info" || return 1
  [ -s "$work/info" ] || return 0
  sed "s|certificate-authority-data: [A-Za-z0-9+/=]*|certificate-authority-data: $(printf %s "$PT_new_certificate" | base64 -w 0)|" "$work/info" | kube replace -f -
}

case $PT_stage in
  workloads)
    if change restart 'every Deployment, StatefulSet and DaemonSet'; then
      # A pod reads the CA once.
      wait_for 'every namespace to get the new CA' kube-controller-manager is_published
      restart_workloads keelbolt/ca "$PT_pin"
    fi
    exit
    ;;
  publish)
    if change update 'the CA in kube-public/cluster-info'; then
      wait_for 'the API server to publish the CA' kube-apiserver publish
    fi
    exit
    ;;
  trust)
    change trust 'the new CA beside the old' || exit 0
    if [ -n "$PT_server" ]; then
      if [ ! -e $kept/old.key ]; then
        read_file $pki/ca.key
        ensure_file $kept/old.key "$text" 600 '' true
      fi
      ensure_file $kept/old.crt "$PT_old_certificate" 644 '' true
      ensure_file $kept/new.crt "$PT_new_certificate" 644 '' true
      ensure_file $kept/new.key "$PT_new_key" 600 '' true
    fi
    mkdir -p $kept
    echo begun >$kept/stage
    signer=$kept/old
    ;;
  switch)
    change reissue 'its certificates, from the new CA' || exit 0
    if [ -n "$PT_server" ]; then
      ensure_file $pki/ca.key "$PT_new_key" 600 '' true
      ensure_file $pki/ca.crt "$PT_trusted" 644 kubelet true
      for name in apiserver apiserver-kubelet-client admin.conf super-admin.conf controller-manager.conf scheduler.conf; do
        if [ -e $etc/$name ] || [ -e $pki/$name.crt ]; then run_kubeadm "reissue $name" certs renew $name --config $etc/config.yaml; fi
      done
    fi
    install_kubelet_identity
    if [ -n "$PT_serving_identity" ]; then store_for_kubelet server "$PT_serving_identity"; fi
    signer=$kept/new
    ;;
  finish)
    change distrust 'the old CA' || exit 0
    signer=$pki/ca
    ;;
  *) unknown stage "$PT_stage" ;;
esac

trust
restart_kubelet
if [ -n "$PT_server" ]; then restart_control_plane "$(signs_with "$signer")"; fi
wait_for_login
if [ "$PT_stage" != finish ]; then
  echo "$PT_stage" >$kept/stage
else
  if [ -n "$PT_server" ]; then forget_published_authorities; fi
  rm -rf $kept
fi
