#!/bin/sh
# Starts, stops, restarts, reloads, enables or disables a service, or reports its status. It answers
# with the keys of puppetlabs-service's shell task, and with `running`, `changed` and `changes`.
# shellcheck source=SCRIPTDIR/../keelbolt/lib/service.sh
. "${0%/*}/../../keelbolt/lib/service.sh"
name=${PT_name:?}
action=${PT_action:?}
provider=${PT_provider-}
# A parameter that is given as null arrives as that word.
if [ "$provider" = null ]; then provider=''; fi
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

json() { printf '"%s"' "$(printf %s "$1" | tr -c ' -~' ' ' | sed 's/[\\"]/\\&/g')"; }

fail() {
  printf '{"status": "failure", "_error": {"kind": "keelbolt/%s", "msg": %s}}\n' \
    "$1" "$(json "$2")"
  exit 1
}

choose_service_manager
"look_$provider"
changed=false
if needs_action; then
  if [ "${PT__noop-}" = true ] || act_and_verify "act_$provider" "look_$provider"; then
    changed=true
  fi
fi

changes=''
if $changed; then
  changes="{\"resource\": $(json "service $name"), \"action\": \"$action\"}"
fi
printf '{"status": %s, "enabled": %s, "running": %s, "changed": %s, "changes": [%s]}\n' \
  "$(json "$status")" "$(json "$enabled")" "$running" "$changed" "$changes"
