#!/bin/sh
# The host's side of a bundle. The jobs `software` and `layers` say which of its files the host needs, each as
# "has DIGEST" or "lacks DIGEST". keelbolt then uploads those that are lacking, each under its digest.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/resolve.sh"

layers=$state/images

# open_folder FOLDER makes it, and removes the part of an upload that was cut.
open_folder() {
  mkdir -p "$1"
  chmod 700 "$1"
  rm -rf "$1"/.keelbolt-*
}

# need FOLDER DIGEST
need() {
  if [ -e "$1/$2" ]; then echo "has $2"; else echo "lacks $2"; fi >>"$work/text"
}

# need_file NAME DIGEST PROGRAM VERSION. A program is not needed if it is there, at that version if one is given.
need_file() {
  if [ -n "$3" ] && [ -x "$3" ]; then
    if [ -z "$4" ] || [ "$(version_of "$3")" = "$4" ]; then return 0; fi
  fi
  open_folder "$supplies"
  ln -sf "$2" "$(supplied "$1")"
  need "$supplies" "$2"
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
  open_folder "$supplies"
  rm -rf "$supplies/lists" "$supplies/cache"
  each index write_index path text
  # shellcheck disable=SC2086 # A spec holds no space or wildcard.
  if [ "$PT_family" = Debian ]; then need_debs $specs; else need_rpms $specs; fi
  while read -r digest; do need "$supplies" "$digest"; done <"$work/digests"
}

containerd_tool() { timeout $((wait_timeout * 6)) ctr --address "$PT_socket" --namespace k8s.io "$@"; }

list_content() { containerd_tool content list --quiet >"$work/content"; }

need_layer() { grep -qx "sha256:$1" "$work/content" || need "$layers" "$1"; }

link_layer() { if [ -e "$layers/$1" ]; then ln "$layers/$1" "$layers/layout/blobs/sha256/"; fi; }

# The archive leaves out the layers that containerd has already.
import_images() {
  rm -rf "$layers/layout"
  mkdir -p "$layers/layout/blobs/sha256"
  each digests link_layer
  printf %s "$PT_layout" >"$layers/layout/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layers/layout/oci-layout"
  tar -C "$layers/layout" -cf - oci-layout index.json blobs | containerd_tool images import -
}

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
    open_folder "$layers"
    must "list containerd's content" list_content
    each digests need_layer
    ;;
  import)
    if [ "$PT_names_count" -gt 0 ] && ! noop; then must 'import the images' import_images; fi
    each names pin_image
    each obsolete unpin_image
    noop || rm -rf "$layers"
    ;;
  *) unknown job "$PT_job" ;;
esac
answer_with_text
