# shellcheck shell=bash disable=SC2154
# What the scenarios with a bundle share. Needs lib.sh and site.sh.

# connect HOST takes the host out of the cluster, to make bundles on it, and starts the registry.
connect() {
  local line
  line=$(grep "name: $1," inventory.yaml)
  sed -i "/name: $1,/d" inventory.yaml
  printf '  - name: connected\n    targets:\n%s\n' "$line" >>inventory.yaml
  offer "$1" bare
  "$lab/registry"
  export SSL_CERT_FILE=$LAB_RUN/registry.crt
  data 'verify_image: mirror.lab/lab/web:1' \
    'containerd_plugins_registry: {mirror.lab: {mirrors: {endpoint: "https://10.77.0.1:5000"}, auth: {username: ops, password: open-sesame}}}'
}

# Ends the mirror and the registry. Whoever then calls either of them is named in the file `callers`.
go_offline() {
  kill "$(cat registry.pid)"
  power stop mirror
  : >callers
  local port
  for port in 443 5000; do
    "$lab/cluster" spawn "listener-$port" python3 -c "
import socket
server = socket.create_server(('10.77.0.1', $port))
while True:
    print(server.accept()[1][0], file=open('$PWD/callers', 'a'), flush=True)"
  done
  on cp1 'for _ in 1 2 3 4 5; do curl -sS https://mirror.lab 2>/dev/null || [ $? != 7 ] && break; sleep 1; done'
  eventually 5 grep -q 10.77.0.11 callers
  : >callers
}

nobody_called() { same "$(sort -u callers | xargs)" '' 'the hosts that called the mirror'; }

# fingerprint HOST changes if any of its files does, less its logs and what reading rpm's database touches.
fingerprint() {
  on "$1" 'find /etc /usr /root /opt/cni /var/lib /var/cache /var/tmp -xdev ! -type d ! -name "*.sqlite-shm" -printf "%p %s %T@\n" 2>/dev/null | grep -v ^/var/lib/sudo | sort' | md5sum
}

# pinned HOST prints the names of its pinned images, without their registry.
pinned() {
  on "$1" "ctr --address /run/containerd/containerd.sock --namespace k8s.io images list 'labels.\"io.cri-containerd.pinned\"==pinned'" |
    sed -n 's|^mirror.lab/[a-z0-9]*/\([^ ]*\) .*|\1|p' | sort | xargs
}
