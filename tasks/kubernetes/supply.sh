#!/bin/sh
# The host's side of a bundle. The jobs `software` and `layers` say which of its files the host needs, each as
# "has DIGEST" or "lacks DIGEST". keelbolt then sends those that are lacking: software to a folder, each file under
# its digest, and layers straight to containerd.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/resolve.sh"

# Makes the folder for the software, and removes the part of an upload that was cut.
open_supplies() {
  mkdir -p "$supplies"
  chmod 700 "$supplies"
  rm -rf "$supplies"/.keelbolt-*
}

# need DIGEST
need() {
  if [ -e "$supplies/$1" ]; then echo "has $1"; else echo "lacks $1"; fi >>"$work/text"
}

# need_file NAME DIGEST PROGRAM VERSION. A program is not needed if it is there, at that version if one is given.
need_file() {
  if [ -n "$3" ] && [ -x "$3" ]; then
    if [ -z "$4" ] || [ "$(version_of "$3")" = "$4" ]; then return 0; fi
  fi
  open_supplies
  ln -sf "$2" "$(supplied "$1")"
  need "$2"
}

add_spec() { has_package "$1" "$2" || specs="$specs $1${2:+=$2}"; }

write_index() { mkdir -p "$(dirname "$supplies/$1")" && printf %s "$2" >"$supplies/$1"; }

# The bundle is the only repository. Its packages' signatures were checked when it was made.
need_debs() {
  echo "deb [trusted=yes] file:$supplies ./" >"$supplies/sources.list"
  use_own_apt "$supplies" "Dir::Etc::SourceList \"$supplies/sources.list\"" 'Dir::Etc::SourceParts "-"' \
    'APT::Default-Release ""'
  plan_with_apt "$@"
  sed "s|^'[^']*/\([0-9a-f]*\)'.*|\1|" "$work/planned" >"$work/digests"
}

need_rpms() {
  # Without module_hotfixes, dnf refuses a module's package from a repository that has no modules.
  printf '[keelbolt-bundle]\nname=keelbolt-bundle\nbaseurl=file://%s\ngpgcheck=0\nrepo_gpgcheck=0\nmodule_hotfixes=1\n' \
    "$supplies" >"$supplies/bundle.repo"
  # shellcheck disable=SC2046 # A spec holds no space or wildcard.
  plan_with_dnf install $(rpm_specs "$@")
  awk 'FILENAME == ARGV[1] { planned[$0] = 1; next } ($1 " " $2) in planned { print $3 }' \
    "$work/planned" "$supplies/digests" >"$work/digests"
}

need_packages() {
  specs=''
  each packages add_spec name version
  [ -n "$specs" ] || return 0
  case $specs in *' kubelet='*) specs="$specs $PT_followers" ;; esac
  open_supplies
  rm -rf "$supplies/lists" "$supplies/cache"
  each index write_index path text
  # shellcheck disable=SC2086 # A spec holds no space or wildcard.
  if [ "$PT_family" = Debian ]; then need_debs $specs; else need_rpms $specs; fi
  while read -r digest; do need "$digest"; done <"$work/digests"
}

containerd_tool() { timeout "$wait_timeout" ctr --address "$PT_socket" --namespace k8s.io "$@"; }

list_content() { containerd_tool content list --quiet >"$work/content"; }

need_layer() { grep -qx "sha256:$1" "$work/content" || echo "lacks $1" >>"$work/text"; }

# label_image NAME VALUE. The kubelet never deletes an image that is pinned. An empty value removes the labels.
label_image() { must "label the image $1" containerd_tool images label "$1" "io.cri-containerd.pinned=$2" "keelbolt/bundle=$2"; }

pin_image() { if change import "image $1"; then label_image "$1" pinned; fi; }

unpin_image() { if change unpin "image $1"; then label_image "$1" ''; fi; }

case $PT_job in
  software)
    need_packages
    each named need_file name digest program version
    ;;
  clear) rm -rf "$supplies" ;;
  layers)
    must "list containerd's content" list_content
    each digests need_layer
    ;;
  pin)
    each names pin_image
    each obsolete unpin_image
    ;;
  *) unknown job "$PT_job" ;;
esac
answer_with_text
