#!/bin/sh
# Sets up the package repositories, each with a key whose fingerprint has been checked.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"

# Prints the fingerprint of each primary key in a file, followed by "expired" if it has.
describe_keys() {
  GNUPGHOME=$work gpg --batch --quiet --with-colons --show-keys "$1" 2>/dev/null |
    awk -F: '$1 == "pub" { note = $2 == "e" ? " expired" : ""; first = 1 } $1 == "fpr" && first { print $10 note; first = 0 }'
}

# holds_key FILE DESCRIPTION succeeds if `describe_keys` prints that line for the file.
holds_key() { describe_keys "$1" | grep -qx "$2"; }

# seek_current_key FINGERPRINT URL FIRST-MINOR NEWEST-MINOR replaces $work/key with the first copy
# that has not expired. Upstream extends a key's life under the same fingerprint, but a repository
# gets the new copy only with its next release. The URL has @MINOR@ in the place of the minor.
seek_current_key() {
  minor=$3
  missing=0
  # A mirror may skip minors, so only those after the newest known one can end the search.
  while [ "$missing" -lt 2 ] && [ "$minor" -le $(($3 + 30)) ]; do
    if try_download "${2%%@MINOR@*}$minor${2#*@MINOR@}" "$work/newer" 2>/dev/null; then
      if holds_key "$work/newer" "$1"; then
        mv "$work/newer" "$work/key"
        return 0
      fi
      missing=0
    elif [ "$minor" -gt "$4" ]; then
      missing=$((missing + 1))
    fi
    minor=$((minor + 1))
  done
}

# forget_rpm_key FINGERPRINT. rpm checks packages against its own copy of a key, which may have
# expired. dnf imports the file again once that copy is gone.
forget_rpm_key() {
  name=gpg-pubkey-$(printf %s "$1" | tail -c 8 | tr A-F a-f)
  if rpm -q "$name" >/dev/null && change remove "rpm's old copy of the key $1"; then
    must "remove $name" rpm -e --allmatches "$name"
  fi
}

# ensure_key PATH URL FINGERPRINT SETTING [URL FIRST-MINOR NEWEST-MINOR]. The last three say where
# newer copies may be.
ensure_key() {
  if [ -e "$1" ] && command -v gpg >/dev/null && holds_key "$1" "$3"; then return 0; fi
  if noop; then
    change install "$1 (key $3 from $2)" || return 0
  fi
  download "$2" "$work/key"
  if holds_key "$work/key" "$3 expired" && [ -n "$5" ]; then
    seek_current_key "$3" "$5" "$6" "$7"
  fi
  if holds_key "$work/key" "$3 expired"; then
    fail expired-key "the signing key $3 at $2 has expired${5:+, and no repository of a later minor \
has a current copy}. Once its owner has extended it, set kubernetes::$4 to the URL of the new copy"
  fi
  found=$(describe_keys "$work/key")
  echo "$found" | grep -qx "$3" ||
    fail bad-key "$2 should hold the current key $3, but it holds: ${found:-no key}. Check the key's id and source in the data"
  if [ "$PT_family" != Debian ]; then forget_rpm_key "$3"; fi
  # Only the key that was named is trusted, whatever else the file holds.
  GNUPGHOME=$work gpg --batch --quiet --no-autostart --import "$work/key" || true
  ensure_file "$1" "$(GNUPGHOME=$work gpg --batch --no-autostart --armor --export "$3")
" 644 repositories true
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
  if [ "$PT_family" = Debian ]; then
    rm -f "$work/update"
    refresh_lists
    each urls check_update
  else
    each names check_cache
  fi
  clear_pending repositories
fi
