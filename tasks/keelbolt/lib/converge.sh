# shellcheck shell=sh disable=SC2034,SC2154
# The library that the bundled modules' tasks are built on. Its functions look at the host, change
# only what differs, and record each change for the task's answer.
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
work=$(mktemp -d)
# Only the answer goes to stdout. All else goes to a log, whose end explains a failure.
exec 3>&1 >"$work/log" 2>&1

noop() { [ "${PT__noop:-false}" = true ]; }

# Gives the caller's proxy settings back to the programs that this task runs.
use_callers_proxies() {
  for _name in $proxy_names; do
    eval "[ -z \"\$_callers_$_name\" ] || export $_name=\"\$_callers_$_name\""
  done
}

# json TEXT prints the text as a JSON string, without invalid UTF-8 and most control characters.
json() {
  printf '"'
  printf '%s\n' "$1" | { iconv -cf UTF-8 -t UTF-8 2>/dev/null || true; } |
    tr -d '\000-\010\013-\037' |
    sed 's/\\/\\\\/g; s/"/\\"/g; s/\t/\\t/g; $!s/$/\\n/' | tr -d '\n'
  printf '"'
}

# json_member NAME TEXT adds a comma and a member to $_members, unless the text is empty. A few lines
# of plain text cost no process.
json_member() {
  [ -n "$2" ] || return 0
  case $2 in
    *[!\ -~"$newline"]* | *[\\\"]*) _members="$_members,\"$1\":$(json "$2")" ;;
    *"$newline"*"$newline"*"$newline"*) _members="$_members,\"$1\":$(json "$2")" ;;
    *)
      _text=$2
      while [ "${_text#*"$newline"}" != "$_text" ]; do
        _text=${_text%%"$newline"*}\\n${_text#*"$newline"}
      done
      _members="$_members,\"$1\":\"$_text\""
      ;;
  esac
}

# holds_secret TEXT succeeds if the text holds one of the input's secrets, however the secret is
# quoted or folded.
holds_secret() {
  if [ -z "${PT__secrets:-}" ] || [ -z "$1" ]; then return 1; fi
  printf '%s\n' "$PT__secrets" >"$work/known-secrets"
  printf %s "$1" | tr -d '\\"%'"' \t\n" | grep -qFf "$work/known-secrets"
}

# conceal TEXT [hide-removed] copies a diff from stdin, and redacts the value of any line that may
# hold a secret. TEXT is the whole new text, since a secret may be folded over more lines than the
# diff shows. With hide-removed, it also redacts the values of the lines that the diff removes.
conceal() {
  printf '%s\n' "${PT__secrets:-}" >"$work/known-secrets"
  printf '%s\n' "$1" >"$work/whole-text"
  awk -v removed="${2:-}" '
    function unquoted(line) {
      gsub(/[\\\047"% \t]/, "", line)
      return line
    }

    # Notes each line of the whole text that holds a part of this secret.
    function mark(secret,    from, at, n) {
      from = 0
      while ((at = index(substr(joined, from + 1), secret)) > 0) {
        from += at
        for (n = 1; n <= count; n++) {
          if (end[n] >= from && end[n - 1] < from + length(secret) - 1) marked[lines[n]] = 1
        }
      }
    }

    # Splits a line into its indent, its name if it starts with one, and its value. The name keeps
    # its separator.
    function parse(line) {
      match(line, /^[ \t]*(- )?/)
      indent = substr(line, 1, RLENGTH)
      name = ""
      value = substr(line, RLENGTH + 1)
      if (value !~ /^[^ ]*=$/ && match(value, /^"?[A-Za-z_.-]+"?( *= *|: +|:$)/)) {
        name = substr(value, 1, RLENGTH)
        value = substr(value, RLENGTH + 1)
      }
    }

    BEGIN { secret_name = "(password|passwd|pwd|secret|token|authorization)[\"\047]?" }
    FILENAME == ARGV[1] { if ($0 != "") secrets[$0] = 1; next }
    FILENAME == ARGV[2] {
      lines[++count] = $0
      joined = joined unquoted($0)
      end[count] = length(joined)
      next
    }
    FNR == 1 { for (secret in secrets) mark(secret) }
    /^(@@|\\)/ { print; next }
    {
      sign = substr($0, 1, 1)
      line = substr($0, 2)
      parse(line)
      # In a list of flags or variables, a name and its value are on two lines.
      if (name ~ /^name:/) follows_secret_name = (tolower(value) ~ (secret_name "$"))
      is_named = (tolower(line) ~ (secret_name " *[=:] *[^ ]")) ||
        (follows_secret_name && name ~ /^value:/)
      is_trivial = (value ~ /^"?(true|false)?"?,?$/)

      if (line in marked || $0 in marked) {
        for (secret in secrets) if (index(unquoted(name), secret)) name = ""
        print sign indent name "[redacted]"
      } else if (is_named && !is_trivial) {
        print sign indent name "[redacted]"
      } else if (sign == "-" && removed == "hide-removed" && length(value) > 3 && !is_trivial) {
        print sign indent name "[redacted]"
      } else {
        gsub(/:\/\/[^\/ ]*@/, "://[redacted]@", line)
        print sign line
      }
    }' "$work/known-secrets" "$work/whole-text" -
}

# change ACTION RESOURCE [DIFF] records a change. It returns false in a no-op run, so that
# `if change ...; then` guards the work.
change() {
  _shown=${3:-}
  if holds_secret "$_shown"; then
    _shown=$(printf '%s\n' "$_shown" | conceal "$_shown")
  fi
  _members=''
  json_member resource "$2"
  json_member action "$1"
  json_member diff "$_shown"
  json_member subject "$subject"
  changes="$changes,{${_members#,}}"
  ! noop
}

# fail KIND MESSAGE ends the task with an error of the kind MODULE/KIND.
fail() {
  failure="{\"kind\":\"$module/$1\",\"msg\":$(json "$2"),\"details\":{}}"
  exit 1
}

# unknown WHAT VALUE is the last arm of a `case` on a task's stage or job.
unknown() { fail "unknown-$1" "the task has no $1 '$2'"; }

# Fails unless the task runs as root. A no-op run may be any user's.
need_root() {
  if ! noop && [ "$(id -u)" != 0 ]; then
    fail unfit-host \
      'the task must run as root; set run-as: root in the inventory, or give --run-as root'
  fi
}

# Answers with the text that a job left in $work/text, if it left any.
answer_with_text() {
  if [ -e "$work/text" ]; then
    answer=",\"text\":$(json "$(cat "$work/text")")"
  fi
}

# log_end [COUNT] prints the last lines of the task's log, indented for a message.
log_end() {
  grep -v '^[[:space:]]*$' "$work/log" | tail -n "${1:-12}" | cut -c 1-400 | sed 's/^/  /'
}

# must DOING COMMAND... runs a command. If the command fails, the task fails with its last output.
must() {
  _doing=$1
  shift
  echo >"$work/log"
  "$@" >>"$work/log" 2>&1 || fail command-failed "cannot $_doing:
$(log_end 12)"
}

# wind_up STATUS runs $cleanup. If the status is that of a failure which `fail` has not described, it
# first sets $failure.
wind_up() {
  set +e
  if [ "$1" != 0 ] && [ -z "$failure" ]; then
    failure="{\"kind\":\"$module/task-failed\",\"msg\":$(json "it stopped with status $1:
$(log_end 12)"),\"details\":{}}"
  fi
  eval "$cleanup"
}

# Prints the task's answer, however the task ends.
finish() {
  wind_up $?
  if [ -n "$changes" ]; then _changed=true; else _changed=false; fi
  printf '{"changed":%s,"changes":[%s]%s%s}\n' \
    "$_changed" "${changes#,}" "$answer" "${failure:+,\"_error\":$failure}" >&3
  rm -rf "$work"
}
trap finish EXIT
trap 'exit 1' HUP INT TERM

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

# notify SERVICE marks a service as due for a restart. Call it before the change that needs the
# restart: the mark is on disk, so the next run makes up for one that is interrupted.
notify() {
  [ -n "$1" ] || return 0
  pending="$pending $1"
  if ! noop; then
    [ -d "$state/pending" ] || mkdir -p "$state/pending"
    : >"$state/pending/$1"
  fi
}

# notify_of PATH SERVICE marks the service for a restart, and systemd for a reload if the file is
# one of systemd's.
notify_of() {
  case $1 in /etc/systemd/*) notify systemd ;; esac
  notify "$2"
}

# is_pending SERVICE succeeds if this run or an earlier one has marked the service for a restart.
is_pending() {
  case "$pending " in *" $1 "*) return 0 ;; esac
  [ -e "$state/pending/$1" ]
}

# clear_pending SERVICE removes the mark that `notify` left on disk.
clear_pending() {
  if ! noop && [ -e "$state/pending/$1" ]; then
    rm -f "$state/pending/$1"
  fi
}

# read_file PATH sets $text to the file's content, final newlines included.
read_file() {
  text=$(cat "$1" && echo .)
  text=${text%.}
}

# find_note NAME sets $note to the path of the note about a text. The note holds the text's digest,
# and says that keelbolt wrote the text with no secret in it.
# A diff shows the values that it removes only if the old text has such a note. A run knows only
# today's secrets, so any other old value may be yesterday's secret, or the site's own.
find_note() {
  note=$state/plain/
  _rest=$1
  while [ "${_rest#*/}" != "$_rest" ]; do
    note=$note${_rest%%/*}%
    _rest=${_rest#*/}
  done
  note=$note$_rest
}

has_note() {
  find_note "$1"
  [ -e "$note" ]
}

remove_note() {
  if has_note "$1"; then rm -f "$note"; fi
}

# write_note NAME DIGEST. If the note cannot be written, the next diff only shows less.
write_note() {
  find_note "$1"
  [ -d "$state/plain" ] || mkdir -p "$state/plain" || return 0
  printf '%s  -\n' "${2%% *}" >"$note" || return 0
}

# is_noted NAME TEXT succeeds if the note for that name has this text's digest.
is_noted() {
  find_note "$1"
  [ -r "$note" ] && [ "$(cat "$note")" = "$(printf %s "$2" | sha256sum)" ]
}

# note_text NAME TEXT [SECRET] writes the note for a text without secrets, and removes the note for
# any other text.
note_text() {
  if noop; then return 0; fi
  if [ "${3:-false}" = true ] || holds_secret "$2"; then
    remove_note "$1"
  elif ! is_noted "$1" "$2"; then
    write_note "$1" "$(printf %s "$2" | sha256sum)"
  fi
}

# difference NAME OLD NEW prints the diff of two texts of the thing with that name, without secrets.
difference() {
  _removed=hide-removed
  # A value that a secret replaces was a secret too, even if the data did not mark it as one.
  if is_noted "$1" "$2" && ! holds_secret "$2" && ! holds_secret "$3"; then
    _removed=''
  fi
  printf %s "$2" >"$work/old"
  printf %s "$3" | diff -u "$work/old" - 2>/dev/null | sed 1,2d | conceal "$3" "$_removed"
}

# keep_file PATH CONTENT MODE SECRET corrects the mode and the note of a file whose content is right
# already.
keep_file() {
  if [ "$(stat -Lc %a "$1")" != "$3" ]; then
    if change chmod "$1"; then chmod "$3" "$1"; fi
  elif has_note "$1" && holds_secret "$2"; then
    # The data now marks one of the file's values as a secret. Remove the note, or else a later diff
    # would show that value.
    change 'mark as secret' "$1" || return 0
  fi
  note_text "$1" "$2" "$4"
}

# rename_once_on_disk TEMPORARY PATH
rename_once_on_disk() {
  # Without -d, the sync of uutils waits for every filesystem, whatever file it is given.
  sync -d "$1" || return 1
  mv -f "$1" "$2"
}

# write_and_rename PATH CONTENT MODE TEMPORARY writes the temporary file, and renames it to PATH.
write_and_rename() {
  (umask 077 && printf %s "$2" >"$4") || return 1
  chmod "$3" "$4" || return 1
  rename_once_on_disk "$4" "$1"
}

# ensure_file PATH CONTENT [MODE] [SERVICE] [SECRET] replaces the file in one step, if it differs,
# and marks the service for a restart. If SECRET is true, the change has no diff.
ensure_file() {
  _mode=${3:-644}
  _action=create
  _diff=''
  text=''
  if [ -e "$1" ]; then
    read_file "$1"
    _action=update
    if [ "$text" = "$2" ]; then
      keep_file "$1" "$2" "$_mode" "${5:-false}"
      return 0
    fi
  fi
  if [ "${5:-false}" != true ]; then
    _diff=$(difference "$1" "$text" "$2")
  fi
  notify_of "$1" "${4:-}"
  change "$_action" "$1" "$_diff" || return 0
  mkdir -p "${1%/*}"
  # The dot hides the temporary file from programs that read the whole folder, as the kubelet does.
  _new=${1%/*}/.${1##*/}.new
  if ! write_and_rename "$1" "$2" "$_mode" "$_new"; then
    rm -f "$_new"
    fail write-failed "cannot write $1: $(log_end 1)"
  fi
  note_text "$1" "$2" "${5:-false}"
}

# remove_file PATH [SERVICE] removes the file, if it exists, and marks the service for a restart.
remove_file() {
  [ -e "$1" ] || return 0
  notify_of "$1" "${2:-}"
  if change delete "$1"; then
    rm -f "$1"
    remove_note "$1"
  fi
}

# want_file PATH CONTENT MODE SERVICE SECRET KEEP writes one item of the list `files`, and adds a
# line for it to $_wanted. A file that is to be kept gets no line, so no later run removes it.
want_file() {
  ensure_file "$1" "$2" "$3" "$4" "$5"
  if [ "$6" != true ]; then
    _wanted="$_wanted${4:--} $1
"
  fi
}

# ensure_files OWNER writes the list `files`, and removes the files that this owner wrote before and
# no longer lists. $state/OWNER.files records them, each as SERVICE PATH, with - for no service.
ensure_files() {
  _wanted=''
  _record=$state/$1.files
  _before=''
  each files want_file path content mode service secret keep
  if [ -e "$_record" ]; then
    read_file "$_record"
    _before=$text
    while read -r _service _path; do
      case $_wanted in
        *" $_path
"*) ;;
        *) remove_file "$_path" "${_service#-}" ;;
      esac
    done <"$_record"
  fi
  if ! noop && [ "$_before" != "$_wanted" ]; then
    mkdir -p "$state"
    printf %s "$_wanted" >"$_record"
  fi
}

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

# look_at SERVICE sets $unit to the service's properties, each between spaces.
look_at() {
  unit=$(systemctl show -p ActiveState -p UnitFileState -p NeedDaemonReload "$1" 2>/dev/null |
    tr '\n' ' ')
  unit=" $unit"
}

# unit_is PROPERTY=VALUE succeeds if the last `look_at` saw that value.
unit_is() {
  case $unit in
    *" $1 "*) return 0 ;;
    *) return 1 ;;
  esac
}

is_active() { systemctl is-active --quiet "$1"; }

# Reloads systemd, if a unit file has changed since it last read them. Call `look_at` first.
reload_units() {
  if noop; then return 0; fi
  if unit_is NeedDaemonReload=yes || [ -e "$state/pending/systemd" ]; then
    systemctl daemon-reload
    clear_pending systemd
  fi
}

# enable_service NAME makes the service start at boot.
enable_service() {
  look_at "$1"
  reload_units
  if ! unit_is UnitFileState=enabled && change enable "service $1"; then
    must "enable $1" systemctl enable "$1"
  fi
}

# ensure_service NAME [VERB] enables the service and starts it. If it runs already and is marked for
# a restart, it gets VERB, which is restart by default.
ensure_service() {
  enable_service "$1"
  if ! unit_is ActiveState=active; then
    _verb=restart
    _action=start
  elif is_pending "$1"; then
    _verb=${2:-restart}
    _action=${2:-restart}
  else
    return 0
  fi
  change "$_action" "service $1" || return 0
  systemctl "$_verb" "$1" || fail service-failed "$1 did not $_action. The end of its log:
$(unit_log "$1")"
  wait_for "$1 to run" "$1" is_active "$1"
  clear_pending "$1"
}
