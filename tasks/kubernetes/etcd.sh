#!/bin/sh
# Runs an etcd member: as a founder, as a learner that is then promoted, or as the member that it already is.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/timers.sh"

pki=/etc/kubernetes/pki/etcd
initial=/etc/kubernetes/etcd-initial.env
pod=/etc/kubernetes/manifests/etcd.yaml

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
    if etcd_is_healthy "$url" && ! peer_answers "${url%:*}:2380"; then
      fail port-blocked "it cannot reach etcd's peer port at ${url%:*}:2380; open port 2380 between the controllers:
$(log_end 1)"
    fi
  done
  undo=undo_join
  wait_for 'etcd to accept a new member' etcd add_learner
  write_initial "$(grep '^ETCD_INITIAL_CLUSTER=' "$work/added")" existing
}

is_silent() { ! is_listening; }

# Gives the member back to kubeadm's pod, if the service has not taken it over.
undo_takeover() {
  systemctl disable --now etcd
  mv -f "$state/etcd-pod.yaml" $pod
}

# In an adoption, the service takes over the data and the ports of kubeadm's pod.
stop_pod() {
  change stop "kubeadm's pod of etcd" || return 0
  systemctl stop etcd
  undo=undo_takeover
  mv -f $pod "$state/etcd-pod.yaml"
  wait_for "kubeadm's pod of etcd to stop" kubelet is_silent
  look_at etcd
}

undo=:
# shellcheck disable=SC2016
cleanup='$undo'
if [ "$PT_learner" = true ] && ! noop; then undo=undo_join; fi
if [ -n "$PT_blocked" ]; then
  fail port-blocked "it was not made an etcd member; open its port 2380 to the other controllers:
$PT_blocked"
fi

# check_version VERSION fails if etcd of that version is too old. An unknown version passes.
check_version() {
  [ -n "$1" ] || return 0
  if [ "$(printf '%s\n' "$PT_oldest" "$1" | sort -V | head -n 1)" != "$PT_oldest" ]; then
    fail old-etcd "etcd $1 is older than $PT_oldest, the least that kubeadm accepts; set kubernetes::etcd_install_method to wget"
  fi
}

# Once installed, an old package would start a member of its own at boot, and count as installed beside a newer offer.
if [ -n "${PT_packages_0_name:-}" ] && [ -z "$PT_packages_0_version$(installed_version "$PT_packages_0_name")" ]; then
  if [ "$PT_family" = Debian ] && ! noop; then refresh_lists; fi
  check_version "$(offered_version "$PT_packages_0_name")"
fi
ensure_packages
each downloads ensure_download path version url checksum sums service
if noop && [ -n "$changes" ]; then
  : # A no-op run has left in place the program that it would replace.
elif [ -x "$PT_bin/etcd" ]; then
  check_version "$(version_of "$PT_bin/etcd")"
fi
if [ ! -e $pki/server.crt ] && ! noop; then
  fail not-configured "$pki/server.crt is missing; run the task kubernetes::config first"
fi
if [ -n "$PT_schedule" ]; then
  must 'use kubernetes::etcd_snapshot_schedule' systemd-analyze calendar -- "$PT_schedule"
  ensure_file /etc/kubernetes/scheduled/public.pem "$PT_public_key" 644 '' true
fi
if [ "$PT_own_user" = true ] && ! getent group etcd >/dev/null && change create 'group etcd'; then
  must 'create the group etcd' groupadd --system etcd
fi
if [ "$PT_own_user" = true ] && ! getent passwd etcd >/dev/null && change create 'user etcd'; then
  must 'create the user etcd' useradd --system --gid etcd --no-create-home --home-dir "$PT_data_dir" --shell /usr/sbin/nologin etcd
fi
stop_old_timers etcd
ensure_files etcd

if ! has_data; then
  if ! noop; then
    mkdir -p "$PT_data_dir"
    chmod 700 "$PT_data_dir"
  fi
  if [ -n "$PT_founding" ]; then write_initial "$PT_founding" "$PT_founding_state"; else join; fi
fi

enable_service etcd
if [ -e $pod ]; then stop_pod; fi
action=
if ! unit_is ActiveState=active; then
  action=start
elif is_pending etcd; then
  action=restart
  if [ -n "$PT_restart_refusal" ]; then
    fail no-quorum "etcd is not restarted here: $PT_restart_refusal"
  fi
fi
if [ -n "$action" ] && change "$action" 'service etcd'; then
  must 'stop etcd' systemctl stop etcd
  # The unit counts as started only once there is a quorum, which may need members that start later.
  must 'start etcd' systemctl start --no-block etcd
fi

start_timers

if [ "$undo" = undo_join ] && [ "$PT_promote" != true ]; then
  wait_for 'the new etcd member to listen' etcd is_listening
  clear_pending etcd
  undo=:
  exit
elif [ "$PT_learner" = true ] && change promote "etcd member $PT_name"; then
  wait_for 'the other etcd members to answer' etcd own_member "$PT_others"
  line=$(own_member "$PT_others")
  wait_for 'the new etcd member to catch up' etcd ctl "$PT_others" member promote "${line%%,*}"
fi
if [ -n "$changes" ] && ! noop; then
  is_up() { is_active etcd && etcd_is_healthy "$PT_client_url"; }
  wait_for 'etcd to have a quorum' etcd is_up
  if [ "$undo" = undo_takeover ]; then undo=:; fi
  rm -f "$state/etcd-pod.yaml"
  clear_pending etcd
fi
