#!/bin/sh
# Gives back the free space in this host's etcd database. The member answers nothing meanwhile.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"

change defragment "$PT_what" || exit 0
must 'defragment etcd' etcd_curl "$patience" -f -d '{}' "$PT_url/v3/maintenance/defragment"
# etcd raises the alarm again if the database is still too large.
[ "$PT_full" = false ] || ! change disarm 'the etcd alarm NOSPACE' || must 'disarm the alarm' \
  etcd_curl 30 -f -d "{\"action\":\"DEACTIVATE\",\"memberID\":\"$PT_id\",\"alarm\":\"NOSPACE\"}" "$PT_url/v3/maintenance/alarm"
wait_for 'etcd to be healthy' etcd etcd_is_healthy "$PT_url"
