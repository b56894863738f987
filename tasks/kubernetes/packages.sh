#!/bin/sh
# Installs the container runtime, Kubernetes' packages and the API endpoint's programs.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"

# follow_kubelet PACKAGE installs the newest release of a package that goes with the kubelet, if a
# repository has one. A site's mirror may lack it, and the node works without.
follow_kubelet() {
  has_newer "$1" || return 0
  had=$(installed_version "$1")
  if change install "package $1${had:+ (was $had)}"; then install_packages "$1"; fi
}

if [ -n "$PT_kernel_package" ] && change install "package $PT_kernel_package"; then
  dnf_unexcluded install "$PT_kernel_package" || fail no-such-version "the running kernel needs \
$PT_kernel_package for br_netfilter. If no repository has it, update the host and reboot it first:
$(log_end 4)"
fi

old_kubelet=$(installed_version kubelet)
ensure_packages
if [ "$(installed_version kubelet)" != "$old_kubelet" ]; then
  for name in cri-tools kubernetes-cni; do follow_kubelet $name; done
fi
# These run under units of our own, so the packages' units, which Debian enables, need not start at boot.
for name in $fresh; do
  case $name in haproxy | keepalived) not_at_boot "$name" ;; esac
done
each downloads ensure_download path version url checksum sums service

# mark hold|unhold PACKAGE
mark() {
  if change "$1" "package $2"; then within "$wait_timeout" apt-mark "$1" "$2"; fi
}

# dnf is held back by a line in the repository's file.
if [ "$PT_family" = Debian ]; then
  wants=$(dpkg-query -W -f '${Package}=${db:Status-Want} ' kubelet kubeadm kubectl 2>/dev/null || true)
  for name in kubelet kubeadm kubectl; do
    case $wants/$PT_pin in
      *"$name=hold "*/true) ;;
      *"$name=hold "*/false) mark unhold "$name" ;;
      */true) mark hold "$name" ;;
    esac
  done
fi
