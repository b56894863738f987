#!/bin/sh
# Installs Helm, and on one controller brings the releases in line with the data.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"

program=/usr/local/bin/helm
export KUBECONFIG=/etc/kubernetes/admin.conf HELM_KUBEAPISERVER="$PT_server" HELM_CACHE_HOME="$work/helm" KUBECACHEDIR="$work/cache"

# Helm bounds its wait for a release, and another for going back, but not a download.
helm() { online timeout $((patience * 4)) $program "$@" </dev/null; }

# look NAMESPACE NAME leaves the newest revision in $work/revision, and fails if there is no such release.
look() {
  # Only in a preview can Helm or the cluster be missing.
  [ -x $program ] && [ -e $KUBECONFIG ] || return 1
  helm history --namespace "$1" --max 1 --output json "$2" >"$work/revision" 2>"$work/log" && return 0
  grep -q 'release: not found' "$work/log" || fail helm-failed "cannot ask for the release $1/$2:
$(log_end 4)"
  return 1
}

has_status() { grep -q "\"status\":\"$1" "$work/revision"; }

ensure_release() {
  name=$1 namespace=$2 chart=$3 repo=$4 version=$5 values=$6 archive=$7 stamp=$8 wait=$9 action=install
  if look "$namespace" "$name"; then
    if has_status deployed && grep -qF "\"description\":\"$stamp\"" "$work/revision"; then return 0; fi
    ! has_status pending || fail helm-busy "another Helm is changing the release $namespace/$name, or was cut short.
If none is running, give \`helm rollback -n $namespace $name\`, or \`helm uninstall\` if it never was installed"
    action=upgrade
  fi
  # The values may hold secrets, so they get no diff.
  change $action "release $namespace/$name ($chart${version:+ $version})" || return 0
  printf %s "$values" >"$work/values.json"
  if [ -n "$archive" ]; then
    chart=$work/chart
    rm -rf "$chart"
    printf %s "$archive" | base64 -d | tar --no-same-owner -mxf - -C "$work"
  fi
  set -- --namespace "$namespace" --create-namespace --values "$work/values.json" --reset-values --description "$stamp" \
    --timeout "${patience}s" ${repo:+--repo "$repo"} ${version:+--version "$version"}
  case $wait/$(version_of $program) in
    true/3.*) set -- "$@" --atomic ;;
    true/*) set -- "$@" --wait --rollback-on-failure ;;
  esac
  must "$action the release $namespace/$name" helm upgrade --install "$@" "$name" "$chart"
}

drop_release() {
  ! look "${1%/*}" "${1#*/}" || ! change uninstall "release $1" ||
    must "uninstall the release $1" helm uninstall --namespace "${1%/*}" --timeout "${patience}s" "${1#*/}"
}

{ [ "$PT_keep" = true ] && [ -x $program ]; } || ensure_download $program "$PT_version" "$PT_url" "$PT_checksum" "$PT_sums" ''

# The dropped ones go first, as a renamed release may need their objects' names.
each dropped drop_release
noop || [ "${PT_names:-}" = "${PT_recorded:-}" ] || record releases "$PT_names"
each releases ensure_release name namespace chart repo version values archive stamp wait
