# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2154
# The type `host`.
. "$library/resources/edits.sh"

converge_host() {
  edit_lines "$r_target" host ensure name ip host_aliases comment || return 0
  require_folder_of "$r_target"
  if begin edit "$r_target" "$(edit_diff show-removed)"; then
    save_edit "$r_target"
  fi
}
