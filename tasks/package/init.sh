#!/bin/sh
# Answers with the keys of puppetlabs-package, and with `changed` and `changes`.
# shellcheck disable=SC2086 # $options is several words
set -f
name=${PT_name:?} action=${PT_action:?} wanted=${PT_version-} options=${PT_manager_options-} provider=${PT_provider-}
# A parameter that is given as null arrives as that word.
[ "$wanted" = null ] && wanted=
[ "$options" = null ] && options=
export LC_ALL=C DEBIAN_FRONTEND=noninteractive PATH="$PATH:/usr/sbin:/sbin"

fail() {
  message=$(printf %s "$1" | tail -n 20 | tr -c ' -~' ' ' | sed 's/[\\"]/\\&/g')
  printf '{"status": "failure", "_error": {"kind": "keelbolt/package-error", "msg": "%s"}}\n' "$message"
  exit 1
}

# Each look sets `version` (empty unless it is fully installed), `present`, and `latest` (empty unless it is newer).
look_apt() {
  state=$(dpkg-query -W -f '${db:Status-Status} ${Version}\n' -- "$name" 2>&1)
  [ $? -le 1 ] || fail "cannot ask dpkg: $state"
  version=$(echo "$state" | awk '$1 == "installed" || $1 ~ /^triggers-/ { print $2; exit }')
  present=$(echo "$state" | grep -E '^(installed|unpacked|half-|triggers-)')
  # apt takes a name that it does not know as a pattern, so only the block with this very name counts.
  policy=$(apt-cache policy -- "$name" 2>&1) || fail "cannot ask apt: $policy"
  latest=$(echo "$policy" | awk -v name="${name%%:*}:" '/^[^ ]/ { own = index($0, name) == 1 }
    own && $1 == "Candidate:" && $2 != "(none)" { print $2; exit }')
  [ -z "$version" ] || dpkg --compare-versions "$latest" gt "$version" || latest=
}

look_rpm() {
  state=$(rpm -q --whatprovides --queryformat '%{VERSION}-%{RELEASE}\n' -- "$name" 2>&1) ||
    case $state in 'no package provides'*) state= ;; *) fail "cannot ask rpm: $state" ;; esac
  version=$(echo "$state" | sort -V | tail -n 1) present=$state latest=
  # Several versions may be installed, as of the kernel. An uninstall is about the one that it names.
  if [ "$action" = uninstall ] && [ -n "$wanted" ]; then
    newest=$version
    for version in $state "$newest"; do ! is_wanted || break; done
  fi
  [ -n "$version" ] && [ "$action" != uninstall ] || return 0
  # 100 means that there are updates.
  state=$("$provider" -q -y $options check-update "$name" 2>&1)
  case $?:$action in
    100:*) latest=$(echo "$state" | awk '/^Obsoleting/ { exit } NF == 3 && $2 ~ /^[0-9].*-/ { sub(/.*:/, "", $2); print $2; exit }') ;;
    [!0]*:upgrade) fail "cannot look for updates: $state" ;;
  esac
}

# An rpm's version may be given with its epoch, or without its release.
is_wanted() {
  case $family:$version in "apt:$wanted" | "rpm:${wanted#*:}" | "rpm:${wanted#*:}"-*) ;; *) return 1 ;; esac
}

# Options for apt-get may come first.
act_apt() {
  if [ "$action" = uninstall ]; then
    set -- "$@" remove -- "$name"
  else
    # A package that conflicts with this one is not ours to remove.
    set -- "$@" --no-remove ${wanted:+--allow-downgrades} install -- "$name${wanted:+=$wanted}"
  fi
  $noop && set -- --simulate "$@"
  apt-get -qy -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef \
    -o Dpkg::Options::=--force-confold $options "$@"
}

act_rpm() {
  set -- "$name${wanted:+-$wanted}"
  case $noop:$action in
    true:uninstall) ;;
    true:*) "$provider" -q -y $options list --showduplicates "$1" || "$provider" -q -y $options provides "$1" ;;
    *:uninstall) "$provider" -y $options remove "$1" ;;
    *:upgrade) "$provider" -y $options upgrade "$1" ;;
    # Only dnf goes back to an older version by itself.
    *) "$provider" -y $options install "$1" && { [ "$provider" = dnf ] || [ -z "$wanted" ] || { look_rpm && is_wanted; } ||
      yum -y $options downgrade "$1"; } ;;
  esac
}

# Each prints an action and a package, for everything that the change brings with it.
foresee_apt() {
  act_apt --simulate | awk '$1 == "Remv" { print "uninstall", $2 } $1 == "Inst" { print ($3 ~ /^\[/ ? "upgrade" : "install"), $2 }'
}

# A long name has its row's other columns on the next line.
foresee_rpm() {
  verb=$action && [ "$verb" != uninstall ] || verb=remove
  "$provider" --assumeno $options $verb "$name${wanted:+-$wanted}" | awk '
    /^[^ ]/ { doing = /^Removing/ ? "uninstall" : /^Installing/ ? "install" : /^(Upgrading|Updating|Downgrading).*:$/ ? "upgrade" : "" }
    doing != "" && /^ [^ ]/ { print doing, $1 }'
}

needs_change() {
  case $action:$version:$wanted in
    status:* | upgrade::*) false ;;
    uninstall:*) [ -n "$present" ] && { [ -z "$wanted" ] || is_wanted; } ;;
    install::*) true ;;
    install:*:) false ;;
    upgrade:*:) [ -n "$latest" ] ;;
    *) ! is_wanted ;;
  esac
}

case $provider in '' | null)
  provider=$(for program in apt-get dnf yum; do command -v $program >/dev/null && echo "${program%-get}" && break; done)
  [ -n "$provider" ] || fail "this host has none of apt, dnf and yum" ;;
esac
if [ "$provider" = apt ]; then family=apt; else family=rpm; fi
if [ "${PT__noop-}" = true ]; then noop=true; else noop=false; fi

"look_$family"
old=$version changed=false changes=
if needs_change; then
  [ "$family:$action:$version$latest" != apt:install: ] ||
    fail "no repository offers a package named $name; if it is new, run apt-get update"
  others=$("foresee_$family" 2>/dev/null </dev/null | awk -v own="${name%%:*}" '$2 != own && index($2, own ":") != 1 {
    gsub(/[\\"]/, ""); printf ", {\"resource\": \"package %s\", \"action\": \"%s\"}", $2, $1 }')
  said=$("act_$family" 2>&1 </dev/null) || fail "cannot $action $name: $(echo "$said" | tail -n 15)"
  if ! $noop; then
    "look_$family"
    [ "$action" = upgrade ] && [ "$version" != "$old" ] || ! needs_change ||
      fail "$provider reported success, but did not $action $name: $(echo "$said" | tail -n 15)"
  fi
  changed=true changes="{\"resource\": \"package $name\", \"action\": \"$action\"}$others"
fi

if [ -n "$version" ]; then status=installed; else status=uninstalled latest=; fi
printf '{"status": "%s", "version": "%s", ' $status "$version"
[ -z "$latest" ] || printf '"latest": "%s", ' "$latest"
if [ "$action" = upgrade ] || [ "$version" != "$old" ]; then printf '"old_version": "%s", ' "$old"; fi
printf '"changed": %s, "changes": [%s]}\n' $changed "$changes"
