# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2154
# The type `ini_setting`.
. "$library/resources/edits.sh"

converge_ini_setting() {
  edit_lines "$r_path" ini_setting ensure section setting value key_val_separator || return 0
  require_folder_of "$r_path"
  if begin edit "$r_path" "$(edit_diff hide-removed)"; then
    save_edit "$r_path"
  fi
}
