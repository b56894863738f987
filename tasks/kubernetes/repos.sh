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

# ensure_key PATH URL FINGERPRINT [URL-OF-A-NEWER-COPY]. Upstream extends a key's life under the same
# fingerprint, and the repositories of old minors keep serving the stale copy.
ensure_key() {
  if [ -e "$1" ] && command -v gpg >/dev/null && describe_keys "$1" | grep -qx "$3"; then return 0; fi
  if noop; then
    change install "$1 (key $3 from $2)" || return 0
  fi
  download "$2" "$work/key"
  if describe_keys "$work/key" | grep -qx "$3 expired" && [ -n "$4" ] && try_download "$4" "$work/newer"; then
    mv "$work/newer" "$work/key"
  fi
  found=$(describe_keys "$work/key")
  echo "$found" | grep -qx "$3" ||
    fail bad-key "$2 should hold the current key $3, but it holds: ${found:-no key}. Check the key's id and source in the data"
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
each keys ensure_key path url fingerprint newer
ensure_files repos

# check_update URL fails if apt complained of that repository.
check_update() {
  if grep -E '^(E|W|Err):' "$work/update" | grep -F -- "${1%/}" >"$work/log"; then
    fail bad-repository "apt cannot use $1:
$(log_end 4)"
  fi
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
