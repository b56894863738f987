#!/bin/sh
# Small requests from a job of the module, which prints none of their answers.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"
. "${0%/*}/../lib/etcd.sh"

# The gateway sends a snapshot as lines of JSON, each with a piece in base64. keelbolt decodes them: each piece is
# padded, which the base64 of uutils refuses.
save_snapshot() {
  etcd_curl $((wait_timeout * 6)) -f -d '{}' "$PT_url/v3/maintenance/snapshot" | sed -n 's/.*"blob": *"\([^"]*\)".*/\1/p' >"$1" && [ -s "$1" ]
}

get() { kube --request-timeout 60s get --raw "$1" >"$work/text"; }

# kubeadm_findings ARGUMENT... answers with the errors that kubeadm's checks find.
kubeadm_findings() {
  KUBEADM_UPGRADE_DRYRUN_DIR=$work timeout "$wait_timeout" "$PT_kubeadm" upgrade "$@" --dry-run --ignore-preflight-errors "$PT_waived" 2>&1 |
    sed -n 's/^[[:space:]]*\[ERROR \([^]]*\)\]: */kubeadm'"'"'s check \1 fails: /p' >>"$work/text"
}

# refusal WHAT ARGUMENT... answers with the API server's reason, if it would refuse what kubectl asks.
refusal() {
  what=$1
  shift
  if kube --request-timeout 60s -n kube-system "$@" --dry-run=server >/dev/null 2>"$work/refusal"; then return 0; fi
  echo "the API server would refuse $what: $(grep -v '^Warning:' "$work/refusal" | head -n 1 | cut -c 1-600)" >>"$work/text"
}

check_for_upgrade() {
  kubeadm_findings node phase preflight
  for pod in ${PT_server:+$plane_pods}; do
    [ -e "/etc/kubernetes/manifests/$pod.yaml" ] || echo "the manifest of $pod is missing" >>"$work/text"
  done
  [ -n "$PT_manifest" ] || return 0
  # Before 1.32 this has no phases, and so prints no findings.
  kubeadm_findings apply phase preflight --config "$work/upgrade.yaml"
  printf %s "$PT_manifest" >"$work/manifest"
  refusal 'the pods that an upgrade needs' create -f "$work/manifest"
  for object in $(kube --request-timeout 60s -n kube-system get --ignore-not-found -o name configmap/kubeadm-config \
    daemonset/kube-proxy deployment/coredns); do
    refusal "a change to $object" annotate --overwrite "$object" keelbolt/trial=1
  done
}

case $PT_job in
  mark) mkdir -p "$state/hooks" && : >"$state/hooks/$PT_point" ;;
  unmark) rm -f "$state/hooks/$PT_point" && { rmdir "$state/hooks" "$state" || true; } ;;
  preflight)
    printf 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: UpgradeConfiguration\napply: {kubernetesVersion: %s, forceUpgrade: true}\n' \
      "$("$PT_kubeadm" version -o short)" >"$work/upgrade.yaml"
    check_for_upgrade
    ;;
  get) must "read $PT_path" get "$PT_path" ;;
  version)
    # The CA is not known yet. The answer only picks among signed packages.
    must "ask $PT_endpoint for its version" curl -sSgk --max-time 20 -o "$work/text" "https://$PT_endpoint/version"
    ;;
  deprecated)
    must "read the API server's metrics" get /metrics
    sed -i '/^apiserver_requested_deprecated_apis/!d' "$work/text"
    ;;
  reach) within 10 peer_answers "$PT_url" || fail port-blocked "cannot reach $PT_url:
$(log_end 1)" ;;
  healthy)
    if [ -n "$PT_url" ]; then wait_for 'etcd to be healthy' etcd etcd_is_healthy "$PT_url"; fi
    wait_for_host
    ;;
  serving-certificate)
    wait_for 'its kubelet to get a serving certificate' kubelet test -s /var/lib/kubelet/pki/kubelet-server-current.pem
    ;;
  snapshot)
    mkdir -p "$state"
    # What a run that was killed left behind.
    find "$state" -maxdepth 1 -name 'backup.*' -mtime +0 -exec rm -rf {} +
    folder=$(mktemp -d "$state/backup.XXXXXX")
    cleanup="rm -rf $folder"
    must "take a snapshot of etcd at $PT_url" save_snapshot "$folder/snapshot.txt"
    cleanup=:
    echo "$folder" >"$work/text"
    ;;
  discard) rm -rf "$state/backup.${PT_folder##*[./]}" ;;
  apply)
    printf %s "$PT_manifest" >"$work/manifest"
    wait_for "the API server to accept $PT_what" kube-apiserver kube --request-timeout 30s apply --server-side --force-conflicts -f "$work/manifest"
    ;;
  delete)
    must "delete $PT_what" kube --request-timeout 30s -n kube-system delete --ignore-not-found "$PT_object"
    ;;
  fields)
    printf %s "$PT_manifest" >"$work/manifest"
    columns='A:.kind,B:.metadata.namespace,C:.metadata.name,D:.metadata.managedFields[?(@.manager=="keelbolt")].fieldsV1'
    list() { on_existing "$work/manifest" get --no-headers -o "custom-columns=$columns" >"$work/text"; }
    wait_for 'the API server to list the add-ons' kube-apiserver list
    ;;
  record) record "$PT_key" "$PT_text" ;;
  kubelet-log)
    # The wait that this explains began before this task.
    task_began=$((task_began - wait_timeout))
    unit_log kubelet >"$work/text"
    ;;
  admin) cp /etc/kubernetes/admin.conf "$work/text" ;;
  user)
    issue() { kubeadm kubeconfig user --config /etc/kubernetes/config.yaml --client-name="$PT_user" --org="$PT_groups" --validity-period "$PT_ttl" >"$work/text"; }
    must "issue a certificate for $PT_user" issue
    ;;
  download) download "$PT_url" "$work/text" "$PT_checksum" ;;
  cilium)
    # Cilium publishes no manifest, but its installer prints one. /tmp may forbid running it.
    folder=$(mktemp -d /var/tmp/keelbolt.XXXXXX)
    cleanup="rm -rf $folder"
    download "$PT_url" "$work/cli.tar.gz" "$PT_checksum" "$PT_url.sha256sum"
    must "unpack $PT_url" tar --no-same-owner -xzf "$work/cli.tar.gz" -C "$folder" cilium
    # A dry run does not look for the running CA, and would make a new one that Hubble's clients do not trust.
    print_running_ca() {
      kube --request-timeout 30s -n kube-system get secret cilium-ca --ignore-not-found \
        -o 'go-template=tls: {ca: {cert: "{{index .data "ca.crt"}}", key: "{{index .data "ca.key"}}"}}' >"$work/values.yaml"
    }
    must "read Cilium's CA" print_running_ca
    set -- --repository "$PT_charts"
    if is_bundled; then
      mkdir "$folder/chart"
      must "unpack Cilium's chart" tar --no-same-owner -xzf "$(supplied "$PT_charts cilium $PT_version")" -C "$folder/chart"
      set -- --chart-directory "$folder/chart/cilium"
    fi
    print_manifest() {
      HOME=$folder KUBECONFIG=/etc/kubernetes/admin.conf online timeout "$wait_timeout" "$folder/cilium" install --dry-run \
        --version "$PT_version" "$@" --set ipam.mode=kubernetes --helm-values "$work/values.yaml" >"$work/text"
    }
    must "render Cilium $PT_version" print_manifest "$@"
    ;;
  *) unknown job "$PT_job" ;;
esac
answer_with_text
