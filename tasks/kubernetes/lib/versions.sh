# shellcheck shell=sh disable=SC2154
# What an upgrade and its rollback share. Needs converge.sh and fetch.sh.

# It holds `versions.json`, the list `packages`, and below `root` the files as they were. The file `upgraded`
# appears once kubeadm has begun.
checkpoint=$state/checkpoint

# Installs the list `packages`. apt lifts the hold of a package that it is told to install.
ensure_held_packages() {
  _held=$(apt-mark showhold kubelet kubeadm kubectl 2>/dev/null || true)
  ensure_packages
  if [ -n "$_specs" ] && [ -n "$_held" ]; then
    # shellcheck disable=SC2086 # Each name is one word.
    within "$wait_timeout" apt-mark hold $_held
  fi
}

# save_file PATH CP-OPTION
save_file() {
  [ -f "$1" ] || return 0
  mkdir -p "$checkpoint.new/root${1%/*}" && cp "$2" "$1" "$checkpoint.new/root$1"
}

# save_checkpoint JSON. Certificates are left out: the upgrade's are as good, and the CA may change meanwhile.
save_checkpoint() {
  rm -rf "$checkpoint.new"
  (umask 077 && mkdir -p "$checkpoint.new/root")
  for _file in /etc/kubernetes/config.yaml /etc/kubernetes/manifests/kube-*.yaml /etc/kubernetes/files/* \
    /var/lib/kubelet/config.yaml /var/lib/kubelet/instance-config.yaml /var/lib/kubelet/kubeadm-flags.env \
    /etc/default/kubelet /etc/sysconfig/kubelet /etc/containerd/config.toml; do
    save_file "$_file" -p
  done
  # A program is only ever replaced by a rename, so a link keeps it, and takes no room until then.
  for _file in /usr/local/bin/etcd /usr/local/bin/etcdctl /usr/local/bin/etcdutl /usr/local/bin/containerd* \
    /usr/local/bin/ctr /usr/local/sbin/runc /usr/local/bin/cri-dockerd; do
    save_file "$_file" -pl || save_file "$_file" -p
  done
  for _name in cri-tools kubernetes-cni; do echo "$_name $(installed_version $_name)"; done >"$checkpoint.new/packages"
  printf %s "$1" >"$checkpoint.new/versions.json"
  sync -f "$checkpoint.new"
  rm -rf "$checkpoint"
  mv "$checkpoint.new" "$checkpoint"
}
