# shellcheck shell=sh disable=SC2154
# The type `group`.

converge_group() {
  command -v getent >/dev/null || fail resource-failed 'groups need getent and groupadd'
  # The exit status 2 means that there is no such group.
  entry=$(getent group "$r_name") || [ $? = 2 ]
  gid=${entry#*:*:}
  gid=${gid%%:*}
  if [ "$r_ensure" = absent ]; then
    if [ -n "$entry" ] && begin delete "group $r_name"; then
      must "delete the group $r_name" groupdel "$r_name"
    fi
  elif [ -z "$entry" ]; then
    begin create "group $r_name" || return 0
    set -- ${r_gid:+-g "$r_gid"}
    if [ "$r_system" = true ]; then set -- "$@" -r; fi
    must "create the group $r_name" groupadd "$@" "$r_name"
  elif [ "${r_gid:-$gid}" != "$gid" ]; then
    begin update "group $r_name" "gid $gid becomes $r_gid" || return 0
    must "change the group $r_name" groupmod -g "$r_gid" "$r_name"
  fi
}
