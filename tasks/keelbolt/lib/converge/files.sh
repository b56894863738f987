# shellcheck shell=sh disable=SC2034,SC2154
# Files, each replaced in one step.

# read_file PATH sets $text to the file's content, final newlines included.
read_file() {
  text=$(cat "$1" && echo .)
  text=${text%.}
}

# keep_file PATH CONTENT MODE SECRET corrects the mode and the note of a file whose content is right
# already.
keep_file() {
  if [ "$(stat -Lc %a "$1")" != "$3" ]; then
    if change chmod "$1"; then chmod "$3" "$1"; fi
  elif has_note "$1" && holds_secret "$2"; then
    # The data now marks one of the file's values as a secret. Remove the note, or else a later diff
    # would show that value.
    change 'mark as secret' "$1" || return 0
  fi
  note_text "$1" "$2" "$4"
}

# rename_once_on_disk TEMPORARY PATH
rename_once_on_disk() {
  # Without -d, the sync of uutils waits for every filesystem, whatever file it is given.
  sync -d "$1" || return 1
  mv -f "$1" "$2"
}

# write_and_rename PATH CONTENT MODE TEMPORARY writes the temporary file, and renames it to PATH.
write_and_rename() {
  (umask 077 && printf %s "$2" >"$4") || return 1
  chmod "$3" "$4" || return 1
  rename_once_on_disk "$4" "$1"
}

# ensure_file PATH CONTENT [MODE] [SERVICE] [SECRET] replaces the file in one step, if it differs,
# and marks the service for a restart. If SECRET is true, the change has no diff.
ensure_file() {
  _mode=${3:-644}
  _action=create
  _diff=''
  text=''
  if [ -e "$1" ]; then
    read_file "$1"
    _action=update
    if [ "$text" = "$2" ]; then
      keep_file "$1" "$2" "$_mode" "${5:-false}"
      return 0
    fi
  fi
  if [ "${5:-false}" != true ]; then
    _diff=$(difference "$1" "$text" "$2")
  fi
  notify_of "$1" "${4:-}"
  change "$_action" "$1" "$_diff" || return 0
  mkdir -p "${1%/*}"
  # The dot hides the temporary file from programs that read the whole folder, as the kubelet does.
  _new=${1%/*}/.${1##*/}.new
  if ! write_and_rename "$1" "$2" "$_mode" "$_new"; then
    rm -f "$_new"
    fail write-failed "cannot write $1: $(log_end 1)"
  fi
  note_text "$1" "$2" "${5:-false}"
}

# remove_file PATH [SERVICE] removes the file, if it exists, and marks the service for a restart.
remove_file() {
  [ -e "$1" ] || return 0
  notify_of "$1" "${2:-}"
  if change delete "$1"; then
    rm -f "$1"
    remove_note "$1"
  fi
}

# want_file PATH CONTENT MODE SERVICE SECRET KEEP writes one item of the list `files`, and adds a
# line for it to $_wanted. A file that is to be kept gets no line, so no later run removes it.
want_file() {
  ensure_file "$1" "$2" "$3" "$4" "$5"
  if [ "$6" != true ]; then
    _wanted="$_wanted${4:--} $1
"
  fi
}

# ensure_files OWNER writes the list `files`, and removes the files that this owner wrote before and
# no longer lists. $state/OWNER.files records them, each as SERVICE PATH, with - for no service.
ensure_files() {
  _wanted=''
  _record=$state/$1.files
  _before=''
  each files want_file path content mode service secret keep
  if [ -e "$_record" ]; then
    read_file "$_record"
    _before=$text
    while read -r _service _path; do
      case $_wanted in
        *" $_path
"*) ;;
        *) remove_file "$_path" "${_service#-}" ;;
      esac
    done <"$_record"
  fi
  if ! noop && [ "$_before" != "$_wanted" ]; then
    mkdir -p "$state"
    printf %s "$_wanted" >"$_record"
  fi
}
