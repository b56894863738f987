#!/bin/sh
# Installs Helm, and on one controller brings the releases in line with the data.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"

program=/usr/local/bin/helm
export KUBECONFIG=/etc/kubernetes/admin.conf HELM_KUBEAPISERVER="$PT_server" HELM_CACHE_HOME="$work/helm" KUBECACHEDIR="$work/cache"

# Helm bounds its wait for a release, and another for going back, but not a download.
helm() { online timeout $((wait_timeout * 4)) $program "$@" </dev/null; }

# look NAMESPACE NAME [COUNT] leaves the newest revision, or so many, in $work/revision, and fails if there is no such release.
look() {
  # Only in a preview can Helm or the cluster be missing.
  if [ ! -x $program ] || [ ! -e $KUBECONFIG ]; then return 1; fi
  if helm history --namespace "$1" --max "${3:-1}" --output json "$2" >"$work/revision" 2>"$work/log"; then
    return 0
  fi
  grep -q 'release: not found' "$work/log" || fail helm-failed "cannot ask for the release $1/$2:
$(log_end 4)"
  return 1
}

has_status() { grep -q "\"status\":\"$1" "$work/revision"; }

was_recorded() { printf '%s\n' "$PT_recorded" | grep -qxF "$1/$2"; }

# is_foreign NAMESPACE NAME succeeds if that release exists, and someone else installed it.
is_foreign() {
  [ -e $KUBECONFIG ] || return 1
  if [ ! -x $program ]; then
    # This is a preview on a controller that has no Helm yet. Helm keeps each revision in a Secret.
    if was_recorded "$1" "$2"; then return 1; fi
    revisions=$(kube --request-timeout 30s --namespace "$1" get secrets --selector "owner=helm,name=$2" -o name 2>"$work/log") ||
      fail helm-failed "cannot ask for the release $1/$2:
$(log_end 4)"
    [ -n "$revisions" ]
    return
  fi
  look "$1" "$2" 256 || return 1
  if grep -q '"description":"keelbolt [0-9a-f]\{16\}"' "$work/revision"; then return 1; fi
  # A release of ours has no stamp if it failed, or if Helm has dropped its old revisions. The record names it even so,
  # but the record is written before an install. So it does not count if the first revision has Helm's own description.
  if was_recorded "$1" "$2"; then grep -q '"description":"Install complete"' "$work/revision"; fi
}

# check_owner NAME NAMESPACE
check_owner() {
  if is_foreign "$2" "$1"; then foreign="$foreign $2/$1"; fi
}

ensure_release() {
  name=$1 namespace=$2 chart=$3 repo=$4 version=$5 values=$6 archive=$7 stamp=$8 wait=$9 action=install
  if look "$namespace" "$name"; then
    if has_status deployed && grep -qF "\"description\":\"$stamp\"" "$work/revision"; then return 0; fi
    if has_status pending; then
      fail helm-busy "another Helm is changing the release $namespace/$name, or was cut short.
If none is running, give \`helm rollback -n $namespace $name\`, or \`helm uninstall\` if it never was installed"
    fi
    action=upgrade
  fi
  case "$foreign " in *" $namespace/$name "*) action=adopt ;; esac
  # The values may hold secrets, so they get no diff.
  change $action "release $namespace/$name ($chart${version:+ $version})" || return 0
  printf %s "$values" >"$work/values.json"
  if [ -n "$archive" ]; then
    chart=$work/chart
    rm -rf "$chart"
    printf %s "$archive" | base64 -d | tar --no-same-owner -mxf - -C "$work"
  elif is_bundled; then
    chart=$(supplied "$repo $chart $version") repo='' version=''
  fi
  set -- --namespace "$namespace" --create-namespace --values "$work/values.json" --reset-values --description "$stamp" \
    --timeout "${wait_timeout}s" ${repo:+--repo "$repo"} ${version:+--version "$version"}
  case $wait/$(version_of $program) in
    true/3.*) set -- "$@" --atomic ;;
    true/*) set -- "$@" --wait --rollback-on-failure ;;
  esac
  must "$action the release $namespace/$name" helm upgrade --install "$@" "$name" "$chart"
}

drop_release() {
  if is_foreign "${1%/*}" "${1#*/}"; then return 0; fi
  if look "${1%/*}" "${1#*/}" && change uninstall "release $1"; then
    must "uninstall the release $1" \
      helm uninstall --namespace "${1%/*}" --timeout "${wait_timeout}s" "${1#*/}"
  fi
}

if [ "$PT_keep" = false ] || [ ! -x $program ]; then
  ensure_download $program "$PT_version" "$PT_url" "$PT_checksum" "$PT_sums" ''
fi

foreign=''
each releases check_owner name namespace
if [ -n "$foreign" ] && [ "$PT_adopt" != true ]; then
  fail not-ours "keelbolt did not install these releases, and an upgrade would replace their chart and all their values:$foreign
Give yours another name or namespace in kubernetes::helm_releases, or give adopt=true to take them over"
fi

# The dropped ones go first, as a renamed release may need their objects' names.
each dropped drop_release
if [ "$PT_names" != "$PT_recorded" ] && ! noop; then record releases "$PT_names"; fi
each releases ensure_release name namespace chart repo version values archive stamp wait
