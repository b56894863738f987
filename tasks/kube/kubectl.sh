#!/bin/sh
# Runs kubectl once for each of `calls`, and answers with the exit status and the output of every
# call. A call that fails does not fail the task: the driver decides what it means.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154

# Save the caller's proxy settings, because converge.sh unsets them.
callers_proxy=${HTTPS_PROXY:-${https_proxy:-}}
callers_exceptions=${NO_PROXY:-${no_proxy:-}}
. "${0%/*}/../../keelbolt/lib/converge.sh"

command -v "$PT_program" >/dev/null ||
  fail no-kubectl "$PT_program is not installed on this target; kube::kubectl names the program"

admin=/etc/kubernetes/admin.conf
limit=--request-timeout=30s
if [ -n "$PT_kubeconfig" ]; then
  case $PT_kubeconfig in \~/*) PT_kubeconfig=$HOME/${PT_kubeconfig#??} ;; esac
  [ -r "$PT_kubeconfig" ] ||
    fail no-credentials "the kubeconfig $PT_kubeconfig cannot be read on this target"
  export KUBECONFIG="$PT_kubeconfig"
elif [ -n "${KUBECONFIG:-}" ]; then
  :
elif [ -r $admin ]; then
  # A controller stands for its own cluster, wherever its user's kubeconfig points.
  export KUBECONFIG=$admin
elif [ -r "${HOME:-}/.kube/config" ]; then
  :
elif [ -n "${KUBERNETES_SERVICE_HOST:-}" ]; then
  # In a pod, set no time limit: with that flag kubectl would ignore the pod's own credentials.
  limit=''
else
  fail no-credentials \
    "there is no kubeconfig here: run this as root on a controller, or give kubeconfig=FILE"
fi

# A workstation may need its proxy to reach a cluster. A controller reaches its own directly.
if [ "${KUBECONFIG:-}" != $admin ]; then
  export HTTPS_PROXY="$callers_proxy" NO_PROXY="$callers_exceptions"
fi

replies=''
# call ARGUMENTS INPUT runs kubectl, and adds its reply to $replies. The driver has quoted the
# arguments.
call() {
  printf %s "$2" >"$work/in"
  eval "set -- $1"
  status=0
  "$PT_program" --cache-dir="$work/cache" ${limit:+"$limit"} \
    ${PT_context:+"--context=$PT_context"} "$@" <"$work/in" >"$work/out" 2>"$work/err" || status=$?
  replies="$replies,{\"status\":$status,\"out\":$(json "$(cat "$work/out")")"
  replies="$replies,\"err\":$(json "$(cat "$work/err")")}"
}

each calls call arguments input
answer=",\"replies\":[${replies#,}]"
