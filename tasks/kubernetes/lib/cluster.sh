# shellcheck shell=sh disable=SC2154
# Talking to this host's own Kubernetes components. Needs converge.sh.

# The probe waits for this lock, and so for a task that has outlived its run.
noop || { mkdir -p /run/keelbolt && exec 4>>/run/keelbolt/busy && flock -s 4; }

plane_pods='kube-apiserver kube-controller-manager kube-scheduler'

# Puts the driver's configuration for kubeadm in $work/kubeadm.yaml.
stage_config() { printf %s "$PT_config" >"$work/kubeadm.yaml"; }

# It asks this controller's API server, so it works whatever state the others are in.
kube() { kubectl --kubeconfig /etc/kubernetes/admin.conf --server "$PT_server" --cache-dir "$work/cache" "$@"; }

api_is_ready() { kube --request-timeout 10s get --raw /readyz; }

kubelet_is_healthy() { curl -fsS --max-time 10 "http://127.0.0.1:${PT_kubelet_port:-10248}/healthz"; }

wait_for_host() {
  [ "${PT_kubelet_port:-}" = 0 ] || wait_for 'the kubelet to be healthy' kubelet kubelet_is_healthy
  [ -z "${PT_server:-}" ] || wait_for 'the API server to be ready' kube-apiserver api_is_ready
}

processes() { grep -lsx "$(printf %.15s "$1")" /proc/[0-9]*/comm || true; }

has_ended() { for _comm in $1; do [ ! -e "$_comm" ] || return 1; done; }

require_prepared() {
  if ! command -v kubeadm >/dev/null || [ ! -e /etc/kubernetes/config.yaml ]; then
    fail not-configured 'this host is not prepared; run the tasks kubernetes::repos, packages and config first'
  fi
}

# record KEY TEXT keeps, in the cluster, what was last applied to it.
record() {
  printf '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"keelbolt","namespace":"kube-system"},"data":{"%s":%s}}' \
    "$1" "$(json "$2")" >"$work/record"
  wait_for "the API server to record $1" kube-apiserver \
    kube --request-timeout 30s apply --server-side --force-conflicts --field-manager "keelbolt-$1" -f "$work/record"
}

# run_kubeadm DOING ARGUMENT... shows the logs that explain a failure. kubeadm bounds its own waits, but not a pull.
run_kubeadm() {
  _doing=$1
  shift
  echo >"$work/log"
  timeout $((patience * 6)) kubeadm "$@" >>"$work/log" 2>&1 || fail kubeadm-failed "kubeadm could not $_doing (kubernetes::wait_timeout is $patience s):
$(log_end 15)
$(for _pod in $plane_pods; do pod_log "$_pod"; done)
The end of the kubelet's log:
$(unit_log kubelet)"
}

# The annotation marks a cordon as ours, so that a later run may lift it.
release() { kube --request-timeout 30s patch node "$1" -p '{"metadata":{"annotations":{"keelbolt/cordoned":null}},"spec":{"unschedulable":null}}'; }

# on_existing FILE ARGUMENT... runs kubectl on those of the file's objects that exist. One whose definition is gone is
# absent; any other failure says nothing about what exists. Given a file by name, kubectl would stop at the first.
on_existing() {
  _objects=$1
  shift
  kube --request-timeout 30s "$@" --ignore-not-found -f - <"$_objects" 2>"$work/errors" ||
    { [ -s "$work/errors" ] && ! grep -Ev 'no matches for kind|ensure CRDs|^Warning:' "$work/errors" >&2; }
}
