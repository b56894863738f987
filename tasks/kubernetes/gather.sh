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

# keep NAME COMMAND... prints a section with the last lines of the command's output and errors.
keep() {
  printf '\n@@ %s\n' "$1"
  shift
  "$@" 2>&1 | tail -n 2000 | sed 's/^@@/ @@/'
}

# tell COMMAND... prints a command and its output, if the host has that program.
tell() {
  command -v "$1" >/dev/null || return 0
  echo "\$ $*"
  timeout 20 "$@"
  echo
}

describe_system() {
  tell date -u
  tell uname -a
  tell cat /etc/os-release /proc/uptime /proc/loadavg /proc/swaps
  tell df -h -x overlay -x tmpfs
  tell free -m
  tell getenforce
  for program in kubelet containerd runc etcd; do tell $program --version; done
  tell ls -l $etc $etc/manifests /etc/cni/net.d /opt/cni/bin /var/lib/keelbolt
}

describe_network() {
  tell ip address show
  tell ip -4 route show
  tell ip -6 route show
  tell cat /etc/resolv.conf /etc/hosts
  tell ss -lntup
  tell firewall-cmd --list-all
  tell ufw status verbose
}

describe_units() {
  for unit in $units; do
    echo "$unit: $(systemctl show -p LoadState -p ActiveState -p SubState -p NRestarts "$unit" | xargs)"
  done
}

describe_etcd() { for url in $(etcd_urls); do echo "$url" && etcd_report "$url" && echo; done; }

keep system.txt describe_system
keep network.txt describe_network
keep units.txt describe_units
for unit in $units; do
  if systemctl cat "$unit" >/dev/null 2>&1; then
    keep "units/$unit.txt" systemctl cat "$unit"
    keep "logs/$unit.log" journalctl -u "$unit" -n 1000 --no-pager
  fi
done
for namespace in $PT_pod_namespaces; do
  for file in /var/log/pods/"$namespace"_*/*/*.log; do
    if [ -e "$file" ]; then keep "logs/${file#/var/log/}" tail -n 300 "$file"; fi
  done
done
for file in $etc/config.yaml $etc/etcd.env $etc/api-proxy.cfg "$etc"/manifests/* \
  /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet \
  /etc/sysconfig/kubelet /etc/containerd/config.toml /etc/containerd/conf.d/*.toml \
  /etc/docker/daemon.json /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist; do
  if [ -f "$file" ]; then keep "files$file" cat "$file"; fi
done
if [ -e $etc/etcd.env ] || [ -e $etc/manifests/kube-apiserver.yaml ]; then keep etcd.txt describe_etcd; fi

[ -n "$PT_server" ] && [ -e $etc/admin.conf ] || exit 0
cache=$(mktemp -d)
kube() { kubectl --kubeconfig $etc/admin.conf --server "$PT_server" --cache-dir "$cache" --request-timeout 20s "$@"; }
keep api/readyz.txt kube get --raw '/readyz?verbose'
if [ "$PT_lists_objects" = true ]; then
  keep api/nodes.txt kube get nodes -o wide
  keep api/node-details.txt kube describe nodes
  keep api/pods.txt kube get pods -A -o wide
  keep api/workloads.txt kube get daemonsets,deployments,services,leases -A -o wide
  keep api/events.txt kube get events -A --sort-by .lastTimestamp
fi
rm -rf "$cache"
