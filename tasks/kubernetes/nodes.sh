#!/bin/sh
# Keeps the nodes' taints and labels in step with the data, waits until the nodes are Ready and have their
# serving certificates, and spreads CoreDNS. It runs on a controller; a worker whose controllers are not in the
# inventory runs it for its own labels.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/approval.sh"

adjust() {
  subject=$1
  change update "taints of node $1" "$2" || return 0
  # shellcheck disable=SC2086 # Each taint is one word.
  if [ -n "$3" ]; then must "set the taints of $1" kube taint --overwrite node "$1" $3; fi
  must "annotate $1" kube annotate --overwrite node "$1" "keelbolt/taints=$4"
}

# A worker has only its kubelet's credentials.
if [ -z "$PT_server" ]; then
  kube() { kubectl --kubeconfig /etc/kubernetes/kubelet.conf --cache-dir "$work/cache" "$@"; }
fi

# The first line is the labels that an earlier run set, and the second all of them.
read_labels() {
  # shellcheck disable=SC2016
  kube --request-timeout 30s get node "$1" -o 'go-template={{with .metadata.annotations}}{{or (index . "keelbolt/labels") ""}}{{end}}
{{range $name, $value := .metadata.labels}}{{$name}}={{$value}} {{end}}' >"$work/labels"
}

# relabel NODE LABELS. Only a label that came from the data is ever removed.
relabel() {
  subject=$1
  # A node with no labels in its data does not depend on a distant API server.
  if [ -z "$2" ]; then
    read_labels "$1" || return 0
  else
    wait_for "the node $1 to be registered" kubelet read_labels "$1"
  fi
  managed=$(sed -n 1p "$work/labels") words='' diff=''
  has=$(sed -n 2p "$work/labels")
  for label in $has; do
    case " $2 " in
      *" $label "*) continue ;;
      *" ${label%%=*}="*) ;;
      *) case " $managed" in *" ${label%%=*}="*) words="$words ${label%%=*}-" ;; *) continue ;; esac ;;
    esac
    diff="$diff-$label
"
  done
  for label in $2; do
    case " $has" in *" $label "*) continue ;; esac
    words="$words $label" diff="$diff+$label
"
  done
  if [ -z "$words" ] && [ "$managed" = "$2" ]; then return 0; fi
  change update "labels of node $1" "$diff" || return 0
  if [ -n "$words" ]; then
    # shellcheck disable=SC2086 # Each label is one word.
    must "set the labels of $1" kube --request-timeout 30s label --overwrite node "$1" $words
  fi
  must "annotate $1" kube --request-timeout 30s annotate --overwrite node "$1" "keelbolt/labels=$2"
}

# selector NODES prints a field selector for them. kubectl takes a second to read a thousand Nodes, so one is asked for alone.
selector() { case ${1% } in *' '*) ;; *) echo "metadata.name=${1% }" ;; esac; }

# Leaves the nodes that are not Ready, each with its kubelet's reason, in $work/late.
all_ready() {
  kube --request-timeout 30s get nodes --field-selector "$(selector "$PT_ready")" -o 'jsonpath={range .items[*]}{.metadata.name} {range .status.conditions[?(@.type=="Ready")]}{.status} {.message}{end}{"\n"}{end}' >"$work/nodes" || return 1
  awk -v wanted="$PT_ready" '{ seen[$1] = $2 == "True" ? "" : "Ready is " substr($0, length($1) + 2) }
    END { n = split(wanted, names, " "); for (i = 1; i <= n; i++) if (!(names[i] in seen)) print names[i] ": not registered"
      else if (seen[names[i]] != "") print names[i] ": " seen[names[i]] }' "$work/nodes" >"$work/late"
  [ ! -s "$work/late" ]
}

set -f
each taints adjust node diff words managed
each labels relabel node words
set +f

# Succeeds if a system pod on one of the late nodes has crashed again and again.
has_crash_loop() {
  kube --request-timeout 30s get pods -A -o wide --no-headers >"$work/pods" || return 1
  awk -v spaces=" $PT_pod_namespaces " 'FILENAME == ARGV[1] { late[substr($1, 1, length($1) - 1)] = 1; next }
    index(spaces, " " $1 " ") && $4 ~ /CrashLoopBackOff/ && $5 >= 3 && $(NF - 2) in late { found = 1 }
    END { exit !found }' "$work/late" "$work/pods"
}

# Succeeds once the nodes are Ready, or once it is clear that one will not be.
is_settled() {
  all_ready && return 0
  [ $(($(date +%s) - task_began)) -ge 20 ] && [ -s "$work/late" ] && has_crash_loop
}

wait_for_nodes() {
  : >"$work/late"
  if within "$wait_timeout" is_settled; then
    [ -s "$work/late" ] || return 0
    answer=',"crash_loop":true'
  fi
  [ -s "$work/late" ] || gave_up 'the API server to list the nodes' kube-apiserver
  pods=$(kube --request-timeout 30s get pods -A -o wide --no-headers | grep -v ' Running \| Completed ' | head -n 10)
  answer="$answer,\"late\":$(json "$(cat "$work/late")"),\"pods\":$(json "$pods")"
  exit 0
}

# CoreDNS starts while the cluster has one node, and nothing moves its pods later. The scheduler
# prefers another node for the pod that replaces the one which is deleted here.
spread_dns() {
  kube --request-timeout 30s -n kube-system get pods -l k8s-app=kube-dns -o \
    'jsonpath={range .items[*]}{.spec.nodeName} {.metadata.name} {.metadata.deletionTimestamp}{"\n"}{end}' |
    awk 'NF == 2 && /^[^ ]/' >"$work/dns"
  [ "$(wc -l <"$work/dns")" -gt 1 ] || return 0
  [ "$(cut -d ' ' -f 1 "$work/dns" | sort -u | wc -l)" = 1 ] || return 0
  read -r subject pod <"$work/dns"
  if change move "a CoreDNS pod away from $subject, which has them all"; then
    must "delete the pod $pod" kube --request-timeout 30s -n kube-system delete pod "$pod" --wait=false
  fi
}

# Succeeds once each of the unsigned nodes has got a certificate since its Node was made.
are_signed() {
  approve_requests && list_addresses "$(selector "$PT_unsigned")" || return 1
  awk -v wanted="$PT_unsigned" 'FILENAME == ARGV[1] { made["system%3Anode%3A" $1] = $2; next }
    $4 == "issued" && $3 >= made[$2] { issued[$2] = 1 }
    END { n = split(wanted, names, " "); for (i = 1; i <= n; i++) if (!(("system%3Anode%3A" names[i]) in issued)) print names[i] }
    ' "$work/addresses" "$work/requests" >"$work/unsigned"
  [ -s "$work/unsigned" ] || return 0
  # A kubelet that has just restarted may still replace a request that was refused.
  if [ $(($(date +%s) - signing_began)) -ge 30 ]; then
    refusals=$(awk -F : 'FILENAME == ARGV[1] { unsigned[$1] = 1; next } $1 in unsigned' "$work/unsigned" "$work/refused")
    [ -z "$refusals" ] || fail refused "$refusals"
  fi
  echo "no certificate yet for $(xargs <"$work/unsigned")"
  return 1
}

sign_kubelets() {
  signing_began=$(date +%s)
  if noop; then
    for subject in $PT_unsigned; do change approve "the serving certificate of the kubelet of $subject" || true; done
  else
    wait_for "the kubelets' serving certificates" kube-controller-manager are_signed
  fi
}

if [ -n "$PT_ready" ] && ! noop; then wait_for_nodes; fi
if [ -n "$PT_unsigned" ]; then sign_kubelets; fi
if [ "$PT_spread_dns" = true ]; then spread_dns; fi
