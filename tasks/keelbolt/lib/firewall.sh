# shellcheck shell=sh source-path=SCRIPTDIR disable=SC2154
# Opens and closes rules in firewalld or ufw, where one of them is active. Needs converge.sh.
#
# The list `firewall` is opened to everyone, and each item of `firewall_limited` only to its
# `sources`.
# shellcheck source=firewalld.sh
. "${0%/*}/../../keelbolt/lib/firewalld.sh"
# shellcheck source=ufw.sh
. "${0%/*}/../../keelbolt/lib/ufw.sh"

firewall_runs() { firewalld_runs || ufw_runs; }

# is_in_use VALUE succeeds if the value is among those in `firewall_in_use`.
is_in_use() {
  case " ${PT_firewall_in_use:-} " in
    *" $1 "*) return 0 ;;
    *) return 1 ;;
  esac
}

# ensure_firewall OWNER opens the wanted rules, and closes the rest of that owner's rules.
ensure_firewall() {
  _wanted_rules=$((${PT_firewall_count:-0} + ${PT_firewall_limited_count:-0}))
  if [ "$_wanted_rules" = 0 ] && [ ! -s "$state/$1.firewall" ] && [ ! -e "$state/$1.ufw" ]; then
    return 0
  fi
  if firewalld_runs; then ensure_firewalld "$1"; fi
  if ufw_runs; then ensure_ufw "$1" is_in_use; fi
}

# add_to_firewall OWNER opens the wanted rules, and closes nothing.
add_to_firewall() {
  if firewalld_runs; then open_firewalld "$1"; fi
  if ufw_runs; then ensure_ufw "$1" true; fi
}
