# shellcheck shell=sh
# Asking etcd, whoever runs it: a unit of ours, kubeadm's static pod, or other hosts. A static pod leaves
# no etcdctl on its host, so this speaks to etcd's HTTP gateway, with the API server's own credentials.

# pod_flag POD FLAG
pod_flag() { sed -n "s/^ *- --$2=//p" "/etc/kubernetes/manifests/$1.yaml" 2>/dev/null | tail -n 1; }

# The member on this host; if there is none, those that its API server uses.
etcd_urls() {
  _urls=$(sed -n 's/^ETCD_ADVERTISE_CLIENT_URLS=//p' /etc/kubernetes/etcd.env 2>/dev/null | tr -d '"')
  [ -n "$_urls" ] || _urls=$(pod_flag etcd advertise-client-urls | cut -d , -f 1)
  [ -n "$_urls" ] || _urls=$(pod_flag kube-apiserver etcd-servers)
  echo "$_urls" | tr , ' '
}

# etcd_curl SECONDS ARGUMENT...
etcd_curl() {
  _ca=$(pod_flag kube-apiserver etcd-cafile) _cert=$(pod_flag kube-apiserver etcd-certfile) _key=$(pod_flag kube-apiserver etcd-keyfile)
  _own=/etc/kubernetes/pki/etcd
  curl -sSg --cacert "${_ca:-$_own/ca.crt}" --cert "${_cert:-$_own/client.crt}" --key "${_key:-$_own/client.key}" \
    --connect-timeout 3 --max-time "$@"
}

# A full disk raises an alarm, but such a member still votes.
etcd_is_healthy() { etcd_curl 8 -f "$1/health?exclude=NOSPACE" >/dev/null; }

# Prints a JSON object a line: its status, its members, and with a quorum its health and alarms.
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

# peer_answers URL. A member that is still starting accepts connections and says nothing, which will do.
peer_answers() {
  _own=/etc/kubernetes/pki/etcd
  _seconds=$(curl -sSg --cacert $_own/ca.crt --cert $_own/peer.crt --key $_own/peer.key --connect-timeout 4 --max-time 5 \
    -o /dev/null -w '%{time_connect}' "$1/version") || true
  case $_seconds in *[1-9]*) return 0 ;; *) return 1 ;; esac
}
