# shellcheck shell=sh disable=SC2154
# Looks at one service and changes it, with systemd or with its init script.
#
# The caller defines `fail KIND MESSAGE`, runs without `set -e`, and sets:
#   name      the service
#   action    start, stop, restart, reload, enable, disable or status
#   provider  systemd, service, or nothing

choose_service_manager() {
  unit_name=$name
  if [ -n "$provider" ]; then return 0; fi
  if [ -d /run/systemd/system ]; then provider=systemd; else provider=service; fi
}

# look_systemd and look_service each set $status, $enabled, $running and $stopped.
look_systemd() {
  status=$(systemctl show --property=MainPID,LoadState,ActiveState -- "$name" 2>&1) ||
    fail service-error "cannot ask systemd: $status"
  status=$(printf %s "$status" | tr '\n' ,)
  enabled=$(systemctl is-enabled -- "$unit_name" 2>/dev/null)
  # Follow an alias, such as sshd on Debian, because only its unit can be enabled or disabled.
  if [ "$enabled" = alias ] && unit_name=$(systemctl show --property=Id -- "$name"); then
    unit_name=${unit_name#Id=}
    enabled=$(systemctl is-enabled -- "$unit_name" 2>/dev/null)
  fi
  # A unit between two states is neither running nor stopped, so both start and stop act on it.
  case $status in
    *ActiveState=active* | *ActiveState=reloading*) running=true stopped=false ;;
    *ActiveState=inactive* | *ActiveState=failed*) running=false stopped=true ;;
    *) running=false stopped=false ;;
  esac
  case $action:$running:$status in
    status:*) ;;
    *:false:*LoadState=not-found*) fail service-error "no service is named $name" ;;
  esac
}

look_service() {
  case $action in
    enable | disable) fail service-error "to $action a service needs systemd, which is not running here" ;;
  esac
  status=$(service "$name" status 2>&1)
  # The LSB gives the exit statuses 1 to 3 to a service that is not running.
  case $?:$status in
    *'unrecognized service'*) fail service-error "$status" ;;
    0:*) running=true stopped=false ;;
    [123]:*) running=false stopped=true ;;
    *) fail service-error "cannot tell whether $name is running: $status" ;;
  esac
  enabled=disabled
  for link in /etc/rc[2-5].d/S[0-9][0-9]"$name"; do
    if [ -e "$link" ]; then enabled=enabled; fi
  done
}

act_systemd() { systemctl "$action" --no-ask-password -- "$unit_name"; }

# Succeeds if the service is a oneshot unit that has ended well. Such a unit is not meant to keep
# running.
has_done_its_job() {
  [ "$provider" = systemd ] || return 1
  $stopped || return 1
  properties=$(systemctl show --property=Type,Result -- "$unit_name" | sort | tr '\n' ,)
  [ "$properties" = Result=success,Type=oneshot, ]
}

# Runs the service's init script. Its output goes through a file, because the daemon may inherit
# that output, and would hold a pipe open for ever.
act_service() {
  log=$(mktemp) || return
  service "$name" "$action" >"$log" 2>&1
  exit_status=$?
  cat "$log" && rm -f "$log"
  return "$exit_status"
}

# Succeeds if the action would change the service, as it was last looked at.
needs_action() {
  # A static or generated unit has nothing to enable or disable.
  case $action:$running:$stopped:$enabled in
    reload:false:*) fail service-error "$name is not running, so it cannot be reloaded" ;;
    status:* | start:true:* | stop:*:true:*) false ;;
    enable:*:enabled | *able:*:static | *able:*:generated | *able:*:transient) false ;;
    disable:*:disabled | disable:*:masked*) false ;;
    *) true ;;
  esac
}

# act_and_verify ACT LOOK runs the one function, and then fails unless the other sees its effect. It
# returns false if the service has turned out to have nothing to enable or disable.
act_and_verify() {
  before=$enabled
  said=$("$1" 2>&1 </dev/null) || fail service-error "cannot $action $name: $said"
  "$2"
  case $action:$running in
    *able:*) [ "$enabled" != "$before" ] ;;
    *start:false | reload:false)
      has_done_its_job || fail service-error "$name is not running after its $action: $status"
      ;;
    stop:true) fail service-error "$name is still running after its stop: $status" ;;
  esac
}
