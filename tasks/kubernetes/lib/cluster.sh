# shellcheck shell=sh disable=SC2154
# Talking to this host's own Kubernetes components. Needs converge.sh.

# Hold a lock until the task ends. The probe waits for this lock, and so for a task that has
# outlived its run.
if ! noop && mkdir -p /run/keelbolt; then
  exec 4>>/run/keelbolt/busy && flock -s 4
fi

plane_pods='kube-apiserver kube-controller-manager kube-scheduler'

# Puts the driver's configuration for kubeadm in $work/kubeadm.yaml.
stage_config() { printf %s "$PT_config" >"$work/kubeadm.yaml"; }

# kube ARGUMENT... runs kubectl as the cluster's admin. It asks this controller's own API server, so
# it works whatever state the other controllers are in.
kube() {
  kubectl --kubeconfig /etc/kubernetes/admin.conf --server "$PT_server" \
    --cache-dir "$work/cache" "$@"
}

api_is_ready() { kube --request-timeout 10s get --raw /readyz; }

kubelet_is_healthy() {
  curl -fsS --max-time 10 "http://127.0.0.1:${PT_kubelet_port:-10248}/healthz"
}

# Waits for the kubelet, unless its health port is off, and for the API server, if the host has one.
wait_for_host() {
  if [ "${PT_kubelet_port:-}" != 0 ]; then
    wait_for 'the kubelet to be healthy' kubelet kubelet_is_healthy
  fi
  if [ -n "${PT_server:-}" ]; then
    wait_for 'the API server to be ready' kube-apiserver api_is_ready
  fi
}

# processes NAME prints the file /proc/PID/comm of each process with that name. The kernel keeps
# only 15 characters of a name.
processes() { grep -lsx "$(printf %.15s "$1")" /proc/[0-9]*/comm || true; }

# has_ended FILES succeeds once all of the processes that `processes` printed are gone.
has_ended() {
  for _comm in $1; do
    if [ -e "$_comm" ]; then return 1; fi
  done
}

# Fails unless the host has kubeadm and its configuration.
require_prepared() {
  if ! command -v kubeadm >/dev/null || [ ! -e /etc/kubernetes/config.yaml ]; then
    fail not-configured \
      'this host is not prepared; run the tasks kubernetes::repos, packages and config first'
  fi
}

# record KEY TEXT stores a text in the ConfigMap kube-system/keelbolt, which tells later runs what
# was last applied to the cluster.
record() {
  _metadata='{"name":"keelbolt","namespace":"kube-system"}'
  printf '{"apiVersion":"v1","kind":"ConfigMap","metadata":%s,"data":{"%s":%s}}' \
    "$_metadata" "$1" "$(json "$2")" >"$work/record"
  wait_for "the API server to record $1" kube-apiserver \
    kube --request-timeout 30s apply --server-side --force-conflicts \
    --field-manager "keelbolt-$1" -f "$work/record"
}

# try_kubeadm ARGUMENT... runs kubeadm, with its output in the log. The time is limited here, because
# kubeadm limits its own waits but not an image pull.
try_kubeadm() {
  echo >"$work/log"
  _began=$(date +%s)
  timeout $((wait_timeout * 6)) kubeadm "$@" >>"$work/log" 2>&1
}

# kubeadm_failed DOING fails the task after `try_kubeadm`, with the logs that may explain why.
kubeadm_failed() {
  # The only coloured lines are a table of the kernel's options, which would hide the cause.
  sed -i "/$(printf '\033')\\[/d" "$work/log"
  _limit=''
  if [ $(($(date +%s) - _began)) -ge "$wait_timeout" ]; then
    _limit=" (kubernetes::wait_timeout is $wait_timeout s)"
  fi
  _message="kubeadm could not $1$_limit:
$(log_end 15)"
  # A failed check has started nothing, so no log can explain it.
  if ! grep -q '^[[:space:]]*\[ERROR ' "$work/log"; then
    _message="$_message
$(for _pod in $plane_pods; do pod_log "$_pod"; done)
The end of the kubelet's log:
$(unit_log kubelet)"
  fi
  fail kubeadm-failed "$_message"
}

# run_kubeadm DOING ARGUMENT... runs kubeadm. If that fails, so does the task.
run_kubeadm() {
  _doing=$1
  shift
  try_kubeadm "$@" || kubeadm_failed "$_doing"
}

# release NODE lifts a node's cordon, and removes the annotation that marks it as keelbolt's.
release() {
  kube --request-timeout 30s patch node "$1" \
    -p '{"metadata":{"annotations":{"keelbolt/cordoned":null}},"spec":{"unschedulable":null}}'
}

# on_existing FILE ARGUMENT... runs kubectl on those of the file's objects that exist. An object
# whose kind is no longer defined counts as absent. Any other error is a failure, because it says
# nothing about what exists.
# The file goes on stdin: given its name, kubectl would stop at the first kind that is not defined.
on_existing() {
  _objects=$1
  shift
  if kube --request-timeout 30s "$@" --ignore-not-found -f - <"$_objects" 2>"$work/errors"; then
    return 0
  fi
  [ -s "$work/errors" ] || return 1
  ! grep -Ev 'no matches for kind|ensure CRDs|^Warning:' "$work/errors" >&2
}

# Newer releases of kubeadm issue the API server's kubelet client a certificate that has no rights
# without this binding. They make it only in a founding or an upgrade, so a restored cluster may lack it.
bind_kubelet_client() {
  name=kubeadm:apiserver-kubelet-client
  kube --request-timeout 30s get clusterrolebinding $name ||
    kube --request-timeout 30s create clusterrolebinding $name \
      --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client
}

# An etcd that has its own user reads copies of its certificates. This brings those up to date.
share_etcd_keys() {
  if ! noop && [ -d /run/etcd-keys ] && [ -e /etc/kubernetes/etcd-access.sh ]; then
    must 'give etcd its certificates' sh /etc/kubernetes/etcd-access.sh keys
  fi
}

# API servers only ever add to the CAs that they publish for their extensions, and make the list anew when it is gone.
forget_published_authorities() {
  wait_for 'the API server to forget the old CAs' kube-apiserver kube --request-timeout 30s -n kube-system \
    delete --ignore-not-found --wait=false configmap extension-apiserver-authentication
}
