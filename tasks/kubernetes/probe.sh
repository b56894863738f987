#!/bin/sh
# Says what this host has, in sections that each start with a line "@@ NAME". It changes nothing.
# The answer may hold secrets, so only the driver runs it.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154,SC2317
eval "$(cat)"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/health.sh"
. "${0%/*}/../lib/runtime.sh"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
etc=/etc/kubernetes
state=/var/lib/keelbolt

# say NAME COMMAND... prints a section with the command's output.
say() {
  printf '\n@@ %s\n' "$1"
  shift
  "$@" 2>/dev/null
}

# show NAME FILE prints a section with the file's text, if the file exists.
show() { if [ -e "$2" ]; then say "$1" cat "$2"; fi; }

# flag NAME PATH prints an empty section, if the path exists.
flag() { if [ -e "$2" ]; then say "$1" true; fi; }

# certificate FILE prints the certificates in a PEM file or a kubeconfig, and never a key.
certificate() {
  case $1 in
    *.conf) sed -n 's/^ *client-certificate-data: *//p' "$1" | base64 -d ;;
    *) cat "$1" ;;
  esac | sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p'
}

# describe_key FILE prints a private key's mode and its public half, which tells what certificate it belongs to.
describe_key() {
  stat -Lc %a "$1"
  if command -v openssl >/dev/null; then openssl pkey -pubout -passin pass: -in "$1"; else echo unread; fi
}

served() { timeout 5 openssl s_client -connect "127.0.0.1:$1" </dev/null | certificate -; }

kubelet_package() {
  dpkg-query -W -f '${db:Status-Status} ${Version}\n' kubelet | sed -n 's/^installed //p'
  rpm -q --qf '%{VERSION}\n' kubelet | grep '^[0-9]'
}

has_br_netfilter() {
  [ -d /proc/sys/net/bridge ] || grep -qs '/br_netfilter\.ko' "/lib/modules/$(uname -r)/modules.dep"
}

# Prints the interfaces whose default route for IPv6 the kernel itself has from a router.
router_interfaces() {
  ip -6 route show default | sed -n 's/.* dev \([^ ]*\) proto ra .*/\1/p' | while read -r name; do
    if [ "$(cat "/proc/sys/net/ipv6/conf/$name/accept_ra")" != 0 ]; then echo "$name"; fi
  done
}

free_kibibytes() { df -Pk /var/lib | awk 'NR == 2 { print $4 }'; }

# A task outlives a run that was killed. What the host has is known only once it has ended.
if [ "$PT_busy_timeout" -gt 0 ] && [ -e /run/keelbolt/busy ]; then
  flock -w "$PT_busy_timeout" /run/keelbolt/busy true || say busy true
fi

say time date +%s
say boot cat /proc/sys/kernel/random/boot_id
say uid id -u
say kernel uname -r
say glibc getconf GNU_LIBC_VERSION
say cgroups stat -fc %T /sys/fs/cgroup
say free free_kibibytes
if ! has_br_netfilter; then say no-br_netfilter true; fi
if [ -s /etc/machine-id ]; then say machine-id sha256sum /etc/machine-id; fi
say addresses ip -o address show
say routes sh -c 'ip -4 route show; ip -6 route show'
say nameservers sed -n 's/^nameserver[[:space:]]*//p' /etc/resolv.conf /run/systemd/resolve/resolv.conf
say router-interfaces router_interfaces
# shellcheck disable=SC2086
look_at_units firewalld fapolicyd NetworkManager $node_units
for name in firewalld fapolicyd NetworkManager; do
  if unit_runs $name; then say $name true; fi
done
if ufw status 2>/dev/null | grep -q '^Status: active'; then say ufw true; fi
if grep -qs Y /sys/module/apparmor/parameters/enabled; then say apparmor true; fi
say ports sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/\1/p' /proc/net/tcp /proc/net/tcp6
flag systemd /run/systemd/system
for name in founding joining upgrading restoring rolling-back adopting; do flag $name $state/$name; done
show moving $state/moving
if [ -d $state/hooks ]; then say hooks ls $state/hooks; fi
show checkpoint $state/checkpoint/versions.json
flag upgraded $state/checkpoint/upgraded
flag kubelet.conf $etc/kubelet.conf
if [ ! -e $state/config.files ]; then flag unmanaged $etc/kubelet.conf; fi
show stacked $etc/manifests/etcd.yaml
flag api-proxy $etc/api-proxy.cfg
flag virtual-ip $etc/virtual-ip.conf
flag etcd-data "$PT_etcd_data_dir/member"
show config $etc/config.yaml
show etcd.env $etc/etcd.env
show etcd-initial.env $etc/etcd-initial.env
show apiserver $state/parked/kube-apiserver.yaml
show apiserver $etc/manifests/kube-apiserver.yaml
if [ "$PT_encryption_key" = true ]; then
  show encryption $etc/files/encryption.yaml
elif [ -e $etc/files/encryption.yaml ]; then
  say encryption sed 's/secret"*:.*/secret: withheld/' $etc/files/encryption.yaml
fi
show pki/ca.crt $etc/pki/ca.crt
show rotation $etc/pki/rotation/stage
show lineage $etc/lineage
show backup-key $etc/scheduled/public.pem
if [ -e $etc/pki/new-keys/rotation.json ]; then
  say key-rotation sh -c "cat $etc/pki/new-keys/stage || echo begun"
  if [ "$PT_keys" = true ]; then show saved-key-rotation $etc/pki/new-keys/rotation.json; fi
fi
# A kubelet leaves the file of its other way to serve, which no longer counts.
serving=/var/lib/kubelet/pki/kubelet.crt
if grep -qs '^serverTLSBootstrap: true' /var/lib/kubelet/config.yaml; then
  serving=/var/lib/kubelet/pki/kubelet-server-current.pem
  say asks-for-serving-certificate true
  flag serving-certificate $serving
fi
say kubelet kubelet_package
if [ -e $etc/kubelet.conf ]; then
  file=$(sed -n 's/^ *client-certificate: *//p' $etc/kubelet.conf)
  say kubelet-client certificate "${file:-$etc/kubelet.conf}"
fi
if [ "$PT_detailed" = true ]; then
  for file in "$etc"/pki/*.crt "$etc"/pki/etcd/*.crt "$etc"/*.conf $serving; do
    if [ -e "$file" ] && [ "$file" != $etc/kubelet.conf ]; then
      say "certificate $file" certificate "$file"
    fi
  done
  say 'certificate port 10250' served 10250
  say kubelet-flags grep -hs '^KUBELET_EXTRA_ARGS=' /etc/default/kubelet /etc/sysconfig/kubelet
fi
for program in containerd etcd; do
  if command -v $program >/dev/null; then say $program version_line $program; fi
done
report_runtime 2>/dev/null
if [ -n "$PT_bundle_socket" ] && [ -S "$PT_bundle_socket" ]; then
  say bundled-images timeout 60 ctr --address "$PT_bundle_socket" --namespace k8s.io images list 'labels."keelbolt/bundle"==pinned'
fi
if [ "$PT_health" = true ] && [ -e $etc/kubelet.conf ]; then report_health; fi
if command -v kubeadm >/dev/null; then
  version=$(kubeadm version -o short)
  say kubeadm echo "$version"
  # A report on health has no use for the images.
  if [ "$PT_health" != true ]; then
    say images kubeadm config images list --kubernetes-version "$version" --image-repository "$PT_image_repository"
  fi
fi
[ "$PT_controller" = true ] || exit 0

for name in front-proxy-ca.crt sa.pub apiserver.crt etcd/ca.crt etcd/server.crt etcd/peer.crt etcd/client.crt rotation/old.crt rotation/new.crt; do
  show pki/$name $etc/pki/$name
done
for name in ca front-proxy-ca sa etcd/ca etcd/server etcd/peer etcd/client rotation/new; do
  if [ "$PT_keys" = true ]; then
    show pki/$name.key $etc/pki/$name.key
  elif [ -s $etc/pki/$name.key ]; then
    say "withheld $name" describe_key $etc/pki/$name.key
  fi
done

url=$(sed -n 's/^ETCD_ADVERTISE_CLIENT_URLS=//p' $etc/etcd.env 2>/dev/null | tr -d '"')
if [ -n "$url" ] && [ -d "$PT_etcd_data_dir/member" ] && unit_runs etcd; then
  say members etcdctl --cacert $etc/pki/etcd/ca.crt --cert $etc/pki/etcd/client.crt --key $etc/pki/etcd/client.key \
    --endpoints "$url" --dial-timeout 3s --command-timeout 5s member list -w json
fi

if [ "$PT_detailed" = true ]; then
  for url in $(etcd_urls); do say "etcd $url" etcd_report "$url"; done
  show controller-manager $etc/manifests/kube-controller-manager.yaml
  file=$(pod_flag kube-apiserver encryption-provider-config)
  if [ -n "$file" ] && [ "$PT_keys" = true ]; then show encryption-provider "$file"; fi
fi

server=$(sed -n 's/.*kube-apiserver.advertise-address.endpoint: *//p' $etc/manifests/kube-apiserver.yaml 2>/dev/null | tr -d "'\"")
if [ -n "$server" ] && [ -e $etc/admin.conf ]; then
  cache=$(mktemp -d)
  # An address that the host has lost may lead nowhere, and give no answer at all.
  patience=20s
  if command -v ip >/dev/null && [ -z "$(ip -o address show to "$(echo "${server%:*}" | tr -d '[]')")" ]; then patience=3s; fi
  kube() { kubectl --kubeconfig $etc/admin.conf --server "https://$server" --cache-dir "$cache" --request-timeout $patience "$@"; }
  # --raw needs no discovery, which would be retried for a long time on a server that is down.
  get() { kube get --raw "/api/v1/$1"; }
  maps=namespaces/kube-system/configmaps
  get "$maps?fieldSelector=metadata.name=keelbolt" >"$cache/records" 2>/dev/null &
  get $maps/kubeadm-config >"$cache/kubeadm-config" 2>/dev/null &
  get nodes >"$cache/nodes" 2>/dev/null &
  wait
  for name in records kubeadm-config nodes; do show $name "$cache/$name"; done
  if [ "$PT_lists_pods" = true ] && [ -s "$cache/nodes" ]; then report_cluster "$cache/pods" kube; fi
  rm -rf "$cache"
fi
exit 0
