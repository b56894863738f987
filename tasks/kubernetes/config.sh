#!/bin/sh
# Prepares the kernel, writes the configuration and certificates, and runs the runtime and the API endpoint.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/firewall.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/system.sh"
. "${0%/*}/../lib/timers.sh"

# check_containerd PATH CONTENT has containerd read its new configuration, with the drop-ins, before
# the file is written. So a file that containerd refuses reaches neither a restart nor a reboot.
check_containerd() {
  [ "$1" = /etc/containerd/config.toml ] || return 0
  # A preview has not installed the release that the file is written for.
  containerd --version | grep -qwE "v?$PT_containerd_version" || return 0
  text=''
  if [ -e "$1" ]; then read_file "$1"; fi
  if [ "$text" = "$2" ] && ! is_pending containerd; then return 0; fi
  # The file may import others by relative paths.
  mkdir "$work/containerd"
  find /etc/containerd -mindepth 1 -maxdepth 1 ! -name config.toml -exec ln -s {} "$work/containerd/" \; || true
  printf %s "$2" >"$work/containerd/config.toml"
  if ! containerd --config "$work/containerd/config.toml" config dump >/dev/null 2>"$work/log"; then
    fail bad-setting "containerd refuses its new configuration, which was not written:
$(log_end 4 | sed "s|$work/|/etc/|g")"
  fi
}

# A new release of the package brings its own modes back.
close_kubelet_unit() {
  for file in $(systemctl show --value -p FragmentPath -p DropInPaths kubelet); do
    case $file in */kubelet.service*) ;; *) continue ;; esac
    if [ -e "$file" ] && [ "$(stat -Lc %a "$file")" != 600 ] && change chmod "$file"; then chmod 600 "$file"; fi
  done
}

spare_service() { left_services=$(echo "$left_services" | grep -vxF "$1" || true); }

# Stops the daemons of an endpoint that the cluster has left, while their units are still there.
stop_old_endpoint() {
  left_services="kubernetes-virtual-ip${newline}kubernetes-api-proxy"
  each services spare_service name
  for name in $left_services; do
    if [ -e "/etc/systemd/system/$name.service" ] && change stop "service $name"; then
      must "stop $name" systemctl disable --now "$name"
    fi
  done
}

# This host is no target of the run. It only has to let new nodes in.
if [ "$PT_admit_only" = true ]; then
  add_to_firewall config
  exit 0
fi

each files check_containerd path content
stop_old_timers config
stop_old_endpoint
ensure_files config
for name in $left_services; do clear_pending "$name"; done
if [ -n "$changes" ]; then share_etcd_keys; fi
if [ "$PT_private_kubelet" = true ]; then close_kubelet_unit; fi
ensure_system
ensure_firewall config

# check_and_run NAME VERB CHECK runs a service. CHECK must first accept its changed files, so that a
# file which the program refuses never reaches a restart.
check_and_run() {
  if [ -n "$3" ] && is_pending "$1" && ! noop; then
    must "use the new configuration of $1" sh -c "$3"
  fi
  ensure_service "$1" "$2"
}
each services check_and_run name verb check
start_timers

# Until the host has joined, the kubelet has nothing to run with; kubeadm starts it.
if [ "$PT_joined" = true ]; then
  ensure_service kubelet
  if [ -n "$changes" ] && ! noop; then wait_for_host; fi
else
  enable_service kubelet
  clear_pending kubelet
fi
