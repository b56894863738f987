# shellcheck shell=sh disable=SC2154
# Opens and closes rules in ufw, for firewall.sh.
#
# An owner's rules are a block at the end of after.rules and after6.rules, because the command `ufw`
# has no rule for IP-in-IP. ufw reads those files after the site's own rules, so the site's win.
# $state/OWNER.ufw records the rules, each as KIND VALUE, and a limited one with its SOURCE.

ufw_runs() { ufw status 2>/dev/null | grep -q '^Status: active'; }

# want_in_ufw KIND VALUE [SOURCES ONLY_IF_OURS] adds a rule to $work/ufw, once for each source if it
# has sources.
want_in_ufw() {
  if [ $# = 2 ]; then
    echo "$1 $2" >>"$work/ufw"
  elif [ "$4" != true ] || grep -Eqs "^$1 $2( |\$)" "$_ufw_record"; then
    for _source in $3; do echo "$1 $2 $_source" >>"$work/ufw"; done
  fi
}

# ufw_rules 4|6 prints the rules of $work/ufw for that version of IP, as iptables-restore takes them.
ufw_rules() {
  awk -v version="$1" '
    BEGIN { chain = (version == 6 ? "-A ufw6-after-" : "-A ufw-after-") }
    {
      source = ($1 == "source" ? $2 : $3)
      if (source != "" && (source ~ /:/ ? 6 : 4) != version) next
      input = chain "input" (source == "" ? "" : " -s " source)
    }
    $1 == "port" {
      split($2, port, "/")
      sub(/-/, ":", port[1])
      print input " -p " port[2] " --dport " port[1] " -j ACCEPT"
    }
    $1 == "protocol" { print input " -p " ($2 == "vrrp" ? 112 : $2) " -j ACCEPT" }
    $1 == "source" {
      print input " -j ACCEPT"
      print chain "forward -s " source " -j ACCEPT"
      print chain "forward -d " source " -m conntrack --ctstate DNAT -j ACCEPT"
    }' "$work/ufw"
}

# ensure_ufw_block OWNER FILE 4|6 puts the owner's rules in the file, in the place of its old ones.
ensure_ufw_block() {
  [ -e "$2" ] || return 0
  _rules=$(ufw_rules "$3")
  _block=''
  if [ -n "$_rules" ]; then
    _block="# BEGIN keelbolt $1
*filter
$_rules
COMMIT
# END keelbolt $1
"
  fi
  _range="/^# BEGIN keelbolt $1\$/,/^# END keelbolt $1\$/"
  if [ "$(sed -n "${_range}p" "$2")" = "$(printf %s "$_block")" ]; then return 0; fi
  ensure_file "$2" "$(sed "${_range}d" "$2")
$_block" "$(stat -Lc %a "$2")" ufw
}

# ensure_ufw OWNER KEEPS opens the wanted rules. Of the owner's other rules, it closes all but those
# for whose value the command KEEPS succeeds.
ensure_ufw() {
  _ufw_record=$state/$1.ufw
  : >"$work/ufw"
  each firewall want_in_ufw kind value
  each firewall_limited want_in_ufw kind value sources only_if_ours
  if [ -e "$_ufw_record" ]; then
    while read -r _kind _value _source; do
      if "$2" "$_value"; then echo "$_kind $_value${_source:+ $_source}"; fi
    done <"$_ufw_record" >>"$work/ufw"
  fi
  sort -u -o "$work/ufw" "$work/ufw"
  if ! noop && ! cmp -s "$work/ufw" "$_ufw_record"; then
    mkdir -p "$state"
    cp "$work/ufw" "$_ufw_record"
  fi

  ensure_ufw_block "$1" /etc/ufw/after.rules 4
  ensure_ufw_block "$1" /etc/ufw/after6.rules 6
  if is_pending ufw && change reload ufw; then
    must 'reload ufw' ufw reload
    clear_pending ufw
  fi
  if ! noop && [ ! -s "$_ufw_record" ]; then rm -f "$_ufw_record"; fi
}
