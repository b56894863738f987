# shellcheck shell=sh source-path=SCRIPTDIR disable=SC2034,SC2154
# The library that the bundled modules' tasks are built on. Its functions look at the host, change
# only what differs, and record each change for the task's answer. This file reads the input and
# loads the parts in converge/, which a task's metadata must name too.
#
# The input is shell assignments on stdin. They are not exported, so no other process sees a secret.
# A list NAME arrives as PT_NAME_count and PT_NAME_0, PT_NAME_1 and so on. PT__secrets lists the
# secrets in the input.
set -eu
eval "$(cat)"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"
# Drop the proxy settings, because kubeadm would copy them into the control plane's pods.
proxy_names='http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY'
for _name in $proxy_names; do
  eval "_callers_$_name=\${$_name:-}"
  unset "$_name"
done
umask 022

newline='
'
module=${PT__task%%::*}
state=/var/lib/keelbolt
wait_timeout=${PT_wait_timeout:-300}
# The answer's changes and its other members, as JSON with a comma before each; and its error.
changes=''
answer=''
failure=''
# What the next changes concern, if that is not this host.
subject=''
task_began=$(date +%s)
# The services that this run has marked for a restart.
pending=''
# The commands to run when the task ends.
cleanup=:

. "${0%/*}/../../keelbolt/lib/converge/answer.sh"
. "${0%/*}/../../keelbolt/lib/converge/diffs.sh"
. "${0%/*}/../../keelbolt/lib/converge/files.sh"
. "${0%/*}/../../keelbolt/lib/converge/services.sh"
. "${0%/*}/../../keelbolt/lib/converge/waits.sh"

work=$(mktemp -d)
# Only the answer goes to stdout. All else goes to a log, whose end explains a failure.
exec 3>&1 >"$work/log" 2>&1
trap finish EXIT
trap 'exit 1' HUP INT TERM

noop() { [ "${PT__noop:-false}" = true ]; }

# Gives the caller's proxy settings back to the programs that this task runs.
use_callers_proxies() {
  for _name in $proxy_names; do
    eval "[ -z \"\$_callers_$_name\" ] || export $_name=\"\$_callers_$_name\""
  done
}

# Fails unless the task runs as root. A no-op run may be any user's.
need_root() {
  if ! noop && [ "$(id -u)" != 0 ]; then
    fail unfit-host \
      'the task must run as root; set run-as: root in the inventory, or give --run-as root'
  fi
}

# must DOING COMMAND... runs a command. If the command fails, the task fails with its last output.
must() {
  _doing=$1
  shift
  echo >"$work/log"
  "$@" >>"$work/log" 2>&1 || fail command-failed "cannot $_doing:
$(log_end 12)"
}

# each LIST FUNCTION [FIELD...] calls the function for each item of a list in the input. The
# function's arguments are those fields of the item, or with no fields the item itself.
each() {
  # The counters carry the list's name, so that the function may go through another list.
  eval "_left_$1=\${PT_$1_count:-0} _at_$1=0"
  while eval "[ \$_at_$1 -lt \$_left_$1 ]"; do
    eval "_item=PT_$1_\$_at_$1; _at_$1=\$((_at_$1 + 1))"
    _call=$2
    _skip=2
    for _field; do
      if [ "$_skip" -gt 0 ]; then
        _skip=$((_skip - 1))
      else
        _call="$_call \"\${${_item}_$_field-}\""
      fi
    done
    if [ $# -le 2 ]; then
      _call="$_call \"\$$_item\""
    fi
    eval "$_call"
  done
}
