# shellcheck shell=bash source-path=SCRIPTDIR
# What the scenarios of examples/demo add to lib.sh. The demo starts its hosts itself, here in a lab of their own.
. "$(dirname "$0")/lib.sh"
checkout=$(readlink -f "$(dirname "$0")/../..") scratch=$(mktemp -d)
export LAB_NAME=demo
trap '[[ $? != 0 && -n ${LAB_KEEP:-} ]] || "$lab/cluster" down; rm -r "$scratch"' EXIT
cd "$scratch" || exit

# demo STATUS ARGUMENT...
demo() { LAB_PATIENCE=3600 ends "$1" "$checkout/examples/demo" "${@:2}"; }

# uses_and_removes NODE... goes on from a demo that has just ended, as it suggests.
uses_and_removes() {
  local run
  same "$(awk '$2 == "Ready" { print $1 }' out | xargs)" "$*" 'the Ready nodes that it shows'
  sed -n '/and in that shell:/,/^To remove/{/^To remove/!s/^ *\(and in that shell:\)\? *//p}' out >suggested
  same "$(wc -l <suggested)" 3 'the number of suggested commands'
  "$lab/cluster" exec "$lab/cluster-check" $#

  say 'its shell runs what it suggests'
  demo 0 shell < <(echo 'set -e' && cat suggested && echo 'command -v keelbolt')
  said kube-apiserver-cp1 'load average' 'nothing to change' "$checkout/target/release/keelbolt"

  say 'down leaves no process, network or disk'
  run=$("$lab/cluster" exec printenv LAB_RUN)
  marked() { grep -lzs "^LAB_PROCESS=$run/" /proc/[0-9]*/environ | wc -l || true; }
  (($(marked) > 0)) || die "no process has the lab's mark"
  demo 0 down
  said 'The hosts are gone'
  same "$(marked) $(ip netns list | grep -c "^keelbolt-$LAB_NAME")" '0 0' 'the processes and networks that are left'
  [[ ! -e $run ]] || die "$run is left"
}
