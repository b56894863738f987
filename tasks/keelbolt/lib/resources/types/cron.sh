# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2154
# The type `cron`. $r_job is the job's line in the crontab.
. "$library/resources/edits.sh"

# Copies the user's crontab to $work/crontab. Any doubt is a failure, as the copy replaces the crontab.
read_crontab() {
  : >"$work/crontab"
  if ! command -v crontab >/dev/null; then
    [ "$r_ensure" = absent ] || lacking 'there is no crontab program; declare the package that has it'
  elif crontab "$@" -l >"$work/crontab"; then
    return 0
  elif ! has_user "${r_user:-$(id -un)}"; then
    [ "$r_ensure" = absent ] || require_user "$r_user"
  elif ! grep -q 'no crontab for\|No such file' "$work/log"; then
    fail resource-failed "cannot read the crontab: $(log_end 3)"
  fi
}

converge_cron() {
  # Only root may name a user, even its own.
  set --
  if [ -n "${r_user:-}" ] && { [ "$own_uid" = 0 ] || [ "$r_user" != "$(id -un)" ]; }; then
    set -- -u "$r_user"
  fi
  read_crontab "$@"
  edit_lines "$work/crontab" cron ensure name job environment || return 0
  if begin edit "crontab${r_user:+ of $r_user}" "$(edit_diff hide-removed)"; then
    must 'install the crontab' crontab "$@" - <"$work/edited"
  fi
}
