#!/bin/sh
# Tries other hosts' ports, and prints a line for each: the port, and then "accepted", "refused" or
# the cause of the failure. It uses bash's /dev/tcp and /dev/udp, because a bare host may lack curl.
# shellcheck disable=SC2154,SC2016
eval "$(cat)"
export LC_ALL=C
at_once=64

# A UDP port shows that it can be reached only by refusing a datagram, which the next read reports.
script='exec 3<>"/dev/$1" || exit
case $1 in tcp/*) exit ;; esac
while echo >&3; do
  read -r -t 1 <&3
  status=$?
  [ $status -gt 128 ] || exit $status
done
exit 1'

# try PROTOCOL/ADDRESS/PORT
try() {
  said=$(timeout 5 bash -c "$script" bash "$1" 2>&1)
  case $?:$said in
    0:*) echo "$1 accepted" ;;
    124:*) echo "$1 no answer" ;;
    *'Connection refused'*) echo "$1 refused" ;;
    *) echo "$1 ${said##*: }" ;;
  esac
}

count=0
for port in $PT_ports; do
  try "$port" &
  count=$((count + 1))
  if [ $((count % at_once)) = 0 ]; then wait; fi
done
wait
