# shellcheck shell=bash
# What scenarios are written with. Each starts with `hosts ...`, which boots them, runs the rest of the
# script in their network and project, and takes them down again. keelbolt must be on the PATH.
# With LAB_KEEP=1, the hosts of a scenario that fails stay up.
set -Eeuo pipefail
lab=${LAB_SCRIPTS:-$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../lab}
# shellcheck source=SCRIPTDIR/../lab/setup.sh
. "$lab/setup.sh"

# hosts CONTROLLERS WORKERS [VM...]
hosts() {
  if [[ -z ${LAB_RUN:-} ]]; then
    trap '[[ $? != 0 && -n ${LAB_KEEP:-} ]] || "$lab/cluster" down' EXIT
    "$lab/cluster" up "$@"
    "$lab/cluster" exec "$(readlink -f "$0")"
    exit
  fi
  trap 'echo "FAILED: line $LINENO: $BASH_COMMAND" >&2' ERR
  cd "$LAB_RUN"
  export KUBECONFIG=$LAB_RUN/kubernetes.kubeconfig
}

# needs PACKAGE... installs them on this machine. It comes before `hosts`, whose network has no route to them.
needs() { [[ -n ${LAB_RUN:-} ]] || need_packages "$@"; }

# install_from_git CHECKOUT FOLDER ARGUMENT... runs `cargo install`, with the checkout's compiled dependencies.
install_from_git() {
  # With the very same settings, cargo would take the checkout's own binary for this one, and build nothing.
  cargo install -q --locked --debug --config profile.dev.package.keelbolt.incremental=false \
    --target-dir "$1/target" --root "$2" --git "${@:3}"
  # This puts the checkout's own binary back in its place.
  cargo build -q --locked --manifest-path "$1/Cargo.toml"
}

say() { echo "  $SECONDS s: $*"; }

die() { echo "FAILED: $*" >&2 && exit 1; }

# ends STATUS COMMAND... leaves all that it printed in the file `out`.
ends() {
  local status=0
  timeout -s KILL "${LAB_PATIENCE:-400}" "${@:2}" >out 2>&1 || status=$?
  ((status == $1)) || { cat out >&2 && die "${*:2} exited $status, not $1"; }
}

# parts FUNCTION... runs each in a shell of its own, and fails at the end if any has failed.
parts() {
  local part failed=()
  for part; do
    say "${part//_/ }"
    ("$part") &
    wait $! || failed+=("$part")
  done
  ((${#failed[@]} == 0)) || die "${failed[*]}"
}

# exits STATUS ARGUMENT...
exits() { ends "$1" keelbolt "${@:2}"; }

plan() { exits 0 run plan "kubernetes::$1" -t "${@:2}"; }

said() { local text; for text; do grep -qF -- "$text" out || { cat out >&2 && die "it did not say: $text"; }; done; }

never_said() { ! grep -F -- "$1" out >&2 || die "it said: $1"; }

on() { ssh -F ssh_config "$1" sudo sh -e <<<"$2"; }

# data LINE... adds settings to common.yaml. Of two equal keys, the last counts.
data() { printf 'kubernetes::%s\n' "$@" >>hiera/common.yaml; }

# pem KEY FILE prints the file as that key's value.
pem() { echo "$1: |" && sed 's/^/  /' "$2"; }

# value SETTING [HOST] prints it, even if it is secret.
value() { keelbolt lookup "kubernetes::$1" -t "${2:-cp1}" --reveal --format json | python3 -c 'import json, sys; print(json.load(sys.stdin)[0]["value"]["value"].strip())'; }

wrong_checksum() { printf 'a%.0s' {1..64}; }

same() { [[ $1 == "$2" ]] || die "$3: expected '$2', got '$1'"; }

# eventually SECONDS COMMAND...
eventually() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || die "still failing after $1 s: ${*:2}"
    sleep 1
  done
}

# nft_on HOST HOOK RULES gives the host a firewall that keelbolt does not know. With no hook it takes it away.
nft_on() {
  on "$1" 'nft flush ruleset'
  [[ -z ${2:-} ]] || on "$1" "nft 'table inet lab { chain c { type filter hook $2 priority 0; $3; }; }'"
}

# power stop|start|wipe HOST, or renumber HOST ADDRESS
power() { "$lab/cluster" "$@"; }

healthy() { "$lab/cluster-check" "$@" | sed 's/^/    /'; }

# The ids of the processes that a run must not restart without need.
processes() {
  local host
  for host; do on "$host" "pgrep -f '[e]tcd|[k]ube-(apiserver|controller|scheduler)|[k]ubelet.py|[c]ontainerd.py|[h]aproxy|[k]eepalived' | xargs echo $host"; done
}

# converged HOST... fails if another run would change or restart anything.
converged() {
  local before
  before=$(processes "$@")
  exits 0 run plan kubernetes::cluster -t "$(IFS=,; echo "$*")" --detailed-exitcodes
  same "$(processes "$@")" "$before" 'the processes after a run that changed nothing'
}

# stay_ready SECONDS SERVER NODE... watches for longer than the 50 s after which a silent node is marked.
stay_ready() {
  local deadline=$((SECONDS + $1)) node
  while ((SECONDS < deadline)); do
    for node in "${@:3}"; do
      [[ $(kubectl --server "$2" --request-timeout 5s get node "$node" --no-headers 2>&1) != *' NotReady '* ]] || die "$node is NotReady"
    done
    sleep 3
  done
  for node in "${@:3}"; do kubectl --server "$2" wait --for condition=Ready --timeout 5s "node/$node" >/dev/null; done
}

# etcdctl_on HOST ARGUMENTS
etcdctl_on() { on "$1" "cd /etc/kubernetes/pki/etcd; etcdctl --cacert ca.crt --cert client.crt --key client.key ${*:2}"; }

# stored SECRET TEXT prints how many lines of that Secret, as etcd holds it, have the text.
stored() { etcdctl_on cp1 get "/registry/secrets/default/$1" | grep -ac "$2" || true; }

# members HOST prints the names of the voting members, as that one knows them; a learner's ends in a question mark.
members() { etcdctl_on "$1" member list | awk -F ', ' '{ print $3 ($6 == "true" ? "?" : "") }' | sort | xargs; }

address_of() { ssh -TG -F ssh_config "$1" | awk '$1 == "hostname" { print $2 }'; }

# Points kubectl at this controller.
ask() { on "$1" 'cat /etc/kubernetes/admin.conf' | sed "s|server: .*|server: https://$(address_of "$1"):6443|" >"$KUBECONFIG"; }

nodes() { kubectl get nodes --no-headers | awk '{ print $1 "=" $2 }' | xargs; }

versions() { kubectl get nodes -o 'jsonpath={.items[*].status.nodeInfo.kubeletVersion}'; }

tokens() { kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token -o name; }

boot_id() { on "$1" 'cat /proc/sys/kernel/random/boot_id'; }

# certificate_at ADDRESS:PORT OPTION... describes the one that is served there, with those options of `openssl x509`.
certificate_at() { { timeout 10 openssl s_client -connect "$1" </dev/null 2>/dev/null || true; } | openssl x509 -noout "${@:2}"; }

# few_failed FILE, in which a poller has left the status of each request.
few_failed() {
  local failed all
  failed=$(grep -cv 200 "$1" || true) all=$(wc -l <"$1")
  say "$failed of $all requests failed"
  ((failed * 20 < all)) || die 'more than one request in twenty failed'
}

# without HOST... rewrites the inventory to hold every other host.
without() {
  [[ -e inventory.whole ]] || cp inventory.yaml inventory.whole
  grep -vE "name: ($(IFS='|'; echo "$*"))," inventory.whole >inventory.yaml
}

# previews PLAN TARGETS [ARGUMENT...] fails unless the preview names changes, and makes none on these hosts.
previews() {
  local before hosts
  mapfile -t hosts < <(keelbolt inventory show -t all --format json | grep -oE '"(cp|w)[0-9]+"' | tr -d '"' | sort -u)
  snapshot() { processes "${hosts[@]}" && for host in "${hosts[@]}"; do on "$host" 'find /etc /var/lib/keelbolt /var/lib/dpkg/status -type f -printf "%p %T@\n" 2>&1 | md5sum'; done; }
  before=$(snapshot)
  exits 2 run plan "kubernetes::$1" -t "${@:2}" --noop --detailed-exitcodes
  same "$(snapshot)" "$before" "the hosts after a preview of $1"
}

# guarded_pod NODE runs a pod there that its disruption budget will not let go.
guarded_pod() {
  kubectl create deployment guarded --image mirror.lab/lab/web:1 --dry-run=client -o json |
    kubectl patch --local -f - -o json -p "{\"spec\":{\"template\":{\"spec\":{\"nodeName\":\"$1\"}}}}" | kubectl create -f - >/dev/null
  kubectl create poddisruptionbudget guarded --selector app=guarded --min-available 1 >/dev/null
  kubectl wait --for 'jsonpath={.status.currentHealthy}=1' --timeout 90s pdb/guarded >/dev/null
}

# expire_kubelet NODE gives it a client certificate that has expired.
expire_kubelet() {
  on cp1 "cd /etc/kubernetes/pki; openssl req -new -newkey rsa:2048 -nodes -subj /O=system:nodes/CN=system:node:$1 -keyout /tmp/key 2>/dev/null |
    openssl x509 -req -CA ca.crt -CAkey ca.key -days -1 2>/dev/null; cat /tmp/key" >expired.pem
  on "$1" "echo '$(cat expired.pem)' >/var/lib/kubelet/pki/kubelet-client-current.pem; systemctl restart kubelet"
}

# poll starts a client that calls the API five times a second, with no retries. `stop_polling` judges its answers.
poll() {
  local server
  kubectl config view --raw -o 'jsonpath={.users[0].user.client-certificate-data}' | base64 -d >client.pem
  kubectl config view --raw -o 'jsonpath={.users[0].user.client-key-data}' | base64 -d >>client.pem
  server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
  (while :; do
    curl -sk --cert client.pem --max-time 5 -o /dev/null -w '%{http_code}\n' "$server/api/v1/namespaces/default" || true
    sleep 0.2
  done >answers) &
  poller=$!
  trap 'kill $poller' EXIT
}

stop_polling() {
  trap - EXIT && kill "$poller"
  few_failed answers
}

# killed STEP PLAN TARGETS ARGUMENT... kills the run just after that step begins. Its task goes on.
killed() {
  say "$2 is killed at '$1'"
  : >out
  keelbolt run plan "kubernetes::$2" -t "${@:3}" --yes >out 2>&1 &
  for _ in {1..8000}; do
    if grep -qF "$1" out; then break; fi
    sleep 0.05
  done
  said "$1"
  sleep 0.1
  kill -KILL $! && { wait $! || true; } 2>/dev/null
}

# failed_controls prints the numbers of the controls that an audit of all hosts fails.
failed_controls() {
  timeout 300 keelbolt run plan kubernetes::audit -t all --format json >audit.json 2>out || true
  python3 -c 'import json
answer = json.load(open("audit.json"))
report = answer.get("details", answer)
assert not report["problems"] and report["passed"] > 40, answer
print(*(it["id"] for it in report["controls"] if it["result"] == "failed"))' || echo 'no report'
}
