#!/bin/sh
# Sets up the package repositories, each with a key whose fingerprint has been checked.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/keys.sh"

# forget_rpm_key FINGERPRINT. rpm checks packages against its own copy of a key, which may have
# expired. dnf imports the file again once that copy is gone.
forget_rpm_key() {
  name=gpg-pubkey-$(printf %s "$1" | tail -c 8 | tr A-F a-f)
  if rpm -q "$name" >/dev/null && change remove "rpm's old copy of the key $1"; then
    must "remove $name" rpm -e --allmatches "$name"
  fi
}

# ensure_key takes the arguments of `install_key`.
ensure_key() {
  if [ -e "$1" ] && command -v gpg >/dev/null && holds_key "$1" "$3"; then return 0; fi
  if noop; then
    change install "$1 (key $3 from $2)" || return 0
  fi
  install_key "$@"
  if [ "$PT_family" != Debian ]; then forget_rpm_key "$3"; fi
}

# The programs that fetch and check a key are added to the list of packages.
# shellcheck disable=SC2034 # ensure_packages reads them.
if [ "$PT_keys_count" -gt 0 ]; then
  set --
  command -v curl >/dev/null || set -- curl ca-certificates
  command -v gpg >/dev/null || set -- "$@" "$([ "$PT_family" = Debian ] && echo gpg || echo gnupg2)"
  for name; do
    eval "PT_packages_${PT_packages_count}_name=$name"
    PT_packages_count=$((PT_packages_count + 1))
  done
  ensure_packages
fi
each keys ensure_key path url fingerprint setting newer_url newer_first_minor newer_newest_minor
ensure_files repos

# check_update URL fails if apt could not read that repository. A mere warning is no failure.
check_update() {
  grep -E '^(E|W|Err):' "$work/update" | grep -F -- "${1%/}" >"$work/log" || return 0
  grep -qE '^(E:|Err:|W: Failed to fetch)' "$work/log" || return 0
  advice=''
  if grep -q 'Signature Packet v3' "$work/log"; then
    advice="
This system's apt refuses the old format in which the repository is signed. Choose a later \
Kubernetes minor, or use a mirror that you sign yourself"
  fi
  fail bad-repository "apt cannot use $1:
$(log_end 4)$advice"
}

check_cache() {
  must "read the repository $1" online dnf -y --refresh --disablerepo '*' --enablerepo "$1" \
    --setopt "$1.skip_if_unavailable=False" makecache
}

if is_pending repositories && ! noop; then
  if is_bundled; then
    : # The repositories were only removed.
  elif [ "$PT_family" = Debian ]; then
    rm -f "$work/update"
    refresh_lists
    each urls check_update
  else
    each names check_cache
  fi
  clear_pending repositories
fi
