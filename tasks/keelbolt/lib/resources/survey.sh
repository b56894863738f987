# shellcheck shell=sh disable=SC2034,SC2154
# Looks at all files and packages at once, so that a resource which is in place starts no program.
# The survey holds until the first change. From then on each resource looks for itself.

# The type and mode in hexadecimal, the mode, the ids of the owner and the group, and their names.
STATUS_FORMAT=%f:%a:%u:%g:%U:%G

# add_to_survey POSITION PATH COMPARES notes a path for `stat`, and for `sha256sum` if its content is
# compared. The lists of words are shell code, which names each path by a variable.
add_to_survey() {
  [ -e "$2" ] || [ -h "$2" ] || return 0
  eval "_path_$1=\$2"
  _status_positions="$_status_positions $1"
  _status_words="$_status_words \"\$_path_$1\""
  if [ "$3" = true ] && [ -f "$2" ] && [ ! -h "$2" ] && [ -r "$2" ]; then
    _digest_positions="$_digest_positions $1"
    _digest_words="$_digest_words \"\$_path_$1\""
  fi
}

# survey_with NAME POSITIONS COMMAND runs the command, which prints one line for each position, and
# keeps the lines as NAME_POSITION. If the command fails, it keeps none.
survey_with() {
  [ -n "$2" ] || return 0
  eval "$3" >"$work/survey" || return 0
  for _position in $2; do
    read -r "$1_$_position"
  done <"$work/survey"
}

survey() {
  is_surveyed=true
  _status_positions='' _status_words='' _digest_positions='' _digest_words=''
  each files add_to_survey position path compares
  survey_with surveyed_status "$_status_positions" "stat -c $STATUS_FORMAT -- $_status_words"
  survey_with surveyed_digest "$_digest_positions" "sha256sum -- $_digest_words"

  # The words " STATUS:NAME=VERSION ". dpkg-query fails if it has never heard of one of the names.
  surveyed_packages=''
  if [ -n "$PT_packages" ] && command -v apt-get >/dev/null; then
    # shellcheck disable=SC2016,SC2086 # A package's name holds no space or wildcard.
    surveyed_packages=$(dpkg-query -W -f ' ${db:Status-Status}:${Package}=${Version} ' -- $PT_packages) || true
  fi
}

# from_survey NAME sets $surveyed to what the survey found for the current resource. It returns false
# if it found nothing, or no longer holds.
from_survey() {
  [ "$is_surveyed" = true ] || return 1
  eval "surveyed=\${surveyed_$1_$position:-}"
  [ -n "$surveyed" ]
}

# find_digest PATH sets $digest to the SHA-256 of the current resource's file.
find_digest() {
  from_survey digest || surveyed=$(sha256sum <"$1")
  # sha256sum puts a backslash before a line in which it has escaped the name.
  digest=${surveyed#\\}
  digest=${digest%% *}
}

# is_settled PATTERN succeeds if the survey shows the current resource to be in place, so that it needs
# no subshell. The pattern is for its status, a space and its digest. An empty one matches nothing.
is_settled() {
  [ -n "$1" ] && from_survey status || return 1
  _status=$surveyed
  from_survey digest || true
  # shellcheck disable=SC2254
  case "$_status ${surveyed%% *}" in $1) return 0 ;; esac
  return 1
}
