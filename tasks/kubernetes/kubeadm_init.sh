#!/bin/sh
# Founds the cluster on the one controller that the driver chose, and only when none has a cluster.
# The others fetch the control plane's images meanwhile.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

if [ -z "${PT_cluster:-}" ]; then
  # Unlike `config images pull`, the checks pull only what is missing. What fails here, the join reports.
  if ! noop; then
    timeout $((wait_timeout * 6)) kubeadm init phase preflight -v 1 \
      --config /etc/kubernetes/config.yaml >"$work/pulled" 2>&1 || true
  fi
  if noop || grep -q '\\] pulling: ' "$work/pulled"; then change pull "the control plane's images" || true; fi
  exit 0
fi

if change init "cluster $PT_cluster"; then require_prepared; fi
ensure_files control-plane
if noop; then exit 0; fi

stage_config
# Every phase but the checks can be repeated, so an interrupted founding is finished, not begun anew.
if [ ! -e "$state/founding" ]; then
  run_kubeadm 'pass its checks' init phase preflight --config "$work/kubeadm.yaml"
  : >"$state/founding"
fi
run_kubeadm 'found the cluster' init --config "$work/kubeadm.yaml" --skip-token-print \
  --skip-phases "preflight${PT_skip_phases:+,$PT_skip_phases}"

wait_for_host
each records record key text
# kubeadm insists on making a token. Joins get their own.
wait_for 'the first token to be deleted' kube-apiserver \
  kube -n kube-system delete secret --ignore-not-found "bootstrap-token-$PT_token_id"
rm -f "$state/founding"
