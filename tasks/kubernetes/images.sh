#!/bin/sh
# Has the runtime pull images as it would for the kubelet, with its own mirrors, logins and proxy.
# It only saves time: the kubelet tries again what fails here, and the wait for the node says why.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"

# names_image CALL REQUEST holds if the runtime's answer is more than the five bytes of an empty gRPC frame.
# A host need not have crictl, and kubeadm would pull the control plane's images too.
names_image() {
  [ "$(printf %b "$2" | curl -sS --max-time "$wait_timeout" --http2-prior-knowledge --unix-socket "$PT_socket" \
    -H 'Content-Type: application/grpc' -H 'TE: trailers' --data-binary @- "http://localhost/runtime.v1.ImageService/$1" | wc -c)" -gt 5 ]
}

ensure_image() {
  if names_image ImageStatus "$2"; then return 0; fi
  if noop || names_image PullImage "$2"; then change pull "image $1" || true; fi
}

each images ensure_image name request
