# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2034,SC2154
# The type `service`. Its attributes start, stop, restart and status are commands that take the place
# of the service manager's.

is_installed() {
  if [ "$provider" = service ]; then
    [ -e "/etc/init.d/$name" ]
  else
    case $status in *LoadState=not-found*) false ;; esac
  fi
}

# Sets $status, $enabled, $running and $stopped.
look_at_service() {
  _action=$action
  action=status status='' enabled=disabled running=false stopped=true
  if [ "$provider" = systemd ] || is_installed; then "look_$provider"; fi
  action=$_action
  [ -n "${r_status:-}" ] || return 0
  if run_code "$r_status" "$wait_timeout" </dev/null; then
    running=true stopped=false
  else
    running=false stopped=true
  fi
}

act_as_declared() {
  case $action:$provider in
    *able:service)
      update-rc.d "$name" defaults && update-rc.d "$name" "$action"
      return
      ;;
    *able:*) _own_command='' ;;
    *) eval "_own_command=\${r_$action:-}" ;;
  esac
  if [ -z "$_own_command" ]; then
    "act_$provider"
    return
  fi
  # A daemon may inherit the output, and would hold a pipe open for ever.
  run_code "$_own_command" "$wait_timeout" >"$work/said" 2>&1
  _exit_status=$?
  [ "${r_is_secret:-}" = true ] || cat "$work/said"
  return "$_exit_status"
}

# take_action ACTION [WORD] takes the action, if that would change the service. WORD reports it.
take_action() {
  action=$1
  needs_action || return 0
  case $action:$provider in
    *able:service)
      command -v update-rc.d >/dev/null || fail service-error "to $action it needs systemd or update-rc.d"
      ;;
  esac
  _earlier_changes=$changes
  begin "${2:-$1}" "service $name" || return 0
  if [ "$provider" = systemd ]; then
    look_at "$name"
    reload_units
  fi
  act_and_verify act_as_declared look_at_service || changes=$_earlier_changes
}

converge_service() {
  . "$library/service.sh"
  set +e
  name=$r_name provider=${r_provider:-} action=status
  choose_service_manager
  look_at_service
  if [ -z "${r_status:-}" ] && ! is_installed; then
    if [ "${r_ensure:-}" = running ] || [ "${r_enable:-}" = true ] || is_pending "$key"; then
      [ "${r_ensure:-}" = stopped ] || lacking "no service is named $name"
    fi
  fi

  case ${r_enable:-}:$provider:$enabled in
    :* | true:service:enabled | false:service:disabled | false:systemd: | false:systemd:not-found) ;;
    true:*) take_action enable ;;
    false:*) take_action disable ;;
  esac
  if [ "${r_ensure:-}" = stopped ]; then
    take_action stop
  elif [ "$running" = false ]; then
    # A service that starts now reads the new files anyway.
    if [ "${r_ensure:-}" = running ]; then take_action start; fi
  elif is_pending "$key"; then
    take_action restart "${r_restart:+refresh}"
  fi
  clear_pending "$key"
}
