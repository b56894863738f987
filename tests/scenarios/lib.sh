# shellcheck shell=bash
# What scenarios are written with. Each starts with `hosts ...`, which boots them, runs the rest of the
# script in their network and project, and takes them down again. keelbolt must be on the PATH.
set -euo pipefail
lab=${LAB_SCRIPTS:-$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../lab}

# hosts CONTROLLERS WORKERS [VM...]
hosts() {
  if [[ -z ${LAB_RUN:-} ]]; then
    trap '"$lab/cluster" down' EXIT
    "$lab/cluster" up "$@"
    "$lab/cluster" exec "$(readlink -f "$0")"
    exit
  fi
  cd "$LAB_RUN"
  export KUBECONFIG=$LAB_RUN/kubernetes.kubeconfig
}

say() { echo "  $SECONDS s: $*"; }

die() { echo "FAILED: $*" >&2 && exit 1; }

# exits STATUS ARGUMENT... runs keelbolt, and leaves all that it printed in the file `out`.
exits() {
  local status=0
  timeout -s KILL "${LAB_PATIENCE:-400}" keelbolt "${@:2}" >out 2>&1 || status=$?
  ((status == $1)) || { cat out >&2 && die "keelbolt ${*:2} exited $status, not $1"; }
}

plan() { exits 0 run plan "kubernetes::$1" -t "${@:2}"; }

said() { local text; for text; do grep -qF -- "$text" out || { cat out >&2 && die "it did not say: $text"; }; done; }

never_said() { ! grep -F -- "$1" out >&2 || die "it said: $1"; }

on() { ssh -F ssh_config "$1" sudo sh -e <<<"$2"; }

# data LINE... adds settings to common.yaml. Of two equal keys, the last counts.
data() { printf 'kubernetes::%s\n' "$@" >>hiera/common.yaml; }

same() { [[ $1 == "$2" ]] || die "$3: expected '$2', got '$1'"; }

# eventually SECONDS COMMAND...
eventually() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || die "still failing after $1 s: ${*:2}"
    sleep 1
  done
}

# power stop|start|wipe HOST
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
