# shellcheck shell=sh disable=SC2154
# Sends this host's connections to the old addresses of etcd's other members on to their new ones. So
# the members regain their quorum with every write, and can then change their own list. Only etcd's
# peer port is redirected, and only while the task runs. Needs converge.sh.

added_routes=''

nat() {
  case $PT_address in
    *:*) ip6tables -w -t nat "$@" ;;
    *) iptables -w -t nat "$@" ;;
  esac
}

remove_redirects() {
  for _hook in OUTPUT POSTROUTING; do
    nat -D $_hook -j KEELBOLT-$_hook || true
    nat -F KEELBOLT-$_hook || true
    nat -X KEELBOLT-$_hook || true
  done
  for _route in $added_routes; do ip route delete "$_route" || true; done
}

# add_redirect OLD NEW
add_redirect() {
  must "redirect $1 to $2" nat -A KEELBOLT-OUTPUT -p tcp -d "$1" --dport 2380 -j DNAT --to-destination "$2"
  # The route to the old address may have chosen a source that the member's certificate lacks.
  must "redirect $1 to $2" nat -A KEELBOLT-POSTROUTING -p tcp -d "$2" --dport 2380 -j SNAT --to-source "$PT_address"
  # A packet meets the rules only if some route leads to its first destination.
  if ! ip route get "$1"; then
    must "route $1" ip route add "$1" dev "$(ip -o address show to "$PT_address" | awk '{ print $2; exit }')"
    added_routes="$added_routes $1"
  fi
}

add_redirects() {
  # A host that lost its task without a reboot still has that task's rules.
  remove_redirects
  # shellcheck disable=SC2034 # converge.sh runs it as the task ends.
  cleanup=remove_redirects
  for _hook in OUTPUT POSTROUTING; do
    must 'add a chain for the redirects' nat -N KEELBOLT-$_hook
    must 'add a chain for the redirects' nat -I $_hook -j KEELBOLT-$_hook
  done
  each redirects add_redirect from to
}
