#!/bin/sh
# One stage of a node's upgrade. A mark on disk stands from kubeadm's first change until the new kubelet runs.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"

# apt lifts the hold of a package that it is told to install.
held=$(apt-mark showhold kubelet kubeadm kubectl 2>/dev/null || true)
ensure_packages
if [ -n "$changes" ] && [ -n "$held" ] && ! noop; then
  # shellcheck disable=SC2086 # Each name is one word.
  within "$wait_timeout" apt-mark hold $held
fi

case $PT_stage in
  fetch)
    stage_config
    if [ -n "$PT_server" ] && ! noop && ! is_bundled; then
      run_kubeadm 'pull the new images' config images pull --config "$work/kubeadm.yaml"
    fi
    ;;
  kubeadm)
    change upgrade "$PT_what" || exit 0
    notify kubelet
    : >"$state/upgrading"
    # The old version's manifests are nothing to fall back on.
    rm -rf "$state/previous"
    if [ -n "$PT_apply" ]; then set -- apply "$PT_apply" --yes; else set -- node; fi
    run_kubeadm "upgrade $PT_what" upgrade "$@" --ignore-preflight-errors "$PT_waived"
    ;;
  kubelet) ;; # Its packages are all that this stage has.
  restart)
    if noop; then notify kubelet; fi
    ensure_service kubelet
    if ! noop; then
      wait_for_host
      rm -f "$state/upgrading"
    fi
    ;;
  *) unknown stage "$PT_stage" ;;
esac
