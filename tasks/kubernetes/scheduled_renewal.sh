#!/bin/sh
# A controller's timer runs this. It renews the controller's own certificates once they are near their end,
# while no other controller does so, no run holds the cluster's lock, and the whole control plane is healthy.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154,SC2317
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/lease.sh"
. "${0%/*}/../lib/pki.sh"

etcd_pki=$etc/pki/etcd
# The controllers take turns by creating this object.
turn=keelbolt-renewal
leases=/apis/coordination.k8s.io/v1/namespaces/kube-system/leases

postpone() {
  answer=",\"postponed\":$(json "$1")"
  exit 0
}

# is_due FILE SECONDS succeeds if the certificate in that file or kubeconfig ends within that time.
is_due() {
  [ -e "$1" ] || return 1
  case $1 in
    *.conf) sed -n 's/^ *client-certificate-data: *//p' "$1" | base64 -d ;;
    *) cat "$1" ;;
  esac >"$work/certificate"
  [ -s "$work/certificate" ] || return 1
  openssl x509 -in "$work/certificate" -noout || fail bad-certificate "cannot read $1: $(log_end 1)"
  ! openssl x509 -in "$work/certificate" -noout -checkend "$2"
}

require_nothing_unfinished() {
  for mark in founding joining upgrading restoring rolling-back previous; do
    if [ -e "$state/$mark" ]; then postpone 'a plan has not finished on this controller'; fi
  done
  if [ -e $etc/pki/rotation ] || [ -e $etc/pki/new-keys ]; then postpone 'keys are being replaced'; fi
}

lock() { take_lease renewal "$1" "the timer kubernetes-renew on $PT_name" false ''; }

# A turn is given up for lost if it is this controller's own, or older than any run of this job can be.
take_turn() {
  list() {
    kube --request-timeout 30s -n kube-system get lease "$turn" --ignore-not-found \
      -o 'jsonpath={.metadata.uid} {.metadata.creationTimestamp} {.spec.holderIdentity}' >"$work/turn"
  }
  must 'ask the API server; if the certificates have expired, run the plan kubernetes::renew' list
  read -r uid made holder <"$work/turn" || true
  if [ -n "$uid" ]; then
    if [ "$holder" != "$PT_name" ] && [ $(($(date +%s) - $(date -d "$made" +%s))) -lt "$PT_time_limit" ]; then
      postpone "$holder is renewing its own"
    fi
    echo "{\"preconditions\":{\"uid\":\"$uid\"}}" | kube --request-timeout 30s delete --raw $leases/$turn -f - || true
  fi
  echo "{\"metadata\":{\"name\":\"$turn\"},\"spec\":{\"holderIdentity\":\"$PT_name\"}}" >"$work/lease"
  if ! kube --request-timeout 30s create --raw $leases -f "$work/lease" >"$work/log" 2>&1; then
    if grep -q AlreadyExists "$work/log"; then postpone 'another controller is renewing its own'; fi
    fail command-failed "cannot take its turn: $(log_end 1)"
  fi
}

require_healthy_control_plane() {
  list() {
    kube --request-timeout 30s get nodes -l node-role.kubernetes.io/control-plane \
      -o 'jsonpath={range .items[*]}{.metadata.name} {.status.addresses[?(@.type=="InternalIP")].address}{"\n"}{end}' >"$work/controllers"
  }
  must 'list the controllers' list
  while read -r name address _; do
    case $address in *:*) address="[$address]" ;; esac
    # A restart that was cut short may be why this one is not ready.
    [ "$name" != "$PT_name" ] || continue
    kube --server "https://$address:${PT_server##*:}" --request-timeout 10s get --raw /readyz </dev/null ||
      fail unhealthy "nothing is renewed while the API server of $name is not ready"
  done <"$work/controllers"
  for url in $(pod_flag kube-apiserver etcd-servers | tr , ' '); do
    etcd_is_healthy "$url" || fail unhealthy "nothing is renewed while the etcd member at $url is not healthy"
  done
}

# reissue NAME gives one of etcd's keys a new certificate, for the same names and uses.
reissue() {
  uses=serverAuth,clientAuth
  if [ "$1" = client ]; then uses=clientAuth; fi
  names=$(openssl x509 -in "$etcd_pki/$1.crt" -noout -ext subjectAltName | sed '1d; s/IP Address:/IP:/g')
  printf '%s\n' basicConstraints=critical,CA:FALSE keyUsage=critical,digitalSignature,keyEncipherment \
    "extendedKeyUsage=$uses" authorityKeyIdentifier=keyid "${names:+subjectAltName=$names}" >"$work/extensions"
  openssl x509 -x509toreq -in "$etcd_pki/$1.crt" -signkey "$etcd_pki/$1.key" -out "$work/request" &&
    openssl x509 -req -in "$work/request" -CA $etcd_pki/ca.crt -CAkey $etcd_pki/ca.key -extfile "$work/extensions" \
      -set_serial "0x4$(openssl rand -hex 15)" -days "$PT_etcd_days" -out "$work/certificate"
}

renew_etcd() {
  [ -s $etcd_pki/ca.key ] || fail no-key "etcd's certificates end soon, and this controller has no key of etcd's CA"
  for leaf in $due_leaves; do
    must "issue $etcd_pki/$leaf.crt" reissue "$leaf"
    read_file "$work/certificate"
    ensure_file "$etcd_pki/$leaf.crt" "$text" 644 etcd-keys true
  done
}

due_leaves='' is_kubeadm_due=false
for leaf in ${PT_etcd_days:+server peer client}; do
  if is_due "$etcd_pki/$leaf.crt" "$PT_etcd_notice"; then due_leaves="$due_leaves $leaf"; fi
done
for name in pki/apiserver.crt pki/apiserver-kubelet-client.crt pki/front-proxy-client.crt admin.conf super-admin.conf \
  controller-manager.conf scheduler.conf; do
  if is_due $etc/$name "$PT_notice"; then is_kubeadm_due=true; fi
done
if [ -z "$due_leaves" ] && ! $is_kubeadm_due && ! is_pending control-plane && ! is_pending etcd-keys; then exit 0; fi

require_nothing_unfinished
holder=$(lock "$PT_time_limit")
[ "$holder" = taken ] || postpone "the cluster's lock is held by $(echo "$holder" | cut -d ' ' -f 4-)"
cleanup='lock 0'
take_turn
cleanup="kube --request-timeout 30s delete --raw $leases/$turn; lock 0"
require_healthy_control_plane

if $is_kubeadm_due; then
  notify control-plane
  change renew "kubeadm's certificates and kubeconfigs"
  run_kubeadm 'renew the certificates' certs renew all --config $etc/config.yaml
fi
if is_pending control-plane; then
  restart_control_plane ''
  clear_pending control-plane
fi
if [ -n "$due_leaves" ]; then renew_etcd; fi
share_etcd_keys
clear_pending etcd-keys
