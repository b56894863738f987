# shellcheck shell=sh disable=SC2034,SC2154
# systemd's services, and the marks that say which are due for a restart.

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
