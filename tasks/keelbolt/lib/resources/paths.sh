# shellcheck shell=sh disable=SC2034,SC2154
# Looks at paths, and replaces files in one step.

# look_at_path PATH [own] sets $kind to absent, file, directory, link or special. Unless the path is
# absent it also sets $mode, $uid, $gid, $user and $group. `own` marks the current resource's path.
look_at_path() {
  if [ -h "$1" ]; then
    kind='link'
  elif [ -d "$1" ]; then
    kind=directory
  elif [ -f "$1" ]; then
    kind='file'
  elif [ -e "$1" ]; then
    kind=special
  else
    require_visible "$1"
    kind=absent
    return 0
  fi
  if [ -z "${2:-}" ] || ! from_survey status; then
    surveyed=$(stat -c "$STATUS_FORMAT" -- "$1")
  fi
  surveyed=${surveyed#*:}
  mode=${surveyed%%:*} surveyed=${surveyed#*:}
  uid=${surveyed%%:*} surveyed=${surveyed#*:}
  gid=${surveyed%%:*} surveyed=${surveyed#*:}
  user=${surveyed%%:*} group=${surveyed#*:}
}

# find_ancestor PATH sets $ancestor to the nearest path above this one that exists.
find_ancestor() {
  ancestor=${1%/*}
  while [ -n "$ancestor" ] && [ ! -e "$ancestor" ]; do
    ancestor=${ancestor%/*}
  done
  ancestor=${ancestor:-/}
}

# require_visible PATH fails if the path only seems absent, because a folder above it is closed.
require_visible() {
  find_ancestor "$1"
  if [ -d "$ancestor" ] && [ ! -x "$ancestor" ]; then
    fail resource-failed "$(id -un) may not look into $ancestor; give --run-as root"
  fi
}

require_readable() {
  [ -r "$1" ] || fail resource-failed "$(id -un) may not read $1; give --run-as root"
}

# require_folder_of PATH fails unless the path's folder exists.
require_folder_of() {
  [ -d "${1%/*}/" ] ||
    lacking "there is no folder ${1%/*}; declare it as a file with ensure: directory"
}

is_text() {
  tr -dc '\000' <"$1" >"$work/nuls" && [ ! -s "$work/nuls" ]
}

# stage PATH MODE COMMAND... sets $staged to a new file beside the path, which holds what the command
# prints. The file is never opened through a link that somebody has put in its place. It is private,
# or else has that mode at once, which saves a chmod. MODE must be empty if its owner is to change.
stage() {
  # The name is this run's own, because other hosts may share the folder.
  staged=${1%/*}/.keelbolt-${work##*/}
  _destination=$1
  staged_mode=''
  case $2 in [46][0246][0246]) staged_mode=$2 ;; esac
  shift 2
  if [ -e "$staged" ] || [ -h "$staged" ]; then fail resource-failed "$staged is in the way"; fi
  # shellcheck disable=SC2016
  cleanup='[ ! -e "$staged" ] || rm -f "$staged"'
  umask "0$((777 - ${staged_mode:-600}))"
  set -C
  "$@" >"$staged" || fail resource-failed "cannot write $_destination: $(log_end 1)"
  set +C
  umask 022
  [ -z "$staged_mode" ] || confirm_staged_mode
}

# A folder's default ACL overrides the umask, so the first file of each folder and mode is looked at.
confirm_staged_mode() {
  _case="$staged_mode $staged"
  if [ -e "$work/confirmed" ] && IFS= read -r _confirmed <"$work/confirmed" && [ "$_confirmed" = "$_case" ]; then
    return 0
  fi
  if [ "$(stat -c %a -- "$staged")" = "$staged_mode" ]; then
    printf '%s\n' "$_case" >"$work/confirmed"
  else
    staged_mode=''
  fi
}

# finish_staged PATH MODE [OWNER] gives the staged file its owner, as chown takes it, and its mode.
finish_staged() {
  if [ -n "${3:-}" ]; then
    must "give $1 to $3" chown -h -- "$3" "$staged"
  fi
  [ "$staged_mode" = "$2" ] || must "write $1" chmod "$2" "$staged"
}

# place PATH MODE [OWNER] puts the staged file at the path.
place() {
  finish_staged "$@"
  if ! rename_once_on_disk "$staged" "$1"; then
    # A file that is a mount point, as /etc/hosts is in a container, cannot be renamed over.
    grep -q 'resource busy\|Resource busy' "$work/log" ||
      fail resource-failed "cannot write $1: $(log_end 1)"
    cat "$staged" >"$1"
    if [ -n "${3:-}" ]; then chown -- "$3" "$1"; fi
    chmod "$2" "$1"
  fi
  relabel "$1"
}

# place_new PATH MODE [OWNER] is `place` for a path where nothing was. No old content is at stake, so
# the file reaches the disk with all other new ones, in `flush_new_files`.
place_new() {
  finish_staged "$@"
  must "write $1" mv -f "$staged" "$1"
  printf '%s\n' "$1" >>"$work/new-files"
  relabel "$1"
}

flush_new_files() {
  [ -e "$work/new-files" ] || return 0
  while IFS= read -r _new; do
    if [ -f "$_new" ] && [ -r "$_new" ]; then printf '%s\0' "$_new"; fi
  done <"$work/new-files" >"$work/to-flush"
  [ ! -s "$work/to-flush" ] || must 'write the new files to the disk' xargs -0 sync -d <"$work/to-flush"
}

# relabel PATH gives a new file the SELinux label that the policy has for its name.
relabel() {
  if [ -e /sys/fs/selinux/enforce ] && command -v restorecon >/dev/null; then
    restorecon "$1"
  fi
}
