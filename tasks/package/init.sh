#!/bin/sh
# Installs, upgrades or uninstalls a package, or reports its status. It answers with the keys of
# puppetlabs-package, and with `changed` and `changes`.
# shellcheck source=SCRIPTDIR/../keelbolt/lib/package.sh
. "${0%/*}/../../keelbolt/lib/package.sh"
set -f
name=${PT_name:?}
action=${PT_action:?}
wanted=${PT_version-}
options=${PT_manager_options-}
provider=${PT_provider-}
# A parameter that is given as null arrives as that word.
if [ "$wanted" = null ]; then wanted=''; fi
if [ "$options" = null ]; then options=''; fi
if [ "$provider" = null ]; then provider=''; fi
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

fail() {
  message=$(printf %s "$2" | tail -n 20 | tr -c ' -~' ' ' | sed 's/[\\"]/\\&/g')
  printf '{"status": "failure", "_error": {"kind": "keelbolt/%s", "msg": "%s"}}\n' "$1" "$message"
  exit 1
}

noop() { [ "${PT__noop-}" = true ]; }

choose_package_manager
"look_$family"
old=$version
changed=false
changes=''
if needs_change; then
  if is_unknown; then
    fail package-error "no repository offers a package named $name; if it is new, run apt-get update"
  fi
  others=$(other_packages |
    awk '{ printf ", {\"resource\": \"package %s\", \"action\": \"%s\"}", $2, $1 }')
  try_change || fail_with_last_words "cannot $action $name"
  verify_change
  changed=true
  changes="{\"resource\": \"package $name\", \"action\": \"$action\"}$others"
fi

if [ -n "$version" ]; then
  status=installed
else
  status=uninstalled
  latest=''
fi
printf '{"status": "%s", "version": "%s", ' $status "$version"
if [ -n "$latest" ]; then
  printf '"latest": "%s", ' "$latest"
fi
if [ "$action" = upgrade ] || [ "$version" != "$old" ]; then
  printf '"old_version": "%s", ' "$old"
fi
printf '"changed": %s, "changes": [%s]}\n' $changed "$changes"
