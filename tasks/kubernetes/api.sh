#!/bin/sh
# Sends requests to an API server: a given one with a token, or this controller's own with its admin's credentials.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"

# Everything reaches curl through a private file, so that no token is among its arguments.
option() { printf '%s = "%s"\n' "$1" "$(printf %s "$2" | tr -d '\r\n' | sed 's/[\\"]/\\&/g')"; }

admin=/etc/kubernetes/admin.conf
server=${PT_kube_api%/}
{
  [ -z "$PT_token" ] || option header "Authorization: Bearer $PT_token"
  if [ -n "$server" ]; then
    [ -z "$PT_ca_file" ] || option cacert "$PT_ca_file"
  else
    [ -r $admin ] || fail no-credentials "$admin cannot be read here: run this as root on a controller, or give kube_api, token and ca_file"
    for name in certificate-authority client-certificate client-key; do
      sed -n "s/^ *$name-data: *//p" $admin | base64 -d >"$work/$name"
    done
    server=$(sed -n 's/^ *server: *//p' $admin)
    option cacert "${PT_ca_file:-$work/certificate-authority}"
    [ -n "$PT_token" ] || { option cert "$work/client-certificate" && option key "$work/client-key"; }
  fi
} >"$work/options"

# send KEY PATH [ARGUMENT...] adds the reply to the answer.
send() {
  key=$1 path=$2
  shift 2
  { cat "$work/options" && option url "$server$path"; } >"$work/request"
  status=$(curl -sSg --connect-timeout 10 --max-time 120 -K "$work/request" -o "$work/reply" -w '%{http_code}' "$@") ||
    fail no-api "cannot reach $server: $(grep '^curl: ' "$work/log")
If its certificate is not trusted, give ca_file."
  answer="$answer,\"$key\":{\"status\":$status,\"body\":$(json "$(cat "$work/reply")")}"
}

if [ "$PT_job" = discover ]; then
  if [ -n "$PT_file" ]; then
    [ -f "$PT_file" ] || fail no-such-file "the body's file $PT_file is not on this target"
    answer=",\"file\":$(json "$(cat -- "$PT_file")")"
  fi
  accept='Accept: application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList'
  send core /api -H "$accept"
  send groups /apis -H "$accept"
else
  [ "$PT_look_first" = false ] || send before "$PT_path"
  set -- -X "$PT_method"
  if [ -n "$PT_media" ]; then
    printf %s "$PT_content" >"$work/content"
    set -- "$@" -H "Content-Type: $PT_media" --data-binary "@$work/content"
  fi
  send reply "$PT_path${PT_query:+?$PT_query}" "$@"
fi
