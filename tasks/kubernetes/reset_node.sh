#!/bin/sh
# Removes the cluster from a host. The runtime's programs and images, other packages, the audit log and the scheduled backups stay.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../../keelbolt/lib/firewall.sh"
. "${0%/*}/../lib/cluster.sh"

etc=/etc/kubernetes
# The tasks whose files these are. Other modules keep their records in the same folder.
owners='repos config etcd control-plane'

remove_tree() {
  [ -n "$(ls -A "$1" 2>/dev/null)" ] || return 0
  change delete "$1" || return 0
  # A pod's volume that is still mounted would be emptied with it.
  if grep -qF " $1/" /proc/mounts; then
    fail busy "$1 is not deleted, as something is still mounted below it:
$(grep -F " $1/" /proc/mounts | cut -d ' ' -f 2 | head -n 5)"
  fi
  find "$1" -mindepth 1 -delete
  rmdir "$1" 2>/dev/null || true
}

stop_unit() {
  look_at "$1"
  if unit_is UnitFileState=enabled || unit_is ActiveState=active || unit_is ActiveState=activating; then
    if change stop "service $1"; then must "stop $1" systemctl disable --now "$1"; fi
  fi
}

if [ -e $etc/kubelet.conf ] || [ -n "$(ls $etc/manifests 2>/dev/null)" ] || [ -e /var/lib/kubelet/config.yaml ]; then
  if change reset 'the node, with its pods'; then
    # Without its credentials kubeadm does not wait for an API server, which may be gone already.
    rm -f $etc/manifests/*.yaml $etc/admin.conf
    if is_active kubelet; then
      within 30 has_ended "$(for name in $plane_pods; do processes "$name"; done)" || true
    fi
    if command -v kubeadm >/dev/null; then
      run_kubeadm 'reset the node' reset --force --skip-phases remove-etcd-member \
        ${PT_socket:+--cri-socket "$PT_socket"}
    fi
  fi
fi
stop_unit kubelet

for owner in $owners; do cat "$state/$owner.files" 2>/dev/null || true; done >"$work/files"
sed -n 's|^[^ ]* /etc/systemd/system/\([^/]*\)$|\1|p' "$work/files" >"$work/units"
while read -r name; do stop_unit "$name"; done <"$work/units"
if [ -n "$PT_data_dir" ]; then
  for folder in "$PT_data_dir/member" "$PT_data_dir"/member.before-* "$PT_data_dir/restored"; do remove_tree "$folder"; done
fi
if grep -qx etcd.service "$work/units" && grep -qs /usr/local/bin/etcd /etc/systemd/system/etcd.service; then
  for name in etcd etcdctl etcdutl; do remove_file /usr/local/bin/$name; done
fi

set --
for name in kubelet kubeadm kubectl kubernetes-cni cri-tools; do
  if [ -n "$(installed_version $name)" ] && change remove "package $name"; then set -- "$@" $name; fi
done
if [ $# -gt 0 ] && [ "$PT_family" = Debian ]; then
  must "remove $*" apt_get purge --allow-change-held-packages "$@"
elif [ $# -gt 0 ]; then
  must "remove $*" rpm -e "$@"
fi

while read -r _ path; do remove_file "$path"; done <"$work/files"
if grep -q ' /etc/apt/sources.list.d/kubernetes.list$' "$work/files"; then
  remove_file /etc/apt/keyrings/kubernetes.asc
fi

for link in $(ip -o link show | sed -En "s/^[0-9]*: ($PT_interfaces)[:@].*/\1/p"); do
  if change delete "interface $link"; then must "delete $link" ip link delete "$link"; fi
done

# has_cluster_rules PROGRAM leaves all of that program's rules in $work/rules.
has_cluster_rules() {
  command -v "$1-save" >/dev/null && "$1-save" >"$work/rules" && grep -Eq "$PT_chains" "$work/rules"
}

for program in iptables ip6tables; do
  if has_cluster_rules $program && change delete "the cluster's $program rules"; then
    grep -Ev "$PT_chains" "$work/rules" >"$work/kept"
    must "remove the cluster's $program rules" $program-restore "$work/kept"
  fi
done
for family in ip ip6; do
  if nft list table $family kube-proxy >/dev/null 2>&1; then
    if change delete "nftables table $family kube-proxy"; then nft delete table $family kube-proxy; fi
  fi
done

# It is given no rules, so it closes those that the task config opened.
ensure_firewall config

for folder in /var/lib/kubelet /var/lib/cni /etc/cni/net.d /run/flannel /run/etcd-keys /var/log/pods $etc; do remove_tree "$folder"; done
if noop; then exit 0; fi
if is_pending systemd; then systemctl daemon-reload; fi
for name in systemd repositories kubelet control-plane etcd-keys kubeconfigs kube-proxy $(cut -d ' ' -f 1 "$work/files"); do clear_pending "$name"; done
for name in founding joining upgrading restoring parked previous plain snapshot.db supplies rolling-back checkpoint scheduled \
  moving adopting before-adoption; do
  rm -rf "${state:?}/$name"
done
for name in join upgrade uncordon; do rm -f "$state/hooks/after_$name"; done
for owner in $owners; do rm -f "$state/$owner.files"; done
rmdir "$state/pending" "$state" 2>/dev/null || true
