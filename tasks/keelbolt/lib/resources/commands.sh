# shellcheck shell=sh disable=SC2154
# Runs users' shell code. The code goes through the environment, as it may hold a secret.

# run_code CODE [SECONDS] [USER] [GROUP] runs the code, and stops it after that long unless that is 0.
run_code() {
  # shellcheck disable=SC2016
  _launch='sh -c '\''kb_code=$KB_CODE; unset KB_CODE LC_ALL; eval "$kb_code"'\'
  if [ "${2:-0}" != 0 ]; then _launch="timeout -k 5 $2 $_launch"; fi
  if [ -z "${3:-}${4:-}" ]; then
    (export KB_CODE="$1" && eval "exec $_launch")
    return
  fi

  # The programs that change the user take no numbers.
  _user=${3:-$own_uid}
  case $_user in *[!0-9]*) ;; *) _user=$(id -nu "$_user") || return ;; esac
  _group=${4:-}
  case $_group in '' | *[!0-9]*) ;; *) _group=$(getent group "$_group" | cut -d : -f 1) ;; esac
  if [ "$own_uid" != 0 ]; then
    if [ "$_user" != "$(id -un)" ] || [ -n "$_group" ]; then
      fail resource-failed "only root can act as $_user${_group:+:$_group}; give --run-as root"
    fi
    run_code "$1" "${2:-0}"
  elif command -v runuser >/dev/null; then
    KB_CODE=$1 runuser -s /bin/sh ${_group:+-g "$_group"} -c "exec $_launch" "$_user"
  else
    KB_CODE=$1 su -s /bin/sh ${_group:+-g "$_group"} -c "exec $_launch" "$_user"
  fi
}

has_user() { id -u -- "$1" >/dev/null 2>&1; }

# has_group NAME. A host without getent has only local groups.
has_group() {
  if command -v getent >/dev/null; then
    getent group "$1" >/dev/null
  else
    cut -d : -f 1,3 /etc/group | tr : '\n' | grep -qxF -- "$1"
  fi
}

require_user() { has_user "$1" || lacking "there is no user $1; declare it as a user"; }

require_group() { has_group "$1" || lacking "there is no group $1; declare it as a group"; }
