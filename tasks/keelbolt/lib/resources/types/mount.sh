# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2034,SC2154
# The type `mount`. $r_point and $r_device are written as fstab has them, with \040 for a space.
. "$library/resources/edits.sh"

is_mounted() {
  [ -d "$r_name" ] || return 1
  _point=$(cd -P -- "$r_name" && pwd | sed 's/\\/\\134/g; s/ /\\040/g')
  cut -d ' ' -f 2 /proc/mounts | grep -qxF -- "$_point"
}

unmount() {
  if is_mounted && begin unmount "$r_name"; then
    must "unmount $r_name" umount -- "$r_name"
  fi
}

reload_mount_units() {
  if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
}

# Corrects the entry in fstab. Before that it marks what the mounted filesystem will need.
keep_entry() {
  rm -f "$work/old-fstab" "$work/new-source"
  r_source_mark=$work/new-source
  edit_lines /etc/fstab mount ensure point device fstype options dump pass source_mark || return 0
  if [ "$r_ensure" = mounted ]; then
    notify "$key"
    if [ -e "$work/new-source" ]; then notify "$key-source"; fi
  fi
  begin edit /etc/fstab "$(edit_diff show-removed)" || return 0
  if [ -e /etc/fstab ]; then cp /etc/fstab "$work/old-fstab"; else : >"$work/old-fstab"; fi
  save_edit /etc/fstab
  reload_mount_units
}

# mount_or_restore ARGUMENT... runs mount. If that fails, it takes this run's change out of fstab again,
# because an entry that cannot be mounted would stop the next boot.
mount_or_restore() {
  timeout "$wait_timeout" mount "$@" -- "$r_name" </dev/null && return 0
  _why="cannot mount $r_name:$newline$(log_end 6)"
  if [ -e "$work/old-fstab" ]; then
    cp "$work/old-fstab" "$work/edited"
    save_edit /etc/fstab
    reload_mount_units
    changes=''
    if [ "$was_mounted" = true ] && ! is_mounted; then
      timeout "$wait_timeout" mount -- "$r_name" </dev/null || _why="$_why${newline}It is now unmounted"
    fi
    _why="$_why$newline/etc/fstab is as it was"
  fi
  fail resource-failed "$_why"
}

keep_mounted() {
  [ -d "$r_name" ] || lacking "there is no folder $r_name; declare it as a file with ensure: directory"
  keep_entry
  was_mounted=false
  if ! is_mounted; then
    if begin mount "$r_name"; then mount_or_restore; fi
  elif is_pending "$key" && begin remount "$r_name"; then
    was_mounted=true
    if is_pending "$key-source" || [ "$r_remounts" = false ]; then
      must "unmount $r_name" umount -- "$r_name"
      mount_or_restore
    else
      mount_or_restore -o remount
    fi
  fi
}

converge_mount() {
  case $r_ensure in
    mounted) keep_mounted ;;
    present) keep_entry ;;
    *)
      unmount
      keep_entry
      ;;
  esac
  clear_pending "$key-source"
  clear_pending "$key"
}
