# shellcheck shell=sh disable=SC2034,SC2154
# Diffs that show no secret.

# holds_secret TEXT succeeds if the text holds one of the input's secrets, however the secret is
# quoted or folded.
holds_secret() {
  if [ -z "${PT__secrets:-}" ] || [ -z "$1" ]; then return 1; fi
  printf '%s\n' "$PT__secrets" >"$work/known-secrets"
  printf %s "$1" | tr -d '\\"%'"' \t\n" | grep -qFf "$work/known-secrets"
}

# conceal TEXT [hide-removed] copies a diff from stdin, and redacts the value of any line that may
# hold a secret. TEXT is the whole new text, since a secret may be folded over more lines than the
# diff shows. With hide-removed, it also redacts the values of the lines that the diff removes.
conceal() {
  printf '%s\n' "${PT__secrets:-}" >"$work/known-secrets"
  printf '%s\n' "$1" >"$work/whole-text"
  awk -v removed="${2:-}" '
    function unquoted(line) {
      gsub(/[\\\047"% \t]/, "", line)
      return line
    }

    # Notes each line of the whole text that holds a part of this secret.
    function mark(secret,    from, at, n) {
      from = 0
      while ((at = index(substr(joined, from + 1), secret)) > 0) {
        from += at
        for (n = 1; n <= count; n++) {
          if (end[n] >= from && end[n - 1] < from + length(secret) - 1) marked[lines[n]] = 1
        }
      }
    }

    # Splits a line into its indent, its name if it starts with one, and its value. The name keeps
    # its separator.
    function parse(line) {
      match(line, /^[ \t]*(- )?/)
      indent = substr(line, 1, RLENGTH)
      name = ""
      value = substr(line, RLENGTH + 1)
      if (value !~ /^[^ ]*=$/ && match(value, /^"?[A-Za-z_.-]+"?( *= *|: +|:$)/)) {
        name = substr(value, 1, RLENGTH)
        value = substr(value, RLENGTH + 1)
      }
    }

    BEGIN { secret_name = "(password|passwd|pwd|secret|token|authorization)[\"\047]?" }
    FILENAME == ARGV[1] { if ($0 != "") secrets[$0] = 1; next }
    FILENAME == ARGV[2] {
      lines[++count] = $0
      joined = joined unquoted($0)
      end[count] = length(joined)
      next
    }
    FNR == 1 { for (secret in secrets) mark(secret) }
    /^(@@|\\)/ { print; next }
    {
      sign = substr($0, 1, 1)
      line = substr($0, 2)
      parse(line)
      # In a list of flags or variables, a name and its value are on two lines.
      if (name ~ /^name:/) follows_secret_name = (tolower(value) ~ (secret_name "$"))
      is_named = (tolower(line) ~ (secret_name " *[=:] *[^ ]")) ||
        (follows_secret_name && name ~ /^value:/)
      is_trivial = (value ~ /^"?(true|false)?"?,?$/)

      if (line in marked || $0 in marked) {
        for (secret in secrets) if (index(unquoted(name), secret)) name = ""
        print sign indent name "[redacted]"
      } else if (is_named && !is_trivial) {
        print sign indent name "[redacted]"
      } else if (sign == "-" && removed == "hide-removed" && length(value) > 3 && !is_trivial) {
        print sign indent name "[redacted]"
      } else {
        gsub(/:\/\/[^\/ ]*@/, "://[redacted]@", line)
        print sign line
      }
    }' "$work/known-secrets" "$work/whole-text" -
}

# find_note NAME sets $note to the path of the note about a text. The note holds the text's digest,
# and says that keelbolt wrote the text with no secret in it.
# A diff shows the values that it removes only if the old text has such a note. A run knows only
# today's secrets, so any other old value may be yesterday's secret, or the site's own.
find_note() {
  note=$state/plain/
  _rest=$1
  while [ "${_rest#*/}" != "$_rest" ]; do
    note=$note${_rest%%/*}%
    _rest=${_rest#*/}
  done
  note=$note$_rest
}

has_note() {
  find_note "$1"
  [ -e "$note" ]
}

remove_note() {
  if has_note "$1"; then rm -f "$note"; fi
}

# write_note NAME DIGEST. If the note cannot be written, the next diff only shows less.
write_note() {
  find_note "$1"
  [ -d "$state/plain" ] || mkdir -p "$state/plain" || return 0
  printf '%s  -\n' "${2%% *}" >"$note" || return 0
}

# is_noted NAME TEXT succeeds if the note for that name has this text's digest.
is_noted() {
  find_note "$1"
  [ -r "$note" ] && [ "$(cat "$note")" = "$(printf %s "$2" | sha256sum)" ]
}

# note_text NAME TEXT [SECRET] writes the note for a text without secrets, and removes the note for
# any other text.
note_text() {
  if noop; then return 0; fi
  if [ "${3:-false}" = true ] || holds_secret "$2"; then
    remove_note "$1"
  elif ! is_noted "$1" "$2"; then
    write_note "$1" "$(printf %s "$2" | sha256sum)"
  fi
}

# difference NAME OLD NEW prints the diff of two texts of the thing with that name, without secrets.
difference() {
  _removed=hide-removed
  # A value that a secret replaces was a secret too, even if the data did not mark it as one.
  if is_noted "$1" "$2" && ! holds_secret "$2" && ! holds_secret "$3"; then
    _removed=''
  fi
  printf %s "$2" >"$work/old"
  printf %s "$3" | diff -u "$work/old" - 2>/dev/null | sed 1,2d | conceal "$3" "$_removed"
}
