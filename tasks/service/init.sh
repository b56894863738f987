#!/bin/sh
# Starts, stops, restarts, reloads, enables or disables a service, or reports its status. It answers
# with the keys of puppetlabs-service's shell task, and with `running`, `changed` and `changes`.
name=${PT_name:?}
action=${PT_action:?}
provider=${PT_provider-}
unit=$PT_name
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

json() { printf '"%s"' "$(printf %s "$1" | tr -c ' -~' ' ' | sed 's/[\\"]/\\&/g')"; }

fail() {
  printf '{"status": "failure", "_error": {"kind": "keelbolt/service-error", "msg": %s}}\n' \
    "$(json "$1")"
  exit 1
}

# look_systemd and look_service each set $status, $enabled, $running and $stopped.
look_systemd() {
  status=$(systemctl show --property=MainPID,LoadState,ActiveState -- "$name" 2>&1) ||
    fail "cannot ask systemd: $status"
  status=$(printf %s "$status" | tr '\n' ,)
  enabled=$(systemctl is-enabled -- "$unit" 2>/dev/null)
  # Follow an alias, such as sshd on Debian, because only its unit can be enabled or disabled.
  if [ "$enabled" = alias ] && unit=$(systemctl show --property=Id -- "$name"); then
    unit=${unit#Id=}
    enabled=$(systemctl is-enabled -- "$unit" 2>/dev/null)
  fi
  # A unit between two states is neither running nor stopped, so both start and stop act on it.
  case $status in
    *ActiveState=active* | *ActiveState=reloading*) running=true stopped=false ;;
    *ActiveState=inactive* | *ActiveState=failed*) running=false stopped=true ;;
    *) running=false stopped=false ;;
  esac
  case $action:$running:$status in
    status:*) ;;
    *:false:*LoadState=not-found*) fail "no service is named $name" ;;
  esac
}

look_service() {
  case $action in
    enable | disable) fail "to $action a service needs systemd, which is not running here" ;;
  esac
  status=$(service "$name" status 2>&1)
  # The LSB gives the exit statuses 1 to 3 to a service that is not running.
  case $?:$status in
    *'unrecognized service'*) fail "$status" ;;
    0:*) running=true stopped=false ;;
    [123]:*) running=false stopped=true ;;
    *) fail "cannot tell whether $name is running: $status" ;;
  esac
  enabled=disabled
  for link in /etc/rc[2-5].d/S[0-9][0-9]"$name"; do
    if [ -e "$link" ]; then enabled=enabled; fi
  done
}

act_systemd() { systemctl "$action" --no-ask-password -- "$unit"; }

# Succeeds if the service is a oneshot unit that has ended well. Such a unit is not meant to keep
# running.
has_done_its_job() {
  [ "$provider" = systemd ] || return 1
  $stopped || return 1
  properties=$(systemctl show --property=Type,Result -- "$unit" | sort | tr '\n' ,)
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

if [ -z "$provider" ] || [ "$provider" = null ]; then
  if [ -d /run/systemd/system ]; then provider=systemd; else provider=service; fi
fi
"look_$provider"
# A static or generated unit has nothing to enable or disable.
case $action:$running:$stopped:$enabled in
  reload:false:*) fail "$name is not running, so it cannot be reloaded" ;;
  status:* | start:true:* | stop:*:true:*) changed=false ;;
  enable:*:enabled | *able:*:static | *able:*:generated | *able:*:transient) changed=false ;;
  disable:*:disabled | disable:*:masked*) changed=false ;;
  *) changed=true ;;
esac

if $changed && [ "${PT__noop-}" != true ]; then
  before=$enabled
  said=$("act_$provider" 2>&1 </dev/null) || fail "cannot $action $name: $said"
  "look_$provider"
  case $action:$running in
    *able:*)
      if [ "$enabled" = "$before" ]; then changed=false; fi
      ;;
    *start:false | reload:false)
      has_done_its_job || fail "$name is not running after its $action: $status"
      ;;
    stop:true) fail "$name is still running after its stop: $status" ;;
  esac
fi

changes=''
if $changed; then
  changes="{\"resource\": $(json "service $name"), \"action\": \"$action\"}"
fi
printf '{"status": %s, "enabled": %s, "running": %s, "changed": %s, "changes": [%s]}\n' \
  "$(json "$status")" "$(json "$enabled")" "$running" "$changed" "$changes"
