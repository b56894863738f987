# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2034,SC2154
# The type `file_line`. Its patterns arrive as POSIX extended regular expressions.
. "$library/resources/edits.sh"

# matching_lines PATTERN prints the numbers of the file's lines that match, with spaces between them.
matching_lines() {
  [ -f "$r_path" ] || return 0
  require_readable "$r_path"
  printf '%s\n' "$1" >"$work/pattern"
  tr -d '\r' <"$r_path" | grep -anEf "$work/pattern" >"$work/matches" || [ $? = 1 ] ||
    fail resource-failed "cannot search $r_path: $(log_end 1)"
  while IFS=: read -r _number _; do
    printf '%s ' "$_number"
  done <"$work/matches"
}

converge_file_line() {
  if [ "$r_ensure" = present ] && [ ! -e "$r_path" ]; then
    require_visible "$r_path"
    lacking "there is no file $r_path; declare it as a file with ensure: present"
  fi
  if [ -n "${r_match:-}" ]; then
    matching_lines "$r_match" >"$work/numbers"
    read -r r_matches <"$work/numbers" || true
  fi
  if [ -n "${r_after:-}" ]; then
    matching_lines "$r_after" >"$work/numbers"
    read -r r_anchors <"$work/numbers" || true
  fi
  edit_lines "$r_path" file_line path ensure line matches anchors multiple replace \
    append_on_no_match match_for_absence || return 0
  if begin edit "$r_path" "$(edit_diff hide-removed)"; then
    save_edit "$r_path"
  fi
}
