# shellcheck shell=bash disable=SC2154
# What the scenarios on VMs share. Those with the same hosts can follow each other on one boot. Needs lib.sh.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/site.sh"
. "$(dirname "$0")/workloads.sh"
export LAB_PATIENCE=1500

# Builds a cluster of 1.33, unless an earlier scenario has. w1 has containerd from the package, and w2 from an archive.
# w2's default route is on a second interface.
vm_cluster() {
  LAB_TWO_LINKS=w2 hosts 1 2 w1 w2
  [[ ! -e $KUBECONFIG ]] || return 0
  # kubeadm's check before an upgrade gives a pod 15 s, which emulation may not meet.
  data 'kubernetes_version: 1.33.4' 'verify_image: mirror.lab/lab/web:1' 'ignore_preflight_errors: [SystemVerification, CreateJob]'
  mkdir -p hiera/nodes
  {
    echo 'kubernetes::containerd_install_method: archive'
    containerd_from 'releases/containerd-2*'
    mirrored_runc
  } >hiera/nodes/w2.yaml
  plan cluster all
  plan kubeconfig masters
  # The light controller only pretends to run pods.
  kubectl cordon cp1 >/dev/null
  kubectl -n kube-system delete pods -l k8s-app=kube-dns --field-selector spec.nodeName=cp1 >/dev/null
  say 'the cluster is up'
}

# Builds a cluster of one VM, unless an earlier scenario has.
vm_alone() {
  hosts 1 0 cp1
  [[ ! -e $KUBECONFIG ]] || return 0
  cat "$lab/one-vm.yaml" >>hiera/common.yaml
  data 'verify_image: mirror.lab/lab/web:1' 'verify_founding: true'
  plan controller masters
  said 'Pods run, and their network and DNS work, on cp1'
  never_said 'does not mount'
  plan kubeconfig masters
  kubectl -n kube-system rollout status deployment/coredns --timeout 600s >/dev/null
  say 'the cluster is up'
}

# publish NAME:TAG SCRIPT [PROGRAM] adds an image to the mirror that runs the script. PROGRAM is /opt/app/reconfigure.sh.
publish() {
  local www=$LAB_RUN/../www layer=$LAB_RUN/layer base
  base=$(grep -o 'sha256:[0-9a-f]*' "$www/v2/lab/web/manifests/1" | sed -n 2p)
  printf '#!/bin/sh\n%s\n' "$2" | install -D /dev/stdin "$layer/usr/local/bin/start"
  printf '#!/bin/sh\n%s\n' "${3:-}" | install -D /dev/stdin "$layer/opt/app/reconfigure.sh"
  tar -C "$layer" --mtime @0 -cf "$layer.tar" .
  python3 "$lab/mirror.py" publish "$www" "lab/$1" /usr/local/bin/start "$www/blobs/$base" "$layer.tar"
}

# answers HOST URL TEXT
answers() { [[ $(on "$1" "curl -fsS --max-time 5 $2") == "$3" ]]; }

unchanged() { exits 0 run plan kubernetes::cluster -t all --detailed-exitcodes; }
