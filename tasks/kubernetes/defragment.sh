#!/bin/sh
# Gives back the free space in this host's etcd database. The member answers nothing meanwhile.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"

change defragment "$PT_what" || exit 0
must 'defragment etcd' etcd_curl "$wait_timeout" -f -d '{}' "$PT_url/v3/maintenance/defragment"
# etcd raises the alarm again if the database is still too large.
if [ "$PT_full" = true ] && change disarm 'the etcd alarm NOSPACE'; then
  request="{\"action\":\"DEACTIVATE\",\"memberID\":\"$PT_id\",\"alarm\":\"NOSPACE\"}"
  must 'disarm the alarm' etcd_curl 30 -f -d "$request" "$PT_url/v3/maintenance/alarm"
fi
wait_for 'etcd to be healthy' etcd etcd_is_healthy "$PT_url"
