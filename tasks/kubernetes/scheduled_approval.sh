#!/bin/sh
# A controller's timer runs this. It approves the kubelets' requests for serving certificates.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/approval.sh"

if ! approve_requests; then
  answer=',"postponed":"the API server does not answer"'
elif [ -s "$work/refused" ]; then
  fail refused "$(head -n 5 "$work/refused")"
fi
