# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2016,SC2034,SC2154
# The type `ssh_authorized_key`. $r_entry is the key's line.
#
# A user can put links anywhere in a folder of theirs. So root reads and writes there as that user.
. "$library/resources/edits.sh"

READ_KEYS='[ ! -e "$KB_FILE" ] || exec cat -- "$KB_FILE"'
WRITE_KEYS='set -e
umask 077
mkdir -p -- "${KB_FILE%/*}"
if [ -h "$KB_FILE" ]; then KB_FILE=$(readlink -f -- "$KB_FILE"); fi
new=$(mktemp "$KB_FILE.XXXXXX")
if ! { cat >"$new" && sync -d "$new" && mv -f -- "$new" "$KB_FILE"; }; then
  rm -f -- "$new"
  exit 1
fi'

# Succeeds if the key's file, or the nearest folder above it, is the user's own or open to the user.
is_in_users_hands() {
  find_ancestor "$KB_FILE"
  [ "$own_uid" != 0 ] || [ "$(stat -c %u -- "$ancestor")" != 0 ] || [ -z "${r_target:-}" ]
}

converge_ssh_authorized_key() {
  if ! has_user "$r_user"; then
    [ "$r_ensure" = present ] || return 0
    require_user "$r_user"
    begin edit "${r_target:-~$r_user/.ssh/authorized_keys}" "+$r_entry" || return 0
  fi
  KB_FILE=${r_target:-}
  if [ -z "$KB_FILE" ]; then
    # A user's name holds nothing that the shell would act on.
    eval "home=~$r_user"
    KB_FILE=$home/.ssh/authorized_keys
    if [ ! -d "$home" ] && [ "$r_ensure" = present ]; then
      lacking "$r_user has no home folder $home; declare the user with managehome: true"
    fi
  fi
  export KB_FILE

  if is_in_users_hands; then
    run_code "$READ_KEYS" 60 "$r_user" >"$work/keys" </dev/null ||
      fail resource-failed "$r_user cannot read $KB_FILE: $(log_end 1)"
    edit_lines "$work/keys" ssh_authorized_key ensure name key entry || return 0
    begin edit "$KB_FILE" "$(edit_diff show-removed)" || return 0
    must "write $KB_FILE as $r_user" run_code "$WRITE_KEYS" 60 "$r_user" <"$work/edited"
    relabel "${KB_FILE%/*}"
    relabel "$KB_FILE"
  else
    edit_lines "$KB_FILE" ssh_authorized_key ensure name key entry || return 0
    require_folder_of "$KB_FILE"
    begin edit "$KB_FILE" "$(edit_diff show-removed)" || return 0
    # sshd reads the file as the user.
    r_new_mode=644
    save_edit "$KB_FILE"
  fi
}
