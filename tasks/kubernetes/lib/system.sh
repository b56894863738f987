# shellcheck shell=sh disable=SC2154
# The operating system's settings on a node: kernel modules, sysctls, swap and SELinux. Needs
# converge.sh.

is_loaded() {
  case $1 in
    overlay) grep -qw overlay /proc/filesystems ;;
    br_netfilter) [ -d /proc/sys/net/bridge ] ;;
    nf_conntrack) [ -e /proc/sys/net/netfilter/nf_conntrack_max ] ;;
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
    /usr/local/lib/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf | grep -Eqv '/(99-zz-kubernetes|00-kubernetes-limits).conf'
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

# keep_router INTERFACE. Unless accept_ra is 2, a host that forwards IPv6 ignores its routers, and
# loses its default route.
keep_router() {
  file=/proc/sys/net/ipv6/conf/$1/accept_ra
  if [ "$(cat "$file")" != 2 ] && change set "sysctl net.ipv6.conf.$1.accept_ra=2"; then
    echo 2 >"$file"
  fi
}

# raise_limit NAME LEAST leaves a limit that the site has chosen, or that a container cannot set.
raise_limit() {
  file=/proc/sys/$(echo "$1" | tr . /)
  if [ ! -w "$file" ] || [ "$(cat "$file")" -ge "$2" ] || is_set_by_the_site "$1"; then return 0; fi
  if change set "sysctl $1=$2"; then echo "$2" >"$file"; fi
}

fstab_lists_swap() {
  [ -e /etc/fstab ] && awk '$1 !~ /^#/ && $3 == "swap" { found = 1 } END { exit !found }' /etc/fstab
}

disable_swap() {
  if [ "$(wc -l </proc/swaps)" -gt 1 ] && change disable swap; then
    must 'turn swap off' swapoff -a
  fi
  # Swap that is off now may return at boot. The mask also stops what fstab does not list: swap
  # partitions that are found by their type, and zram.
  if [ "$(readlink /etc/systemd/system/swap.target)" != /dev/null ] && change mask swap.target; then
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

reload_network_manager() {
  is_pending NetworkManager || return 0
  if is_active NetworkManager && change reload 'service NetworkManager'; then
    must 'reload NetworkManager' systemctl reload NetworkManager
  fi
  clear_pending NetworkManager
}

ensure_system() {
  each modules ensure_module
  each router_interfaces keep_router
  sysctls=''
  each sysctls ensure_sysctl
  restore_sysctls
  if [ -n "$PT_inotify_instances" ]; then
    raise_limit fs.inotify.max_user_instances "$PT_inotify_instances"
  fi
  if [ "$PT_disable_swap" = true ]; then disable_swap; fi
  if [ "$PT_relax_selinux" = true ]; then relax_selinux; fi
  reload_network_manager
}
