#!/bin/sh
# Mounts shares, now and at boot. keelbolt's lines in fstab have the option x-keelbolt, and a line
# is written only once its mount has worked.
# The task never looks into a mounted share, because a share whose server is down hangs whatever
# looks at it.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"

need_root

# in_fstab ours|theirs [POINT] prints keelbolt's lines of fstab, or the site's. With a mount point,
# it prints only the lines for that point.
in_fstab() {
  [ -e /etc/fstab ] || return 0
  awk -v whose="$1" -v point="${2:-}" '
    { at = $2; sub(/\/+$/, "", at) }
    $1 !~ /^#/ && NF > 1 && (point == "" || at == point) &&
      ($4 ~ /(^|,)x-keelbolt(,|$)/) == (whose == "ours")' /etc/fstab
}

# set_line POINT [LINE] replaces or removes keelbolt's line for a mount point. The diff is of that
# line alone, because other lines of fstab may hold a password.
set_line() {
  _old=$(in_fstab ours "$1")
  if [ "$_old" = "${2:-}" ]; then return 0; fi
  change update /etc/fstab "$(printf '%s\n' ${_old:+"-$_old"} ${2:+"+$2"})" || return 0
  _recorded=$changes
  _text=$(
    if [ -e /etc/fstab ]; then
      OLD=$_old awk 'ENVIRON["OLD"] == "" || $0 != ENVIRON["OLD"]' /etc/fstab
    fi
    if [ -n "${2:-}" ]; then echo "$2"; fi
  )
  ensure_file /etc/fstab "$_text
" "$(stat -Lc %a /etc/fstab 2>/dev/null || echo 644)" '' true
  changes=$_recorded
}

# mounted POINT prints the source of what is mounted there.
mounted() {
  findmnt -rn -o TARGET,SOURCE |
    awk -v point="$(readlink -m "${1%/*}/" | sed 's|/$||')/${1##*/}" '
      $1 == point { source = $2 }
      END { print source }'
}

# is_share SOURCE SHARE succeeds if a mount's source is that share. It compares only the paths,
# because the kernel may have another name for the server.
is_share() { [ "${1##*:}" = "${2##*:}" ] && [ "$1" != "${1##*:}" ]; }

# beneath POINT COMMAND... runs the command with one more argument: the host's own folder at the
# mount point, even if a share covers it.
beneath() {
  _point=$1
  shift
  if [ -z "$(mounted "$_point")" ]; then
    "$@" "$_point"
    return
  fi
  # A bind mount shows a folder without the mounts in it. This one exists only for the command.
  # shellcheck disable=SC2016
  timeout "$wait_timeout" unshare --mount --propagation private \
    sh -c 'mount -n --bind "$0" /run && cd /run && exec "$@"' "${_point%/*}/" "$@" "./${_point##*/}"
}

# lock_state POINT prints `locked` if the folder under the mount point is immutable, and otherwise
# `unlocked`. It prints nothing if the filesystem has no such flag, or cannot be asked.
lock_state() {
  case $(beneath "$1" lsattr -d | cut -d ' ' -f 1) in
    '') ;;
    *i*) echo locked ;;
    *) echo unlocked ;;
  esac
}

# lock_folder POINT makes the folder under the mount point immutable. While the share is not
# mounted, a write then fails, and does not land in a folder that the share will hide.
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

# without_live_options LINE prints a line of fstab without the options that can change while its
# share stays mounted.
without_live_options() {
  echo "$1" | sed -E 's/,(nosuid|nodev|x-systemd\.before=kubelet\.service)//g'
}

# restrict POINT OLD_LINE gives a mounted share the nosuid and nodev that it lacks. It remounts the
# share in place, so its users notice nothing.
restrict() {
  _flags=''
  for _flag in nosuid nodev; do
    if has_option "$PT_options" $_flag && ! has_option "$2" $_flag; then
      _flags="$_flags,$_flag"
    fi
  done
  if [ -n "$_flags" ] && change remount "$1 with ${_flags#,}"; then
    must "remount $1" timeout "$wait_timeout" mount -o "remount,bind$_flags" "$1"
  fi
}

# has_option TEXT OPTION succeeds if a list of options, or a line of fstab, has the option.
has_option() { echo "$1" | tr ', ' '\n' | grep -qxF "$2"; }

unmount() {
  if change unmount "$1"; then
    must "unmount $1" timeout "$wait_timeout" umount "$1"
  fi
}

# check_point SOURCE POINT fails if a mount there would clash with the site's own, or hide files. It
# also lists the mount point in $work/points.
check_point() {
  echo "$2" >>"$work/points"
  if [ -n "$(in_fstab theirs "$2")" ]; then
    fail conflict "/etc/fstab has a line for $2 already; take it out first"
  fi
  now=$(mounted "$2")
  line=$(in_fstab ours "$2")
  if [ -n "$now" ]; then
    if [ "$now" != "$1" ] && ! is_share "$now" "${line%% *}"; then
      fail conflict "$now is mounted on $2 already"
    fi
    if ! hidden=$(beneath "$2" ls -A) && ! noop; then
      fail command-failed "cannot look at the folder under the share on $2:
$(log_end 2)"
    fi
    if [ -n "$hidden" ]; then
      fail conflict "the share on $2 hides files that were written while it was not mounted; \
\`mount --bind ${2%/*}/ FOLDER\` shows them in FOLDER/${2##*/}, from where you can move them"
    fi
  elif [ -L "$2" ] || { [ -e "$2" ] && [ ! -d "$2" ]; }; then
    fail bad-path "$2 is not a folder"
  elif [ -n "$(ls -A "$2" 2>/dev/null)" ]; then
    fail conflict "$2 is not empty, and a mount would hide its files; \
move them, or set nfs::mount_points"
  fi
}

# can_stay SOURCE succeeds if what is mounted can become what is wanted without an unmount. It reads
# the $now, $line and $wanted of ensure_mount.
can_stay() {
  if [ -z "$line" ]; then
    # The share was mounted by hand, or by a run that was cut short.
    [ "$now" = "$1" ]
  else
    [ "$(without_live_options "$line")" = "$(without_live_options "$wanted")" ]
  fi
}

# ensure_mount SOURCE POINT mounts a share, and then writes its line in fstab.
ensure_mount() {
  wanted="$1 $2 nfs $PT_options 0 0"
  line=$(in_fstab ours "$2")
  now=$(mounted "$2")
  if [ -n "$now" ] && can_stay "$1"; then
    restrict "$2" "$line"
    set_line "$2" "$wanted"
    lock_folder "$2"
    return
  fi
  if [ -n "$now" ]; then unmount "$2"; fi
  if change mount "$1 on $2"; then
    mkdir -p "$2"
    if ! timeout "$wait_timeout" mount -t nfs -o "$PT_options" "$1" "$2" >"$work/log" 2>&1; then
      why=$(log_end 4)
      # Try to bring the old share back, from its line in fstab.
      if [ -n "$now" ] && [ -n "$line" ]; then
        timeout "$wait_timeout" mount "$2" || true
      fi
      fail mount-failed "cannot mount $1 on $2; has nfs::server run since this host was added?
${why:-  no answer in $wait_timeout s (nfs::wait_timeout)}"
    fi
  fi
  set_line "$2" "$wanted"
  lock_folder "$2"
}

: >"$work/points"
each mounts check_point source point
ensure_packages
# Remove the shares that are no longer listed, the inner ones first.
for point in $(in_fstab ours | awk '{ print $2 }' | sort -r | grep -vxFf "$work/points"); do
  line=$(in_fstab ours "$point")
  if is_share "$(mounted "$point")" "${line%% *}"; then
    unmount "$point"
  fi
  unlock_folder "$point"
  set_line "$point"
done
each mounts ensure_mount source point
