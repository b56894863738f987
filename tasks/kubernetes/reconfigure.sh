#!/bin/sh
# Brings a node's kubelet settings, and a controller's static pods and API certificate, in line with the data.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/api_certificate.sh"

pki=/etc/kubernetes/pki
stage_config

# render PHASE... has kubeadm write its files below $work, and not in their place.
render() {
  mkdir -p "$work/render"
  must "render the configuration (kubeadm init phase $*)" \
    env KUBEADM_INIT_DRYRUN_DIR="$work/render" kubeadm init phase "$@" --dry-run --config "$work/kubeadm.yaml"
}

# rendered NAME sets $text.
rendered() {
  path=$(find "$work/render" -type f -name "$1" | head -n 1)
  [ -n "$path" ] || fail kubeadm-failed "kubeadm rendered no $1"
  read_file "$path"
}

answers() { curl -ksS --max-time 10 -o /dev/null "$1"; }

is_healthy() { if [ "$1" = kube-apiserver ]; then api_is_ready; else curl -kfsS --max-time 10 "$2"; fi; }

# Puts back what worked, so that a bad setting costs one controller a few minutes and the cluster nothing.
roll_back() {
  rm -rf /etc/kubernetes/files
  cp -a "$state"/previous/* /etc/kubernetes/
  within "$wait_timeout" api_is_ready
  rm -rf "$state/previous"
}

# Prints a manifest without the lines that are no reason for a restart: the threshold that kubeadm
# derives from wait_timeout, and keelbolt's own mark of the last restart.
essence() { sed '/startupProbe:/{n;/failureThreshold/d;}; /^    keelbolt\/restarted:/d' "$1"; }

ensure_pod() {
  rendered "$1.yaml"
  manifest=/etc/kubernetes/manifests/$1.yaml
  if [ "$(essence "$path")" = "$(essence "$manifest")" ]; then read_file "$manifest"; fi
  wanted=$text
  old=$(processes "$1")
  text=''
  if [ -e "$manifest" ]; then read_file "$manifest"; fi
  before=$text
  ensure_file "$manifest" "$wanted" 600
  if noop || [ "$before" = "$wanted" ]; then return 0; fi
  undone='; the old settings are back'
  within "$wait_timeout" has_ended "$old" || gave_up "the old $1 to stop$undone" "$1"
  # A flag that it refuses shows early, as a port that never opens.
  within $((wait_timeout / 3)) answers "$2" || gave_up "the new $1 to start$undone" "$1"
  within "$wait_timeout" is_healthy "$1" "$2" || gave_up "the new $1 to be healthy$undone" "$1"
}

count_if_unhealthy() { is_healthy "$1" "$2" || unhealthy=$((unhealthy + 1)); }

# Whether the control plane is healthy with the files that it has now. For a minute after a change, the pods that
# answer may still be the old ones.
runs_well() {
  [ -z "$(find /etc/kubernetes/manifests /etc/kubernetes/files -type f -mmin -1 2>/dev/null)" ] || return 1
  unhealthy=0
  each pods count_if_unhealthy name health
  [ "$unhealthy" = 0 ]
}

if [ -n "$PT_server" ]; then
  render control-plane all
  # A run that was killed leaves its copy of the old files. If its change works, a roll-back must not undo that too.
  if [ -d "$state/previous" ] && change finish 'an interrupted change of the control plane'; then
    if runs_well; then rm -rf "$state/previous"; fi
  fi
  if ! noop; then
    if [ ! -d "$state/previous" ]; then
      rm -rf "$state/previous.new"
      mkdir -m 700 "$state/previous.new"
      for name in manifests files; do
        if [ -d /etc/kubernetes/$name ]; then cp -a /etc/kubernetes/$name "$state/previous.new/"; fi
      done
      mv "$state/previous.new" "$state/previous"
    fi
    cleanup=roll_back
  fi
  ensure_files control-plane
  if [ -n "$PT_certificate_diff" ]; then reissue_api_certificate; fi
  each pods ensure_pod name health
  if ! noop; then
    wait_for_host
    cleanup=:
    rm -rf "$state/previous"
    # Encryption moves on between passes, after the task config wrote this file.
    ensure_file /etc/kubernetes/config.yaml "$PT_config" 600
  fi
fi

# A worker has the CA's certificate without its key, which kubeadm would take for a broken controller.
sed -i "s|^certificatesDir: .*|certificatesDir: $work/none|" "$work/kubeadm.yaml"
render kubelet-start
rendered config.yaml
sed -i "s|$work/none|$pki|" "$path"
read_file "$path"
wanted=$text file=/var/lib/kubelet/config.yaml
read_file $file
old=$text
if [ "$PT_private_kubelet" = true ] || holds_secret "$wanted"; then mode=600; else mode=644; fi
ensure_file $file "$wanted" $mode kubelet
if is_pending kubelet; then
  # shellcheck disable=SC2016
  noop || cleanup='printf %s "$old" >$file; systemctl restart kubelet'
  ensure_service kubelet
  noop || wait_for_host
  cleanup=:
fi
