#!/bin/sh
# Prints what helps to find a node's fault, in sections that each start with a line "@@ FILE-NAME".
# It changes nothing, and reads no key, kubeconfig or Secret. The driver removes other secrets.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154,SC2317
eval "$(cat)"
. "${0%/*}/../lib/etcd.sh"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
etc=/etc/kubernetes
units='kubelet containerd docker cri-docker etcd kubernetes-api-proxy kubernetes-virtual-ip'

# section NAME COMMAND... prints a section with the last lines of the command's output and errors.
section() {
  printf '\n@@ %s\n' "$1"
  shift
  "$@" 2>&1 | tail -n 2000 | sed 's/^@@/ @@/'
}

# run_and_show COMMAND... prints a command and its output, if the host has that program.
run_and_show() {
  command -v "$1" >/dev/null || return 0
  echo "\$ $*"
  timeout 20 "$@"
  echo
}

describe_system() {
  run_and_show date -u
  run_and_show uname -a
  run_and_show cat /etc/os-release /proc/uptime /proc/loadavg /proc/swaps
  run_and_show df -h -x overlay -x tmpfs
  run_and_show free -m
  run_and_show getenforce
  for program in kubelet containerd runc etcd; do run_and_show $program --version; done
  run_and_show ls -l $etc $etc/manifests /etc/cni/net.d /opt/cni/bin /var/lib/keelbolt
}

describe_network() {
  run_and_show ip address show
  run_and_show ip -4 route show
  run_and_show ip -6 route show
  run_and_show cat /etc/resolv.conf /etc/hosts
  run_and_show ss -lntup
  run_and_show firewall-cmd --list-all
  run_and_show ufw status verbose
}

describe_units() {
  for unit in $units; do
    echo "$unit: $(systemctl show -p LoadState -p ActiveState -p SubState -p NRestarts "$unit" | xargs)"
  done
}

describe_etcd() { for url in $(etcd_urls); do echo "$url" && etcd_report "$url" && echo; done; }

section system.txt describe_system
section network.txt describe_network
section units.txt describe_units
for unit in $units; do
  if systemctl cat "$unit" >/dev/null 2>&1; then
    section "units/$unit.txt" systemctl cat "$unit"
    section "logs/$unit.log" journalctl -u "$unit" -n 1000 --no-pager
  fi
done
for namespace in $PT_pod_namespaces; do
  for file in /var/log/pods/"$namespace"_*/*/*.log; do
    if [ -e "$file" ]; then section "logs/${file#/var/log/}" tail -n 300 "$file"; fi
  done
done
for file in $etc/config.yaml $etc/etcd.env $etc/api-proxy.cfg "$etc"/manifests/* \
  /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet \
  /etc/sysconfig/kubelet /etc/containerd/config.toml /etc/containerd/conf.d/*.toml \
  /etc/docker/daemon.json /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist; do
  if [ -f "$file" ]; then section "files$file" cat "$file"; fi
done
if [ -e $etc/etcd.env ] || [ -e $etc/manifests/kube-apiserver.yaml ]; then section etcd.txt describe_etcd; fi

[ -n "$PT_server" ] && [ -e $etc/admin.conf ] || exit 0
cache=$(mktemp -d)
kube() { kubectl --kubeconfig $etc/admin.conf --server "$PT_server" --cache-dir "$cache" --request-timeout 20s "$@"; }
section api/readyz.txt kube get --raw '/readyz?verbose'
if [ "$PT_lists_objects" = true ]; then
  section api/nodes.txt kube get nodes -o wide
  section api/node-details.txt kube describe nodes
  section api/pods.txt kube get pods -A -o wide
  section api/workloads.txt kube get daemonsets,deployments,services,leases -A -o wide
  section api/events.txt kube get events -A --sort-by .lastTimestamp
fi
rm -rf "$cache"
