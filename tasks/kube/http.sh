#!/bin/sh
# Sends one HTTP request from this target, and answers with the reply's status and body.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154

# Save the caller's proxy settings, because converge.sh unsets them.
callers_proxy=${https_proxy:-${HTTPS_PROXY:-}}
callers_exceptions=${no_proxy:-${NO_PROXY:-}}
. "${0%/*}/../../keelbolt/lib/converge.sh"

command -v curl >/dev/null || fail no-curl 'curl is not installed on this target'
if [ "$PT_download" != false ]; then
  export https_proxy="$callers_proxy" no_proxy="$callers_exceptions"
fi

# The options hold passwords, so curl reads them from a private file.
printf %s "$PT_options" >"$work/options"
: >"$work/reply"
set --
if [ -n "$PT_body" ]; then
  printf %s "$PT_body" >"$work/body"
  set -- --data-binary "@$work/body"
fi
if ! status=$(curl -qsSg --connect-timeout 10 --max-time 100 -K "$work/options" \
  -o "$work/reply" -w '%{http_code}' "$@"); then
  fail unreachable "$(sed -n 's/^curl: ([0-9]*) //p' "$work/log")"
fi
answer=",\"status\":$status,\"body\":$(json "$(cat "$work/reply")")"
