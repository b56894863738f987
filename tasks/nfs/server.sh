#!/bin/sh
# Exports folders with the kernel's NFS server, from keelbolt's own file in /etc/exports.d.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../../keelbolt/lib/firewall.sh"

file=/etc/exports.d/keelbolt.exports
need_root

# check_path PATH fails if the path is not a folder, or if another file exports it. exportfs takes a
# path that two files export for an error, and the other file may let anyone in.
check_path() {
  if [ -e "$1" ] && [ ! -d "$1" ]; then
    fail bad-path "$1 is not a folder"
  fi
  for other in /etc/exports /etc/exports.d/*.exports; do
    if [ "$other" = $file ] || [ ! -e "$other" ]; then continue; fi
    if exports_path "$other" "$1"; then
      fail conflict "$other exports $1 already; take it out of that file first"
    fi
  done
}

# exports_path FILE PATH succeeds if the file of exports has a line for the path.
exports_path() {
  awk -v path="$2" '
    { gsub(/"/, "", $1); sub(/\/+$/, "", $1) }
    $1 == path { found = 1 }
    END { exit !found }' "$1"
}

# was_exported_with PATH OPTION succeeds if keelbolt's file gave the path that option until now.
was_exported_with() {
  printf %s "$old" | awk -v path="$1" '$1 == path { print $2 }' | grep -q "[(,]$2[,)]"
}

# is_whole_filesystem PATH succeeds if the root of a filesystem is mounted there. A bind mount or a
# subvolume is mounted too, but is only a part of its filesystem.
is_whole_filesystem() {
  awk -v path="$(readlink -m "$1")" '
    $5 == path { root = $4 }
    END { exit root != "/" }' /proc/self/mountinfo
}

# check_squash PATH fails if the default, root_squash, would replace no_root_squash on a folder that
# has files of root's. Clients would lose the use of those files, so the site must decide.
check_squash() {
  [ "$PT_squashes_by_default" = true ] || return 0
  [ -d "$1" ] || return 0
  was_exported_with "$1" no_root_squash || return 0
  roots=$(find "$1/" -xdev -mindepth 1 -user 0 ! -name lost+found -print -quit)
  if [ -n "$roots" ]; then
    fail conflict "$1 is exported with no_root_squash, and holds files of root's such as $roots, \
which clients could no longer change; give them to the user nobody, \
or add root_squash or no_root_squash to nfs::export_options"
  fi
}

# check_mounted PATH fails if the path was exported as a whole filesystem, which is not mounted now.
# The bare folder must not take the place of a filesystem that clients use.
check_mounted() {
  [ "$PT_choose_subtree_check" = true ] || return 0
  if was_exported_with "$1" mountpoint && ! is_whole_filesystem "$1"; then
    fail not-mounted "$1 was exported as a filesystem of its own, and is not mounted as one now; \
mount it, or add subtree_check to nfs::export_options"
  fi
}

# options_for PATH prints the options to export a folder with. A part of a filesystem gets
# subtree_check, because without it a client can reach every file of that filesystem.
options_for() {
  if [ "$PT_choose_subtree_check" = false ]; then
    echo "$PT_options"
  elif is_whole_filesystem "$1"; then
    # With mountpoint, nothing is exported while the filesystem is not mounted.
    echo "$PT_options,no_subtree_check,mountpoint"
  else
    echo "$PT_options,subtree_check"
  fi
}

# share PATH makes the folder, and adds a line for each client to $exports. A folder that exists
# keeps its mode, unless the data gives one.
share() {
  if [ ! -d "$1" ]; then
    if change create "folder $1"; then
      mkdir -p "$1"
      chmod "${PT_mode:-777}" "$1"
    fi
  elif [ -n "$PT_mode" ] && [ "$((0$(stat -Lc %a "$1")))" != "$((0$PT_mode))" ]; then
    if change chmod "folder $1"; then
      # With fewer than five digits, chmod leaves a folder's setgid bit.
      chmod "00$PT_mode" "$1"
    fi
  fi
  options=$(options_for "$1")
  for client in $clients; do
    exports="$exports$1 $client($options)
"
  done
}

each paths check_path
clients=$PT_clients
old=''
exports=''
if [ -e $file ]; then
  read_file $file
  old=$text
fi
each paths check_squash
each paths check_mounted
if [ "$PT_keep_clients" != false ]; then
  clients="$clients $(printf %s "$old" | awk '/^\// { sub(/\(.*/, "", $2); print $2 }')"
fi
# shellcheck disable=SC2086 # Each is an address or a range.
clients=$(printf '%s\n' $clients | sort -uV)

if [ "$PT_paths_count" = 0 ]; then
  remove_file $file exports
else
  ensure_packages
  each paths share
  ensure_file $file "# Written by keelbolt.
$exports" 644 exports
  ensure_service nfs-server
fi
# Reload the exports. The server does not restart, so clients notice nothing.
if is_pending exports && change reload exports; then
  if ! exportfs -ra >"$work/log" 2>&1; then
    why=$(log_end 6)
    if [ -n "$old" ]; then ensure_file $file "$old"; else remove_file $file; fi
    exportfs -ra || true
    fail export-failed "exportfs refused the exports, so the old ones are back:
$why"
  fi
  clear_pending exports
fi
ensure_firewall nfs
