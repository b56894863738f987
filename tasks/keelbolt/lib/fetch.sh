# shellcheck shell=sh disable=SC2154
# Installing software: downloads, apt and dnf. Needs converge.sh.
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1

# Runs a command with the site's proxy, if it has one.
online() (
  [ -z "${PT_proxy_http:-}" ] || export http_proxy="$PT_proxy_http"
  [ -z "${PT_proxy_https:-}" ] || export https_proxy="$PT_proxy_https"
  [ -z "${PT_proxy_none:-}" ] || export no_proxy="$PT_proxy_none"
  "$@"
)

# try_download URL FILE. The URL goes on stdin, as it may hold a password.
try_download() {
  printf 'url = "%s"\n' "$(printf %s "$1" | sed 's/[\\"]/\\&/g')" |
    online curl -fsSLg --retry 2 --connect-timeout 20 --speed-limit 1024 --speed-time "$patience" -o "$2" -K -
}

# download URL FILE [SHA256] [URL-OF-CHECKSUMS] [ADVICE]
download() {
  must "download $1" try_download "$1" "$2"
  _expected=${3:-}
  if [ -z "$_expected" ] && [ -n "${4:-}" ]; then
    must "download the checksums $4" try_download "$4" "$work/sums"
    _expected=$(awk -v name="${1##*/}" '$2 == name || $2 == "*" name { print $1; exit }' "$work/sums")
    [ -n "$_expected" ] || fail bad-checksum "$4 has no checksum for ${1##*/}"
  fi
  _actual=$(sha256sum "$2" | cut -d ' ' -f 1)
  if [ -n "$_expected" ] && [ "$_actual" != "$_expected" ]; then
    fail bad-checksum "$1 has the SHA-256 $_actual, not $_expected${5:+. $5}"
  fi
}

# version_of PROGRAM prints the first x.y.z that it reports.
version_of() {
  case $1 in */helm) "$1" version --short 2>/dev/null ;; *) "$1" --version 2>&1 ;; esac |
    grep -Eo '[0-9]+\.[0-9]+\.[0-9]+(-rc\.?[0-9]+)?' | head -n 1
}

# ensure_download PATH VERSION URL SHA256 CHECKSUMS SERVICE installs a program from a bare file or from
# a tar archive, together with the programs that lie beside it there.
ensure_download() {
  _name=${1##*/} _old=''
  [ ! -x "$1" ] || _old=$(version_of "$1")
  [ "$_old" != "$2" ] || return 0
  if [ -z "$4" ] && [ -z "$5" ]; then
    fail no-checksum "keelbolt knows no checksum for $_name $2, so $3 would run unchecked; give its SHA-256 in $_name's *_checksum setting"
  fi
  noop && notify "$6"
  change install "$_name $2${_old:+ (was $_old)}" || return 0
  download "$3" "$work/download" "$4" "$5" "If it is a build of your own, give its SHA-256 in $_name's *_checksum setting"
  # Beside its final place: a rename is one step, and /tmp may forbid running it.
  _stage=${1%/*}/.keelbolt-new
  cleanup="$cleanup; rm -rf $_stage"
  rm -rf "$_stage" && mkdir -p "$_stage"
  case ${3%%\?*} in
    *.tar.gz | *.tgz) must "unpack $3" tar --no-same-owner -xzf "$work/download" -C "$_stage" ;;
    *) install -m 755 "$work/download" "$_stage/$_name" ;;
  esac
  _program=$(find "$_stage" -type f -name "$_name" | head -n 1)
  [ -n "$_program" ] || fail bad-download "$3 holds no program named $_name"
  _new=$(version_of "$_program")
  [ "$_new" = "$2" ] || fail bad-download "$3 holds $_name ${_new:-that does not run here}, but the data says $2"
  notify "$6"
  # The program itself moves last: its version is what says that the job is done.
  find "${_program%/*}" -maxdepth 1 -type f -perm -100 ! -name "$_name" -exec mv -f {} "${1%/*}/" \;
  mv -f "$_program" "$1"
  rm -rf "$_stage"
}

apt_get() { online apt-get -q -y -o DPkg::Lock::Timeout="$patience" -o Dpkg::Options::=--force-confold "$@"; }

# apt's own lock timeout does not cover the lists.
update_lists() { apt_get update >"$work/update" 2>&1 || ! grep -q 'Could not get lock' "$work/update"; }

# A repository that is broken matters only if a package from it is needed, and then the install says so.
refresh_lists() {
  [ -e "$work/update" ] || within "$patience" update_lists || fail timeout "gave up waiting for another apt-get to finish"
}

update_errors() { grep '^[EW]:' "$work/update" | tail -n 4; }

# installed_version PACKAGE prints nothing if it is absent.
installed_version() {
  if [ "$PT_family" = Debian ]; then
    dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null | sed -n 's/^installed //p'
  else
    rpm -q --qf 'installed %{VERSION}-%{RELEASE}\n' "$1" 2>/dev/null | sed -n 's/^installed //p'
  fi
}

# not_at_boot SERVICE undoes the enabling that a package did.
not_at_boot() { noop || rm -f "/etc/systemd/system/multi-user.target.wants/$1.service"; }

# offered_version PACKAGE prints the x.y.z that apt would install, or nothing if that is not known.
offered_version() {
  [ "$PT_family" != Debian ] || apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9]*:\)\{0,1\}\([0-9.]*\).*/\2/p'
}

# Debian starts a service as soon as it is installed, before it is configured. This forbids that while we run.
hold_services() {
  _policy=/usr/sbin/policy-rc.d
  [ ! -e $_policy ] || grep -q keelbolt $_policy || return 0
  printf '#!/bin/sh\n# keelbolt is installing packages.\n[ -d %s ] && exit 101\nexit 0\n' "$work" >$_policy
  chmod 755 $_policy
  cleanup="$cleanup; rm -f $_policy"
}

# install_packages SPEC... where each is NAME, or NAME=VERSION with or without its revision.
install_packages() {
  if [ "$PT_family" != Debian ]; then
    for _spec; do
      shift
      case $_spec in *=*:*) _spec=${_spec%%=*}-${_spec#*:} ;; *=*) _spec=${_spec%%=*}-${_spec#*=} ;; esac
      set -- "$@" "$_spec"
    done
    if dnf --version 2>/dev/null | grep -q dnf5; then _lift=--setopt=disable_excludes=kubernetes; else _lift=--disableexcludes=kubernetes; fi
    must "install $*" online dnf -y "$_lift" --setopt=install_weak_deps=False install "$@"
    return
  fi
  refresh_lists
  for _spec; do
    shift
    case $_spec in *=*)
      _offered=$(apt-cache madison "${_spec%%=*}" | awk '{ print $3 }')
      _exact=$(echo "$_offered" | awk -v want="${_spec#*=}" '{ bare = $0; sub(/^[0-9]+:/, "", bare) }
        $0 == want || bare == want || index(bare, want "-") == 1 || index(bare, want "~") == 1 { print; exit }')
      [ -n "$_exact" ] || fail no-such-version "no repository offers ${_spec%%=*} ${_spec#*=}; on offer: $(echo "${_offered:-nothing}" | head -n 5 | xargs)
$(update_errors)"
      _spec=${_spec%%=*}=$_exact ;;
    esac
    set -- "$@" "$_spec"
  done
  hold_services
  # A run that was cut short may have left dpkg halfway.
  [ -z "$(ls /var/lib/dpkg/updates)" ] || dpkg --force-confold --configure -a || true
  must "install $*" apt_install "$@"
}

apt_install() {
  apt_get install --no-install-recommends --no-remove --allow-downgrades --allow-change-held-packages "$@" || { update_errors; false; }
}

want_package() {
  _has=$(installed_version "$1")
  case ${_has#*:} in
    '') ;;
    "${2#*:}" | "${2#*:}"[-~]*) return 0 ;;
    *) [ -n "$2" ] || return 0 ;;
  esac
  notify "$3"
  ! change install "package $1${2:+ $2}${_has:+ (was $_has)}" || _specs="$_specs $1${2:+=$2}"
  [ -n "$_has" ] || fresh="$fresh $1"
}

# ensure_packages installs what is lacking of the list `packages`, and names the new ones in $fresh.
ensure_packages() {
  _specs='' fresh=''
  each packages want_package name version service
  # shellcheck disable=SC2086 # Names and versions hold no spaces or wildcards: the settings' types see to that.
  [ -z "$_specs" ] || install_packages $_specs
}
