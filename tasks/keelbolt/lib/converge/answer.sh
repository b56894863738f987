# shellcheck shell=sh disable=SC2034,SC2154
# The task's answer: its changes and its error, as JSON.

# json TEXT prints the text as a JSON string, without invalid UTF-8 and most control characters.
json() {
  printf '"'
  printf '%s\n' "$1" | { iconv -cf UTF-8 -t UTF-8 2>/dev/null || true; } |
    tr -d '\000-\010\013-\037' |
    sed 's/\\/\\\\/g; s/"/\\"/g; s/\t/\\t/g; $!s/$/\\n/' | tr -d '\n'
  printf '"'
}

# json_member NAME TEXT adds a comma and a member to $_members, unless the text is empty. A few lines
# of plain text cost no process.
json_member() {
  [ -n "$2" ] || return 0
  case $2 in
    *[!\ -~"$newline"]* | *[\\\"]*) _members="$_members,\"$1\":$(json "$2")" ;;
    *"$newline"*"$newline"*"$newline"*) _members="$_members,\"$1\":$(json "$2")" ;;
    *)
      _text=$2
      while [ "${_text#*"$newline"}" != "$_text" ]; do
        _text=${_text%%"$newline"*}\\n${_text#*"$newline"}
      done
      _members="$_members,\"$1\":\"$_text\""
      ;;
  esac
}

# change ACTION RESOURCE [DIFF] records a change. It returns false in a no-op run, so that
# `if change ...; then` guards the work.
change() {
  _shown=${3:-}
  if holds_secret "$_shown"; then
    _shown=$(printf '%s\n' "$_shown" | conceal "$_shown")
  fi
  _members=''
  json_member resource "$2"
  json_member action "$1"
  json_member diff "$_shown"
  json_member subject "$subject"
  changes="$changes,{${_members#,}}"
  ! noop
}

# fail KIND MESSAGE ends the task with an error of the kind MODULE/KIND.
fail() {
  failure="{\"kind\":\"$module/$1\",\"msg\":$(json "$2"),\"details\":{}}"
  exit 1
}

# unknown WHAT VALUE is the last arm of a `case` on a task's stage or job.
unknown() { fail "unknown-$1" "the task has no $1 '$2'"; }

# Answers with the text that a job left in $work/text, if it left any.
answer_with_text() {
  if [ -e "$work/text" ]; then
    answer=",\"text\":$(json "$(cat "$work/text")")"
  fi
}

# log_end [COUNT] prints the last lines of the task's log, indented for a message.
log_end() {
  grep -v '^[[:space:]]*$' "$work/log" | tail -n "${1:-12}" | cut -c 1-400 | sed 's/^/  /'
}

# wind_up STATUS runs $cleanup. If the status is that of a failure which `fail` has not described, it
# first sets $failure.
wind_up() {
  set +e
  if [ "$1" != 0 ] && [ -z "$failure" ]; then
    failure="{\"kind\":\"$module/task-failed\",\"msg\":$(json "it stopped with status $1:
$(log_end 12)"),\"details\":{}}"
  fi
  eval "$cleanup"
}

# Prints the task's answer, however the task ends.
finish() {
  wind_up $?
  if [ -n "$changes" ]; then _changed=true; else _changed=false; fi
  printf '{"changed":%s,"changes":[%s]%s%s}\n' \
    "$_changed" "${changes#,}" "$answer" "${failure:+,\"_error\":$failure}" >&3
  rm -rf "$work"
}
