#!/bin/sh
# One stage of a node's way back to what it was before the last upgrade. A mark stands from the first to the last.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/versions.sh"

# put_back PATH [PLACE] restores a file that the upgrade has changed, and marks what reads it for a restart.
put_back() {
  place=${2:-$1}
  if cmp -s "$checkpoint/root$1" "$place"; then return 0; fi
  case $1 in
    */etcd) notify etcd ;;
    */containerd*) notify containerd ;;
    */cri-dockerd) notify cri-docker ;;
    *kubelet*) notify kubelet ;;
  esac
  change restore "$1" || return 0
  mkdir -p "${place%/*}"
  # The dot hides the temporary file from the kubelet.
  cp -p "$checkpoint/root$1" "${place%/*}/.${place##*/}.new"
  must "restore $1" rename_once_on_disk "${place%/*}/.${place##*/}.new" "$place"
  remove_note "$1"
}

# saved_files prints each file that was saved.
saved_files() { (cd "$checkpoint/root" && find . -type f | cut -c 2-); }

# The old etcd unpacks the snapshot, so it comes back first. A running member keeps the program that it started with.
fetch() {
  ensure_held_packages
  if ! noop; then
    : >"$state/rolling-back"
    # A rerun must restore too, though by then every version may be the old one.
    if [ "$PT_restores" = true ]; then : >"$checkpoint/upgraded"; fi
  fi
  for file in $(saved_files | grep '^/usr/local/bin/etcd'); do put_back "$file"; done
}

# put_back_package NAME VERSION. It went along with the kubelet, and the node works without the old one.
put_back_package() {
  if [ -z "$2" ] || has_package "$1" "$2"; then return 0; fi
  if noop || (trap - EXIT && install_packages "$1=$2"); then change install "package $1 $2" || true; fi
}

revert() {
  old_kubelet=$(installed_version kubelet)
  ensure_held_packages
  if [ "$(installed_version kubelet)" != "$old_kubelet" ]; then notify kubelet; fi
  while read -r name version; do put_back_package "$name" "$version" </dev/null; done <"$checkpoint/packages"
  # Where kubeadm has not begun, neither has anything after it. The files may have changed for other reasons since.
  if [ -e "$checkpoint/upgraded" ]; then
    for file in $(saved_files | grep -v '^/usr/local/bin/etcd'); do
      case $file in
        # The restore has stopped the control plane, and starts it from this folder.
        */manifests/*) if [ -d "$state/parked" ]; then put_back "$file" "$state/parked/${file##*/}"; else put_back "$file"; fi ;;
        *) put_back "$file" ;;
      esac
    done
    if [ ! -e "$checkpoint/root/var/lib/kubelet/instance-config.yaml" ]; then remove_file /var/lib/kubelet/instance-config.yaml; fi
  fi
  for service in containerd cri-docker kubelet; do
    if is_pending $service; then ensure_service $service; fi
  done
  noop || rm -rf "$state/upgrading" "$state/previous"
}

forget() {
  change delete 'what was saved for the rollback' || return 0
  # The upgrade's certificates stay, and the restored data may lack what they need.
  if [ -n "$PT_server" ] && [ "$PT_restores" = true ]; then
    wait_for "the API server to bind its kubelet client's role" kube-apiserver bind_kubelet_client
  fi
  rm -rf "$state/rolling-back" "$checkpoint" "$state/hooks/after_upgrade" "$state/hooks/after_uncordon"
}

case $PT_stage in
  fetch | revert | forget) "$PT_stage" ;;
  *) unknown stage "$PT_stage" ;;
esac
