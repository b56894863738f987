#!/bin/sh
# Lists the objects in a Namespace, or those of a CustomResourceDefinition's kind. It fails unless the list is whole.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

columns='A:.apiVersion,B:.kind,C:.metadata.namespace,D:.metadata.name,E:.metadata.uid,F:.metadata.ownerReferences[*].uid'

list() { kube --request-timeout 60s get "$@" --no-headers -o "custom-columns=$columns" >"$work/text"; }

list_kinds() { kube --request-timeout 60s api-resources --namespaced --verbs list,delete -o name >"$work/kinds"; }

if [ "$PT_kind" = Namespace ]; then
  must "list the cluster's kinds of object" list_kinds
  must "list the objects in $PT_name" list "$(paste -s -d , "$work/kinds")" --namespace "$PT_name"
else
  must "list the objects of $PT_name" list "$PT_name" --all-namespaces
fi
answer_with_text
