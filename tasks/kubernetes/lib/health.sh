# shellcheck shell=sh disable=SC2154
# The probe's sections on whether a node works. Needs etcd.sh, and the probe's `say` and `show`.

node_units='kubelet containerd docker cri-docker etcd kubernetes-api-proxy kubernetes-virtual-ip'

# look_at_units UNIT... asks systemd about them all at once. It sets $units to a word for each, of the
# form UNIT=LOADSTATE/ACTIVESTATE.
look_at_units() {
  units=$(systemctl show -p LoadState -p ActiveState "$@" 2>/dev/null | awk -F = -v names="$*" '
    BEGIN { split(names, name, " ") }
    $1 == "LoadState" { load = $2 }
    $1 == "ActiveState" { active = $2 }
    load && active { printf " %s=%s/%s", name[++count], load, active; load = active = "" }')
}

# find_unit UNIT sets $load_state and $active_state to what `look_at_units` saw.
find_unit() {
  _states=unknown/unknown
  for _word in $units; do
    if [ "${_word%%=*}" = "$1" ]; then _states=${_word#*=}; fi
  done
  load_state=${_states%/*}
  active_state=${_states#*/}
}

# unit_runs UNIT succeeds where `systemctl is-active` would.
unit_runs() {
  find_unit "$1"
  case $active_state in
    active | reloading | refreshing) return 0 ;;
    *) return 1 ;;
  esac
}

# describe_unit UNIT prints the unit's state and, if it is installed but not active, the end of its log.
describe_unit() {
  find_unit "$1"
  echo "$active_state"
  if [ "$active_state" != active ] && [ "$load_state" != not-found ]; then
    journalctl -q -u "$1" -n 3 --no-pager | cut -c 1-300
  fi
}

# static_pod_log POD prints the end of the pod's newest log, if the kubelet has one.
static_pod_log() {
  # shellcheck disable=SC2012
  _newest=$(ls -t /var/log/pods/kube-system_"$1"-*/*/*.log | head -n 1)
  if [ -n "$_newest" ]; then tail -n 3 "$_newest" | cut -c 1-300; fi
}

# describe_component POD PORT asks the scheduler or the controller manager, as the kubelet does. It
# prints "healthy", or else what went wrong and the end of the log.
describe_component() {
  if [ ! -e "/etc/kubernetes/manifests/$1.yaml" ]; then
    echo "/etc/kubernetes/manifests/$1.yaml is missing"
    return
  fi
  if _error=$(is_serving "$1" "$2" 2>&1); then
    echo healthy
  else
    echo "$_error" | head -n 1
    static_pod_log "$1"
  fi
}

# describe_job UNIT prints the states of a scheduled job's timer and service, and the time and the
# answer of its last run.
describe_job() {
  systemctl is-active "$1.timer" "$1.service"
  stat -c %Y "/var/lib/keelbolt/scheduled/$1" && cat "/var/lib/keelbolt/scheduled/$1"
}

report_jobs() {
  for _script in /etc/kubernetes/scheduled/*.sh; do
    _job=$(basename "$_script" .sh)
    if [ -e "$_script" ]; then say "job $_job" describe_job "$_job"; fi
  done
  # Each of these two files names a backup.
  _newest=/var/lib/keelbolt/scheduled/newest
  if [ -s $_newest-backup ]; then say newest-backup stat -c '%Y %n' "$(cat $_newest-backup)"; fi
  if [ -s $_newest-upload ]; then say newest-upload echo "$(stat -c %Y $_newest-upload) $(cat $_newest-upload)"; fi
}

report_health() {
  report_jobs
  say hostname uname -n
  if grep -qs -e --hostname-override /var/lib/kubelet/kubeadm-flags.env; then say pinned-name true; fi
  for _unit in $node_units; do
    say "unit $_unit" describe_unit "$_unit"
  done
  if [ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]; then
    say apiserver-log static_pod_log kube-apiserver
    say 'component kube-controller-manager' describe_component kube-controller-manager 10257
    say 'component kube-scheduler' describe_component kube-scheduler 10259
  fi
}

# pod_lines KUBECTL... prints a line for each pod that the arguments select.
pod_lines() {
  _fields='{.metadata.namespace}/{.metadata.name}|{.spec.nodeName}|{.spec.priorityClassName}'
  _fields="$_fields|{.metadata.ownerReferences[0].kind}|{.metadata.creationTimestamp}"
  _fields="$_fields|{.metadata.deletionTimestamp}|{.status}"
  "$@" -o "jsonpath={range .items[*]}$_fields{\"\n\"}{end}"
}

# list_pods KUBECTL... prints a line for each pod in $PT_pod_namespaces, and "end" if it got them all. With
# $PT_only_node, that means CoreDNS's, and those on that node or on none.
list_pods() {
  if [ -z "$PT_only_node" ]; then
    for _namespace in $PT_pod_namespaces; do pod_lines "$@" -n "$_namespace" get pods || return; done
  else
    pod_lines "$@" -n kube-system get pods -l k8s-app=kube-dns || return
    for _node in "$PT_only_node" ''; do
      _lines=$(pod_lines "$@" get pods -A -l 'k8s-app!=kube-dns' --field-selector "spec.nodeName=$_node") || return
      printf '%s\n' "$_lines" | awk -F / -v wanted=" $PT_pod_namespaces " 'index(wanted, " " $1 " ")'
    done
  fi
  echo end
}

# list_leases KUBECTL... prints when each kubelet last renewed its lease, and for how long.
list_leases() {
  "$@" -n kube-node-lease get leases --field-selector "${PT_only_node:+metadata.name=$PT_only_node}" -o \
    'jsonpath={range .items[*]}{.metadata.name} {.spec.renewTime} {.spec.leaseDurationSeconds}{"\n"}{end}' && echo end
}

# report_cluster FILE KUBECTL... prints the system's pods, the logs of the first few that crash, and
# the leases. FILE is for its own use.
report_cluster() {
  _pods=$1
  shift
  list_pods "$@" >"$_pods" 2>/dev/null
  show pods "$_pods"
  say leases list_leases "$@"
  for _pod in $(grep CrashLoopBackOff "$_pods" | cut -d '|' -f 1 | head -n 3); do
    say "pod-log $_pod" "$@" -n "${_pod%/*}" logs "${_pod#*/}" --tail 3 --limit-bytes 1000
  done
}
