# shellcheck shell=sh disable=SC2154
# Rules in firewalld, where that is running. Needs converge.sh.
# Each change is made twice, for now and for good: a reload would flush the pod network's rules.

# firewall_rule VERB WHEN ZONE KIND VALUE
firewall_rule() { firewall-cmd -q ${2:+"$2"} --zone="$3" "--$1-$4=$5"; }

# firewall_list WHEN ZONE KIND prints one rule a line.
firewall_list() { firewall-cmd ${1:+"$1"} --zone="$2" "--list-$3s" | tr ' ' '\n' | grep . || true; }

# open_rule ZONE KIND VALUE
open_rule() {
  set -- "${1:-$_zone}" "$2" "$3"
  echo "$*" >>"$work/rules"
  for _when in '' --permanent; do
    if firewall_rule query "$_when" "$@" || ! change open "firewalld $2 $3${_when:+ (permanent)}"; then continue; fi
    [ -z "$_when" ] || firewall_list "$_when" "$1" "$2" >"$work/before"
    must "open $3 in firewalld" firewall_rule add "$_when" "$@"
    [ -n "$_when" ] || continue
    # firewalld merges ranges. One that has swallowed a port of the site's is no longer ours to close.
    firewall_list "$_when" "$1" "$2" >"$work/after"
    grep -qvxFf "$work/after" "$work/before" || { mkdir -p "$state" && echo "$*" >>"$_opened"; }
  done
}

# close_rule ZONE KIND VALUE
close_rule() {
  for _when in '' --permanent; do
    ! firewall_list "$_when" "$1" "$2" | grep -qxF "$3" || ! change close "firewalld $2 $3${_when:+ (permanent)}" ||
      must "close $3 in firewalld" firewall_rule remove "$_when" "$@"
  done
}

# ensure_firewall OWNER opens the list `firewall`, where no zone means that of `interface`. It closes what that
# owner opened before and no longer wants, except for the values in `firewall_in_use`.
ensure_firewall() {
  _opened=$state/$1.firewall
  [ "${PT_firewall_count:-0}" -gt 0 ] || [ -s "$_opened" ] || return 0
  command -v firewall-cmd >/dev/null && firewall-cmd -q --state || return 0
  _zone=$(firewall-cmd --get-zone-of-interface="${PT_interface:-lo}") || _zone=$(firewall-cmd --get-default-zone)
  : >"$work/rules"
  each firewall open_rule zone kind value
  [ -e "$_opened" ] || return 0
  _kept=''
  while read -r _in _kind _value; do
    if grep -qxF "$_in $_kind $_value" "$work/rules" || echo " ${PT_firewall_in_use:-} " | grep -qF " $_value "; then
      _kept="$_kept$_in $_kind $_value
"
    else
      close_rule "$_in" "$_kind" "$_value" </dev/null
    fi
  done <"$_opened"
  if noop; then :; elif [ -n "$_kept" ]; then printf %s "$_kept" | sort -u >"$_opened"; else rm "$_opened"; fi
}
