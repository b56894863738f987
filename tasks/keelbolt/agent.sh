#!/bin/sh
# Has the host's Puppet agent apply a catalog, and answers with its report.
#
# A first run only looks for the agent, and answers with `lacks`. The `archives` that it names are then
# uploaded to $PT_box for a second run. They hold the catalog, the plugins and the files.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2034,SC2154
. "${0%/*}/../lib/converge.sh"
use_callers_proxies

PATH=$PATH:/opt/puppetlabs/bin
command -v puppet >/dev/null || fail no-agent 'the host has no Puppet agent'

add_to_lacks() { lacks="$lacks,\"$1\""; }
unpack() { must 'unpack the catalog' tar -xzof "$PT_box/$1" -C "$work"; }

if [ -z "$PT_box" ]; then
  lacks=''
  each archives add_to_lacks
  answer=",\"lacks\":[${lacks#,}]"
  exit 0
fi
# shellcheck disable=SC2016
cleanup='rm -rf "$PT_box"'
each archives unpack

# Puppet reads no puppet.conf, and leaves the state of the host's own agent alone.
set -- --catalog "$work/catalog.json" --modulepath "$work/modules" --reports keelbolt --color false
for setting in confdir codedir vardir ssldir publicdir logdir rundir; do
  set -- "$@" "--$setting" "$work/puppet"
done
if noop; then set -- "$@" --noop; fi
LC_ALL=C.UTF-8 puppet apply "$@" </dev/null || true
[ -s "$work/puppet/report.json" ] || fail no-report "Puppet applied nothing:
$(log_end 12)"
answer=",\"report\":$(cat "$work/puppet/report.json")"
