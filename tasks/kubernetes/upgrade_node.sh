#!/bin/sh
# One stage of a node's upgrade. A mark on disk stands from kubeadm's first change until the new kubelet runs.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/versions.sh"

remember() {
  if [ "$PT_is_new_checkpoint" = true ]; then
    change save 'what a rollback needs' || return 0
    save_checkpoint "$PT_checkpoint"
  elif [ "$(cat "$checkpoint/versions.json")" != "$PT_checkpoint" ] && change update "the checkpoint's backup"; then
    write_and_rename "$checkpoint/versions.json" "$PT_checkpoint" 600 "$checkpoint/versions.json.new"
  fi
}

# kubeadm_upgrade DOING ARGUMENT... The first controller upgrades the cluster, and every other node follows.
kubeadm_upgrade() {
  doing=$1
  shift
  printf %s "$PT_upgrade_config" >"$work/upgrade.yaml"
  # `kubeadm upgrade apply phase preflight` asks whether to go on, and has no --yes.
  echo y >"$work/yes"
  for _ in 1 2 3 4; do
    if try_kubeadm upgrade "$@" --config "$work/upgrade.yaml" <"$work/yes"; then return 0; fi
    # Before kubeadm changes anything, it gives a trial Job 15 s. A scheduler or a controller manager that has
    # just restarted can take longer than that to become the leader.
    grep -q '\[ERROR CreateJob\].* did not complete' "$work/log" || break
  done
  kubeadm_failed "$doing"
}

fetch() {
  if noop; then return 0; fi
  stage_config
  if [ -n "$PT_server" ] && ! is_bundled; then
    run_kubeadm 'pull the new images' config images pull --config "$work/kubeadm.yaml"
  fi
  # Only kubeadm itself can finish on a node where it has begun.
  if [ -e "$state/upgrading" ]; then return 0; fi
  if [ -n "$PT_apply" ] && kubeadm upgrade apply --help | grep -q '^ *phase '; then
    kubeadm_upgrade 'pass its checks' apply phase preflight
  else
    kubeadm_upgrade 'pass its checks' node phase preflight
  fi
}

# Takes back the marks of a first attempt, if kubeadm has not got past its checks.
unmark_if_untouched() {
  if [ -n "$failure" ] && grep -q '^[[:space:]]*\[ERROR \|error execution phase preflight' "$work/log"; then
    rm -f "$state/upgrading" "$checkpoint/upgraded"
    $was_pending || clear_pending kubelet
    changes=''
  fi
}

upgrade() {
  change upgrade "$PT_what" || return 0
  if is_pending kubelet; then was_pending=true; else was_pending=false; fi
  [ -e "$state/upgrading" ] || [ -e "$checkpoint/upgraded" ] || cleanup=unmark_if_untouched
  notify kubelet
  : >"$state/upgrading"
  if [ -d "$checkpoint" ]; then : >"$checkpoint/upgraded"; fi
  # The old version's manifests are nothing to fall back on.
  rm -rf "$state/previous"
  if [ -n "$PT_apply" ]; then set -- apply "$PT_apply" --yes; else set -- node; fi
  kubeadm_upgrade "upgrade $PT_what" "$@"
}

ensure_held_packages
case $PT_stage in
  remember | fetch) "$PT_stage" ;;
  kubeadm) upgrade ;;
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
