#!/bin/sh
# Gives back the free space in this host's etcd database. The member answers nothing meanwhile.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"

# request PATH JSON prints the member's answer.
request() { etcd_curl "$wait_timeout" -f -d "$2" "$PT_url/v3/$1"; }

# Drops every old revision, and waits until this member has freed their space. If another member has
# compacted that far already, etcd still waits, and then answers with an error.
compact() {
  revision=$(request maintenance/status '{}' | sed -n 's/.*"revision": *"\([0-9]*\)".*/\1/p')
  reply=$(etcd_curl "$wait_timeout" -d "{\"revision\":\"$revision\",\"physical\":true}" "$PT_url/v3/kv/compaction")
  echo "$reply"
  echo "$reply" | grep -qE '"header"|has been compacted'
}

disarm() {
  must 'disarm the alarm' request maintenance/alarm "{\"action\":\"DEACTIVATE\",\"memberID\":\"$1\",\"alarm\":\"NOSPACE\"}"
}

# Each member holds a write against its quota, and raises the alarm a moment later. A short lease is
# a write that leaves nothing behind.
takes_writes() {
  request lease/grant '{"TTL":"5"}' || return 1
  sleep 1
  alarms=$(request maintenance/alarm '{"action":"GET"}') || return 1
  ! echo "$alarms" | grep NOSPACE
}

if [ "$PT_compact" = true ] && change compact "etcd's history"; then
  must 'compact etcd' compact
fi
if change defragment "$PT_what"; then
  must 'defragment etcd' request maintenance/defragment '{}'
  wait_for 'etcd to be healthy' etcd etcd_is_healthy "$PT_url"
fi
if [ "$PT_full_members_count" -gt 0 ] && change disarm 'the etcd alarm NOSPACE'; then
  each full_members disarm
  if ! takes_writes >"$work/log" 2>&1; then
    fail etcd-full "etcd still takes no writes. Make every controller a target; if all were, raise \
kubernetes::etcd_quota_megabytes and run the plan kubernetes::cluster first:
$(log_end 3)"
  fi
fi
