#!/bin/sh
# Waits for cloud-init to finish. SSH answers while cloud-init still runs, and cloud-init may hold
# the package manager's lock.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"

# A server without cloud-init got its SSH key in some other way, and there is nothing to wait for.
command -v cloud-init >/dev/null || exit 0

# Succeeds once cloud-init has ended. It reads the status line, because the exit status also tells
# of mere warnings.
has_ended() {
  cloud-init status --long >"$work/status" 2>&1
  cat "$work/status"
  if ! grep -Eq '^status: (done|error|disabled)' "$work/status"; then
    sleep 1
    return 1
  fi
}

if ! within "$wait_timeout" has_ended; then
  fail timeout "gave up waiting for cloud-init to finish \
(openstack::wait_timeout is $wait_timeout s):
$(log_end 12)"
fi
if grep -q '^status: error' "$work/status"; then
  fail cloud-init-failed "cloud-init failed; /var/log/cloud-init-output.log says more. \
Mend the cause and delete the server, and the next run makes another:
$(log_end 12)"
fi
