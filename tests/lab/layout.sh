# shellcheck shell=bash disable=SC2029,SC2034
# What the scripts that lay a cluster out as another installer does are written with.
set -euo pipefail
work=$LAB_RUN/layout
mkdir -p "$work"
mapfile -t masters < <(grep -o 'cp[0-9]*' "$LAB_RUN/inventory.yaml")
mapfile -t workers < <(grep -ow 'w[0-9]*' "$LAB_RUN/inventory.yaml")

mirrored() { (cd "$LAB_RUN/../www" && echo "https://mirror.lab/$(compgen -G "$1")"); }
containerd_url=$(mirrored 'files/containerd-*')
runc_url=$(mirrored 'files/runc/*/runc.amd64')
etcd_url=$(mirrored 'files/etcd-*')
# shellcheck disable=SC2016 # The host expands it.
add_repository='repository=https://mirror.lab/core:/stable:/v1.34/deb/
curl -fsS "$repository"Release.key >/etc/apt/keyrings/kubernetes.asc
echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository /" >/etc/apt/sources.list.d/kubernetes.list
apt-get update'

address() { ssh -TG -F "$LAB_RUN/ssh_config" "$1" | awk '$1 == "hostname" { print $2 }'; }

# on HOST runs the script on stdin there.
on() {
  ssh -T -F "$LAB_RUN/ssh_config" "$1" 'sudo bash -euo pipefail' >>"$work/$1.log" 2>&1 || { tail "$work/$1.log" >&2 && return 1; }
}

# put HOST PATH writes stdin to that file of a light host.
put() { install -D -m 644 /dev/stdin "$LAB_RUN/$1$2"; }

# unit HOST NAME LINE... defines a service.
unit() { printf '%s\n' '[Service]' "${@:3}" Restart=always RestartSec=2 '[Install]' WantedBy=multi-user.target | put "$1" "/etc/systemd/system/$2.service"; }

# on_each FUNCTION HOST... calls it for all of them at once.
on_each() {
  local host job jobs=()
  for host in "${@:2}"; do "$1" "$host" & jobs+=($!); done
  for job in "${jobs[@]}"; do wait "$job"; done
}

# each_master TEXT prints the text for each controller, with its number for N and its address for ADDRESS.
each_master() {
  local host text
  for host in "${masters[@]}"; do
    text=${1//ADDRESS/$(address "$host")}
    echo "${text//N/${host#cp}}"
  done | paste -sd ,
}

# authority CERTIFICATE KEY NAME
authority() { (cd "$work" && openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj "/CN=$3" -out "$1" -keyout "$2" 2>/dev/null); }

# leaf CA CA-KEY CERTIFICATE KEY NAME ALTERNATIVE-NAMES
leaf() (
  cd "$work"
  openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -CA "$1" -CAkey "$2" -out "$3" -keyout "$4" -subj "/CN=$5" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth,serverAuth -addext "subjectAltName=$6" 2>/dev/null
)

join_node() {
  local role=
  [[ $1 == w* ]] || role="--control-plane --certificate-key $certificate_key"
  on "$1" <<<"kubeadm join $(address cp1):6443 --token $token --discovery-token-unsafe-skip-ca-verification --ignore-preflight-errors all $role"
}

# found_and_join YAML, which is added to the ClusterConfiguration.
found_and_join() {
  token=abcdef.$(openssl rand -hex 8) certificate_key=$(openssl rand -hex 32)
  put cp1 /root/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
certificateKey: $certificate_key
nodeRegistration: {ignorePreflightErrors: [all]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
controlPlaneEndpoint: $(address cp1):6443
imageRepository: mirror.lab/k8s
$1
END
  on cp1 <<<'kubeadm init --config /root/kubeadm.yaml --upload-certs
kubectl --kubeconfig /etc/kubernetes/admin.conf apply -f https://mirror.lab/files/cni.yaml'
  on_each join_node "${masters[@]:1}" "${workers[@]}"
}

wait_for_nodes() { on cp1 <<<'kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for condition=Ready nodes --all --timeout 300s'; }
