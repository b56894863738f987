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

ensure_module() {
  if ! is_loaded "$1" && change load "kernel module $1"; then
    must "load the kernel module $1" modprobe "$1"
  fi
}

# Sets a sysctl to 1. The value that it had is kept in $state/sysctls/NAME.
ensure_sysctl() {
  file=/proc/sys/$(echo "$1" | tr . /)
  sysctls="$sysctls $1"
  old=$(cat "$file" 2>/dev/null || true)
  if [ "$old" = 1 ]; then return 0; fi
  change set "sysctl $1=1" || return 0
  if [ -n "$old" ]; then
    mkdir -p "$state/sysctls"
    echo "$old" >"$state/sysctls/$1"
  fi
  echo 1 >"$file" || fail sysctl-failed "cannot set $1; is its kernel module loaded?"
}

is_set_by_the_site() {
  grep -Els "^[[:space:]]*-?$1[[:space:]]*=" /etc/sysctl.conf /etc/sysctl.d/*.conf /run/sysctl.d/*.conf \
    /usr/local/lib/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf | grep -qv 99-zz-kubernetes.conf
}

# Puts back the sysctls that the data no longer asks for. They stay on a node, whose pods need them,
# and beside Docker, whose containers do.
restore_sysctls() {
  for record in "$state"/sysctls/*; do
    name=${record##*/}
    case "$sysctls " in *" $name "*) continue ;; esac
    if [ ! -e "$record" ] || [ -e /etc/kubernetes/kubelet.conf ] || is_active docker; then continue; fi
    file=/proc/sys/$(echo "$name" | tr . /)
    old=$(cat "$record")
    if [ "$(cat "$file" 2>/dev/null)" = 1 ] && ! is_set_by_the_site "$name"; then
      if change restore "sysctl $name=$old"; then echo "$old" >"$file"; fi
    fi
    noop || rm "$record"
  done
}

fstab_lists_swap() {
  [ -e /etc/fstab ] && awk '$1 !~ /^#/ && $3 == "swap" { found = 1 } END { exit !found }' /etc/fstab
}

disable_swap() {
  # Masking the target also stops what fstab does not list: swap partitions found by type, and zram.
  if [ "$(wc -l </proc/swaps)" -gt 1 ] && change disable swap; then
    must 'turn swap off' swapoff -a
    must 'keep swap off' systemctl mask swap.target
  fi
  fstab_lists_swap || return 0
  # fstab may hold a share's password, so it gets no diff.
  ensure_file /etc/fstab "$(awk '{ print ($1 !~ /^#/ && $3 == "swap" ? "#" : "") $0 }' /etc/fstab)
" "$(stat -Lc %a /etc/fstab)" '' true
}

relax_selinux() {
  if [ "$(getenforce 2>/dev/null)" = Enforcing ] && change set 'SELinux permissive'; then
    must 'make SELinux permissive' setenforce 0
  fi
  if grep -qs '^SELINUX=enforcing' /etc/selinux/config; then
    permissive=$(sed 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config)
    ensure_file /etc/selinux/config "$permissive
"
  fi
}

# This host is no target of the run. It only has to let new nodes in.
if [ "$PT_admit_only" = true ]; then
  if firewalld_runs; then open_firewall config; fi
  exit 0
fi

ensure_files config
each modules ensure_module
sysctls=''
each sysctls ensure_sysctl
restore_sysctls
if [ "$PT_disable_swap" = true ]; then disable_swap; fi
if [ "$PT_relax_selinux" = true ]; then relax_selinux; fi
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

# Until the host has joined, the kubelet has nothing to run with; kubeadm starts it.
if [ "$PT_joined" = true ]; then
  ensure_service kubelet
  if [ -n "$changes" ] && ! noop; then wait_for_host; fi
else
  enable_service kubelet
  clear_pending kubelet
fi
