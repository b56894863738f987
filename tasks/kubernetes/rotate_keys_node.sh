#!/bin/sh
# One stage of replacing the keys that only controllers have. Each can be repeated, and is recorded only once it is done.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/objects.sh"
. "${0%/*}/../lib/pki.sh"

kept=$etc/pki/new-keys

restart_etcd() {
  change restart 'service etcd'
  must 'stop etcd' systemctl stop etcd
  must 'start etcd' systemctl start --no-block etcd
  is_up() { is_active etcd && etcd_is_healthy "$PT_etcd_url"; }
  wait_for 'etcd to have a quorum' etcd is_up
}

# put_to_use [SED-SCRIPT] writes the stage's files, and restarts what reads them. The script edits the manifests.
put_to_use() {
  each files ensure_file path content mode service secret
  if [ "$PT_reissues_front_proxy_client" = true ]; then
    run_kubeadm 'reissue front-proxy-client' certs renew front-proxy-client --config $etc/config.yaml
  fi
  if [ -n "$PT_etcd_url" ]; then restart_etcd; fi
  restart_control_plane "${1:-}"
}

# The controller manager fills in a token Secret that has no token.
reissue_stored_tokens() {
  kube get secrets --all-namespaces --field-selector type=kubernetes.io/service-account-token \
    -o 'jsonpath={range .items[*]}{.metadata.namespace} {.metadata.name}{"\n"}{end}' >"$work/tokens" || return 1
  while read -r space name; do
    kube --request-timeout 30s -n "$space" patch secret "$name" --type merge -p '{"data":{"token":null}}' </dev/null || return 1
  done <"$work/tokens"
}

# read_edited CONFIGMAP FORMAT SED-SCRIPT puts the ConfigMap in $work/stored, and its edited form in $work/edited.
read_edited() {
  kube --request-timeout 30s -n kube-system get configmap "$1" -o "$2" >"$work/stored" || return 1
  sed "$3" "$work/stored" >"$work/edited"
}

edit_kubeadm_config() {
  read_edited kubeadm-config json "$PT_kubeadm_edit" || return 1
  cmp -s "$work/stored" "$work/edited" || kube --request-timeout 30s replace -f "$work/edited"
}

# Stores the new digest of the control plane's files, so that the next install plan finds nothing to change.
store_new_digest() {
  edit $etc/config.yaml "$PT_keelbolt_edit"
  wait_for 'the API server to store kubeadm-config' kube-apiserver edit_kubeadm_config
  wait_for 'the API server to show the record of the configuration' kube-apiserver \
    read_edited keelbolt 'jsonpath={.data.upload}' "$PT_keelbolt_edit"
  if ! cmp -s "$work/stored" "$work/edited"; then
    read_file "$work/edited"
    record upload "$text"
  fi
}

case $PT_stage in
  trust)
    change trust 'the new keys beside the old' || exit 0
    ensure_file $kept/rotation.json "$PT_rotation" 600 '' true
    put_to_use
    echo trust >$kept/stage
    ;;
  switch)
    change use 'the new keys' || exit 0
    put_to_use
    echo switch >$kept/stage
    ;;
  secrets)
    if [ "$PT_reissues_tokens" = true ] && change reissue 'every token that is stored in a Secret'; then
      wait_for 'the stored tokens to be reissued' kube-apiserver reissue_stored_tokens
    fi
    if [ -n "$PT_secrets_record" ] && change update 'every Secret in etcd'; then
      wait_for 'every Secret to be stored anew' kube-apiserver rewrite_secrets
      record secrets "$PT_secrets_record"
    fi
    ;;
  workloads)
    if change restart 'every Deployment, StatefulSet and DaemonSet'; then restart_workloads keelbolt/keys "$PT_id"; fi
    ;;
  finish)
    change distrust 'the old keys' || exit 0
    put_to_use "$PT_kubeadm_edit"
    if [ -n "$PT_keelbolt_edit" ]; then store_new_digest; fi
    forget_published_authorities
    rm -rf $kept
    ;;
  *) unknown stage "$PT_stage" ;;
esac
