# shellcheck shell=sh disable=SC2154
# The type `user`. $r_groups has spaces between its names.

# differs NAME OLD NEW FLAG adds the flag and the attribute r_NAME to $flags, which is shell code, and
# a line to $differences. It does nothing if OLD and NEW are equal.
differs() {
  [ "$2" != "$3" ] || return 0
  flags="$flags $4 \"\$r_$1\""
  differences="$differences$1 '$2' becomes '$3'$newline"
}

require_groups() {
  for _group in ${r_gid:-} ${r_groups:-}; do
    require_group "$_group"
  done
}

# The hash goes on stdin, where no other process sees it.
set_password() {
  printf '%s:%s\n' "$r_name" "$r_password" >"$work/password"
  must "set the password of $r_name" chpasswd -e <"$work/password"
}

create_user() {
  require_groups
  begin create "user $r_name" || return 0
  # useradd would fail on making the user's own group a second time.
  if [ -z "${r_gid:-}" ] && has_group "$r_name"; then r_gid=$r_name; fi
  set -- ${r_uid:+-u "$r_uid"} ${r_gid:+-g "$r_gid"} ${r_comment:+-c "$r_comment"} \
    ${r_home:+-d "$r_home"} ${r_shell:+-s "$r_shell"}
  if [ -n "${r_groups:-}" ]; then set -- "$@" -G "$(echo "$r_groups" | tr ' ' ,)"; fi
  if [ "$r_system" = true ]; then set -- "$@" -r; fi
  if [ "$r_managehome" = true ]; then set -- "$@" -m; else set -- "$@" -M; fi
  must "create the user $r_name" useradd "$@" "$r_name"
  if [ -n "${r_password:-}" ]; then set_password; fi
}

compare_primary_group() {
  case ${r_gid:-} in '' | "$gid") return 0 ;; esac
  _entry=$(getent group "$gid") || true
  differs gid "${_entry%%:*}" "$r_gid" -g
}

compare_groups() {
  [ -n "${r_groups+given}" ] || return 0
  _old=$(awk -F : -v member=",$r_name," 'index("," $4 ",", member) { print $1 }' /etc/group | sort)
  # shellcheck disable=SC2086 # A group's name holds no space or wildcard.
  set -- $r_groups
  # shellcheck disable=SC2086
  if [ "$r_membership" = minimum ]; then set -- "$@" $_old; fi
  _new=$(printf '%s\n' "$@" | sort -u)
  [ "$_old" != "$_new" ] || return 0
  require_groups
  r_groups=$(printf %s "$_new" | tr '\n' ,)
  differs groups "$(printf %s "$_old" | tr '\n' ,)" "$r_groups" -G
}

has_wrong_password() {
  [ -n "${r_password:-}" ] || return 1
  _entry=$(getent shadow "$r_name") ||
    fail resource-failed "cannot read the password of $r_name; give --run-as root"
  _entry=${_entry#*:}
  [ "${_entry%%:*}" != "$r_password" ]
}

update_user() {
  IFS=: read -r _ _ uid gid comment home shell <<END
$entry
END
  flags='' differences=''
  differs uid "$uid" "${r_uid-$uid}" -u
  differs comment "$comment" "${r_comment-$comment}" -c
  differs shell "$shell" "${r_shell-$shell}" -s
  if [ "$r_managehome" = true ]; then _move='-m -d'; else _move=-d; fi
  differs home "$home" "${r_home-$home}" "$_move"
  compare_primary_group
  compare_groups
  if [ -n "$flags" ] && begin update "user $r_name" "${differences%?}"; then
    eval "must \"change the user \$r_name\" usermod $flags \"\$r_name\""
  fi
  if has_wrong_password && begin update "password of $r_name"; then
    set_password
  fi
}

converge_user() {
  command -v getent >/dev/null || fail resource-failed 'users need getent and useradd'
  # The exit status 2 means that there is no such user.
  entry=$(getent passwd "$r_name") || [ $? = 2 ]
  if [ "$r_ensure" = present ]; then
    if [ -z "$entry" ]; then create_user; else update_user; fi
  elif [ -z "$entry" ]; then
    return 0
  elif [ "$r_managehome" = true ]; then
    begin delete "user $r_name with its home folder" || return 0
    must "delete the user $r_name" userdel -r "$r_name"
  else
    begin delete "user $r_name" || return 0
    must "delete the user $r_name" userdel "$r_name"
  fi
}
