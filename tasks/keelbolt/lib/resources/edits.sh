# shellcheck shell=sh disable=SC2034,SC2154,SC3067
# What the types share that keep some lines of a file: see edit.awk.

# edit_lines FILE TYPE ATTRIBUTE... runs the type's awk program on the file, with those attributes. It
# returns false if nothing is to change. Otherwise the new text is in $work/edited.
edit_lines() {
  _file=$1
  _program=$library/resources/types/$2.awk
  shift 2
  if [ ! -e "$_file" ]; then
    require_visible "$_file"
    _file=/dev/null
  elif [ ! -f "$_file" ]; then
    fail resource-failed "$_file is not a plain file"
  fi
  require_readable "$_file"
  for _attribute; do
    export "r_$_attribute"
  done
  _status=0
  awk -v diff="$work/diff" -f "$library/resources/edit.awk" -f "$_program" <"$_file" \
    >"$work/edited" || _status=$?
  case $_status in
    0) return 1 ;;
    3) fail resource-failed "$(cat "$work/edited")" ;;
    10) is_text "$_file" || fail resource-failed "$_file holds NUL bytes, so it is not plain text" ;;
    *) fail resource-failed "cannot edit $_file: $(log_end 3)" ;;
  esac
}

# edit_diff hide-removed|show-removed prints the last edit's changed lines, without secrets.
edit_diff() { conceal '' "$1" <"$work/diff"; }

# save_edit PATH replaces the file, or the one that it links to, by the last edit's text. The file keeps
# its owner and its mode.
save_edit() {
  _real=$1
  if [ -h "$1" ]; then
    # The test follows the link as a write would, so it fails where the kernel protects against that.
    [ -e "$1" ] || fail resource-failed "$1 is a link that cannot be followed"
    _real=$(readlink -f -- "$1")
  fi
  notify_of "$_real" ''
  look_at_path "$_real"
  # A new file gets the user's own group, or else its folder's.
  _early_mode=''
  if [ -O "$_real" ] && [ -G "$_real" ] && [ -G "${_real%/*}/" ]; then _early_mode=$mode; fi
  stage "$_real" "$_early_mode" cat "$work/edited"
  if [ "$kind" = absent ]; then
    place "$_real" "${r_new_mode:-644}"
  elif [ -O "$_real" ] && [ -G "$_real" ] && [ -G "$staged" ]; then
    place "$_real" "$mode"
  else
    place "$_real" "$mode" "$uid:$gid"
  fi
}
