# shellcheck shell=sh disable=SC2034,SC2154
# What the bundled modules' tasks are built from: look, change only what differs, and say what changed.
#
# The input is shell assignments on stdin. They are not exported, so no other process sees a secret.
# A list NAME arrives as PT_NAME_count and PT_NAME_0, PT_NAME_1 and so on.
set -eu
eval "$(cat)"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"
# kubeadm would copy these into the control plane's pods.
unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY
umask 022

module=${PT__task%%::*}
state=/var/lib/keelbolt
patience=${PT_wait_timeout:-300}
changes='' pending='' answer='' failure='' cleanup=:
work=$(mktemp -d)
# Only the answer goes to stdout. All else goes to a log, whose end explains a failure.
exec 3>&1 >"$work/log" 2>&1

noop() { [ "${PT__noop:-false}" = true ]; }

json() {
  printf '"'
  printf '%s\n' "$1" | { iconv -cf UTF-8 -t UTF-8 2>/dev/null || true; } | tr -d '\000-\010\013-\037' |
    sed 's/\\/\\\\/g; s/"/\\"/g; s/\t/\\t/g; $!s/$/\\n/' | tr -d '\n'
  printf '"'
}

# change ACTION RESOURCE [DIFF] records a change. It fails in no-op mode, so that `if change ...; then` guards the work.
change() {
  changes="$changes,{\"resource\":$(json "$2"),\"action\":\"$1\"${3:+,\"diff\":$(json "$3")}}"
  ! noop
}

# fail KIND MESSAGE
fail() {
  failure="{\"kind\":\"$module/$1\",\"msg\":$(json "$2"),\"details\":{}}"
  exit 1
}

need_root() {
  noop || [ "$(id -u)" = 0 ] || fail unfit-host 'the task must run as root; set run-as: root in the inventory, or give --run-as root'
}

# Gives the driver what a job left in $work/text.
answer_with_text() { [ ! -e "$work/text" ] || answer=",\"text\":$(json "$(cat "$work/text")")"; }

log_end() { grep -v '^[[:space:]]*$' "$work/log" | tail -n "${1:-12}" | cut -c 1-400 | sed 's/^/  /'; }

# must DOING COMMAND... runs a command that has to succeed.
must() {
  _doing=$1
  shift
  echo >"$work/log"
  "$@" >>"$work/log" 2>&1 || fail command-failed "cannot $_doing:
$(log_end 12)"
}

finish() {
  _status=$?
  set +e
  [ "$_status" = 0 ] || [ -n "$failure" ] ||
    failure="{\"kind\":\"$module/task-failed\",\"msg\":$(json "it stopped with status $_status:
$(log_end 12)"),\"details\":{}}"
  eval "$cleanup"
  printf '{"changed":%s,"changes":[%s]%s%s}\n' "$([ -n "$changes" ] && echo true || echo false)" "${changes#,}" \
    "$answer" "${failure:+,\"_error\":$failure}" >&3
  rm -rf "$work"
}
trap finish EXIT
trap 'exit 1' HUP INT TERM

# each LIST FUNCTION [FIELD...] calls the function for each item: with the item, or with those fields of it.
each() {
  eval "_left_$1=\${PT_$1_count:-0} _at_$1=0"
  while eval "[ \$_at_$1 -lt \$_left_$1 ]"; do
    eval "_item=PT_$1_\$_at_$1; _at_$1=\$((_at_$1 + 1))"
    _call=$2 _skip=2
    for _field; do
      if [ "$_skip" -gt 0 ]; then _skip=$((_skip - 1)); else _call="$_call \"\${${_item}_$_field-}\""; fi
    done
    [ $# -gt 2 ] || _call="$_call \"\$$_item\""
    eval "$_call"
  done
}

# A restart that is due is noted on disk before the change that causes it, so an interrupted run makes up for it.
notify() {
  [ -n "$1" ] || return 0
  pending="$pending $1"
  noop || { mkdir -p "$state/pending" && : >"$state/pending/$1"; }
}

# notify_of PATH SERVICE
notify_of() {
  case $1 in /etc/systemd/*) notify systemd ;; esac
  notify "$2"
}

is_pending() {
  case "$pending " in *" $1 "*) return 0 ;; esac
  [ -e "$state/pending/$1" ]
}

settle() { noop || rm -f "$state/pending/$1"; }

# read_file PATH sets $text, final newlines included.
read_file() {
  text=$(cat "$1" && echo .)
  text=${text%.}
}

# difference OLD NEW, both texts.
difference() {
  printf %s "$1" >"$work/old"
  printf %s "$2" | diff -u "$work/old" - 2>/dev/null | sed 1,2d
}

# ensure_file PATH CONTENT [MODE] [SERVICE] [SECRET] replaces the file in one step, if it differs.
ensure_file() {
  _mode=${3:-644} _action=create _diff='' text=''
  if [ -e "$1" ]; then
    read_file "$1"
    _action=update
    if [ "$text" = "$2" ]; then
      [ "$(stat -Lc %a "$1")" = "$_mode" ] || ! change chmod "$1" || chmod "$_mode" "$1"
      return 0
    fi
  fi
  [ "${5:-false}" = true ] || _diff=$(difference "$text" "$2")
  notify_of "$1" "${4:-}"
  change "$_action" "$1" "$_diff" || return 0
  mkdir -p "${1%/*}"
  # The dot hides it from programs that read the whole folder, as the kubelet does.
  _new=${1%/*}/.${1##*/}.new
  if ! { (umask 077 && printf %s "$2" >"$_new") && chmod "$_mode" "$_new" && sync "$_new" && mv -f "$_new" "$1"; }; then
    rm -f "$_new"
    fail write-failed "cannot write $1: $(log_end 1)"
  fi
}

# remove_file PATH [SERVICE]
remove_file() {
  [ -e "$1" ] || return 0
  notify_of "$1" "${2:-}"
  ! change delete "$1" || rm -f "$1"
}

want_file() {
  ensure_file "$1" "$2" "$3" "$4" "$5"
  [ "$6" = true ] || _wanted="$_wanted${4:--} $1
"
}

# ensure_files OWNER writes the list `files`, and removes what that owner wrote before and no longer wants.
ensure_files() {
  _wanted='' _record=$state/$1.files _before=''
  each files want_file path content mode service secret keep
  if [ -e "$_record" ]; then
    read_file "$_record"
    _before=$text
    while read -r _service _path; do
      case $_wanted in *" $_path
"*) ;; *) remove_file "$_path" "${_service#-}" ;; esac
    done <"$_record"
  fi
  noop || [ "$_before" = "$_wanted" ] || { mkdir -p "$state" && printf %s "$_wanted" >"$_record"; }
}

unit_log() { journalctl -u "$1" -n 15 --no-pager 2>&1 | cut -c 1-400 | sed 's/^/  /'; }

# The end of a static pod's newest log, where the kubelet keeps it.
pod_log() {
  # shellcheck disable=SC2012
  _newest=$(ls -t /var/log/pods/kube-system_"$1"-*/*/*.log 2>/dev/null | head -n 1)
  [ -z "$_newest" ] || { echo "The end of $1's log:" && tail -n 15 "$_newest" | cut -c 1-400 | sed 's/^/  /'; }
}

# within SECONDS COMMAND... repeats the command until it succeeds, or the time is up.
within() {
  _deadline=$(($(date +%s) + $1))
  shift
  until echo >"$work/log" && "$@" >>"$work/log" 2>&1; do
    [ "$(date +%s)" -lt "$_deadline" ] || return 1
    sleep 0.3
  done
}

# gave_up WHAT SOURCE, where the source of the log is a unit or a kube-* container.
gave_up() {
  case $2 in
    kube-*) _log="$(pod_log "$2")
The end of the kubelet's log:
$(unit_log kubelet)" ;;
    *) _log="The end of $2's log:
$(unit_log "$2")" ;;
  esac
  fail timeout "gave up waiting for $1 ($module::wait_timeout is $patience s):
$(log_end 3)
$_log"
}

# wait_for WHAT SOURCE COMMAND...
wait_for() {
  _what=$1 _source=$2
  shift 2
  within "$patience" "$@" || gave_up "$_what" "$_source"
}

# look_at SERVICE sets $unit to its properties, each between spaces.
look_at() { unit=" $(systemctl show -p ActiveState -p UnitFileState -p NeedDaemonReload "$1" 2>/dev/null | tr '\n' ' ')"; }

unit_is() { case $unit in *" $1 "*) return 0 ;; *) return 1 ;; esac }

is_active() { systemctl is-active --quiet "$1"; }

enable_service() {
  look_at "$1"
  if ! noop && { unit_is NeedDaemonReload=yes || [ -e "$state/pending/systemd" ]; }; then
    systemctl daemon-reload
    settle systemd
  fi
  unit_is UnitFileState=enabled || ! change enable "service $1" || must "enable $1" systemctl enable "$1"
}

# ensure_service NAME [VERB] enables and starts it, or applies VERB (restart) if its files have changed.
ensure_service() {
  enable_service "$1"
  if ! unit_is ActiveState=active; then
    _verb=restart _action=start
  elif is_pending "$1"; then
    _verb=${2:-restart} _action=${2:-restart}
  else
    return 0
  fi
  change "$_action" "service $1" || return 0
  systemctl "$_verb" "$1" || fail service-failed "$1 did not $_action. The end of its log:
$(unit_log "$1")"
  wait_for "$1 to run" "$1" is_active "$1"
  settle "$1"
}
