#!/bin/sh
# Takes, extends or gives back this controller's share of the cluster's lock. Time is counted from the
# host's boot, so no clock can be wrong. The file's lines are the holder's id, the end, and who that is.
# shellcheck disable=SC2154
set -eu
eval "$(cat)"
file=/run/keelbolt/lease
mkdir -p "${file%/*}"
exec 4>>$file.lock
if ! flock -w 10 4; then
  echo "cannot lock $file.lock within 10 s" >&2
  exit 1
fi
now=$(cut -d . -f 1 /proc/uptime)
id='' end=0 who=''
if [ -e $file ]; then
  { read -r id && read -r end && read -r who; } <$file || true
fi

is_held_by_another() {
  case $id in '' | "$PT_id" | "$PT_dead") return 1 ;; esac
  # A holder that finds another's id has lost the lock, even if that run has ended since.
  [ "$end" -gt "$now" ] || [ "$PT_held" = true ]
}

if is_held_by_another; then
  printf 'held %s %s %s\n' "$id" $((end - now)) "$who"
else
  printf '%s\n' "$PT_id" $((now + PT_seconds)) "$PT_who" >$file.new
  mv -f $file.new $file
  echo taken
fi
