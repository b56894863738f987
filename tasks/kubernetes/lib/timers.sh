# shellcheck shell=sh disable=SC2154
# The timers of a controller's scheduled jobs, which the input lists as `timers`. Needs converge.sh.

spare_timer() { _old_timers=$(echo "$_old_timers" | grep -vxF "$1" || true); }

# stop_old_timers OWNER stops the timers that this owner wrote and no longer lists. Call it while
# their files are still there.
stop_old_timers() {
  [ -e "$state/$1.files" ] || return 0
  _old_timers=$(sed -n 's|^[^ ]* /etc/systemd/system/\(.*\.timer\)$|\1|p' "$state/$1.files")
  each timers spare_timer
  for _timer in $_old_timers; do
    if [ -e "/etc/systemd/system/$_timer" ] && change stop "service $_timer"; then
      must "stop $_timer" systemctl disable --now "$_timer"
      rm -f "$state/scheduled/${_timer%.timer}"
    fi
  done
}

start_timers() { each timers ensure_service; }
