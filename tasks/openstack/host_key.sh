#!/bin/sh
# Replaces the SSH host key that came in the server's user data. The new private key never leaves the
# server. Either stage can be repeated, wherever a run was cut short.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
need_root

key=/etc/ssh/ssh_host_ed25519_key
next=/etc/ssh/keelbolt_next_host_key
# The comment of a key that this task made. At the first boot of a server, even of a copy of this
# one, cloud-init writes a key without it.
mark=made-on-this-host

has_own_key() { grep -qs " $mark\$" $key.pub; }

answer_with_key() { answer=",\"host_key\":$(json "$(cat "$1")")"; }

# Once the new key is confirmed, a server that showed any other could not be reached.
require_key_in_use() {
  sshd -T >"$work/sshd" || return 0
  grep -qxF "hostkey $key" "$work/sshd" || fail unfit-host "sshd does not use $key; if you have \
replaced the first host key yourself, give the server the property keelbolt-host-key-replaced=true"
}

make_key() {
  require_key_in_use
  if has_own_key; then
    answer_with_key $key.pub
  elif change create 'a new SSH host key'; then
    rm -f $next $next.pub
    must 'make a host key' ssh-keygen -q -t ed25519 -N '' -C $mark -f $next
    sync
    answer_with_key $next.pub
  fi
}

# The public half moves first, so that `make_key` keeps the pair once either half has moved.
install_key() {
  if [ -e $next ] || ! has_own_key; then
    change update "$key, which was in the server's user data" || return 0
    if [ -e $next.pub ]; then mv -f $next.pub $key.pub; fi
    must 'install the host key' mv -f $next $key
    if command -v restorecon >/dev/null; then restorecon $key $key.pub; fi
    sync
  fi
  # sshd reads its keys again on a HUP, and open connections stay. One that systemd starts for each
  # connection has no pid file, and needs no signal.
  if ! noop && pid=$(cat /run/sshd.pid) && grep -qs '^sshd' "/proc/$pid/comm"; then
    must 'reload sshd' kill -HUP "$pid"
  fi
  answer_with_key $key.pub
}

case $PT_stage in
  make) make_key ;;
  install) install_key ;;
  *) unknown stage "$PT_stage" ;;
esac
