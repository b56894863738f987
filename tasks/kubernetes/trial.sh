#!/bin/sh
# Starts, questions and removes the pods of kubernetes::verify. It runs on a controller.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

at_once=20 started=0

inside() { kube --request-timeout 30s --namespace "$PT_namespace" "$@"; }

create() { printf %s "$1" | inside create -f -; }

look() { inside get pods,services,events -o json >"$work/text"; }

# bounded VERB POD ARGUMENT... prints what came of it, as a member of a JSON object. kubectl puts no limit on a stream.
bounded() {
  _worked=true
  timeout $((PT_seconds + 40)) kubectl --kubeconfig /etc/kubernetes/admin.conf --server "$PT_server" --cache-dir "$work/cache" \
    --namespace "$PT_namespace" "$@" >"$work/$2.said" 2>&1 || _worked=false
  printf '"%s":{"worked":%s,"said":%s}' "$1" "$_worked" "$(json "$(tail -c 4000 "$work/$2.said")")"
}

question() {
  # shellcheck disable=SC2086
  printf ',"%s":{%s,%s}' "$1" "$(bounded logs "$1" --tail 5)" "$(bounded exec "$1" -- busybox sh -c "$PT_script" sh $2)" >"$work/$1.answer" &
  started=$((started + 1))
  if [ $((started % at_once)) = 0 ]; then wait; fi
}

case $PT_job in
  start)
    # What a run that was killed left behind.
    inside delete namespaces --wait=false --selector "keelbolt/verify-until<$PT_now" || true
    must 'make a namespace' create "$PT_home"
    # Without it no pod is admitted, and the controller manager makes it.
    within "$PT_seconds" inside get serviceaccount default ||
      fail timeout "the namespace got no service account within $PT_seconds s, so no controller manager seems to run"
    must 'make the pods and their Service' create "$PT_objects"
    ;;
  look) must 'list the pods' look ;;
  question)
    each pods question name words
    wait
    printf '{%s}' "$(cat "$work"/*.answer | cut -c 2-)" >"$work/text"
    ;;
  discard)
    # No kubelet confirms the end of a dead node's pod, and the namespace would wait for that.
    inside delete pods --all --force --wait=false || true
    must "delete the namespace $PT_namespace" kube --request-timeout 90s delete namespace "$PT_namespace" --ignore-not-found --timeout 60s
    ;;
  *) unknown job "$PT_job" ;;
esac
answer_with_text
