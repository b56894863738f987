#!/bin/sh
# Stands in for systemctl, with its documented output and exit codes. A unit is a folder in /run/units that holds
# the files `active` and `enabled`. The unit `broken` never starts, `brief` ends at once, `job` is a oneshot, and
# `nickname` is an alias of `web`.
verb=$1
for word; do case $word in -*) ;; *) unit=$word ;; esac; done
case $verb:$unit in
  is-enabled:nickname) echo alias && exit ;;
  enable:nickname) echo 'Failed to enable unit: Refusing to operate on alias name or linked unit file' >&2 && exit 1 ;;
  *:nickname) unit=web ;;
esac
state=/run/units/$unit
case $2:$unit in
  --property=Id:*) echo "Id=$unit" && exit ;;
  --property=Type,Result:job) printf 'Type=oneshot\nResult=success\n' && exit ;;
  --property=Type,Result:*) printf 'Type=simple\nResult=success\n' && exit ;;
esac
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
  *start:brief | *start:job) ;;
  start:* | restart:*) echo active >"$state/active" ;;
  stop:*) echo inactive >"$state/active" ;;
  reload:*) grep -qx active "$state/active" || { echo "$unit.service is not active, cannot reload." >&2 && exit 1; } ;;
  enable:* | disable:*) grep -qx static "$state/enabled" || echo "${verb}d" >"$state/enabled" ;;
esac
