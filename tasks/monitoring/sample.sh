#!/bin/sh
# Prints the kernel's counters, waits, and prints them again. Each line starts with the name of its
# source.
# shellcheck disable=SC2154
eval "$(cat)"
export LC_ALL=C
if [ ! -r /proc/stat ]; then
  echo 'it has no /proc/stat; only Linux is supported' >&2
  exit 1
fi

counters() {
  echo "sample $(cat /proc/uptime)"
  head -n 1 /proc/stat
  sed 's/^/disk /' /proc/diskstats
  sed '1,2d; s/:/ /; s/^/link /' /proc/net/dev
  if [ -n "$PT_names" ]; then
    cat /proc/[0-9]*/stat | grep -aF -- "$PT_names" | sed 's/^/process /'
  fi
} 2>/dev/null

counters
sleep "$PT_interval"
counters
echo "load $(cat /proc/loadavg)"
echo "units $(getconf CLK_TCK || echo 100) $(getconf PAGESIZE || echo 4096)"
grep '^Mem' /proc/meminfo
for path in /sys/block/*/device /sys/class/net/*/device; do
  if [ -e "$path" ]; then echo "hardware $path"; fi
done
