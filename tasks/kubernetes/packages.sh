#!/bin/sh
# Installs the container runtime, Kubernetes' packages and the API endpoint's programs.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"

ensure_packages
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
