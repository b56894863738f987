#!/bin/sh
# Prepares the kernel, writes the configuration and certificates, and runs the runtime and the API endpoint.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/firewall.sh"
. "${0%/*}/../lib/cluster.sh"

is_loaded() {
  case $1 in
    overlay) grep -qw overlay /proc/filesystems ;;
    br_netfilter) [ -d /proc/sys/net/bridge ] ;;
    *) [ -d "/sys/module/$1" ] ;;
  esac
}

ensure_module() { is_loaded "$1" || ! change load "kernel module $1" || must "load the kernel module $1" modprobe "$1"; }

# The value that a sysctl had is kept in $state/sysctls/NAME.
ensure_sysctl() {
  file=/proc/sys/$(echo "$1" | tr . /) sysctls="$sysctls $1"
  old=$(cat "$file" 2>/dev/null || true)
  [ "$old" != 1 ] && change set "sysctl $1=1" || return 0
  [ -z "$old" ] || { mkdir -p "$state/sysctls" && echo "$old" >"$state/sysctls/$1"; }
  echo 1 >"$file" || fail sysctl-failed "cannot set $1; is its kernel module loaded?"
}

is_set_by_the_site() {
  grep -Els "^[[:space:]]*-?$1[[:space:]]*=" /etc/sysctl.conf /etc/sysctl.d/*.conf /run/sysctl.d/*.conf \
    /usr/local/lib/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf | grep -qv 99-zz-kubernetes.conf
}

# A node's pods need these, and so do Docker's containers, whoever manages them.
restore_sysctls() {
  for record in "$state"/sysctls/*; do
    name=${record##*/}
    case "$sysctls " in *" $name "*) continue ;; esac
    if [ ! -e "$record" ] || [ -e /etc/kubernetes/kubelet.conf ] || is_active docker; then continue; fi
    file=/proc/sys/$(echo "$name" | tr . /) old=$(cat "$record")
    [ "$(cat "$file" 2>/dev/null)" != 1 ] || is_set_by_the_site "$name" || ! change restore "sysctl $name=$old" || echo "$old" >"$file"
    noop || rm "$record"
  done
}

disable_swap() {
  # Masking the target also stops what fstab does not list: swap partitions found by type, and zram.
  if [ "$(wc -l </proc/swaps)" -gt 1 ] && change disable swap; then
    must 'turn swap off' swapoff -a
    must 'keep swap off' systemctl mask swap.target
  fi
  [ -e /etc/fstab ] && awk '$1 !~ /^#/ && $3 == "swap" { found = 1 } END { exit !found }' /etc/fstab || return 0
  # fstab may hold a share's password, so it gets no diff.
  ensure_file /etc/fstab "$(awk '{ print ($1 !~ /^#/ && $3 == "swap" ? "#" : "") $0 }' /etc/fstab)
" "$(stat -Lc %a /etc/fstab)" '' true
}

relax_selinux() {
  [ "$(getenforce 2>/dev/null)" != Enforcing ] || ! change set 'SELinux permissive' || must 'make SELinux permissive' setenforce 0
  ! grep -qs '^SELINUX=enforcing' /etc/selinux/config ||
    ensure_file /etc/selinux/config "$(sed 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config)
"
}

# This host is no target of the run. It only has to let new nodes in.
if [ "${PT_admit_only:-false}" = true ]; then
  if firewalld_runs; then open_firewall config; fi
  exit 0
fi

ensure_files config
each modules ensure_module
sysctls=''
each sysctls ensure_sysctl
restore_sysctls
[ "$PT_disable_swap" = false ] || disable_swap
[ "$PT_relax_selinux" = false ] || relax_selinux
ensure_firewall config

# A file that the program refuses must not reach a restart.
check_and_run() {
  if [ -n "$3" ] && is_pending "$1" && ! noop; then must "use the new configuration of $1" sh -c "$3"; fi
  ensure_service "$1" "$2"
}
each services check_and_run name verb check

# Until the host has joined, the kubelet has nothing to run with; kubeadm starts it.
if [ "$PT_joined" = true ]; then
  ensure_service kubelet
  noop || [ -z "$changes" ] || wait_for_host
else
  enable_service kubelet
  settle kubelet
fi
