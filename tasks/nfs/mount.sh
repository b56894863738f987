#!/bin/sh
# Mounts shares, now and at boot. Our lines in fstab have the option x-keelbolt, and a line is written only once it has worked.
# A share whose server is down hangs whatever looks at it, so this never looks into one that is mounted.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"

need_root

# in_fstab ours|theirs [POINT] prints those lines.
in_fstab() {
  [ ! -e /etc/fstab ] || awk -v whose="$1" -v point="${2:-}" '{ at = $2; sub(/\/+$/, "", at) }
    $1 !~ /^#/ && NF > 1 && (point == "" || at == point) && ($4 ~ /(^|,)x-keelbolt(,|$)/) == (whose == "ours")' /etc/fstab
}

# set_line POINT [LINE] replaces or removes our line for it. fstab may hold a password, so the diff is of that line alone.
set_line() {
  _old=$(in_fstab ours "$1")
  [ "$_old" != "${2:-}" ] && change update /etc/fstab "$(printf '%s\n' ${_old:+"-$_old"} ${2:+"+$2"})" || return 0
  _recorded=$changes
  _text=$(
    [ ! -e /etc/fstab ] || OLD=$_old awk 'ENVIRON["OLD"] == "" || $0 != ENVIRON["OLD"]' /etc/fstab
    [ -z "${2:-}" ] || echo "$2"
  )
  ensure_file /etc/fstab "$_text
" "$(stat -Lc %a /etc/fstab 2>/dev/null || echo 644)" '' true
  changes=$_recorded
}

# mounted POINT prints the source of what is mounted there.
mounted() {
  findmnt -rn -o TARGET,SOURCE | awk -v point="$(readlink -m "${1%/*}/" | sed 's|/$||')/${1##*/}" '$1 == point { source = $2 } END { print source }'
}

# The kernel may name the server otherwise than we did, so only the path is compared.
is_share() { [ "${1##*:}" = "${2##*:}" ] && [ "$1" != "${1##*:}" ]; }

# beneath POINT COMMAND... runs the command with one more argument: the host's own folder, even if a share covers it.
beneath() {
  _point=$1
  shift
  if [ -z "$(mounted "$_point")" ]; then
    "$@" "$_point"
    return
  fi
  # A bind mount shows a folder without the mounts in it. This one exists only for the command.
  # shellcheck disable=SC2016
  timeout "$patience" unshare --mount --propagation private sh -c 'mount -n --bind "$0" /run && cd /run && exec "$@"' \
    "${_point%/*}/" "$@" "./${_point##*/}"
}

# lock_state POINT prints locked or unlocked; or nothing if its filesystem has no such flag, or cannot be asked.
lock_state() {
  case $(beneath "$1" lsattr -d | cut -d ' ' -f 1) in
    '') ;;
    *i*) echo locked ;;
    *) echo unlocked ;;
  esac
}

# While the share is not mounted, a write fails, and does not land in a folder that the share will hide.
lock_folder() {
  if [ -n "$(mounted "$1")" ] || [ -d "$1" ]; then
    [ "$(lock_state "$1")" = unlocked ] || return 0
  fi
  if change lock "folder under $1"; then
    must "make the folder under $1 immutable" beneath "$1" chattr +i
  fi
}

unlock_folder() {
  if [ "$(lock_state "$1")" = locked ] && change unlock "folder under $1"; then
    must "make the folder under $1 writable" beneath "$1" chattr -i
  fi
}

# Prints a line of fstab without the options that can change while its share stays mounted.
without_live_options() { echo "$1" | sed -E 's/,(nosuid|nodev|x-systemd\.before=kubelet\.service)//g'; }

# restrict POINT OLD_LINE gives a mounted share the nosuid and nodev that it lacks. Its users notice nothing.
restrict() {
  _flags=''
  for _flag in nosuid nodev; do
    if has_option "$PT_options" $_flag && ! has_option "$2" $_flag; then _flags="$_flags,$_flag"; fi
  done
  if [ -n "$_flags" ] && change remount "$1 with ${_flags#,}"; then
    must "remount $1" timeout "$patience" mount -o "remount,bind$_flags" "$1"
  fi
}

# has_option TEXT OPTION, where the text is a list of options or a line of fstab.
has_option() { echo "$1" | tr ', ' '\n' | grep -qxF "$2"; }

unmount() { ! change unmount "$1" || must "unmount $1" timeout "$patience" umount "$1"; }

check_point() {
  echo "$2" >>"$work/points"
  [ -z "$(in_fstab theirs "$2")" ] || fail conflict "/etc/fstab has a line for $2 already; take it out first"
  now=$(mounted "$2") line=$(in_fstab ours "$2")
  if [ -n "$now" ]; then
    [ "$now" = "$1" ] || is_share "$now" "${line%% *}" || fail conflict "$now is mounted on $2 already"
    if ! hidden=$(beneath "$2" ls -A) && ! noop; then
      fail command-failed "cannot look at the folder under the share on $2:
$(log_end 2)"
    fi
    [ -z "$hidden" ] || fail conflict "the share on $2 hides files that were written while it was not mounted; \
\`mount --bind ${2%/*}/ FOLDER\` shows them in FOLDER/${2##*/}, from where you can move them"
  elif [ -L "$2" ] || { [ -e "$2" ] && [ ! -d "$2" ]; }; then
    fail bad-path "$2 is not a folder"
  elif [ -n "$(ls -A "$2" 2>/dev/null)" ]; then
    fail conflict "$2 is not empty, and a mount would hide its files; move them, or set nfs::mount_points"
  fi
}

# can_stay SOURCE says whether what is mounted can become what is wanted without an unmount.
can_stay() {
  if [ -z "$line" ]; then
    # It was mounted by hand, or by a run that was cut short.
    [ "$now" = "$1" ]
  else
    [ "$(without_live_options "$line")" = "$(without_live_options "$wanted")" ]
  fi
}

ensure_mount() {
  wanted="$1 $2 nfs $PT_options 0 0" line=$(in_fstab ours "$2") now=$(mounted "$2")
  if [ -n "$now" ] && can_stay "$1"; then
    restrict "$2" "$line"
    set_line "$2" "$wanted"
    lock_folder "$2"
    return
  fi
  [ -z "$now" ] || unmount "$2"
  if change mount "$1 on $2"; then
    mkdir -p "$2"
    if ! timeout "$patience" mount -t nfs -o "$PT_options" "$1" "$2" >"$work/log" 2>&1; then
      why=$(log_end 4)
      [ -z "$now" ] || [ -z "$line" ] || timeout "$patience" mount "$2" || true
      fail mount-failed "cannot mount $1 on $2; has nfs::server run since this host was added?
${why:-  no answer in $patience s (nfs::wait_timeout)}"
    fi
  fi
  set_line "$2" "$wanted"
  lock_folder "$2"
}

: >"$work/points"
each mounts check_point source point
ensure_packages
for point in $(in_fstab ours | awk '{ print $2 }' | sort -r | grep -vxFf "$work/points"); do
  line=$(in_fstab ours "$point")
  ! is_share "$(mounted "$point")" "${line%% *}" || unmount "$point"
  unlock_folder "$point"
  set_line "$point"
done
each mounts ensure_mount source point
