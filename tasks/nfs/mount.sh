#!/bin/sh
# Mounts shares, now and at boot. Our lines in fstab have the option x-keelbolt, and a line is written only once it has worked.
# A share whose server is down hangs whatever looks at it, so this asks only the mount table about one that is mounted.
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

unmount() { ! change unmount "$1" || must "unmount $1" timeout "$patience" umount "$1"; }

check_point() {
  echo "$2" >>"$work/points"
  [ -z "$(in_fstab theirs "$2")" ] || fail conflict "/etc/fstab has a line for $2 already; take it out first"
  now=$(mounted "$2") line=$(in_fstab ours "$2")
  if [ -n "$now" ]; then
    [ "$now" = "$1" ] || is_share "$now" "${line%% *}" || fail conflict "$now is mounted on $2 already"
  elif [ -L "$2" ] || { [ -e "$2" ] && [ ! -d "$2" ]; }; then
    fail bad-path "$2 is not a folder"
  elif [ -z "$line" ] && [ -n "$(ls -A "$2" 2>/dev/null)" ]; then
    fail conflict "$2 is not empty, and a mount would hide its files; move them, or set nfs::mount_points"
  fi
}

ensure_mount() {
  wanted="$1 $2 nfs $PT_options 0 0" line=$(in_fstab ours "$2") now=$(mounted "$2")
  # One that was mounted by hand, or by a run that was cut short, only lacks its line.
  if { [ "$line" = "$wanted" ] && [ -n "$now" ]; } || { [ -z "$line" ] && [ "$now" = "$1" ]; }; then
    set_line "$2" "$wanted"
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
}

: >"$work/points"
each mounts check_point source point
ensure_packages
for point in $(in_fstab ours | awk '{ print $2 }' | sort -r | grep -vxFf "$work/points"); do
  line=$(in_fstab ours "$point")
  ! is_share "$(mounted "$point")" "${line%% *}" || unmount "$point"
  set_line "$point"
done
each mounts ensure_mount source point
