# shellcheck shell=bash disable=SC2016
# What the scenarios of an adoption share. Needs lib.sh and site.sh.

# Leaves in the data only where the lab's mirror has its programs.
describe_only_the_mirror() {
  sed -i -E '/::(kubernetes_version|image_repository|containerd_.*|etcd_version|cni_.*):/d' hiera/common.yaml
}

with_mirrored_archives() { { containerd_from 'files/containerd-*' && mirrored_runc; } >>hiera/common.yaml; }

# What an adoption must keep: the CA, etcd's members, and the pods that are no part of the system.
identity() {
  on cp1 'openssl x509 -noout -fingerprint -in /etc/kubernetes/pki/ca.crt'
  keelbolt run plan kubernetes::status -t all --format json | grep -oE '"id": ?"[0-9a-f]+"' | sort
  kubectl get pods -l app=web -o 'jsonpath={.items[*].metadata.uid}'
}

run_workload() {
  kubectl create secret generic early --from-literal word=kept >/dev/null
  kubectl create deployment web --image mirror.lab/lab/web:1 --replicas 2 >/dev/null
  kubectl rollout status deployment/web --timeout 120s >/dev/null
}

# is_adopted IDENTITY HOST...
is_adopted() {
  local host
  same "$(identity)" "$1" 'the CA, the members and the pods'
  exits 0 run plan kubernetes::cluster -t all --noop --detailed-exitcodes
  for host in "${@:2}"; do
    [[ $host == w* ]] || same "$(on "$host" 'pgrep -cx etcd; systemctl is-active etcd' | xargs)" '1 active' "etcd on $host"
  done
  plan status all
}

has_early_secret() { same "$(kubectl get secret early -o 'jsonpath={.data.word}' | base64 -d)" kept 'the Secret'; }

# The plans that refuse a cluster which keelbolt did not build.
other_plans_work() {
  say 'a controller is replaced'
  plan remove cp3 --yes
  power wipe cp3
  plan cluster all
  ask cp3
  has_early_secret

  say 'restore'
  plan backup masters file=saved.tar
  kubectl create configmap late >/dev/null
  plan restore masters file=saved.tar --yes
  same "$(kubectl get configmap late --ignore-not-found -o name)" '' 'what was made after the backup'

  say 'rotate_ca'
  plan rotate_ca all --yes
  ask cp1
  has_early_secret
  converged "$@"
  healthy $#
}
