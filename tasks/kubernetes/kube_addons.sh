#!/bin/sh
# Applies to the cluster what the driver found to differ: add-ons, stored configuration, and the state of Secrets.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/objects.sh"

# Custom resources can be made only once their definitions are served, which the same manifest may bring.
apply() { kube apply --server-side --force-conflicts --field-manager keelbolt -f "$1"; }

apply_manifest() {
  printf %s "$1" >"$work/manifest"
  if ! apply "$work/manifest" >"$work/log" 2>&1; then
    grep -Eq 'no matches for kind|failed calling webhook|connection refused' "$work/log" || fail apply-failed "cannot apply $2:
$(grep -v 'serverside-applied$' "$work/log" | tail -n 8)"
    wait_for "$2 to be accepted" kube-apiserver apply "$work/manifest"
  fi
}

# Records a deletion for each of these lines.
name_deletions() {
  [ -n "$1" ] || return 0
  printf '%s\n' "$1" >"$work/deletions"
  while read -r title; do change delete "$title" || true; done <"$work/deletions"
}

converge() {
  resource=$1 action=$2 key=$3 old=$4 new=$5 job=$6 manifest=$7 obsolete=$8 objects=$9
  drift=${10} deletions=${11}
  if ! change "$action" "$resource" "$(printf %s "$drift" && difference "record-$key" "$old" "$new")"; then
    name_deletions "$deletions"
    return 0
  fi
  stage_config
  case $job in
    upload) run_kubeadm 'store its configuration' init phase upload-config all --config "$work/kubeadm.yaml" ;;
    coredns) run_kubeadm 'update CoreDNS' init phase addon coredns --config "$work/kubeadm.yaml" ;;
    kube-proxy)
      run_kubeadm 'update kube-proxy' init phase addon kube-proxy --config "$work/kubeadm.yaml"
      must 'restart kube-proxy' kube -n kube-system rollout restart daemonset/kube-proxy
      ;;
    secrets) wait_for 'every Secret to be stored anew' kube-apiserver rewrite_secrets ;;
    network | '') ;;
    *) unknown job "$job" ;;
  esac
  if [ -n "$manifest" ]; then apply_manifest "$manifest" "$resource"; fi
  if [ -n "$obsolete" ]; then
    printf %s "$obsolete" >"$work/obsolete"
    must "remove what $resource no longer holds" on_existing "$work/obsolete" delete --wait=false
    name_deletions "$deletions"
  fi
  record "$key" "$new$objects"
  # An unchanged record never reaches this task, so its note would stay if the data came to mark one of its values as
  # a secret. That is why the records of kubeadm's jobs, which hold the components' flags, get none.
  if [ -z "$job" ]; then note_text "record-$key" "$new"; fi
}

each items converge resource action key old new job manifest obsolete objects drift deletions
