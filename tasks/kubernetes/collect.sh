#!/bin/sh
# Fetches what goes into a bundle, or what an upgrade looks at beforehand. Everything happens in a folder of its own,
# which the last job removes. Each job leaves its files in that folder's `out`, for keelbolt to download.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154,SC2086 # A package's spec holds no space or wildcard.
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/keys.sh"
. "${0%/*}/../lib/resolve.sh"

# /tmp and /var/tmp may forbid running programs.
folder=/var/lib/keelbolt-bundle.$PT_folder
out=$folder/out
state=$folder/state
export HOME="$folder" PATH="$PATH:$folder/gpg/usr/bin"

# Unpacks gpg in the folder, with the libraries that the machine lacks.
borrow_gpg() {
  if command -v gpg >/dev/null || [ "$PT_family" != Debian ]; then return 0; fi
  use_own_apt "$folder/gpg" 'Debug::NoLocking "true"'
  refresh_lists
  must 'download gpg' apt_install --download-only gpg
  for deb in "$folder"/gpg/cache/archives/*.deb; do dpkg-deb -x "$deb" "$folder/gpg"; done
  rm "$work/update"
}

keep_key() { holds_key "$1" "$3" || install_key "$@"; }

has_our_url() { if grep -qF -- "${1%/}" "$source"; then is_ours=true; fi; }

# Writes the data's repositories in the folder, and adds those of the machine's own that are not the same.
set_up_repositories() {
  if [ "$PT_keys_count" -gt 0 ]; then borrow_gpg; fi
  libraries=lib/$(uname -m)-linux-gnu
  export LD_LIBRARY_PATH="$folder/gpg/$libraries:$folder/gpg/usr/$libraries"
  each keys keep_key path url fingerprint setting newer_url newer_first_minor newer_newest_minor
  unset LD_LIBRARY_PATH
  if [ "$PT_family" = Debian ]; then sources=/etc/apt/sources.list.d; else sources=/etc/yum.repos.d; fi
  rm -rf "${folder:?}$sources"
  mkdir -p "$folder$sources"
  ensure_files collect
  for source in "$sources"/*; do
    is_ours=false
    if [ ! -f "$source" ] || [ -e "$folder$source" ]; then continue; fi
    each urls has_our_url
    $is_ours || ln -s "$source" "$folder$source"
  done
}

# With an empty list of installed packages, apt names every dependency.
use_bare_apt() {
  : >"$folder/status"
  use_own_apt "$folder" "Dir::Etc::SourceParts \"$folder/etc/apt/sources.list.d\"" "Dir::State::status \"$folder/status\"" \
    "Dir::State::extended_states \"$folder/extended\"" 'Debug::NoLocking "true"'
}

# bare_dnf COMMAND ARGUMENT... calls the command with the options that make dnf install into an empty root.
bare_dnf() {
  _command=$1
  shift
  if dnf --version 2>/dev/null | grep -q dnf5; then set -- --use-host-config "$@"; fi
  "$_command" --installroot="$folder/root" --releasever="$PT_release" --setopt=reposdir="$folder/etc/yum.repos.d" \
    --setopt=varsdir=/etc/dnf/vars --setopt=module_platform_id="platform:el$PT_release" "$@"
}

is_offered() {
  if [ "$PT_family" = Debian ]; then
    [ -n "$(offered_version "$1")" ]
  else
    bare_dnf dnf_unexcluded -q list --available "$1"
  fi
}

# Sets $specs: the packages that are asked for, and those of the optional ones that a repository offers.
find_specs() {
  specs=$PT_specs
  for name in ${PT_optional:-}; do
    if is_offered "$name"; then specs="$specs $name"; fi
  done
}

# Answers with the lines of `plan_with_apt`, and then each package's paragraph of the index.
resolve_debs() {
  use_bare_apt
  refresh_lists
  find_specs
  plan_with_apt $specs
  cp "$work/planned" "$work/text"
  echo >>"$work/text"
  sed 's/^[^ ]* \([^_]*\)_\([^_]*\)_.*/\1=\2/; s/%3a/:/' "$work/planned" | xargs apt-cache show >>"$work/text"
}

resolve_rpms() {
  find_specs
  # shellcheck disable=SC2046
  bare_dnf plan_with_dnf install $(rpm_specs $specs)
  cp "$work/planned" "$work/text"
}

list_versions() {
  if [ "$PT_family" = Debian ]; then
    use_bare_apt
    refresh_lists
    apt-cache madison kubeadm | awk '{ print $3 }'
  else
    bare_dnf dnf_unexcluded -q list --available --showduplicates kubeadm | awk '/^kubeadm/ { print $2 }'
  fi
}

# Answers with the images that the unpacked kubeadm uses.
list_kubeadms_images() {
  kubeadm=$folder/kubeadm/usr/bin/kubeadm
  must 'ask kubeadm for its images' "$kubeadm" config images list --kubernetes-version "$("$kubeadm" version -o short)"
  sed -n 's/^[^ ]*:[^ ]*$/image\t&/p' "$work/log" >>"$work/text"
}

# fetch_debs SPEC...
fetch_debs() {
  use_bare_apt
  cd "$out"
  must 'download the packages' apt_get download "$@"
  for deb in kubeadm_*.deb; do
    [ -e "$deb" ] || continue
    dpkg-deb -x "$deb" "$folder/kubeadm"
    list_kubeadms_images
  done
}

# describe_rpm FILE prints what an index says of a package, with tabs between the words.
describe_rpm() {
  format='name\t%{NAME}\t%{EPOCHNUM}\t%{VERSION}\t%{RELEASE}\t%{ARCH}\n[file\t%{FILENAMES}\n]'
  for relation in PROVIDE REQUIRE CONFLICT OBSOLETE; do
    format="${format}[$relation\\t%{${relation}NAME}\\t%{${relation}FLAGS:depflags}\\t%{${relation}VERSION}\\n]"
  done
  # Other files are not required by their paths.
  rpm --nosignature -qp --qf "$format" "$1" | awk '$1 != "file" || $2 ~ /^\/etc\/|bin\/|^\/usr\/libexec\//'
}

# A test of the transaction is the one way to have every dnf check the signatures, and install nothing.
fetch_rpms() {
  find_specs
  # shellcheck disable=SC2046
  must 'download and check the packages' bare_dnf dnf_unexcluded --setopt=install_weak_deps=False \
    --setopt=tsflags=test --setopt=keepcache=True install $(rpm_specs $specs)
  find "$folder/root/var/cache" -name '*.rpm' >"$work/rpms"
  while read -r rpm; do
    digest=$(sha256sum <"$rpm" | cut -d ' ' -f 1)
    case " ${PT_known:-} " in *" $digest "*) continue ;; esac
    cp "$rpm" "$out/$digest"
    # The folder of a repository's packages is its id and a hash.
    repository=$(basename "${rpm%/packages/*}")
    printf 'package\t%s\t%s\t%s\n' "$digest" "$(wc -c <"$rpm")" "${repository%-*}" >>"$work/text"
    describe_rpm "$rpm" >>"$work/text"
    if [ "$(rpm --nosignature -qp --qf '%{NAME}' "$rpm")" = kubeadm ]; then
      mkdir -p "$folder/kubeadm"
      rpm2archive - <"$rpm" | tar -xz -C "$folder/kubeadm"
      list_kubeadms_images
    fi
  done <"$work/rpms"
}

helm() { online timeout $((wait_timeout * 4)) "$folder/bin/helm" "$@" </dev/null; }

fetch_chart() {
  rm -rf "$folder/chart"
  ensure_download "$folder/bin/helm" "$PT_helm_version" "$PT_helm_url" "$PT_helm_checksum" "$PT_helm_sums" ''
  if [ -n "$PT_archive" ]; then
    printf %s "$PT_archive" | base64 -d | tar --no-same-owner -mxf - -C "$folder"
  else
    must "download the chart $PT_chart" helm pull --destination "$out" ${PT_repo:+--repo "$PT_repo"} \
      ${PT_version:+--version "$PT_version"} "$PT_chart"
    cp "$out"/* "$folder/chart"
  fi
}

render_chart() {
  printf %s "$PT_values" >"$work/values.json"
  helm template --skip-tests --kube-version "$PT_kubernetes_version" --namespace "$PT_namespace" \
    --values "$work/values.json" "$PT_name" "$folder/chart" >"$work/text"
}

# What a run that was killed left behind.
find /var/lib -maxdepth 1 -name 'keelbolt-bundle.*' -mtime +0 -exec rm -rf {} +
rm -rf "$out"
(umask 077 && mkdir -p "$out")

case $PT_job in
  resolve)
    set_up_repositories
    if [ "$PT_family" = Debian ]; then resolve_debs; else resolve_rpms; fi
    ;;
  versions)
    set_up_repositories
    list_versions >"$work/text"
    ;;
  kubeadm)
    set_up_repositories
    if [ "$PT_family" = Debian ]; then
      use_bare_apt
      find_exact_specs $PT_specs
      fetch_debs $exact_specs
    else
      fetch_rpms
    fi
    ;;
  packages) if [ "$PT_family" = Debian ]; then fetch_debs $PT_specs; else fetch_rpms; fi ;;
  file) download "$PT_url" "$out/file" "$PT_checksum" "$PT_sums" ;;
  chart) fetch_chart ;;
  render) must "render the chart of $PT_name" render_chart ;;
  discard) rm -rf "$folder" ;;
  *) unknown job "$PT_job" ;;
esac
answer_with_text
