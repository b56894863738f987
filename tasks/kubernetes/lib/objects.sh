# shellcheck shell=sh disable=SC2154,SC2317
# Work on all of the cluster's objects of a kind. Needs converge.sh and cluster.sh.

# restart_workloads ANNOTATION VALUE. The annotation restarts each workload by its own strategy, and only one time.
restart_workloads() {
  list() { kube get deployments,statefulsets,daemonsets -A -o \
    'jsonpath={range .items[*]}{.metadata.namespace} {.kind}/{.metadata.name} {.status.replicas}{.status.desiredNumberScheduled}={.status.readyReplicas}{.status.numberReady}{.spec.paused} {.spec.updateStrategy.type}{"\n"}{end}' >"$work/workloads"; }
  must 'list the workloads' list
  while read -r space name _; do
    must "restart $name in $space" kube -n "$space" patch "$name" -p "{\"spec\":{\"template\":{\"metadata\":{\"annotations\":{\"$1\":\"$2\"}}}}}"
  done <"$work/workloads"
  # One that was not whole before would hold the rotation up for ever.
  while read -r space name ready strategy; do
    if [ "${ready%=*}" = "${ready#*=}" ] && [ "$strategy" != OnDelete ]; then
      must "see $name in $space restart; restart_workloads=false goes on without" \
        kube -n "$space" rollout status "$name" --timeout "${wait_timeout}s"
    fi
  done <"$work/workloads"
}

# Stores every Secret anew, so that it is in the form that the API server writes now.
rewrite_secrets() {
  kube get secrets --all-namespaces -o json >"$work/secrets" || return 1
  if grep -q '"uid"' "$work/secrets"; then kube replace -f "$work/secrets" >/dev/null; fi
}
