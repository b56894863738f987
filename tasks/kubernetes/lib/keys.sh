# shellcheck shell=sh disable=SC2154
# The signing keys of package repositories. Needs converge.sh, fetch.sh and gpg.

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

# install_key PATH URL FINGERPRINT SETTING [URL FIRST-MINOR NEWEST-MINOR] downloads and checks a key.
# The last three say where newer copies may be.
install_key() {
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
  # Only the key that was named is trusted, whatever else the file holds.
  GNUPGHOME=$work gpg --batch --quiet --no-autostart --import "$work/key" || true
  ensure_file "$1" "$(GNUPGHOME=$work gpg --batch --no-autostart --armor --export "$3")
" 644 repositories true
}
