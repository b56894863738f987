# shellcheck shell=sh disable=SC2154
# Putting new certificates to use. Needs converge.sh, cluster.sh and etcd.sh.
etc=/etc/kubernetes

# edit FILE SED-SCRIPT [SERVICE] rewrites a file with sed. It keeps the mode, and shows no diff.
edit() {
  _edited=$(sed "$2" "$1") || fail write-failed "cannot edit $1: $(log_end 1)"
  ensure_file "$1" "$_edited
" "$(stat -Lc %a "$1")" "${3:-}" true
}

# restart_control_plane [SED-SCRIPT] restarts the control plane's pods, and waits for them. The
# script edits each manifest on the way, and the whole is recorded as one change.
# It changes a label, which makes the kubelet replace the pod. Unlike moving the manifest away and
# back, that leaves nothing broken if this task is killed.
restart_control_plane() {
  change restart 'the control plane' || return 0
  _old=''
  _said=$changes
  for _pod in $plane_pods; do
    _old="$_old $(processes "$_pod")"
    edit "$etc/manifests/$_pod.yaml" "${1:-}
/^    keelbolt\\/restarted:/d
/^  labels:/a\\    keelbolt/restarted: \"$(date +%s)\""
  done
  changes=$_said
  wait_for 'the old control plane to stop' kubelet has_ended "$_old"
  wait_for 'the API server to be ready' kube-apiserver api_is_ready
  wait_for 'the controller manager to be healthy' kube-controller-manager \
    is_serving kube-controller-manager 10257
  wait_for 'the scheduler to be healthy' kube-scheduler is_serving kube-scheduler 10259
}

# store_for_kubelet client|server PEM stores a certificate and its key as the kubelet itself does, so
# that the kubelet goes on rotating them.
store_for_kubelet() {
  _folder=/var/lib/kubelet/pki
  _name=kubelet-$1-$(date -u +%Y-%m-%d-%H-%M-%S).pem
  ensure_file "$_folder/$_name" "$2" 600 kubelet true
  ln -sf "$_folder/$_name" $_folder/.current
  mv -f $_folder/.current "$_folder/kubelet-$1-current.pem"
}

install_kubelet_identity() {
  change reissue "the kubelet's client certificate" || return 0
  _said=$changes
  store_for_kubelet client "$PT_kubelet_identity"
  _current=/var/lib/kubelet/pki/kubelet-client-current.pem
  edit $etc/kubelet.conf "s,client-\\(certificate\\|key\\)\\(-data\\)\\?:.*,client-\\1: $_current,"
  changes=$_said
}

# Restarts the kubelet if it is marked for a restart, and waits until it is healthy.
restart_kubelet() {
  is_pending kubelet || return 0
  ensure_service kubelet
  if ! noop; then
    wait_for 'the kubelet to be healthy' kubelet kubelet_is_healthy
  fi
}

# Waits until the API server accepts the kubelet's certificate. A host without kubectl cannot ask.
wait_for_login() {
  if ! noop && command -v kubectl >/dev/null; then
    wait_for "the API server to accept the kubelet's certificate" kubelet \
      kubectl --kubeconfig $etc/kubelet.conf --cache-dir "$work/cache" --request-timeout 10s \
      get --raw /apis
  fi
}
