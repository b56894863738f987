#!/bin/sh
# Stands in for systemctl, with its documented output and exit codes. A unit is a folder in /run/units that holds
# the files `active` and `enabled`. The unit `broken` never starts.
verb=$1
for word; do case $word in -*) ;; *) unit=$word ;; esac; done
state=/run/units/$unit
case $verb in
  show)
    [ -d "$state" ] && load=loaded active=$(cat "$state/active") || load=not-found active=inactive
    [ "$active" = active ] && pid=77 || pid=0
    printf 'MainPID=%s\nLoadState=%s\nActiveState=%s\n' "$pid" "$load" "$active"
    exit ;;
  is-enabled)
    [ -d "$state" ] || { echo "Failed to get unit file state for $unit.service: No such file or directory" >&2 && exit 1; }
    cat "$state/enabled"
    exec grep -qE '^(enabled|static)' "$state/enabled" ;;
esac
echo "$verb $unit" >>/run/units/log
case $verb:$unit in
  *start:broken) printf 'Job for broken.service failed.\nSee "systemctl status broken.service" for details.\n' >&2 && exit 1 ;;
  start:* | restart:*) echo active >"$state/active" ;;
  stop:*) echo inactive >"$state/active" ;;
  reload:*) grep -qx active "$state/active" || { echo "$unit.service is not active, cannot reload." >&2 && exit 1; } ;;
  enable:* | disable:*) grep -qx static "$state/enabled" || echo "${verb}d" >"$state/enabled" ;;
esac
