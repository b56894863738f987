#!/bin/sh
# SSH answers while cloud-init still runs, and perhaps holds the package manager's lock.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"

# Something else has installed our key, then.
command -v cloud-init >/dev/null || exit 0

# Its exit status also tells of mere warnings, so its words are read.
has_ended() {
  cloud-init status --long >"$work/status" 2>&1
  cat "$work/status"
  grep -Eq '^status: (done|error|disabled)' "$work/status" || { sleep 1 && false; }
}

within "$patience" has_ended ||
  fail timeout "gave up waiting for cloud-init to finish (openstack::wait_timeout is $patience s):
$(log_end 12)"
! grep -q '^status: error' "$work/status" ||
  fail cloud-init-failed "cloud-init failed; /var/log/cloud-init-output.log says more. Mend the cause and delete the server, and the next run makes another:
$(log_end 12)"
