#!/bin/sh
# One stage of a node's adoption. What it takes out of use it keeps, under its old path, in one folder.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154,SC2317
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"

originals=$state/before-adoption
kubelet_config=/var/lib/kubelet/config.yaml

# Copies the files that later steps replace.
keep_originals() {
  rm -rf "$originals.new"
  mkdir -p "$state"
  mkdir -m 700 "$originals.new"
  for path in /etc/kubernetes/manifests /etc/kubernetes/config.yaml /etc/containerd /etc/default/kubelet /etc/sysconfig/kubelet \
    $kubelet_config /var/lib/kubelet/kubeadm-flags.env /etc/systemd/system/containerd.service /etc/systemd/system/etcd.service \
    /etc/apt/sources.list.d/kubernetes.list /etc/yum.repos.d/kubernetes.repo; do
    [ -e "$path" ] || continue
    mkdir -p "$originals.new${path%/*}"
    must "copy $path" cp -a "$path" "$originals.new$path"
  done
  mv "$originals.new" "$originals"
}

# displace PATH [SERVICE] moves a file to the originals.
displace() {
  [ -e "$1" ] || return 0
  notify_of "$1" "${2:-}"
  change 'set aside' "$1" || return 0
  case $1 in
    *.timer) must "stop ${1##*/}" systemctl disable --now "${1##*/}" ;;
    # The link that enables the unit leads to this file.
    */kubelet.service) rm -f /etc/systemd/system/multi-user.target.wants/kubelet.service ;;
  esac
  mkdir -p "$originals${1%/*}"
  must "move $1" mv -f "$1" "$originals$1"
}

displace_all() { each displaced displace path service; }

mark() {
  if [ ! -d "$originals" ] && change keep "the present configuration in $originals"; then keep_originals; fi
  noop || : >"$state/adopting"
  displace_all
}

# The packages' unit must find the kubelet's present settings, from the moment at which it is installed.
carry_kubelet_settings() {
  if [ -n "$PT_running_config" ] && [ "$PT_running_config" != $kubelet_config ]; then
    read_file "$PT_running_config"
    ensure_file $kubelet_config "$text" 644 kubelet
  fi
  each files ensure_file path content mode service secret
  # The data has the site's own flags now, and a flag that leaves the data must not live on here.
  file=/var/lib/kubelet/kubeadm-flags.env
  [ -e $file ] || return 0
  flags=$(grep -oE -e '--(container-runtime-endpoint|pod-infra-container-image)=[^ "]*' $file | xargs)
  ensure_file $file "KUBELET_KUBEADM_ARGS=\"$flags\"$newline" "$(stat -Lc %a $file)" kubelet
}

change_over() {
  displace_all
  ensure_service kubelet
  noop || wait_for_host
}

finish_adoption() {
  displace_all
  look_at kubelet
  reload_units
  noop || rm -f "$state/adopting"
}

note_record() { if change record "$1, which stays as it runs"; then record "$1" "$2"; fi; }

case $PT_stage in
  record) each records note_record key text ;;
  mark) mark ;;
  kubelet) carry_kubelet_settings ;;
  displace) change_over ;;
  finish) finish_adoption ;;
  *) unknown stage "$PT_stage" ;;
esac
