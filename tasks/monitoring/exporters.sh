#!/bin/sh
# Runs the exporters that are listed, under keelbolt's own units, and removes those that no longer
# are.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../../keelbolt/lib/firewall.sh"

need_root
if ! noop && [ ! -d /run/systemd/system ]; then
  fail unfit-host 'it does not run systemd'
fi
# This folder has a file for each package that keelbolt installed, so that no other is ever removed.
installed=$state/monitoring.packages
# The units run as this user. systemd warns against the user nobody, who owns whatever has no mapped
# owner.
user=keelbolt-metrics

# The services, packages and programs that the input lists, each between spaces.
wanted=' '
want() { wanted="$wanted$1 "; }
is_wanted() {
  case $wanted in
    *" $1 "*) return 0 ;;
    *) return 1 ;;
  esac
}

# check_port SERVICE KIND PORT fails if a program other than the service listens on the port. A
# service that is due for a restart may still be on a port that its unit no longer names.
check_port() {
  grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$3") [0-9A-F:]+ 0A " \
    /proc/net/tcp /proc/net/tcp6 || return 0
  if is_active "$1" &&
    grep -Eqs "listen-address=[^ ]*:$3( |\$)" "/etc/systemd/system/$1.service"; then
    return 0
  fi
  if is_pending "$1"; then return 0; fi
  fail port-in-use \
    "another program listens on port $3; stop it, or set monitoring::$2_exporter_port"
}

# check_address ADDRESS fails unless one of the host's interfaces has the address. No program can
# listen on an address that is translated on its way to the host.
check_address() {
  case $1 in 127.* | ::1) return 0 ;; esac
  command -v ip >/dev/null || return 0
  if ! ip -o address show | awk '{ sub(/\/.*/, "", $4); print $4 }' | grep -qxF "$1"; then
    fail bad-address "the exporters cannot listen on $1, as no interface has it; \
set monitoring::listen_address to one of the host's own, or to 0.0.0.0"
  fi
}

# claim PACKAGE records an exporter's package as keelbolt's, if the host does not have it yet.
claim() {
  case $1 in
    prometheus-*) ;;
    *) return 0 ;;
  esac
  if ! noop && [ -z "$(installed_version "$1")" ]; then
    mkdir -p "$installed"
    : >"$installed/$1"
  fi
}

# fetch PATH VERSION URL SHA256 CHECKSUMS SERVICE KEEP downloads an exporter. KEEP is true if the
# data names no version, and then a host keeps the version that it has.
fetch() {
  if [ "$7" = true ] && [ -x "$1" ]; then return 0; fi
  ensure_download "$@"
}

answers() { curl -fsSg --max-time 20 -o /dev/null "$1"; }

# run SERVICE URL makes the service run. If that took a change, it waits until the URL answers.
run() {
  before=$changes
  ensure_service "$1"
  if ! noop && [ "$changes" != "$before" ]; then
    wait_for "$1 to answer" "$1" answers "$2"
  fi
}

each services want name
each packages want name
each downloads want path
each services check_address address
each services check_port name kind port

each packages claim name
ensure_packages
# Disable the packages' own units, which Debian enables, because they would take the ports at boot.
for record in "$installed"/*; do not_at_boot "${record##*/}"; done
each downloads fetch path version url checksum sums service keep

for service in keelbolt-node-exporter keelbolt-process-exporter; do
  if is_wanted $service; then continue; fi
  if [ -e /etc/systemd/system/$service.service ] && change stop "service $service"; then
    must "stop $service" systemctl disable --now $service
  fi
done
if [ "${PT_services_count:-0}" = 0 ]; then
  if id $user && change remove "user $user"; then
    must "remove the user $user" userdel $user
  fi
elif ! id $user && change add "user $user"; then
  must "add the user $user" \
    useradd --system --no-create-home --home-dir / --shell /sbin/nologin $user
fi
ensure_files monitoring
each services run name url
ensure_firewall monitoring
if [ "$PT_admits_nobody" = true ] && firewall_runs; then answer=',"firewalled":true'; fi

for program in "$PT_programs/node_exporter" "$PT_programs/process-exporter"; do
  if ! is_wanted "$program"; then remove_file "$program"; fi
done
for record in "$installed"/*; do
  name=${record##*/}
  if [ ! -e "$record" ] || is_wanted "$name"; then continue; fi
  # Ask dpkg first. It refuses if another package has come to need this one, where apt would remove
  # that package too.
  if [ -n "$(installed_version "$name")" ] && dpkg --dry-run --purge "$name"; then
    if change remove "package $name"; then
      must "remove $name" apt_get purge "$name"
    fi
  fi
  if ! noop; then rm "$record"; fi
done
if ! noop; then
  if [ -e "$state/pending/systemd" ] && systemctl daemon-reload; then
    clear_pending systemd
  fi
  for service in keelbolt-node-exporter keelbolt-process-exporter; do
    clear_pending $service
  done
fi
