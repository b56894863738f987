#!/bin/sh
# Sends requests to an API server: to a given one with a token, or to this controller's own with its
# admin's credentials.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"

# option NAME VALUE prints a line of curl's configuration. Options reach curl through a private
# file, so that no token is among its arguments.
option() { printf '%s = "%s"\n' "$1" "$(printf %s "$2" | tr -d '\r\n' | sed 's/[\\"]/\\&/g')"; }

# Sets $server to this controller's own API server, and prints the options to log in to it.
use_admin_credentials() {
  admin=/etc/kubernetes/admin.conf
  [ -r $admin ] || fail no-credentials "$admin cannot be read here: \
run this as root on a controller, or give kube_api, token and ca_file"
  for name in certificate-authority client-certificate client-key; do
    sed -n "s/^ *$name-data: *//p" $admin | base64 -d >"$work/$name"
  done
  server=$(sed -n 's/^ *server: *//p' $admin)
  option cacert "${PT_ca_file:-$work/certificate-authority}"
  if [ -z "$PT_token" ]; then
    option cert "$work/client-certificate"
    option key "$work/client-key"
  fi
}

# send KEY PATH [ARGUMENT...] sends a request, and adds the reply to the answer under that key.
send() {
  key=$1
  path=$2
  shift 2
  { cat "$work/options" && option url "$server$path"; } >"$work/request"
  if ! status=$(curl -sSg --connect-timeout 10 --max-time 120 -K "$work/request" \
    -o "$work/reply" -w '%{http_code}' "$@"); then
    fail no-api "cannot reach $server: $(grep '^curl: ' "$work/log")
If its certificate is not trusted, give ca_file."
  fi
  answer="$answer,\"$key\":{\"status\":$status,\"body\":$(json "$(cat "$work/reply")")}"
}

server=${PT_kube_api%/}
{
  if [ -n "$PT_token" ]; then
    option header "Authorization: Bearer $PT_token"
  fi
  if [ -z "$server" ]; then
    use_admin_credentials
  elif [ -n "$PT_ca_file" ]; then
    option cacert "$PT_ca_file"
  fi
} >"$work/options"

case $PT_job in
  discover)
    if [ -n "$PT_file" ]; then
      [ -f "$PT_file" ] || fail no-such-file "the body's file $PT_file is not on this target"
      answer=",\"file\":$(json "$(cat -- "$PT_file")")"
    fi
    accept='Accept: application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList'
    send core /api -H "$accept"
    send groups /apis -H "$accept"
    ;;
  request)
    if [ "$PT_look_first" = true ]; then
      send before "$PT_path"
    fi
    set -- -X "$PT_method"
    if [ -n "$PT_media" ]; then
      printf %s "$PT_content" >"$work/content"
      set -- "$@" -H "Content-Type: $PT_media" --data-binary "@$work/content"
    fi
    send reply "$PT_path${PT_query:+?$PT_query}" "$@"
    ;;
  *) unknown job "$PT_job" ;;
esac
