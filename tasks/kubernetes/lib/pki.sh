# shellcheck shell=sh disable=SC2154
# Putting new certificates to use. Needs converge.sh, cluster.sh and etcd.sh.
etc=/etc/kubernetes

# edit FILE SED-SCRIPT [SERVICE]
edit() {
  _edited=$(sed "$2" "$1") || fail write-failed "cannot edit $1: $(log_end 1)"
  ensure_file "$1" "$_edited
" "$(stat -Lc %a "$1")" "${3:-}" true
}

is_serving() {
  _address=$(pod_flag "$1" bind-address) _port=$(pod_flag "$1" secure-port)
  case $_address in '' | 0.0.0.0 | ::) _address=127.0.0.1 ;; *:*) _address="[$_address]" ;; esac
  curl -kfsSg --max-time 10 "https://$_address:${_port:-$2}/healthz"
}

# restart_control_plane [SED-SCRIPT]. A label that changes makes the kubelet replace the pod, and unlike
# moving the manifest away and back, it leaves nothing broken if this task is killed.
restart_control_plane() {
  change restart 'the control plane' || return 0
  _old='' _said=$changes
  for _pod in $plane_pods; do
    _old="$_old $(processes "$_pod")"
    edit "$etc/manifests/$_pod.yaml" "${1:-}
/^    keelbolt\\/restarted:/d
/^  labels:/a\\    keelbolt/restarted: \"$(date +%s)\""
  done
  changes=$_said
  wait_for 'the old control plane to stop' kubelet has_ended "$_old"
  wait_for 'the API server to be ready' kube-apiserver api_is_ready
  wait_for 'the controller manager to be healthy' kube-controller-manager is_serving kube-controller-manager 10257
  wait_for 'the scheduler to be healthy' kube-scheduler is_serving kube-scheduler 10259
}

# As the kubelet itself stores one, so that it goes on rotating from here.
install_kubelet_identity() {
  change reissue "the kubelet's client certificate" || return 0
  _said=$changes _folder=/var/lib/kubelet/pki _name=kubelet-client-$(date -u +%Y-%m-%d-%H-%M-%S).pem
  ensure_file "$_folder/$_name" "$PT_kubelet_identity" 600 kubelet true
  ln -sf "$_folder/$_name" $_folder/.current
  mv -f $_folder/.current $_folder/kubelet-client-current.pem
  edit $etc/kubelet.conf "s,client-\\(certificate\\|key\\)\\(-data\\)\\?:.*,client-\\1: $_folder/kubelet-client-current.pem,"
  changes=$_said
}

restart_kubelet() {
  is_pending kubelet || return 0
  ensure_service kubelet
  noop || wait_for 'the kubelet to be healthy' kubelet kubelet_is_healthy
}

wait_for_login() {
  noop || ! command -v kubectl >/dev/null || wait_for "the API server to accept the kubelet's certificate" kubelet \
    kubectl --kubeconfig $etc/kubelet.conf --cache-dir "$work/cache" --request-timeout 10s get --raw /apis
}
