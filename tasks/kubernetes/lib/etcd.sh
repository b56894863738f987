# shellcheck shell=sh
# Asks etcd, whoever runs it: a unit of keelbolt's, kubeadm's static pod, or other hosts. It uses
# etcd's HTTP gateway with the API server's own credentials, because a static pod leaves no etcdctl
# on its host.

# pod_flag POD FLAG prints the value of a flag in a static pod's manifest.
pod_flag() { sed -n "s/^ *- --$2=//p" "/etc/kubernetes/manifests/$1.yaml" 2>/dev/null | tail -n 1; }

# is_serving POD DEFAULT-PORT succeeds if a pod of the control plane passes its health check.
is_serving() {
  _address=$(pod_flag "$1" bind-address)
  _port=$(pod_flag "$1" secure-port)
  case $_address in
    '' | 0.0.0.0 | ::) _address=127.0.0.1 ;;
    *:*) _address="[$_address]" ;;
  esac
  curl -kfsSg --max-time 10 -o /dev/null "https://$_address:${_port:-$2}/healthz"
}

# Prints the URL of the member on this host. If there is none, it prints the URLs that the host's
# API server uses.
etcd_urls() {
  _urls=$(sed -n 's/^ETCD_ADVERTISE_CLIENT_URLS=//p' /etc/kubernetes/etcd.env 2>/dev/null |
    tr -d '"')
  if [ -z "$_urls" ]; then
    _urls=$(pod_flag etcd advertise-client-urls | cut -d , -f 1)
  fi
  if [ -z "$_urls" ]; then
    _urls=$(pod_flag kube-apiserver etcd-servers)
  fi
  echo "$_urls" | tr , ' '
}

# etcd_curl SECONDS ARGUMENT... runs curl with the API server's client certificate for etcd, or else
# with keelbolt's own.
etcd_curl() {
  _ca=$(pod_flag kube-apiserver etcd-cafile)
  _cert=$(pod_flag kube-apiserver etcd-certfile)
  _key=$(pod_flag kube-apiserver etcd-keyfile)
  _own=/etc/kubernetes/pki/etcd
  curl -sSg --cacert "${_ca:-$_own/ca.crt}" --cert "${_cert:-$_own/client.crt}" \
    --key "${_key:-$_own/client.key}" --connect-timeout 3 --max-time "$@"
}

# etcd_is_healthy URL succeeds if the member is healthy. It ignores the alarm for a full disk,
# because such a member still votes.
etcd_is_healthy() { etcd_curl 8 -f "$1/health?exclude=NOSPACE" >/dev/null; }

# etcd_report URL prints one JSON object a line: the member's status, the list of members, and, if
# there is a quorum, the member's health and the alarms.
etcd_report() {
  etcd_curl 5 -d '{}' "$1/v3/maintenance/status" || return 0
  echo
  etcd_curl 5 -d '{}' "$1/v3/cluster/member/list"
  echo
  if etcd_is_healthy "$1"; then
    echo '{"healthy":true}'
    etcd_curl 5 -d '{"action":"GET"}' "$1/v3/maintenance/alarm"
  fi
}

# peer_answers URL succeeds if a member's peer port accepts a connection. It needs no reply, because
# a member that is still starting gives none.
peer_answers() {
  _own=/etc/kubernetes/pki/etcd
  _seconds=$(curl -sSg --cacert $_own/ca.crt --cert $_own/peer.crt --key $_own/peer.key \
    --connect-timeout 4 --max-time 5 -o /dev/null -w '%{time_connect}' "$1/version") || true
  # The time to connect is zero if there was no connection.
  case $_seconds in
    *[1-9]*) return 0 ;;
    *) return 1 ;;
  esac
}
