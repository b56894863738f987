# shellcheck shell=sh disable=SC2034,SC2154
# Waits with a deadline, and the logs that explain why one failed.

# unit_log UNIT prints the end of what a systemd unit has logged since this task began. Older lines
# are about something else.
unit_log() {
  journalctl -q -u "$1" --since "@$task_began" -n 15 --no-pager 2>&1 | cut -c 1-400 | sed 's/^/  /' |
    grep . || echo '  (nothing since this task began)'
}

# pod_log POD prints the end of a static pod's newest log, if the pod has written to it since this
# task began.
pod_log() {
  # shellcheck disable=SC2012
  _newest=$(ls -t /var/log/pods/kube-system_"$1"-*/*/*.log 2>/dev/null | head -n 1)
  if [ -n "$_newest" ] && [ "$(stat -Lc %Y "$_newest")" -ge "$task_began" ]; then
    echo "The end of $1's log:"
    tail -n 15 "$_newest" | cut -c 1-400 | sed 's/^/  /'
  fi
}

# within SECONDS COMMAND... repeats the command until it succeeds, or returns false when the time is
# up. The log keeps only the last attempt's output.
within() {
  _deadline=$(($(date +%s) + $1))
  shift
  until echo >"$work/log" && "$@" >>"$work/log" 2>&1; do
    [ "$(date +%s)" -lt "$_deadline" ] || return 1
    sleep 0.3
  done
}

# gave_up WHAT SOURCE fails the task after a wait, and shows the end of the source's log. The source
# is a systemd unit or a kube-* pod.
gave_up() {
  case $2 in
    kube-*) _log="$(pod_log "$2")
The end of the kubelet's log:
$(unit_log kubelet)" ;;
    *) _log="The end of $2's log:
$(unit_log "$2")" ;;
  esac
  fail timeout "gave up waiting for $1 ($module::wait_timeout is $wait_timeout s):
$(log_end 3)
$_log"
}

# wait_for WHAT SOURCE COMMAND... repeats the command until it succeeds. After $wait_timeout seconds
# it fails the task, with the end of the source's log.
wait_for() {
  _what=$1
  _source=$2
  shift 2
  within "$wait_timeout" "$@" || gave_up "$_what" "$_source"
}
