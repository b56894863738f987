#!/bin/sh
# Installs, upgrades or uninstalls a package, or reports its status. It answers with the keys of
# puppetlabs-package, and with `changed` and `changes`.
# shellcheck disable=SC2086 # $options is several words
set -f
name=${PT_name:?}
action=${PT_action:?}
wanted=${PT_version-}
options=${PT_manager_options-}
provider=${PT_provider-}
# A parameter that is given as null arrives as that word.
if [ "$wanted" = null ]; then wanted=''; fi
if [ "$options" = null ]; then options=''; fi
export LC_ALL=C DEBIAN_FRONTEND=noninteractive PATH="$PATH:/usr/sbin:/sbin"

fail() {
  message=$(printf %s "$1" | tail -n 20 | tr -c ' -~' ' ' | sed 's/[\\"]/\\&/g')
  printf '{"status": "failure", "_error": {"kind": "keelbolt/package-error", "msg": "%s"}}\n' \
    "$message"
  exit 1
}

# look_apt and look_rpm each set three variables:
#   version  the installed version; empty unless the package is fully installed
#   present  empty unless the package is installed, if only in part
#   latest   the version on offer; empty unless it is newer
look_apt() {
  state=$(dpkg-query -W -f '${db:Status-Status} ${Version}\n' -- "$name" 2>&1)
  [ $? -le 1 ] || fail "cannot ask dpkg: $state"
  version=$(echo "$state" | awk '$1 == "installed" || $1 ~ /^triggers-/ { print $2; exit }')
  present=$(echo "$state" | grep -E '^(installed|unpacked|half-|triggers-)')
  policy=$(apt-cache policy -- "$name" 2>&1) || fail "cannot ask apt: $policy"
  # Read only the block with this very name, because apt takes an unknown name as a pattern.
  latest=$(echo "$policy" | awk -v name="${name%%:*}:" '/^[^ ]/ { own = index($0, name) == 1 }
    own && $1 == "Candidate:" && $2 != "(none)" { print $2; exit }')
  if [ -n "$version" ] && ! dpkg --compare-versions "$latest" gt "$version"; then
    latest=''
  fi
}

look_rpm() {
  if ! state=$(rpm -q --whatprovides --queryformat '%{VERSION}-%{RELEASE}\n' -- "$name" 2>&1); then
    case $state in
      'no package provides'*) state='' ;;
      *) fail "cannot ask rpm: $state" ;;
    esac
  fi
  version=$(echo "$state" | sort -V | tail -n 1)
  present=$state
  latest=''
  # Several versions may be installed, as of the kernel. For an uninstall that names one, $version
  # is that one if it is installed, and else the newest.
  if [ "$action" = uninstall ] && [ -n "$wanted" ]; then
    newest=$version
    for version in $state "$newest"; do
      if is_wanted; then break; fi
    done
  fi
  if [ -z "$version" ] || [ "$action" = uninstall ]; then return 0; fi
  # The exit status 100 means that there are updates.
  state=$("$provider" -q -y $options check-update "$name" 2>&1)
  case $?:$action in
    100:*)
      latest=$(echo "$state" | awk '/^Obsoleting/ { exit }
        NF == 3 && $2 ~ /^[0-9].*-/ { sub(/.*:/, "", $2); print $2; exit }')
      ;;
    [!0]*:upgrade) fail "cannot look for updates: $state" ;;
  esac
}

# Succeeds if $version is the wanted one. An rpm's version may be given with its epoch, or without
# its release.
is_wanted() {
  case $family:$version in
    "apt:$wanted" | "rpm:${wanted#*:}" | "rpm:${wanted#*:}"-*) return 0 ;;
    *) return 1 ;;
  esac
}

# act_apt [OPTION...] makes the change with apt-get, or in a no-op run simulates it.
act_apt() {
  if [ "$action" = uninstall ]; then
    set -- "$@" remove -- "$name"
  else
    # With --no-remove, apt fails where it would remove a package that conflicts with this one.
    set -- "$@" --no-remove ${wanted:+--allow-downgrades} install -- "$name${wanted:+=$wanted}"
  fi
  if $noop; then
    set -- --simulate "$@"
  fi
  apt-get -qy -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef \
    -o Dpkg::Options::=--force-confold $options "$@"
}

# Makes the change with dnf or yum. A no-op run only checks that a repository offers the package.
act_rpm() {
  set -- "$name${wanted:+-$wanted}"
  case $noop:$action in
    true:uninstall) ;;
    true:*)
      "$provider" -q -y $options list --showduplicates "$1" ||
        "$provider" -q -y $options provides "$1"
      ;;
    *:uninstall) "$provider" -y $options remove "$1" ;;
    *:upgrade) "$provider" -y $options upgrade "$1" ;;
    *) install_rpm "$1" ;;
  esac
}

# install_rpm SPEC installs the package. If yum has then kept a newer version than the wanted one,
# it downgrades the package; dnf does that by itself.
install_rpm() {
  "$provider" -y $options install "$1" || return
  if [ "$provider" = dnf ] || [ -z "$wanted" ]; then return 0; fi
  if look_rpm && is_wanted; then return 0; fi
  yum -y $options downgrade "$1"
}

# foresee_apt and foresee_rpm each print a line, ACTION PACKAGE, for every package that the change
# would touch.
foresee_apt() {
  act_apt --simulate | awk '
    $1 == "Remv" { print "uninstall", $2 }
    $1 == "Inst" { print ($3 ~ /^\[/ ? "upgrade" : "install"), $2 }'
}

foresee_rpm() {
  if [ "$action" = uninstall ]; then verb=remove; else verb=$action; fi
  # Only the first column is read, because a long name has its row's other columns on the next line.
  "$provider" --assumeno $options $verb "$name${wanted:+-$wanted}" | awk '
    /^[^ ]/ { doing = "" }
    /^Removing/ { doing = "uninstall" }
    /^Installing/ { doing = "install" }
    /^(Upgrading|Updating|Downgrading).*:$/ { doing = "upgrade" }
    doing != "" && /^ [^ ]/ { print doing, $1 }'
}

# Succeeds if the package, as it was last looked at, is not as the action wants it.
needs_change() {
  case $action:$version:$wanted in
    status:* | upgrade::*) false ;;
    uninstall:*)
      [ -n "$present" ] || return 1
      if [ -n "$wanted" ]; then is_wanted; else true; fi
      ;;
    install::*) true ;;
    install:*:) false ;;
    upgrade:*:) [ -n "$latest" ] ;;
    *) ! is_wanted ;;
  esac
}

# Succeeds if the action has had its effect. For an upgrade, any new version will do.
has_worked() {
  if [ "$action" = upgrade ] && [ "$version" != "$old" ]; then return 0; fi
  ! needs_change
}

# Prints the first of apt, dnf and yum that the host has.
find_provider() {
  for program in apt-get dnf yum; do
    if command -v $program >/dev/null; then
      echo "${program%-get}"
      return
    fi
  done
}

# Prints a change, as JSON with a comma before it, for every other package that would be touched.
other_changes() {
  "foresee_$family" 2>/dev/null </dev/null | awk -v own="${name%%:*}" '
    $2 != own && index($2, own ":") != 1 {
      gsub(/[\\"]/, "")
      printf ", {\"resource\": \"package %s\", \"action\": \"%s\"}", $2, $1
    }'
}

if [ -z "$provider" ] || [ "$provider" = null ]; then
  provider=$(find_provider)
  [ -n "$provider" ] || fail "this host has none of apt, dnf and yum"
fi
if [ "$provider" = apt ]; then family=apt; else family=rpm; fi
if [ "${PT__noop-}" = true ]; then noop=true; else noop=false; fi

"look_$family"
old=$version
changed=false
changes=''
if needs_change; then
  if [ "$family" = apt ] && [ "$action" = install ] && [ -z "$version$latest" ]; then
    fail "no repository offers a package named $name; if it is new, run apt-get update"
  fi
  others=$(other_changes)
  said=$("act_$family" 2>&1 </dev/null) || fail "cannot $action $name: $(echo "$said" | tail -n 15)"
  if ! $noop; then
    "look_$family"
    has_worked ||
      fail "$provider reported success, but did not $action $name: $(echo "$said" | tail -n 15)"
  fi
  changed=true
  changes="{\"resource\": \"package $name\", \"action\": \"$action\"}$others"
fi

if [ -n "$version" ]; then
  status=installed
else
  status=uninstalled
  latest=''
fi
printf '{"status": "%s", "version": "%s", ' $status "$version"
if [ -n "$latest" ]; then
  printf '"latest": "%s", ' "$latest"
fi
if [ "$action" = upgrade ] || [ "$version" != "$old" ]; then
  printf '"old_version": "%s", ' "$old"
fi
printf '"changed": %s, "changes": [%s]}\n' $changed "$changes"
