#!/bin/sh
# Applies the list `resources` in its order. Each resource runs in a subshell, so that its failure
# ends nothing else. It finds its attributes in the variables r_NAME.
#
# The answer has `outcomes`, one word for each resource, and `reports`, with the changes and the
# error of each resource that has any. If the host lacks files that are too large for the input,
# the answer has only `lacks`, their digests. They are then uploaded to $PT_box for a second run.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2034,SC2154
library=${0%/*}/../lib
. "$library/converge.sh"
. "$library/resources/survey.sh"
. "$library/resources/paths.sh"
. "$library/resources/commands.sh"
use_callers_proxies

own_uid=$(id -u)
if [ "$own_uid" != 0 ]; then
  state=${XDG_STATE_HOME:-$HOME/.local/state}/keelbolt
fi
outcomes=''
# The positions of the resources that failed or were skipped, each between spaces.
blocked=' '
# Whether a no-op run has left a change unmade, so that the host is not as a real run would find it.
is_behind=$PT_is_behind
# The types whose files have been read, each between spaces.
loaded=' '

# begin ACTION WHAT [DIFF] is `change` for a resource. It first marks the resource's subscribers on
# the disk, so that the next run refreshes them if this one is interrupted.
begin() {
  for _subscriber in $subscribers; do
    notify "$_subscriber"
  done
  if [ "${r_is_secret:-}" = true ]; then
    change "$1" "$2"
  else
    change "$@"
  fi
}

# lacking MESSAGE fails the resource, as something that it needs is not there. A no-op run goes on
# if a change that it has left unmade may provide that thing.
lacking() {
  if noop && [ "$is_behind" = true ]; then return 0; fi
  fail resource-failed "$1"
}

# Writes the resource's report. Its subshell exits with 0 if it is unchanged, with 2 if it has
# changed, and with 1 if it has failed.
end_resource() {
  wind_up $?
  [ -n "$changes$failure" ] || exit 0
  _members=${failure:+,\"error\":$failure}
  json_member output "${output:-}"
  # What a file was and becomes, for the report of `apply`.
  json_member old_kind "${old_kind:-}"
  json_member old_digest "${old_digest:-}"
  json_member new_digest "${old_digest:+$r_digest}"
  printf ',{"position":%s,"changes":[%s]%s}' "$position" "${changes#,}" "$_members" >>"$work/reports"
  [ -z "$failure" ] || exit 1
  exit 2
}

# is_blocked POSITION... succeeds if one of those resources has failed or was skipped.
is_blocked() {
  for _needed; do
    case $blocked in *" $_needed "*) return 0 ;; esac
  done
  return 1
}

# apply_resource POSITION TYPE KEY NEEDS SUBSCRIBERS ATTRIBUTES SETTLED. The key names the resource's
# marks on the disk. NEEDS are positions, SUBSCRIBERS are keys, and ATTRIBUTES are shell assignments.
# SETTLED is for `is_settled`.
apply_resource() {
  position=$1 key=$3 subscribers=$5
  # shellcheck disable=SC2086
  if is_blocked $4; then
    blocked="$blocked$position "
    outcomes="$outcomes skipped"
    return 0
  fi
  if is_settled "$7"; then
    outcomes="$outcomes unchanged"
    return 0
  fi
  case $loaded in
    *" $2 "*) ;;
    *)
      # shellcheck source=/dev/null
      . "$library/resources/types/$2.sh"
      loaded="$loaded$2 "
      ;;
  esac

  set +e
  : >"$work/log"
  (
    set -e
    cleanup=: output='' old_kind='' old_digest=''
    trap end_resource EXIT
    eval "$6"
    "converge_$2"
  ) >>"$work/log" 2>&1 3>&-
  _status=$?
  set -e

  case $_status in
    0)
      outcomes="$outcomes unchanged"
      return 0
      ;;
    2)
      outcomes="$outcomes changed"
      pending="$pending $subscribers"
      ;;
    *)
      outcomes="$outcomes failed"
      blocked="$blocked$position "
      ;;
  esac
  if noop; then is_behind=true; else is_surveyed=false; fi
  # The change may have added a repository, so apt's lists count as old again.
  if [ "$2" != package ] && [ -e "$work/update" ]; then rm "$work/update"; fi
}

answer_with_reports() {
  _reports=''
  if [ -e "$work/reports" ]; then _reports=$(cat "$work/reports"); fi
  answer=",\"outcomes\":\"${outcomes# }\",\"reports\":[${_reports#,}]"
  if [ -n "$PT_box" ]; then rm -rf "$PT_box"; fi
}

# note_if_lacking POSITION PATH DIGEST REPLACE adds the digest to $lacks, if that file is to be written.
note_if_lacking() {
  position=$1
  if [ "$4" = false ] && { [ -e "$2" ] || [ -h "$2" ]; }; then return 0; fi
  if [ -f "$2" ] && [ ! -h "$2" ] && [ -r "$2" ]; then
    find_digest "$2"
    if [ "$digest" = "$3" ]; then return 0; fi
  fi
  lacks="$lacks,\"$3\""
}

survey
if [ -z "$PT_box" ] && ! noop; then
  lacks=''
  each uploads note_if_lacking position path digest replace
  if [ -n "$lacks" ]; then
    answer=",\"lacks\":[${lacks#,}]"
    exit 0
  fi
fi
cleanup=answer_with_reports
each resources apply_resource position type key needs subscribers attributes settled
flush_new_files
