#!/bin/sh
# Says what this host has, in sections that each start with a line "@@ NAME". It changes nothing.
# The answer holds private keys, so only the driver runs it.
# shellcheck disable=SC2154
eval "$(cat)"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
etc=/etc/kubernetes

say() { printf '\n@@ %s\n' "$1" && shift && "$@" 2>/dev/null; }
show() { [ ! -e "$2" ] || say "$1" cat "$2"; }
flag() { [ ! -e "$2" ] || say "$1" true; }

say time date +%s
say uid id -u
say addresses ip -o address show
say ports sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/\1/p' /proc/net/tcp /proc/net/tcp6
flag systemd /run/systemd/system
flag founding /var/lib/keelbolt/founding
flag joining /var/lib/keelbolt/joining
flag kubelet.conf $etc/kubelet.conf
flag stacked $etc/manifests/etcd.yaml
flag api-proxy $etc/api-proxy.cfg
flag virtual-ip $etc/virtual-ip.conf
flag etcd-data "$PT_etcd_data_dir/member"
show config $etc/config.yaml
show etcd.env $etc/etcd.env
show etcd-initial.env $etc/etcd-initial.env
show apiserver $etc/manifests/kube-apiserver.yaml
show encryption $etc/files/encryption.yaml
show pki/ca.crt $etc/pki/ca.crt
for program in containerd runc etcd cri-dockerd; do
  ! command -v $program >/dev/null || say $program sh -c "$program --version 2>&1"
done
if command -v kubeadm >/dev/null; then
  version=$(kubeadm version -o short)
  say kubeadm echo "$version"
  say images kubeadm config images list --kubernetes-version "$version" --image-repository "$PT_image_repository"
fi
[ "$PT_controller" = true ] || exit 0

for name in ca.key front-proxy-ca.crt front-proxy-ca.key sa.key sa.pub apiserver.crt etcd/ca.crt etcd/ca.key \
  etcd/server.crt etcd/server.key etcd/peer.crt etcd/peer.key etcd/client.crt etcd/client.key; do
  show pki/$name $etc/pki/$name
done

url=$(sed -n 's/^ETCD_ADVERTISE_CLIENT_URLS=//p' $etc/etcd.env 2>/dev/null | tr -d '"')
if [ -n "$url" ] && [ -d "$PT_etcd_data_dir/member" ] && systemctl is-active --quiet etcd; then
  say members etcdctl --cacert $etc/pki/etcd/ca.crt --cert $etc/pki/etcd/client.crt --key $etc/pki/etcd/client.key \
    --endpoints "$url" --dial-timeout 3s --command-timeout 5s member list -w json
fi

server=$(sed -n 's/.*kube-apiserver.advertise-address.endpoint: *//p' $etc/manifests/kube-apiserver.yaml 2>/dev/null | tr -d "'\"")
if [ -n "$server" ] && [ -e $etc/admin.conf ]; then
  cache=$(mktemp -d)
  # --raw needs no discovery, which would be retried for a long time on a server that is down.
  get() { kubectl --kubeconfig $etc/admin.conf --server "https://$server" --cache-dir "$cache" --request-timeout 20s get --raw "/api/v1/$1"; }
  maps=namespaces/kube-system/configmaps
  get "$maps?fieldSelector=metadata.name=keelbolt" >"$cache/records" 2>/dev/null &
  get $maps/kubeadm-config >"$cache/kubeadm-config" 2>/dev/null &
  get nodes >"$cache/nodes" 2>/dev/null &
  wait
  for name in records kubeadm-config nodes; do show $name "$cache/$name"; done
  rm -rf "$cache"
fi
exit 0
