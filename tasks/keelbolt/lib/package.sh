# shellcheck shell=sh disable=SC2086,SC2154 # $options is several words
# Looks at one package and changes it, with apt, dnf or yum.
#
# The caller defines `fail KIND MESSAGE` and `noop`, runs without `set -e` and with `set -f`, and sets:
#   name, wanted  the package, and its version or nothing
#   action        install, uninstall, upgrade or status
#   provider      the package manager, or nothing
#   options       more words for the package manager
export DEBIAN_FRONTEND=noninteractive
asks_latest=true
# apt's verb for an uninstall: remove or purge.
removal=remove

# look_apt and look_rpm each set three variables:
#   version  the installed version; empty unless the package is fully installed
#   present  empty unless the package is installed, if only in part
#   latest   the version on offer; empty unless it is newer, and $asks_latest is true
look_apt() {
  listing=$(dpkg-query -W -f '${db:Status-Status} ${Version}\n' -- "$name" 2>&1)
  [ $? -le 1 ] || fail package-error "cannot ask dpkg: $listing"
  version=$(echo "$listing" | awk '$1 == "installed" || $1 ~ /^triggers-/ { print $2; exit }')
  stages='installed|unpacked|half-|triggers-'
  if [ "$removal" = purge ]; then stages="$stages|config-files"; fi
  present=$(echo "$listing" | grep -E "^($stages)")
  latest=''
  $asks_latest || return 0
  policy=$(apt-cache policy -- "$name" 2>&1) || fail package-error "cannot ask apt: $policy"
  # Read only the block with this very name, because apt takes an unknown name as a pattern.
  latest=$(echo "$policy" | awk -v name="${name%%:*}:" '/^[^ ]/ { own = index($0, name) == 1 }
    own && $1 == "Candidate:" && $2 != "(none)" { print $2; exit }')
  if [ -n "$version" ] && ! dpkg --compare-versions "$latest" gt "$version"; then
    latest=''
  fi
}

look_rpm() {
  if ! listing=$(rpm -q --whatprovides --queryformat '%{VERSION}-%{RELEASE}\n' -- "$name" 2>&1); then
    case $listing in
      'no package provides'*) listing='' ;;
      *) fail package-error "cannot ask rpm: $listing" ;;
    esac
  fi
  version=$(echo "$listing" | sort -V | tail -n 1)
  present=$listing
  latest=''
  # Several versions may be installed, as of the kernel. For an uninstall that names one, $version
  # is that one if it is installed, and else the newest.
  if [ "$action" = uninstall ] && [ -n "$wanted" ]; then
    newest=$version
    for version in $listing "$newest"; do
      if is_wanted; then break; fi
    done
  fi
  if [ -z "$version" ] || [ "$action" = uninstall ] || ! $asks_latest; then return 0; fi
  # The exit status 100 means that there are updates.
  listing=$("$provider" -q -y $options check-update "$name" 2>&1)
  case $?:$action in
    100:*)
      latest=$(echo "$listing" | awk '/^Obsoleting/ { exit }
        NF == 3 && $2 ~ /^[0-9].*-/ { sub(/.*:/, "", $2); print $2; exit }')
      ;;
    [!0]*:upgrade) fail package-error "cannot look for updates: $listing" ;;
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
    set -- "$@" "$removal" -- "$name"
  else
    # With --no-remove, apt fails where it would remove a package that conflicts with this one.
    set -- "$@" --no-remove ${wanted:+--allow-downgrades} install -- "$name${wanted:+=$wanted}"
  fi
  if noop; then
    set -- --simulate "$@"
  fi
  apt-get -qy -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef \
    -o Dpkg::Options::=--force-confold $options "$@"
}

# Makes the change with dnf or yum. A no-op run only checks that a repository offers the package.
act_rpm() {
  set -- "$name${wanted:+-$wanted}"
  case ${PT__noop:-false}:$action in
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
    $1 == "Remv" || $1 == "Purg" { print "uninstall", $2 }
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

# Sets $family to apt or rpm. An empty $provider becomes the first of apt, dnf and yum on the host.
choose_package_manager() {
  for program in apt-get dnf yum; do
    if [ -z "$provider" ] && command -v $program >/dev/null; then
      provider=${program%-get}
    fi
  done
  [ -n "$provider" ] || fail package-error 'this host has none of apt, dnf and yum'
  if [ "$provider" = apt ]; then family=apt; else family=rpm; fi
}

# Succeeds if the package is to be installed, but apt knows no version of it.
is_unknown() { [ "$family" = apt ] && [ "$action" = install ] && [ -z "$version$latest" ]; }

# Prints a line, ACTION PACKAGE, for every other package that the change would touch.
other_packages() {
  "foresee_$family" 2>/dev/null </dev/null | awk -v own="${name%%:*}" '
    $2 != own && index($2, own ":") != 1 {
      gsub(/[\\"]/, "")
      print
    }'
}

# Makes the change, or in a no-op run simulates it. It leaves the package manager's words in $said.
try_change() { said=$("act_$family" 2>&1 </dev/null); }

fail_with_last_words() { fail package-error "$1: $(echo "$said" | tail -n 15)"; }

# Fails unless the change has had its effect. $old is the version from before.
verify_change() {
  if noop; then return 0; fi
  "look_$family"
  has_worked || fail_with_last_words "$provider reported success, but did not $action $name"
}
