# shellcheck shell=sh disable=SC2034,SC2154
# The type `file`. A file's content is $r_text, or the host's own file $r_host_source, or else the
# upload that $r_digest names.

converge_file() {
  look_at_path "$r_path" own
  old_kind=$kind
  case ${r_ensure:-}:$kind in
    absent:absent | :absent) ;;
    absent:*) remove_path "$r_path" ;;
    *:absent) create_path create ;;
    file:file | present:file) keep_content ;;
    link:link) keep_link ;;
    directory:directory | present:* | :*) keep_path ;;
    *) if [ "$r_replace" = true ]; then replace_path; else keep_path; fi ;;
  esac
}

# require_force WHAT fails unless the resource may destroy what is at its path.
require_force() {
  [ "$r_force" = true ] || fail resource-failed "$r_path is $1; give force: true to remove it"
}

remove_path() {
  if [ "$kind" = directory ]; then require_force 'a folder'; fi
  notify_of "$1" ''
  begin delete "$1" || return 0
  must "delete $1" rm -rf -- "$1"
  remove_note "$1"
}

# Puts the wanted kind of thing in the place of another.
replace_path() {
  if [ "$kind" = directory ]; then
    require_force 'a folder'
  elif [ -d "$r_path" ] && [ "$r_ensure" = directory ]; then
    require_force 'a link to a folder'
  fi
  create_path replace
}

# create_path ACTION makes the wanted thing. With `replace`, it removes what is in the way.
create_path() {
  require_folder_of "$r_path"
  require_owners
  notify_of "$r_path" ''
  case $r_ensure in
    directory) create_folder "$1" ;;
    link) create_link "$1" ;;
    *) write_content "$1" ;;
  esac
}

# Removes what is at the path, unless a rename replaces it.
clear_the_way() {
  case $kind:$r_ensure in
    absent:* | file:file | file:present) ;;
    *) must "delete $r_path" rm -rf -- "$r_path" ;;
  esac
}

create_folder() {
  begin "$1" "folder $r_path" || return 0
  clear_the_way
  if [ -z "${r_mode:-}${r_owner:-}${r_group:-}" ]; then
    must "create $r_path" mkdir -- "$r_path"
  elif [ -z "${r_owner:-}${r_group:-}" ] && [ ! -g "${r_path%/*}/" ]; then
    find_wanted_mode directory 755
    must "create $r_path" mkdir -m "$wanted_mode" -- "$r_path"
  else
    find_wanted_mode directory 755
    must "create $r_path" mkdir -m 700 -- "$r_path"
    give_to_owners "$r_path"
    # Without a mode, the folder keeps a setgid bit that it has inherited.
    chmod "${r_mode:+0000}$wanted_mode" "$r_path"
  fi
  relabel "$r_path"
}

create_link() {
  begin "$1" "link $r_path" "+$r_target" || return 0
  clear_the_way
  must "create $r_path" ln -s -- "$r_target" "$r_path"
  give_to_owners "$r_path"
}

keep_link() {
  _old=$(readlink -- "$r_path" && echo .)
  _old=${_old%?.}
  if [ "$_old" != "$r_target" ] && [ "$r_replace" = true ]; then
    require_owners
    notify_of "$r_path" ''
    begin update "link $r_path" "-$_old$newline+$r_target" || return 0
    must "update $r_path" ln -sfn -- "$r_target" "$r_path"
    give_to_owners "$r_path"
  else
    keep_attributes "$r_path"
  fi
}

# Corrects a plain file that exists.
keep_content() {
  if [ "$r_replace" = true ] && [ -n "${r_digest:-}${r_host_source:-}" ]; then
    require_readable "$r_path"
    find_wanted_digest
    find_digest "$r_path"
    if [ "$digest" != "$r_digest" ]; then
      [ -n "${r_is_secret:-}" ] || old_digest=$digest
      require_owners
      notify_of "$r_path" ''
      write_content update
      return
    fi
    # The content may have become a secret, which no later diff may show.
    if ! shows_text && ! noop; then remove_note "$r_path"; fi
  fi
  keep_attributes "$r_path"
}

# Sets $r_digest for a source on the host itself.
find_wanted_digest() {
  [ -n "${r_host_source:-}" ] || return 0
  r_digest=unknown
  if [ -d "$r_host_source" ]; then
    fail resource-failed "its source $r_host_source is a folder; only a folder of the project is copied"
  elif [ ! -f "$r_host_source" ]; then
    lacking "its source $r_host_source is not on the host; \
name a file of the project without a leading /"
  else
    r_digest=$(sha256sum <"$r_host_source")
    r_digest=${r_digest%% *}
  fi
}

print_content() {
  if [ -n "${r_host_source:-}" ]; then
    cat -- "$r_host_source"
  elif [ -n "${r_text+given}" ] || [ -z "${r_digest:-}" ]; then
    printf %s "${r_text:-}"
  elif [ -n "$PT_box" ] && [ -e "$PT_box/$r_digest" ]; then
    cat "$PT_box/$r_digest"
  else
    fail resource-failed "$r_path was changed during this run, so its content was not sent; run again"
  fi
}

shows_text() { [ -n "${r_text+given}" ] && [ -z "${r_is_secret:-}${r_hides_text:-}" ]; }

# Prints the diff of the content. Only a preview has one for a new file.
content_diff() {
  if [ "$kind" != file ]; then
    difference "$r_path" '' "$r_text"
  elif [ "$(wc -c <"$r_path")" -le 1048576 ] && is_text "$r_path"; then
    read_file "$r_path"
    difference "$r_path" "$text" "$r_text"
  fi
}

# write_content ACTION writes the file, with its owner and its mode, in one step.
write_content() {
  diff_text=''
  if [ "$1" = update ]; then
    find_attribute_changes
    owners=${r_owner:-$uid}:${r_group:-$gid}
  else
    find_wanted_digest
    find_wanted_mode file "$r_new_mode"
    attribute_changes=''
    owners=${r_owner:-}${r_group:+:$r_group}
  fi
  if shows_text; then
    if noop || [ "$1" = update ]; then diff_text=$(content_diff); fi
  fi
  if ! noop; then
    if [ -n "$owners" ]; then _early_mode=''; else _early_mode=$wanted_mode; fi
    stage "$r_path" "$_early_mode" print_content
    validate
  fi
  begin "$1" "$r_path" "$attribute_changes$diff_text" || return 0
  clear_the_way
  # A file that a power cut leaves empty is mended by the next run only if its content is replaced.
  if [ "$1" = create ] && [ "$r_replace" = true ]; then
    place_new "$r_path" "$wanted_mode" "$owners"
  else
    place "$r_path" "$wanted_mode" "$owners"
  fi
  if shows_text; then
    write_note "$r_path" "$r_digest"
  else
    remove_note "$r_path"
  fi
}

# Runs validate_cmd. It names the staged file with the resource's key in place of this run's own part.
validate() {
  [ -n "${r_validate_cmd:-}" ] || return 0
  run_code "$(printf %s "$r_validate_cmd" | sed "s/$key/${work##*/}/g")" 300 </dev/null && return 0
  _why="validate_cmd refused the new content, so $r_path is as it was"
  # The program may quote the content.
  if [ "${r_is_secret:-}" = true ]; then fail resource-failed "$_why"; fi
  fail resource-failed "$_why:$newline$(log_end 12)"
}

require_owners() {
  # A real run learns it from chown, and a number needs no name.
  noop || return 0
  case ${r_owner:-} in *[!0-9]*) require_user "$r_owner" ;; esac
  case ${r_group:-} in *[!0-9]*) require_group "$r_group" ;; esac
}

give_to_owners() {
  _owners=${r_owner:-}${r_group:+:$r_group}
  [ -z "$_owners" ] || must "give $1 to $_owners" chown -h -- "$_owners" "$1"
}

# find_wanted_mode KIND MODE sets $wanted_mode for a file or folder that has this mode now.
find_wanted_mode() {
  case ${r_mode:-}:$1 in
    :* | *:link) wanted_mode=$2 ;;
    [0-7]*:directory) wanted_mode=$r_folder_mode ;;
    [0-7]*) wanted_mode=$r_mode ;;
    *)
      # Let chmod work out a symbolic mode, on a stand-in.
      _stand_in=$work/mode-of-$1
      if [ "$1" = directory ]; then mkdir -p "$_stand_in"; else touch "$_stand_in"; fi
      chmod "0000$2" "$_stand_in"
      (umask 0 && chmod -- "$r_mode" "$_stand_in")
      wanted_mode=$(stat -c %a "$_stand_in")
      chmod 700 "$_stand_in"
      ;;
  esac
}

# Sets $attribute_changes to a line for each attribute that is wrong, of the path last looked at.
find_attribute_changes() {
  attribute_changes=''
  case ${r_owner:-} in
    '' | "$user" | "$uid") ;;
    *) is_other_name "$r_owner" || attribute_changes="the owner $user becomes $r_owner$newline" ;;
  esac
  case ${r_group:-} in
    '' | "$group" | "$gid") ;;
    *) attribute_changes="${attribute_changes}the group $group becomes $r_group$newline" ;;
  esac
  has_wrong_owners=${attribute_changes:+true}
  find_wanted_mode "$kind" "$mode"
  if [ "$wanted_mode" != "$mode" ]; then
    attribute_changes="${attribute_changes}mode $mode becomes $wanted_mode$newline"
  fi
}

# is_other_name USER succeeds if that user has the same id as the owner.
is_other_name() { [ "$(id -u -- "$1" 2>/dev/null)" = "$uid" ]; }

# keep_attributes PATH corrects the owner and the mode of the path last looked at.
keep_attributes() {
  find_attribute_changes
  [ -n "$attribute_changes" ] || return 0
  if [ -n "$has_wrong_owners" ]; then
    require_owners
    begin chown "$1" "${attribute_changes%?}" || return 0
    give_to_owners "$1"
  else
    begin chmod "$1" "${attribute_changes%?}" || return 0
  fi
  # A change of owner clears the setuid bit. Without a fifth digit, chmod leaves a folder's setgid bit.
  if [ "$kind" != link ] && [ -n "${r_mode:-}" ]; then
    must "change the mode of $1" chmod "0000$wanted_mode" "$1"
  fi
}

# Corrects a path whose content is not compared, and with `recurse` all that is below it.
keep_path() {
  keep_attributes "$r_path"
  if [ "$kind" = directory ] && [ "$r_recurse" = true ]; then
    spared=0
    visit_all "$r_path"
  fi
}

visit_all() {
  require_readable "$1"
  for _entry in "${1%/}"/* "${1%/}"/.[!.]* "${1%/}"/..?*; do
    if [ -e "$_entry" ] || [ -h "$_entry" ]; then visit "$_entry" "$spared"; fi
  done
}

# is_left_alone PATH succeeds if another resource has that path, or `ignore` matches its name.
is_left_alone() {
  case $newline$r_declared$newline in *"$newline$1$newline"*) return 0 ;; esac
  _patterns=${r_ignore:-}$newline
  while [ -n "$_patterns" ]; do
    # shellcheck disable=SC2254
    case ${1##*/} in ${_patterns%%"$newline"*}) return 0 ;; esac
    _patterns=${_patterns#*"$newline"}
  done
  return 1
}

# visit PATH SPARED purges a path that no resource declares, or else corrects its owner and its mode.
# $spared counts the paths that stay, so a folder is empty if the count is the same after its visit.
visit() {
  if is_left_alone "$1"; then
    spared=$((spared + 1))
    return 0
  fi
  if [ -d "$1" ] && [ ! -h "$1" ]; then
    visit_all "$1"
    # A folder also stays if a later resource is to make something in it.
    case $newline$r_declared in *"$newline$1"/*) spared=$((spared + 1)) ;; esac
    if [ "$r_purge" = true ] && [ "$r_force" = true ] && [ "$spared" = "$2" ]; then
      if begin delete "folder $1"; then must "delete $1" rmdir -- "$1"; fi
      return 0
    fi
  elif [ "$r_purge" = true ]; then
    kind='file'
    remove_path "$1"
    return 0
  fi
  spared=$((spared + 1))
  if [ -n "${r_mode:-}${r_owner:-}${r_group:-}" ]; then
    look_at_path "$1"
    keep_attributes "$1"
  fi
}
