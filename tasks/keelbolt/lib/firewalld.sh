# shellcheck shell=sh disable=SC2154
# Opens and closes rules in firewalld, for firewall.sh.
#
# Each change is made twice, in the running and in the permanent configuration, because a reload
# would flush the pod network's rules. An argument WHEN is empty for the first, and --permanent for
# the second.
#
# $state/OWNER.firewall records the rules that an owner opened, each as ZONE KIND VALUE, and a
# limited one with its SOURCE.

firewalld_runs() { command -v firewall-cmd >/dev/null && firewall-cmd -q --state; }

# firewall_rule VERB WHEN ZONE KIND VALUE adds, removes or queries one rule.
firewall_rule() { firewall-cmd -q ${2:+"$2"} --zone="$3" "--$1-$4=$5"; }

# firewall_list WHEN ZONE KIND prints one rule a line.
firewall_list() { firewall-cmd ${1:+"$1"} --zone="$2" "--list-$3s" | tr ' ' '\n' | grep . || true; }

# is_open WHEN ZONE KIND VALUE succeeds if firewalld has the rule. It looks in a saved list before
# it asks, because firewall-cmd is slow to start.
is_open() {
  if [ ! -e "$work/open$1.$2.$3" ]; then
    firewall_list "$1" "$2" "$3" >"$work/open$1.$2.$3"
  fi
  grep -qxF "$4" "$work/open$1.$2.$3" || firewall_rule query "$@"
}

# open_rule ZONE KIND VALUE opens a rule to everyone, and records it if this run opened it.
open_rule() {
  set -- "${1:-$_zone}" "$2" "$3"
  echo "$*" >>"$work/rules"
  for _when in '' --permanent; do
    if is_open "$_when" "$@"; then continue; fi
    change open "firewalld $2 $3${_when:+ (permanent)}" || continue
    if [ -n "$_when" ]; then
      firewall_list "$_when" "$1" "$2" >"$work/before"
    fi
    must "open $3 in firewalld" firewall_rule add "$_when" "$@"
    [ -n "$_when" ] || continue
    # Record the rule only if every earlier rule is still listed. firewalld merges ranges, and a
    # range that has swallowed one of the site's ports must not be closed later.
    firewall_list "$_when" "$1" "$2" >"$work/after"
    if ! grep -qvxFf "$work/after" "$work/before"; then
      mkdir -p "$state"
      echo "$*" >>"$_opened"
    fi
  done
}

# close_rule ZONE KIND VALUE closes a rule that is open to everyone.
close_rule() {
  for _when in '' --permanent; do
    firewall_list "$_when" "$1" "$2" | grep -qxF "$3" || continue
    if change close "firewalld $2 $3${_when:+ (permanent)}"; then
      must "close $3 in firewalld" firewall_rule remove "$_when" "$@"
    fi
  done
}

# rich_rule KIND VALUE SOURCE sets $_rich to the rule, spelt as firewalld lists it.
rich_rule() {
  case $3 in
    *:*) _family=ipv6 ;;
    *) _family=ipv4 ;;
  esac
  case $1 in
    port) _traffic="port port=\"${2%/*}\" protocol=\"${2#*/}\"" ;;
    *) _traffic="protocol value=\"$2\"" ;;
  esac
  _rich="rule family=\"$_family\" source address=\"$3\" $_traffic accept"
}

# list_rich_rules WHEN ZONE writes the zone's rich rules to $work/rich.
list_rich_rules() {
  firewall-cmd ${1:+"$1"} --zone="$2" --list-rich-rules >"$work/rich" ||
    fail command-failed "cannot list the rules of firewalld's zone $2:
$(log_end 4)"
}

# change_limited open|close WHEN ZONE FILE opens or closes those of the file's rules that are in the
# zone. A large cluster has many rules, so they go to firewall-cmd in one call.
change_limited() {
  _act=$1
  _when=$2
  _where=$3
  _list=$4
  list_rich_rules "$_when" "$_where"
  : >"$work/due"
  set --
  while read -r _in _kind _value _source; do
    [ "$_in" = "$_where" ] || continue
    rich_rule "$_kind" "$_value" "$_source"
    if grep -qxF "$_rich" "$work/rich"; then
      _needs=close
      _option=--remove-rich-rule
    else
      _needs=open
      _option=--add-rich-rule
    fi
    [ "$_needs" = "$_act" ] || continue
    change "$_act" "firewalld $_kind $_value from $_source${_when:+ (permanent)}" || continue
    set -- "$@" "$_option=$_rich"
    echo "$_rich" >>"$work/due"
    if [ "$_act" = open ] && [ -n "$_when" ]; then
      mkdir -p "$state"
      echo "$_in $_kind $_value $_source" >>"$_opened"
    fi
  done <"$_list"
  [ $# -gt 0 ] || return 0
  must "$_act rules in firewalld" firewall-cmd ${_when:+"$_when"} --zone="$_where" "$@"

  # Check every rule, because firewall-cmd succeeds if it took any one of them.
  list_rich_rules "$_when" "$_where"
  if [ "$_act" = open ]; then
    _missed=$(grep -vxFf "$work/rich" "$work/due" || true)
  else
    _missed=$(grep -xFf "$work/rich" "$work/due" || true)
  fi
  [ -z "$_missed" ] || fail command-failed "firewalld did not $_act these rules:
$_missed
$(log_end 4)"
}

# want_limited KIND VALUE SOURCES ONLY_IF_OURS adds a rule for each source to $work/limited. If
# ONLY_IF_OURS is true, it adds them only if this owner has opened that port or protocol before.
want_limited() {
  if [ "$4" = true ] && ! grep -Eqs "^[^ ]+ $1 $2( |\$)" "$_opened"; then return 0; fi
  for _source in $3; do
    echo "$_zone $1 $2 $_source" >>"$work/limited"
  done
}

# open_firewalld OWNER opens both lists, and closes nothing. A rule with no zone gets the zone of
# `interface`, or else the default zone.
open_firewalld() {
  _opened=$state/$1.firewall
  if ! _zone=$(firewall-cmd --get-zone-of-interface="${PT_interface:-lo}"); then
    _zone=$(firewall-cmd --get-default-zone)
  fi
  : >"$work/rules"
  : >"$work/limited"
  each firewall open_rule zone kind value
  each firewall_limited want_limited kind value sources only_if_ours
  if [ -s "$work/limited" ]; then
    change_limited open '' "$_zone" "$work/limited"
    change_limited open --permanent "$_zone" "$work/limited"
  fi
  cat "$work/limited" >>"$work/rules"
}

# Closes the recorded rules that open_firewalld did not want, except for those that are in use.
close_unwanted() {
  : >"$work/kept-rules"
  : >"$work/unwanted"
  sort -u "$_opened" >"$work/recorded"
  while read -r _in _kind _value _source; do
    _rule="$_in $_kind $_value${_source:+ $_source}"
    if grep -qxF "$_rule" "$work/rules" || is_in_use "$_value"; then
      echo "$_rule" >>"$work/kept-rules"
    elif [ -n "$_source" ]; then
      echo "$_rule" >>"$work/unwanted"
    else
      close_rule "$_in" "$_kind" "$_value" </dev/null
    fi
  done <"$work/recorded"
  _zones=$(cut -d ' ' -f 1 "$work/unwanted" | sort -u)
  for _old_zone in $_zones; do
    # A zone that the site has deleted took its rules with it.
    firewall-cmd --get-zones | tr ' ' '\n' | grep -qxF "$_old_zone" || continue
    change_limited close '' "$_old_zone" "$work/unwanted"
    change_limited close --permanent "$_old_zone" "$work/unwanted"
  done
  if noop; then return 0; fi
  if [ -s "$work/kept-rules" ]; then
    cat "$work/kept-rules" >"$_opened"
  else
    rm "$_opened"
  fi
}

# ensure_firewalld OWNER opens the wanted rules, and then closes the rest of that owner's rules. In
# this order, traffic goes on flowing while a narrow rule replaces a wide one.
ensure_firewalld() {
  open_firewalld "$1"
  if [ -e "$_opened" ]; then close_unwanted; fi
}
