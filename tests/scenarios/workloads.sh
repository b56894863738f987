# shellcheck shell=bash disable=SC2154
# What the scenarios of workloads share. Needs lib.sh.
examples=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../../examples

# Builds the cluster, unless an earlier scenario in the same lab has.
build_cluster() {
  [[ ! -e $KUBECONFIG ]] || return 0
  plan cluster all
  plan kubeconfig masters
}

# use_project FOLDER [EXAMPLE] works from here on in a project of its own, on the lab's hosts.
use_project() {
  rm -rf "${LAB_RUN:?}/$1"
  mkdir -p "$LAB_RUN/$1/hiera/nodes"
  cd "$LAB_RUN/$1" || return
  [[ -z ${2:-} ]] || cp -r "$examples/$2/." .
  cp ../inventory.yaml ../ssh_config .
}

# shop LINE... gives the example microservices an image of the mirror, and these settings.
shop() { printf '%s\n' 'shop::image: mirror.lab/lab/web:1' "$@" >hiera/nodes/cp1.yaml; }

# new_project NAME works from here on in a project of that name, which deploys to the namespace of that name.
new_project() {
  use_project "$1"
  echo "kube::namespace: $1" >hiera/common.yaml
}

# declares ENTRY... makes these the project's microservices.
declares() { { echo 'kube::microservices:' && printf '  %s\n' "$@"; } >hiera/nodes/cp1.yaml; }

# config_map NAME [NAMESPACE] prints an entry that declares one.
config_map() { echo "$1: {config: {apiVersion: v1, kind: ConfigMap, metadata: {name: $1, namespace: '${2:-}'}}}"; }

# names NAMESPACE KINDS prints the names of those objects, less the one that every namespace has.
names() { kubectl -n "$1" get "$2" -o 'jsonpath={.items[*].metadata.name}' | sed 's/kube-root-ca.crt//' | xargs; }

# does PLAN ARGUMENT... runs a plan on the controller, and expects a change. The others expect none, and a failure.
does() { exits 2 run plan "$1" -t cp1 --detailed-exitcodes "${@:2}"; }
does_nothing() { exits 0 run plan "$1" -t cp1 --detailed-exitcodes "${@:2}"; }
refuses() { exits 1 run plan "$1" -t cp1 "${@:2}" </dev/null; }

# field NAMESPACE OBJECT JSONPATH
field() { kubectl -n "$1" get "$2" -o "jsonpath={$3}"; }

# ready NAMESPACE SELECTOR counts the pods that are Ready.
ready() { kubectl -n "$1" get pods -l "$2" -o 'jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}' | { grep -o True || true; } | wc -l; }

# has_endpoints NAMESPACE SERVICE
has_endpoints() { [[ $(kubectl -n "$1" get endpointslices -l "kubernetes.io/service-name=$2" -o 'jsonpath={..conditions.ready}') == *true* ]]; }

# is_empty NAMESPACE
is_empty() { local left && left=$(kubectl -n "$1" get all,endpointslices,secrets -o name) && [[ -z $left ]]; }

# start_services starts Consul and the bus controller, and tells the project and Consul of them.
start_services() {
  [[ -e $LAB_RUN/consul.pid ]] || "$lab/dcae-services" start
  put_key dmaap-plugin '{"dmaap": {"username": "dcae", "password": "bus-password", "owner": "lab"}}'
  printf '%s\n' 'dcae::consul_url: http://10.77.0.1:8500' 'dcae::dmaap: {url: "https://mirror.lab:8443/webapi"}' >hiera/nodes/cp1.yaml
}

put_key() { curl -fsS -X PUT --data-binary "$2" "http://10.77.0.1:8500/v1/kv/$1" >/dev/null; }
key() { curl -fsS "http://10.77.0.1:8500/v1/kv/$1?raw"; }
keys() { curl -fsS 'http://10.77.0.1:8500/v1/kv/?keys'; }

# bus PATH [ARGUMENT...] asks the bus controller.
bus() { curl -fsS --cacert "$LAB_RUN/../tls.crt" --resolve mirror.lab:8443:10.77.0.1 -u dcae:bus-password "https://mirror.lab:8443/webapi/$1" "${@:2}"; }

# holds TEXT PART...
holds() { local part; for part in "${@:2}"; do [[ $1 == *"$part"* ]] || die "expected $part in $1"; done; }
