#!/bin/sh
# Runs the kubectl calls of a drain on a controller, all at once, and answers with what each printed. The driver judges them.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

# call NUMBER ARGUMENTS, where the driver has quoted the arguments. A call that fails is repeated for PT_retry seconds.
call() {
  files=$work/call-$1
  deadline=$(($(date +%s) + PT_retry))
  eval "set -- $2"
  until kube --request-timeout 60s "$@" >"$files.out" 2>"$files.err"; do
    if [ "$(date +%s)" -ge "$deadline" ]; then
      return 0
    fi
    sleep 1
  done
  touch "$files.ok"
}

start() { call "$1" "$2" & }

replies=''
collect() {
  if [ -e "$work/call-$1.ok" ]; then
    replies="$replies,{\"ok\":true,\"text\":$(json "$(cat "$work/call-$1.out")")}"
  else
    replies="$replies,{\"ok\":false,\"text\":$(json "$(cat "$work/call-$1.err")")}"
  fi
}

each calls start number arguments
wait
each calls collect number
answer=",\"replies\":[${replies#,}]"
