# shellcheck shell=sh disable=SC2034,SC2154
# The type `exec`. $r_setting is shell code that sets the folder, the variables and the umask of its
# commands. $r_creates, $r_onlyif and $r_unless are lists of shell words.

# run_as_declared COMMAND sets $exit_status. It fails the resource if the command takes too long.
run_as_declared() {
  exit_status=0
  : >"$work/log"
  _began=$(date +%s)
  run_code "$r_setting$1" "$r_timeout" "${r_user:-}" "${r_group:-}" </dev/null || exit_status=$?
  case $r_timeout:$exit_status in
    0:*) ;;
    *:124 | *:137 | *:143)
      if [ $(($(date +%s) - _began)) -ge "$r_timeout" ]; then
        fail_with_output "it was stopped after $r_timeout s; timeout gives it longer"
      fi
      ;;
  esac
}

fail_with_output() {
  _output=''
  if [ "$r_logoutput" != false ] && [ "${r_is_secret:-}" != true ]; then _output=$(log_end 12); fi
  fail resource-failed "$1${_output:+:$newline$_output}"
}

# Succeeds if the commands' folder and user are there.
can_run() {
  if [ -n "${r_cwd:-}" ] && [ ! -d "$r_cwd" ]; then
    lacking "its cwd $r_cwd is no folder"
    return 1
  elif [ -n "${r_user:-}" ] && ! has_user "$r_user"; then
    require_user "$r_user"
    return 1
  elif [ -n "${r_group:-}" ] && ! has_group "$r_group"; then
    require_group "$r_group"
    return 1
  fi
}

# run_guard COMMAND [strictly] succeeds if the command does. Strictly, a program that is not there fails
# the resource: a misspelt onlyif would else hold the command back for ever, without a word.
run_guard() {
  run_as_declared "$1"
  if [ "$exit_status" = 127 ] && [ -n "${2:-}" ] && ! { noop && [ "$is_behind" = true ]; }; then
    fail_with_output 'onlyif names a program that is not there'
  fi
  [ "$exit_status" = 0 ]
}

# Succeeds if no guard holds the command back.
is_due() {
  eval "set -- ${r_creates:-}"
  for _created; do
    if [ -e "$_created" ]; then return 1; fi
    require_visible "$_created"
  done
  # A preview cannot ask the guards in a folder, or as a user, that is still to be made.
  can_run || return 0
  eval "set -- ${r_onlyif:-}"
  for _guard; do
    run_guard "$_guard" strictly || return 1
  done
  eval "set -- ${r_unless:-}"
  for _guard; do
    if run_guard "$_guard"; then return 1; fi
  done
}

# execute ACTION COMMAND tries the command until its exit status is one of `returns`.
execute() {
  _command=$2
  if [ "$_command" = "$r_title" ]; then _command=''; fi
  begin "$1" "exec $r_title" "$_command" || return 0
  _tries_left=$r_tries
  while run_as_declared "$2"; do
    case " $r_returns " in *" $exit_status "*) break ;; esac
    _tries_left=$((_tries_left - 1))
    [ "$_tries_left" -gt 0 ] || fail_with_output "the command exited with status $exit_status"
    sleep "$r_try_sleep"
  done
  if [ "$r_logoutput" = true ] && [ "${r_is_secret:-}" != true ]; then output=$(log_end 100); fi
}

converge_exec() {
  if [ "$r_refreshonly" != true ] && is_due; then
    execute run "$r_command"
    # A preview cannot see that the command has satisfied its own guards.
    if noop && [ -n "${r_creates:-}${r_onlyif:-}${r_unless:-}" ]; then return 0; fi
  fi
  if is_pending "$key" && is_due; then
    execute refresh "${r_refresh:-$r_command}"
  fi
  clear_pending "$key"
}
