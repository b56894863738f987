#!/bin/sh
# Runs the exporters that are listed, under units of our own, and removes those that no longer are.
# shellcheck source-path=SCRIPTDIR/../keelbolt/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../../keelbolt/lib/firewall.sh"

need_root
noop || [ -d /run/systemd/system ] || fail unfit-host 'it does not run systemd'
# Holds a file for each package that we installed, so that no other is ever removed.
installed=$state/monitoring.packages
# The units name it. systemd warns against nobody, who owns whatever has no mapped owner.
user=keelbolt-metrics
wanted=' '
want() { wanted="$wanted$1 "; }
is_wanted() { case $wanted in *" $1 "*) return 0 ;; *) return 1 ;; esac }

# check_port SERVICE KIND PORT
check_port() {
  grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$3") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6 || return 0
  { is_active "$1" && grep -Eqs "listen-address=[^ ]*:$3( |\$)" "/etc/systemd/system/$1.service"; } || is_pending "$1" ||
    fail port-in-use "another program listens on port $3; stop it, or set monitoring::$2_exporter_port"
}

# An address that is translated on its way to the host is not one that a program can listen on.
check_address() {
  case $1 in 127.* | ::1) return 0 ;; esac
  command -v ip >/dev/null || return 0
  ip -o address show | awk '{ sub(/\/.*/, "", $4); print $4 }' | grep -qxF "$1" ||
    fail bad-address "the exporters cannot listen on $1, as no interface has it; set monitoring::listen_address to one of the host's own, or to 0.0.0.0"
}

claim() {
  case $1 in prometheus-*) ;; *) return 0 ;; esac
  noop || [ -n "$(installed_version "$1")" ] || { mkdir -p "$installed" && : >"$installed/$1"; }
}

# With no version in the data, a host keeps the one that it has.
fetch() {
  if [ "$7" = true ] && [ -x "$1" ]; then return 0; fi
  ensure_download "$@"
}

answers() { curl -fsSg --max-time 20 -o /dev/null "$1"; }

run() {
  before=$changes
  ensure_service "$1"
  noop || [ "$changes" = "$before" ] || wait_for "$1 to answer" "$1" answers "$2"
}

each services want name
each packages want name
each downloads want path
each services check_address address
each services check_port name kind port

each packages claim name
ensure_packages
# The packages' own units, which Debian enables, would take the ports at boot.
for record in "$installed"/*; do not_at_boot "${record##*/}"; done
each downloads fetch path version url checksum sums service keep

for service in keelbolt-node-exporter keelbolt-process-exporter; do
  is_wanted $service || [ ! -e /etc/systemd/system/$service.service ] || ! change stop "service $service" ||
    must "stop $service" systemctl disable --now $service
done
if [ "${PT_services_count:-0}" = 0 ]; then
  ! id $user || ! change remove "user $user" || must "remove the user $user" userdel $user
elif ! id $user && change add "user $user"; then
  must "add the user $user" useradd --system --no-create-home --home-dir / --shell /sbin/nologin $user
fi
ensure_files monitoring
each services run name url
ensure_firewall monitoring
if [ "$PT_admits_nobody" = true ] && firewalld_runs; then answer=',"firewalled":true'; fi

for program in "$PT_programs/node_exporter" "$PT_programs/process-exporter"; do is_wanted "$program" || remove_file "$program"; done
for record in "$installed"/*; do
  name=${record##*/}
  if [ ! -e "$record" ] || is_wanted "$name"; then continue; fi
  # dpkg refuses if another package has come to need it, where apt would remove that one too.
  if [ -n "$(installed_version "$name")" ] && dpkg --dry-run --purge "$name" && change remove "package $name"; then
    must "remove $name" apt_get purge "$name"
  fi
  noop || rm "$record"
done
if ! noop; then
  [ ! -e "$state/pending/systemd" ] || { systemctl daemon-reload && settle systemd; }
  for service in keelbolt-node-exporter keelbolt-process-exporter; do settle $service; done
fi
