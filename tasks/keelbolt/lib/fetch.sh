# shellcheck shell=sh disable=SC2154
# Installing software: downloads, apt and dnf. Needs converge.sh.
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1

# With a bundle, nothing is fetched. The task kubernetes::supply has put all that is needed here.
supplies=$state/supplies

is_bundled() { [ "${PT_bundle:-}" = true ]; }

# supplied NAME prints the path of the bundle's file or chart that has this name.
supplied() { printf '%s/named-%s' "$supplies" "$(printf %s "$1" | sha256sum | cut -d ' ' -f 1)"; }

if is_bundled && [ -e "$supplies/apt.conf" ]; then export APT_CONFIG="$supplies/apt.conf"; fi

# online COMMAND... runs a command with the site's proxy, if the site has one.
online() (
  if [ -n "${PT_proxy_http:-}" ]; then export http_proxy="$PT_proxy_http"; fi
  if [ -n "${PT_proxy_https:-}" ]; then export https_proxy="$PT_proxy_https"; fi
  if [ -n "${PT_proxy_none:-}" ]; then export no_proxy="$PT_proxy_none"; fi
  "$@"
)

# try_download URL FILE runs curl. The URL goes on stdin, because it may hold a password.
try_download() {
  printf 'url = "%s"\n' "$(printf %s "$1" | sed 's/[\\"]/\\&/g')" |
    online curl -fsSLg --retry 2 --connect-timeout 20 --speed-limit 1024 \
      --speed-time "$wait_timeout" -o "$2" -K -
}

# download URL FILE [SHA256] [URL-OF-CHECKSUMS] [ADVICE] downloads a file, and checks it against the
# SHA-256 or else against the list of checksums. ADVICE ends the message if the check fails.
download() {
  if is_bundled; then
    # keelbolt has checked the file, on its way into the bundle and on its way here.
    must "take $1 from the bundle" ln -sf "$(readlink -e "$(supplied "$1")")" "$2"
    return
  fi
  must "download $1" try_download "$1" "$2"
  _expected=${3:-}
  if [ -z "$_expected" ] && [ -n "${4:-}" ]; then
    must "download the checksums $4" try_download "$4" "$work/sums"
    _expected=$(awk -v name="${1##*/}" '$2 == name || $2 == "*" name { print $1; exit }' \
      "$work/sums")
    [ -n "$_expected" ] || fail bad-checksum "$4 has no checksum for ${1##*/}"
  fi
  _actual=$(sha256sum "$2" | cut -d ' ' -f 1)
  if [ -n "$_expected" ] && [ "$_actual" != "$_expected" ]; then
    fail bad-checksum "$1 has the SHA-256 $_actual, not $_expected${5:+. $5}"
  fi
}

# version_of PROGRAM prints the first x.y.z that the program reports.
version_of() {
  case $1 in
    */helm) "$1" version --short 2>/dev/null ;;
    *) "$1" --version 2>&1 ;;
  esac | grep -Eo '[0-9]+\.[0-9]+\.[0-9]+(-rc\.?[0-9]+)?' | head -n 1
}

# ensure_download PATH VERSION URL SHA256 CHECKSUMS SERVICE installs a program from a bare file or
# from a tar archive, together with the programs that lie beside it in the archive.
ensure_download() {
  _name=${1##*/}
  _old=''
  if [ -x "$1" ]; then
    _old=$(version_of "$1")
  fi
  # Another installer may have unpacked etcd without the programs that backups and restores need.
  if [ "$_name" = etcd ] && ! { [ -x "${1}ctl" ] && [ -x "${1}utl" ]; }; then _old=''; fi
  if [ "$_old" = "$2" ]; then return 0; fi
  if [ -z "$4" ] && [ -z "$5" ]; then
    fail no-checksum "keelbolt knows no checksum for $_name $2, so $3 would run unchecked; \
give its SHA-256 in $_name's *_checksum setting"
  fi
  # A real run marks the service further down, once the download has passed its checks.
  if noop; then notify "$6"; fi
  change install "$_name $2${_old:+ (was $_old)}" || return 0
  download "$3" "$work/download" "$4" "$5" \
    "If it is a build of your own, give its SHA-256 in $_name's *_checksum setting"

  # Unpack beside the final place: a rename there is one step, and /tmp may forbid running programs.
  _stage=${1%/*}/.keelbolt-new
  cleanup="$cleanup; rm -rf $_stage"
  rm -rf "$_stage"
  mkdir -p "$_stage"
  case ${3%%\?*} in
    *.tar.gz | *.tgz) must "unpack $3" tar --no-same-owner -xzf "$work/download" -C "$_stage" ;;
    *) install -m 755 "$work/download" "$_stage/$_name" ;;
  esac
  _program=$(find "$_stage" -type f -name "$_name" | head -n 1)
  [ -n "$_program" ] || fail bad-download "$3 holds no program named $_name"
  _new=$(version_of "$_program")
  if [ "$_new" != "$2" ]; then
    fail bad-download "$3 holds $_name ${_new:-that does not run here}, but the data says $2"
  fi

  notify "$6"
  # The program itself moves last, because its version tells the next run that the job is done.
  find "${_program%/*}" -maxdepth 1 -type f -perm -100 ! -name "$_name" -exec mv -f {} "${1%/*}/" \;
  mv -f "$_program" "$1"
  rm -rf "$_stage"
}

# apt_get ARGUMENT... runs apt-get without questions. It waits for dpkg's lock.
apt_get() {
  online apt-get -q -y -o DPkg::Lock::Timeout="$wait_timeout" \
    -o Dpkg::Options::=--force-confold "$@"
}

# Runs apt-get update, and returns false only if another process has locked the lists. The caller
# then tries again, because apt's own lock timeout does not cover the lists.
update_lists() {
  if apt_get update >"$work/update" 2>&1; then return 0; fi
  ! grep -q 'Could not get lock' "$work/update"
}

# Updates apt's lists, once in a task. A broken repository is no error here. It matters only if a
# package from it is needed, and then the install reports it.
refresh_lists() {
  if [ -e "$work/update" ]; then return 0; fi
  within "$wait_timeout" update_lists ||
    fail timeout "gave up waiting for another apt-get to finish"
}

# Prints the last errors and warnings of apt-get update.
update_errors() { grep '^[EW]:' "$work/update" | tail -n 4; }

# installed_version PACKAGE prints the package's version, or nothing if it is not installed.
installed_version() {
  if [ "$PT_family" = Debian ]; then
    dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null | sed -n 's/^installed //p'
  else
    rpm -q --qf 'installed %{VERSION}-%{RELEASE}\n' "$1" 2>/dev/null | sed -n 's/^installed //p'
  fi
}

# not_at_boot SERVICE stops a service from starting at boot, where its package has enabled it.
not_at_boot() {
  if ! noop; then
    rm -f "/etc/systemd/system/multi-user.target.wants/$1.service"
  fi
}

# offered_version PACKAGE prints the x.y.z that apt would install, or nothing if that is not known.
offered_version() {
  if [ "$PT_family" = Debian ]; then
    apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9]*:\)\{0,1\}\([0-9.]*\).*/\2/p'
  fi
}

# Forbids packages to start their services while this task runs, unless the site has a policy of its
# own. Debian would start a service as soon as it is installed, before it is configured.
hold_services() {
  _policy=/usr/sbin/policy-rc.d
  if [ -e $_policy ] && ! grep -q keelbolt $_policy; then return 0; fi
  printf '#!/bin/sh\n# keelbolt is installing packages.\n[ -d %s ] && exit 101\nexit 0\n' "$work" \
    >$_policy
  chmod 755 $_policy
  cleanup="$cleanup; rm -f $_policy"
}

# install_packages SPEC... installs packages. Each spec is NAME, or NAME=VERSION with or without the
# version's revision.
install_packages() {
  if [ "$PT_family" = Debian ]; then
    install_with_apt "$@"
  else
    install_with_dnf "$@"
  fi
}

# rpm_specs SPEC... prints each as NAME-VERSION, without an epoch.
rpm_specs() {
  for _spec; do
    case $_spec in
      *=*:*) echo "${_spec%%=*}-${_spec#*:}" ;;
      *=*) echo "${_spec%%=*}-${_spec#*=}" ;;
      *) echo "$_spec" ;;
    esac
  done
}

install_with_dnf() {
  # shellcheck disable=SC2046 # A spec holds no space or wildcard.
  set -- $(rpm_specs "$@")
  must "install $*" dnf_unexcluded --setopt=install_weak_deps=False install "$@"
}

# dnf_unexcluded ARGUMENT... runs dnf, and lets it see the packages that the Kubernetes repository
# excludes from other installs and upgrades.
dnf_unexcluded() {
  if is_bundled; then
    # The plugin would call Red Hat's servers.
    set -- --setopt=reposdir="$supplies" --setopt=cachedir="$supplies/cache" \
      --disableplugin=subscription-manager "$@"
  fi
  if dnf --version 2>/dev/null | grep -q dnf5; then
    online dnf -y --setopt=disable_excludes=kubernetes "$@"
  else
    online dnf -y --disableexcludes=kubernetes "$@"
  fi
}

# has_newer PACKAGE succeeds if a repository offers the package, and that version is not installed.
has_newer() {
  if [ "$PT_family" != Debian ]; then
    dnf_unexcluded -q list --available "$1"
    return
  fi
  _candidate=$(apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9].*\)/\1/p')
  [ -n "$_candidate" ] && [ "$_candidate" != "$(installed_version "$1")" ]
}

# find_exact_specs SPEC... sets $exact_specs. In it each version is the whole one that a repository
# offers, as apt takes no other.
find_exact_specs() {
  refresh_lists
  exact_specs=''
  for _spec; do
    case $_spec in
      *=*)
        find_exact_version "${_spec%%=*}" "${_spec#*=}"
        _spec=${_spec%%=*}=$_exact
        ;;
    esac
    exact_specs="$exact_specs $_spec"
  done
}

install_with_apt() {
  find_exact_specs "$@"
  # shellcheck disable=SC2086 # A spec holds no space or wildcard.
  set -- $exact_specs
  hold_services
  # A run that was cut short may have left dpkg halfway.
  if [ -n "$(ls /var/lib/dpkg/updates)" ]; then
    dpkg --force-confold --configure -a || true
  fi
  must "install $*" apt_install "$@"
}

# find_exact_version PACKAGE VERSION sets $_exact to that version as a repository offers it, with
# its epoch and its revision. It fails the task if none does.
find_exact_version() {
  _offered=$(apt-cache madison "$1" | awk '{ print $3 }')
  _exact=$(echo "$_offered" | awk -v want="$2" '
    { bare = $0; sub(/^[0-9]+:/, "", bare) }
    $0 == want || bare == want || index(bare, want "-") == 1 || index(bare, want "~") == 1 {
      print
      exit
    }')
  if [ -z "$_exact" ]; then
    fail no-such-version "no repository offers $1 $2; \
on offer: $(echo "${_offered:-nothing}" | head -n 5 | xargs)
$(update_errors)"
  fi
}

# apt_install SPEC... runs apt-get install. After a failure it also prints the errors of the last
# update, which may be the cause.
apt_install() {
  if ! apt_get install --no-install-recommends --no-remove --allow-downgrades \
    --allow-change-held-packages "$@"; then
    update_errors
    return 1
  fi
}

# has_package NAME VERSION succeeds if it is installed at that version. With no version, any will do.
has_package() {
  _has=$(installed_version "$1")
  case ${_has#*:} in
    '') return 1 ;;
    "${2#*:}" | "${2#*:}"[-~]*) return 0 ;;
    *) [ -z "$2" ] ;;
  esac
}

# want_package NAME VERSION SERVICE adds the package to $_specs, unless the host has it.
want_package() {
  if has_package "$1" "$2"; then return 0; fi
  notify "$3"
  if change install "package $1${2:+ $2}${_has:+ (was $_has)}"; then
    _specs="$_specs $1${2:+=$2}"
  fi
  if [ -z "$_has" ]; then
    fresh="$fresh $1"
  fi
}

# Installs what is lacking of the list `packages`, and names the new packages in $fresh.
ensure_packages() {
  _specs=''
  fresh=''
  each packages want_package name version service
  if [ -n "$_specs" ]; then
    # shellcheck disable=SC2086 # The settings' types allow no spaces or wildcards in a spec.
    install_packages $_specs
  fi
}
