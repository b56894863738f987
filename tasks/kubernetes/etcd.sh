#!/bin/sh
# Runs an etcd member: as a founder, as a learner that is then promoted, or as the member that it already is.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"

pki=/etc/kubernetes/pki/etcd
initial=/etc/kubernetes/etcd-initial.env

# ctl ENDPOINTS ARGUMENT...
ctl() {
  _endpoints=$1
  shift
  "$PT_bin/etcdctl" --cacert $pki/ca.crt --cert $pki/client.crt --key $pki/client.key --dial-timeout 5s --endpoints "$_endpoints" "$@"
}

# Prints this host's line of the member list: id, status, name, peer URL, client URL, whether it is a learner.
own_member() { ctl "$1" member list >"$work/members" && awk -F ', ' -v url="$PT_peer_url" '$4 == url' "$work/members"; }

# A firewall that blocks the port may block this host's own connection to it too, so it makes none.
is_listening() { [ -n "$(ss -Hltn 'sport = :2380')" ]; }

has_data() { [ -d "$PT_data_dir/member" ]; }

write_initial() { ensure_file $initial "$1
ETCD_INITIAL_CLUSTER_STATE=$2
" 644 etcd; }

add_learner() { ctl "$PT_others" member add "$PT_name" --learner --peer-urls "$PT_peer_url" >"$work/added"; }

# Takes the learner out again, so that a failed join leaves nothing behind. It never had a vote.
undo_join() {
  line=$(own_member "$PT_others") || return 0
  case $line in *', true') ;; *) return 0 ;; esac
  systemctl disable --now etcd
  ctl "$PT_others" member remove "${line%%,*}" && rm -rf "${PT_data_dir:?}/member" $initial
}

join() {
  change add "etcd member $PT_name" || return 0
  systemctl stop etcd || true
  wait_for 'the other etcd members to answer' etcd own_member "$PT_others"
  line=$(own_member "$PT_others")
  # A member of this address without its data can never come back as itself.
  if [ -n "$line" ]; then
    change remove "etcd member ${line%%,*}, whose data is gone"
    wait_for 'etcd to remove the old member' etcd ctl "$PT_others" member remove "${line%%,*}"
  fi
  for url in $(echo "$PT_others" | tr , ' '); do
    ! etcd_is_healthy "$url" || peer_answers "${url%:*}:2380" ||
      fail port-blocked "it cannot reach etcd's peer port at ${url%:*}:2380; open port 2380 between the controllers:
$(log_end 1)"
  done
  undo=undo_join
  wait_for 'etcd to accept a new member' etcd add_learner
  write_initial "$(grep '^ETCD_INITIAL_CLUSTER=' "$work/added")" existing
}

# The cluster must keep its quorum while this member is down. One or two members cannot, whatever their health.
check_quorum() {
  ctl "$PT_client_url" member list >"$work/members" || return 0
  voters=$(grep -c ', false$' "$work/members") healthy=0
  [ "$voters" -gt 2 ] || return 0
  awk -F ', ' -v url="$PT_peer_url" '$4 != url && $6 == "false" { print $5 }' "$work/members" >"$work/others"
  while read -r url; do
    ! ctl "$url" endpoint health || healthy=$((healthy + 1))
  done <"$work/others"
  [ $((healthy * 2)) -gt "$voters" ] ||
    fail no-quorum "etcd is not restarted here: only $healthy of the other $((voters - 1)) members are healthy, so it would lose its quorum"
}

undo=:
# shellcheck disable=SC2016
cleanup='$undo'
[ "$PT_learner" = false ] || noop || undo=undo_join
[ -z "${PT_blocked:-}" ] || fail port-blocked "it was not made an etcd member; open its port 2380 to the other controllers:
$PT_blocked"

check_version() {
  [ -z "$1" ] || [ "$(printf '%s\n' "$PT_oldest" "$1" | sort -V | head -n 1)" = "$PT_oldest" ] ||
    fail old-etcd "etcd $1 is older than $PT_oldest, the least that kubeadm accepts; set kubernetes::etcd_install_method to wget"
}

# Once installed, an old package would start a member of its own at boot, and count as installed beside a newer offer.
if [ -n "${PT_packages_0_name:-}" ] && [ -z "$PT_packages_0_version$(installed_version "$PT_packages_0_name")" ]; then
  noop || [ "$PT_family" != Debian ] || refresh_lists
  check_version "$(offered_version "$PT_packages_0_name")"
fi
ensure_packages
each downloads ensure_download path version url checksum sums service
# A no-op run has left in place the program that it would replace.
[ ! -x "$PT_bin/etcd" ] || { noop && [ -n "$changes" ]; } || check_version "$(version_of "$PT_bin/etcd")"
noop || [ -e $pki/server.crt ] || fail not-configured "$pki/server.crt is missing; run the task kubernetes::config first"
if [ -n "$PT_schedule" ]; then
  must 'use kubernetes::etcd_snapshot_schedule' systemd-analyze calendar -- "$PT_schedule"
elif [ -e "/etc/systemd/system/$PT_timer" ] && change stop "service $PT_timer"; then
  must "stop $PT_timer" systemctl disable --now "$PT_timer"
fi
ensure_files etcd

if ! has_data; then
  noop || { mkdir -p "$PT_data_dir" && chmod 700 "$PT_data_dir"; }
  if [ -n "$PT_founding" ]; then write_initial "$PT_founding" "$PT_founding_state"; else join; fi
fi

enable_service etcd
if ! unit_is ActiveState=active; then action=start; elif is_pending etcd; then action=restart; else action=; fi
[ "$action" != restart ] || noop || check_quorum
if [ -n "$action" ] && change "$action" 'service etcd'; then
  must 'stop etcd' systemctl stop etcd
  # The unit counts as started only once there is a quorum, which may need members that start later.
  must 'start etcd' systemctl start --no-block etcd
fi

[ -z "$PT_schedule" ] || ensure_service "$PT_timer"

if [ "$undo" = undo_join ] && [ "${PT_promote:-}" != true ]; then
  wait_for 'the new etcd member to listen' etcd is_listening
  settle etcd
  undo=:
  exit
elif [ "$PT_learner" = true ] && change promote "etcd member $PT_name"; then
  wait_for 'the other etcd members to answer' etcd own_member "$PT_others"
  line=$(own_member "$PT_others")
  wait_for 'the new etcd member to catch up' etcd ctl "$PT_others" member promote "${line%%,*}"
fi
if [ -n "$changes" ] && ! noop; then
  is_up() { is_active etcd && ctl "$PT_client_url" endpoint health; }
  wait_for 'etcd to have a quorum' etcd is_up
  settle etcd
fi
