# shellcheck shell=bash source-path=SCRIPTDIR
# What the OpenStack scenarios add to lib.sh. The `openstack` CLI is their judge.
scenario=$(readlink -f "$0")
. "$(dirname "$scenario")/lib.sh"
# Now, while there is still a route to the packages.
[[ -n ${LAB_RUN:-}${LAB_CLOUD:-} ]] || "$lab/openstack" build

# cloud starts OpenStack, runs the rest of the script in its network with OS_* set, and stops it again.
cloud() {
  if [[ -z ${LAB_CLOUD:-} ]]; then
    LAB_CLOUD=$(mktemp -d)
    export LAB_CLOUD
    trap '[[ $? != 0 && -n ${LAB_KEEP:-} ]] || { "$lab/openstack" down && rm -rf "$LAB_CLOUD"; }' EXIT
    "$lab/openstack" down
    "$lab/openstack" up
    "$lab/openstack" exec "$scenario"
    exit
  fi
  cd "$LAB_CLOUD" || exit
  mkdir hiera
  ssh-keygen -q -t ed25519 -N '' -f id_ed25519
  setting 'image: blank' 'flavor: small' "agent_key_public: $(cat id_ed25519.pub)" 'agent_key_private: id_ed25519'
}

# setting LINE... adds to common.yaml. Of two equal keys, the last counts.
setting() { printf 'openstack::%s\n' "$@" >>hiera/common.yaml; }

admin() { OS_USERNAME=admin OS_PROJECT_NAME=admin "$@"; }

# os LINE... runs several commands in one start of the CLI, which is slow to start. No word may hold a space.
os() {
  local said
  said=$(printf '%s\n' "$@" | openstack 2>"$LAB_CLOUD/complaints" | sed 's/(openstack) //g; /^ *$/d')
  [[ ! -s $LAB_CLOUD/complaints ]] || die "openstack $*: $(cat "$LAB_CLOUD/complaints")"
  [[ -z $said ]] || echo "$said"
}

# networks PUBLIC_OPTIONS PRIVATE_OPTIONS makes what the blueprint expects to exist.
networks() {
  os 'network create front' "subnet create front-a --network front $1" \
    'network create back' "subnet create back-a --network back $2" \
    'router create edge' 'router set edge --external-gateway public' \
    'router add subnet edge front-a' 'router add subnet edge back-a' >/dev/null
  setting 'external_network_name: public' 'router_name: edge' 'public_network_name: front' 'public_subnet_name: front-a' \
    'private_network_name: back' 'private_subnet_name: back-a'
}

servers() { openstack server list --limit -1 -f value -c Name -c Status "$@" | sort; }

# Every resource of the project, by id.
everything() {
  local kind lists=('server list --limit -1 -f value -c ID -c Name -c Status')
  for kind in port 'floating ip' 'security group' 'security group rule' router subnet network; do lists+=("$kind list -f value"); done
  os "${lists[@]}" | sort
}

# The same without ids, addresses and the time of a scaling, so that two builds can be compared.
shape() { everything | sed -E "s/[0-9a-f-]{32,36}|fa:16:3e[0-9a-f:]+|([0-9]+\.){3}[0-9]+|'keelbolt-scaled=[0-9]+', //g" | sort; }

# bare STATUS PLAN ARGUMENT... runs a plan that logs in to no server. Status 2 says that it changed something.
bare() { exits "$1" run plan "openstack::$2" bootstrap=false --detailed-exitcodes "${@:3}"; }

down() { exits 0 run plan openstack::down --yes; }
