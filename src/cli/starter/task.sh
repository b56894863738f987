#!/bin/sh
# A task looks first, changes only what differs, and says whether it did. Each parameter arrives as PT_NAME.
# shellcheck disable=SC2154
set -eu
file=$HOME/.keelbolt-hello

if [ "$(cat "$file" 2>/dev/null)" = "$PT_text" ]; then
  echo '{"changed": false}'
  exit
fi
[ "${PT__noop:-}" = true ] || printf '%s\n' "$PT_text" >"$file"
echo '{"changed": true, "changes": [{"action": "write", "resource": "~/.keelbolt-hello"}]}'
